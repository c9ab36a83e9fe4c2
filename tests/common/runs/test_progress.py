"""One display for a whole job, on a terminal and in a log file."""

import io

import pytest

from tests.support import QUICK, thoraxnet
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.runs import progress
from thoraxnet.common.runs.progress import Display, FoldsProgress, left_in
from thoraxnet.common.training.callbacks.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    return now


def test_a_log_gets_a_line_now_and_then_for_all_folds(tmp_path, clock, capsys):
    folds = [RunFolder.create(tmp_path / f"fold-{number}", "") for number in range(4)]
    display, watched = Display(), FoldsProgress(folds)
    watched.show_on(display)
    (folds[0] / "metrics.json").write_text("{}")
    with left_in(folds[1]) as leave:
        leave(Progress(5, 10, "validation AUC 0.812"))
        for clock[0] in (10, 60, 70):
            watched.show_on(display)
    expected = "38% done: 1/4 folds, 15/40 epochs, validation AUC 0.812, 01:40 left\n"
    assert capsys.readouterr() == (expected, "")
    assert not any(folds[1].path.iterdir())


def test_the_time_left_does_not_count_what_was_done_before_resuming(clock, capsys):
    display = Display()
    display.show_training(Progress(50, 100))
    clock[0] = 60
    display.show_training(Progress(60, 100))
    assert capsys.readouterr().out == "60% done: 60/100 epochs, 04:00 left\n"


def test_a_terminal_gets_one_bar_and_a_log_none(phantoms, tmp_path, monkeypatch, capsys):
    fit = ("fit", *QUICK, "--data.cohort", phantoms, "--data.modes", "gray", "--out")
    thoraxnet(*fit, tmp_path / "logged")
    assert "\r" not in "".join(capsys.readouterr())
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    thoraxnet(*fit, tmp_path / "watched")
    assert "3/3 epochs, validation AUC" in terminal.getvalue()
    assert "\n" not in terminal.getvalue()
