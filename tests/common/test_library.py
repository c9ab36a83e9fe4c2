"""Training from Python: what it returns, and what it leaves alone in the caller's process."""

import logging
import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

import thoraxnet
from tests.support import edited, scores_of
from tests.support import thoraxnet as command

QUICK = {"data.image_size": 32, "data.batch_size": 8, "trainer.max_epochs": 3}


def process_state():
    levels = {name: logging.getLogger(name).level for name in ("", "lightning.pytorch")}
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state()
    return *generators[:2], generators[2].tolist(), [*warnings.filters], levels, dict(os.environ)


def test_fit_is_the_command_and_changes_nothing_in_its_caller(run, phantoms, tmp_path):
    thoraxnet.predict(run, phantoms)  # some libraries add warning filters when they are imported
    before = process_state()
    ours = thoraxnet.fit("ebusnet", cohort=phantoms, out=tmp_path / "a", settings=QUICK)
    model = thoraxnet.load_model(ours)
    rows = model.predict(phantoms)
    assert process_state() == before
    assert scores_of(ours.folder) == scores_of(run)
    assert model.predict(phantoms) == rows
    assert ours.settings.data.image_size == 32


def test_names_with_commas_and_dots_are_only_names(phantoms, tmp_path):
    def renamed(rows):
        return [
            {"ID, local": r.pop("patient"), "site, ward": r["case"][-2] < "5", **r} for r in rows
        ]

    table = edited(phantoms, tmp_path / "c.csv", renamed)
    settings = QUICK | {"trainer.max_epochs": 1, "subgroups": ["site, ward"]}
    settings |= {"data": {"columns": {"patient": "ID, local"}, "modes": ["gray"]}}
    run = thoraxnet.fit("ebusnet", cohort=table, out=tmp_path / "a", settings=settings)
    assert [*run.metrics["subgroups"]] == ["site, ward"]
    rows = thoraxnet.predict(run, table, columns={"patient": "ID, local"}, out=tmp_path / "p.onnx")
    assert rows[0]["patient"] == "phantom0-0000"
    assert thoraxnet.compare(run, run, out=tmp_path / "vs.onnx")["pairs"][0]["p"] == 1
    assert thoraxnet.report(run, tmp_path / "report")["auc"] == run.metrics["auc"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: thoraxnet.compare(), "got none"),
        (lambda: thoraxnet.fit("ebusnet", settings={"data.image_sise": 32}), "image_sise"),
        (lambda: thoraxnet.fit("ebusnet", settings={"data.image_size": "big"}), "image_size"),
        (lambda: thoraxnet.crossval("no_such_paper"), "no_such_paper"),
        (lambda: thoraxnet.load_model("nowhere"), "nowhere"),
    ],
)
def test_bad_input_raises_and_never_exits(call, cause):
    with pytest.raises(thoraxnet.InputError, match=cause):
        call()


def test_a_script_with_no_main_guard_cross_validates_side_by_side(phantoms, tmp_path):
    settings = QUICK | {"trainer.max_epochs": 1, "data.modes": "gray", "folds": 2, "jobs": 2}
    (tmp_path / "script.py").write_text(
        "import thoraxnet\nopen('started', 'a').write('x')\n"
        f"run = thoraxnet.crossval('ebusnet', cohort={str(phantoms)!r}, settings={settings})\n"
        "print(len(run.predictions))\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split()[-1:] == ["39"], done.stderr
    assert (tmp_path / "started").read_text() == "x"


def test_the_help_on_data_lists_the_image_options(capsys):
    command("fit", "--data.help")
    shown = capsys.readouterr().out
    for name in ("image_size", "crop", "roi", "planes", "window", "augment", "balance"):
        assert f"--data.{name}" in shown
