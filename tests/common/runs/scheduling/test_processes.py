"""Each job's process imports this file, which is quick as long as it needs no torch."""

import os
import signal
import time

import pytest

from thoraxnet.common.runs.scheduling.processes import Worker, WorkerPlan, side_by_side
from thoraxnet.data.errors import InputError, OutOfMemory
from thoraxnet.data.parallel import _there

TWO = WorkerPlan([Worker(1)] * 2)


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
