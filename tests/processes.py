"""Run a command in a process of its own, without importing torch again.

The process is a copy of the one that the folds' processes are copies of. A test of what happens
during the imports needs a new interpreter, and takes `command_line` from `support.py`.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from thoraxnet.common.runs.scheduling.processes import FORKS, start_importing

CLI = str(Path(__file__).parent.parent / "cli.py")


@contextmanager
def running(*arguments, output=os.devnull):
    """Start a command, and give its process. One that outlasts the block is killed."""
    start_importing()
    context = multiprocessing.get_context("forkserver" if FORKS else "spawn")
    process = context.Process(target=_run, args=([*map(str, arguments)], dict(os.environ), output))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def in_a_process(*arguments):
    """Run a command that must succeed."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        with running(*arguments, output=output) as process:
            process.join(200)
        assert process.exitcode == 0, output.read_text()


def _run(arguments, variables, output):
    os.environ.clear()
    os.environ.update(variables)
    with open(output, "w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = [CLI, *arguments]  # DDP starts its other processes with these
    runpy.run_path(CLI, run_name="__main__")
