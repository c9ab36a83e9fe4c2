"""Time a whole command, and watch the memory of all its processes."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from thoraxnet.data.parallel import usable_cores

ROOT = Path(__file__).parent.parent


def measure(*arguments: object, limit: float = 3600, **environment: object) -> dict[str, float]:
    """Run Python with these arguments. Past `limit` seconds it is stopped, with no result.

    The CPU seconds leave out folds that train side by side, so compare them only with `--jobs 1`.
    """
    own = {name: str(value) for name, value in (os.environ | environment).items()}
    command, start, peak = [sys.executable, *map(str, arguments)], time.perf_counter(), 0
    before = os.times()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            command, stdout=log, stderr=log, env=own | {"PYTHONPATH": str(ROOT)}, text=True
        )
        while (spent := time.perf_counter() - start) < limit:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=min(2, 0.1 + spent / 10))
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(map(_memory, [process, *process.children(recursive=True)])))
        else:
            for each in [*process.children(recursive=True), process]:
                each.kill()
            return {}
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read()[-5000:])
    after = os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    found = {"seconds": seconds, "cpu_seconds": cpu, "peak_gib": peak / 2**30}
    return {name: round(value, 2) for name, value in found.items()}


def _memory(process: psutil.Process) -> int:
    """Pages that several processes share count once, where the system tells."""
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.rss)


def write_result(path: Path, result: dict[str, object]) -> None:
    hardware = {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "cores": usable_cores(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "torch": torch.__version__,
    }
    text = json.dumps(result | {"hardware": hardware}, indent=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")
    print(text)
