"""Training, export and prediction attempt no connection.

The commands run in a process of their own. There an audit hook stops every connection from Python.
Where Linux allows it, the process also gets a network namespace with no route. That seals in
native code and child processes too, and the kernel counts their attempts.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import QUICK, ROOT

# /run holds the sockets of name services, which would look a host up from outside the namespace.
SEALED = (
    *("unshare", "--map-root-user", "--net", "--mount"),
    *("sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "sealed"),
)
INHERITED = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "OMP_NUM_THREADS")
"""No others, since libraries stay quiet under CI's variables and under the test suite's."""
PROGRAM = """
import json, socket, sys
from pathlib import Path

attempts = []
def stop_connections(event, arguments):
    lookup = event.startswith(("socket.getaddr", "socket.gethostby", "socket.getnameinfo"))
    sending = event in ("socket.connect", "socket.sendto", "socket.sendmsg")
    if lookup or (sending and arguments[0].family in (socket.AF_INET, socket.AF_INET6)):
        attempts.append(f"{event}{arguments}")
        raise OSError("the test allows no connection")
sys.addaudithook(stop_connections)

from thoraxnet.common.commands.main import main
try:
    for command in json.loads(sys.argv[1]):
        main(command)
finally:
    Path("attempts.json").write_text(json.dumps(attempts))
"""
KEEPING_COUNTERS = ("sh", "-c", '"$@" && cat /proc/net/snmp /proc/net/snmp6 > counters || :', "sh")
"""They are read after Python has ended, since telemetry is often sent last."""
PIPELINE = {"transform": {"__class_fullname__": "HorizontalFlip", "p": 0.5}}


def run_alone(folder, *command):
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
    environment |= dict.fromkeys(("HOME", "USERPROFILE"), str(folder / "home"))
    environment["PYTHONPATH"] = str(ROOT)
    (folder / "home").mkdir(exist_ok=True)
    arguments = [*map(str, command)]
    return subprocess.run(
        arguments, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def unroutable_packets(folder):
    """Return how often the kernel found no route, over IPv4 and IPv6."""
    lines = [line.split() for line in (folder / "counters").read_text().splitlines()]
    names, counts = (line for line in lines if line[0] == "Ip:")
    over_ipv6 = sum(int(line[1]) for line in lines if line[0] == "Ip6OutNoRoutes")
    return int(counts[names.index("OutNoRoutes")]) + over_ipv6


@pytest.fixture(scope="module")
def can_seal(tmp_path_factory):
    """Whether a namespace can be made, in which a connection to our own socket fails and counts."""
    folder = tmp_path_factory.mktemp("seal")
    connect = (
        "from socket import socket; server = socket(); server.bind(('', 0)); server.listen();"
        "assert socket().connect_ex(('127.0.0.1', server.getsockname()[1]))"
    )
    if shutil.which("unshare"):
        run_alone(folder, *SEALED, *KEEPING_COUNTERS, sys.executable, "-c", connect)
    return (folder / "counters").is_file() and unroutable_packets(folder) == 1


@pytest.fixture(scope="module")
def folder(can_seal, phantoms, tmp_path_factory):
    """The working folder, after a whole fit, export and predict."""
    folder = tmp_path_factory.mktemp("private")
    (folder / "pipeline.json").write_text(json.dumps(PIPELINE))
    cohort = ("--data.cohort", phantoms)
    options = ("--data.modes", "gray", "--trainer.max_epochs", 1)
    options += ("--model.backbone", "test_efficientnet", "--data.albumentations", "pipeline.json")
    commands = [
        ("fit", *QUICK, *cohort, *options, "--out", "run"),
        ("export", "run/best.ckpt", "--out", "model.onnx"),
        ("predict", "--ckpt_path", "model.onnx", *cohort, "--out", "scored"),
    ]
    # Without the seal, onnxruntime's native uploader must not get the chance to start.
    silenced = "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'"
    prefix, program = (
        ((*SEALED, *KEEPING_COUNTERS), PROGRAM) if can_seal else ((), silenced + PROGRAM)
    )
    arguments = json.dumps([[*map(str, command)] for command in commands])
    done = run_alone(folder, *prefix, sys.executable, "-c", program, arguments)
    assert (folder / "scored" / "predictions.csv").is_file(), done.stderr
    return folder


def test_python_attempts_no_connection(folder):
    assert json.loads((folder / "attempts.json").read_text()) == []


def test_native_code_attempts_no_connection_and_queues_no_telemetry(can_seal, folder):
    if not can_seal:
        pytest.skip("native code cannot be sealed off here")
    queued = [*(folder / "home").rglob(".onnxruntime")]
    assert (unroutable_packets(folder), queued) == (0, [])
