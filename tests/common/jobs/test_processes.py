import os
import signal
import time
from types import SimpleNamespace

import pytest
import torch

from thoraxnet.common.jobs import room
from thoraxnet.common.jobs.processes import Lane, Room, side_by_side
from thoraxnet.common.jobs.room import GIB, Needs, room_for
from thoraxnet.data.errors import InputError, OutOfMemory
from thoraxnet.data.parallel import _there

TWO = Room([Lane(1)] * 2)


def act(job, lane=None):
    """The file says what to do at each try, and gets a mark for each."""
    steps = job.read_text().split()
    job.write_text(" ".join([*steps[1:], "tried"]))
    if steps[0] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if steps[0] == "sleep":
        time.sleep(60)
    if error := {"refuse": InputError, "overflow": OutOfMemory}.get(steps[0]):
        raise error(steps[0])
    return job.name


def jobs(folder, *scripts):
    for number, script in enumerate(scripts):
        (folder / str(number)).write_text(script)
    return sorted(folder.iterdir())


def test_a_job_that_dies_or_is_crowded_out_is_tried_again(tmp_path):
    given = jobs(tmp_path, "overflow work", "die die work", "work")
    assert sorted(side_by_side(act, given, TWO)) == given
    assert [job.read_text().count("tried") for job in given] == [2, 3, 1]


def test_two_jobs_that_crowd_each_other_out_go_one_by_one(tmp_path):
    given = jobs(tmp_path, "overflow work", "overflow work")
    assert sorted(side_by_side(act, given, TWO)) == given


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("refuse", "refuse"),
        ("die die die", "died 3 times"),
        ("overflow overflow overflow", "overflow"),
    ],
)
def test_a_lasting_fault_stops_them_all(tmp_path, script, message):
    with pytest.raises(InputError, match=message):
        list(
            side_by_side(
                act, jobs(tmp_path, script, "sleep" if script == "refuse" else "work"), TWO
            )
        )


def test_work_on_files_goes_on_after_a_process_dies(tmp_path):
    given = jobs(tmp_path, "work work", "die work", "work work")
    assert list(_there(act, given, 2)) == ["0", "1", "2"]


def machine(monkeypatch, cores, memory, *gpus):
    monkeypatch.setattr(room, "threads_here", lambda: cores)
    monkeypatch.setattr(room, "memory_here", lambda: memory * GIB)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    sizes = [SimpleNamespace(total_memory=size * GIB) for size in gpus]
    monkeypatch.setattr(torch.cuda, "get_device_properties", sizes.__getitem__)


def lanes(gib, asked=None, devices=1):
    found = room_for(Needs(gib * GIB, 0, 0), 5, asked, {"accelerator": "auto", "devices": devices})
    return [(lane.threads, lane.gpu) for lane in found.lanes]


def test_memory_limits_the_folds_and_the_cores_are_shared_out(monkeypatch):
    machine(monkeypatch, 16, 16)
    assert lanes(0) == [(3, None)] * 5
    assert lanes(3) == [(8, None)] * 2
    assert lanes(20) == [(16, None)]
    assert lanes(20, asked=4) == [(4, None)] * 4


def test_folds_spread_over_the_gpus_before_they_share_one(monkeypatch):
    machine(monkeypatch, 8, 128, 12, 24)
    assert [gpu for _, gpu in lanes(4)] == [0, 1, 1]
    assert [gpu for _, gpu in lanes(30)] == [0, 1]
    assert [gpu for _, gpu in lanes(4, devices=[1])] == [1, 1]
