"""Folds give the same results one after the other, side by side, and on a real Dask cluster."""

import threading
import time

import psutil
import pytest
from distributed import LocalCluster

from tests.processes import running
from tests.support import QUICK, refusal, scores_of, thoraxnet

TINY = (*QUICK, "--data.modes", "gray", "--trainer.max_epochs", 6, "--folds", 3)


@pytest.fixture(scope="module")
def crossval(phantoms):
    return ("crossval", *TINY, "--data.cohort", phantoms)


@pytest.fixture(scope="module")
def in_turn(crossval, tmp_path_factory):
    out = tmp_path_factory.mktemp("in_turn")
    thoraxnet(*crossval, "--jobs", 1, "--out", out)
    return scores_of(out)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as own:
        yield own


def wait_until(done):
    for _ in range(20_000):
        if done():
            return
        time.sleep(0.005)
    raise AssertionError("it never came")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_side_by_side(crossval, in_turn, tmp_path, capsys):
    thoraxnet(*crossval, "--jobs", 2, "--out", tmp_path)
    assert "2 folds train at a time" in capsys.readouterr().out
    assert scores_of(tmp_path) == in_turn
    assert "not finite" in refusal(capsys, *crossval, "--jobs", 2, "--model.lr", 1e30)


def test_the_folds_end_with_a_killed_command_and_resume(crossval, in_turn, tmp_path):
    with running(*crossval, "--jobs", 2, "--out", tmp_path) as process:
        wait_until(lambda: any(tmp_path.glob("fold-*/last.ckpt")))
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_until(lambda: all(map(has_ended, children)))
    assert not any(tmp_path.glob("fold-*/metrics.json"))
    assert not (tmp_path / "fold-2").exists()
    thoraxnet(*crossval, "--out", tmp_path)
    assert scores_of(tmp_path) == in_turn


def test_a_cluster_whose_worker_is_killed_midway(crossval, in_turn, cluster, tmp_path):
    def kill():
        wait_until((tmp_path / "fold-0/last.ckpt").exists)
        psutil.Process(cluster.workers[0].pid).kill()

    killer, before = threading.Thread(target=kill), cluster.workers[0].pid
    killer.start()
    thoraxnet(*crossval, "--scheduler", cluster.scheduler_address, "--out", tmp_path)
    killer.join()
    assert cluster.workers[0].pid != before
    assert scores_of(tmp_path) == in_turn
    assert cluster.scheduler_address not in (tmp_path / "config.yaml").read_text()


def test_features_on_a_cluster(ct_phantoms, cluster, tmp_path):
    for name, more in {"here": (), "there": ("--scheduler", cluster.scheduler_address)}.items():
        own = ("--out", tmp_path / f"{name}.csv", "--cache_dir", tmp_path / name)
        thoraxnet("features", ct_phantoms, *own, "--data.filter", "label=malignant", *more)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert any("_scan" in str(entry[0]) for entry in cluster.scheduler.transition_log)


def test_bad_options(crossval, capsys):
    assert "1 or more" in refusal(capsys, *crossval, "--jobs", 0)
    assert "no Dask scheduler" in refusal(capsys, *crossval, "--scheduler", "nonsense://x")
