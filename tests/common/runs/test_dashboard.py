import json
import struct
import subprocess
import sys

import pytest

from tests.processes import in_a_process
from tests.support import QUICK, ROOT, SMALL, metrics_of, rows_of


def records(path):
    """W&B's log is LevelDB's: blocks of 32 KiB, whose records may come in fragments."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if 32768 - at % 32768 < 7:
            at += 32768 - at % 32768
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # whole, or the last fragment
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_an_offline_run_holds_the_results_and_nothing_private(phantoms, tmp_path):
    in_a_process("fit", *QUICK, "--data.cohort", phantoms, "--out", tmp_path, "--wandb", "true")
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    found = list(records(log))
    history = [values(record.history.item) for record in found if record.HasField("history")]
    on_disk = rows_of(tmp_path / "logs/version_0/metrics.csv")
    for name in ("train/loss", "val/auc", "fusion/block1/gray", "fusion/block4/central"):
        curve = [float(row[name]) for row in on_disk if row[name]]
        assert len(curve) == 3
        assert [step[name] for step in history if name in step] == pytest.approx(curve)
    assert history[-1]["test/auc"] == metrics_of(tmp_path)["auc"]["value"]

    (config,) = [values(record.run.config.update) for record in found if record.HasField("run")]
    assert config["data"]["init_args"]["image_size"] == 32
    (confusion,) = log.parent.glob("files/media/table/test/confusion*")
    cases = len(rows_of(tmp_path / "predictions.csv"))
    assert sum(row[-1] for row in json.loads(confusion.read_text())["data"]) == cases
    (curve,) = log.parent.glob("files/media/table/test/roc*")
    assert json.loads(curve.read_text())["data"][-1] == [1, 1]

    for path in (log, *(path for path in log.parent.glob("files/**/*") if path.is_file())):
        assert b"phantom0-" not in path.read_bytes()
        assert str(phantoms.parent).encode() not in path.read_bytes()


def test_a_study_is_one_group_with_a_summary_table(phantoms, tmp_path):
    options = (*SMALL, "--data.cohort", phantoms, "--trainer.max_epochs", 1, "--folds", 2)
    options += ("--jobs", 1)
    in_a_process("study", "ebusnet/fusion", *options, "--out", tmp_path, "--wandb", "lungs")
    logs = list(tmp_path.glob("**/offline-run-*/*.wandb"))
    runs = [record.run for log in logs for record in records(log) if record.HasField("run")]
    assert len({(run.project, run.run_group) for run in runs}) == 1
    kinds = sorted(run.job_type for run in runs)
    assert kinds == ["summary", *["weighted concatenation"] * 2, *["weighted sum"] * 2]
    (table,) = tmp_path.glob("wandb/offline-run-*/files/media/table/study*")
    logged = {row[0]: row[1] for row in json.loads(table.read_text())["data"]}
    scorers = json.loads((tmp_path / "comparison.json").read_text())["scorers"]
    assert logged == {name: figures["auc"]["value"] for name, figures in scorers.items()}


def test_without_the_option_nothing_touches_the_network(phantoms, tmp_path):
    watched = (
        "import os, sys\n"
        "uses = ('socket.connect', 'socket.getaddrinfo', 'builtins.input')\n"
        "sys.addaudithook(lambda event, _: event in uses and os._exit(3))\n"
        "from thoraxnet.common.commands.main import main\n"
        "main()\n"
        "assert 'wandb' not in sys.modules\n"
    )
    arguments = map(str, ("fit", *QUICK, "--data.cohort", phantoms, "--out", tmp_path))
    done = subprocess.run(
        [sys.executable, "-c", watched, *arguments], cwd=ROOT, capture_output=True
    )
    assert done.returncode == 0, done.stderr
