"""Training with the variables that sbatch and srun set."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning_utilities.core.rank_zero import rank_zero_only

from tests.support import QUICK, command_line, rows_of, scores_of, thoraxnet
from thoraxnet.common.formats.config_files import find_config
from thoraxnet.common.runs.isolation import isolated
from thoraxnet.common.runs.trainer import new_trainer
from thoraxnet.common.runs.training_settings import training_config
from thoraxnet.data.errors import InputError


def sbatch(tasks, nodes=1, **more):
    """The variables of a job's script."""
    job = {"JOB_ID": 7, "JOB_NAME": "job", "NTASKS": tasks, "NNODES": nodes, "NODEID": 0}
    job |= {"NODELIST": "127.0.0.1", "PROCID": 0, "LOCALID": 0} | more
    return {"ENVIRONMENT": "BATCH"} | {f"SLURM_{name}": str(value) for name, value in job.items()}


def srun(tasks, task, nodes=1):
    """The variables of one of the tasks that `srun -n` starts from that script."""
    node, local = divmod(task, tasks // nodes)
    step = {"STEP_ID": 0, "STEP_NUM_TASKS": tasks, "PROCID": task, "LOCALID": local, "NODEID": node}
    return sbatch(tasks, nodes, **step)


@pytest.fixture
def under(monkeypatch, tmp_path):
    """Enter a job, in an empty working folder."""

    def enter(variables):
        monkeypatch.chdir(tmp_path)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        # Lightning does this as it is imported.
        monkeypatch.setattr(rank_zero_only, "rank", int(variables["SLURM_PROCID"]))

    return enter


def trainer_with(**settings):
    options = {"trainer": {"accelerator": "cpu", **settings}}
    config = training_config([find_config("ebusnet")], [options], crossval=False)
    return new_trainer(config, [], Path("out"))


@pytest.mark.parametrize("variables", [sbatch(4), srun(4, 3)])
def test_a_task_trains_alone_and_ignores_a_stray_checkpoint(variables, under, run, phantoms):
    under(variables)
    Path("hpc_ckpt_1.ckpt").write_text("Loading this would fail.")
    thoraxnet("fit", *QUICK, "--data.cohort", phantoms, "--out", "out")
    assert scores_of(Path("out")) == scores_of(run)
    assert sorted(os.listdir()) == ["hpc_ckpt_1.ckpt", "out"]


def test_a_later_task_runs_its_fold_and_speaks(under, phantoms, run, capsys):
    under(srun(3, 2))
    shutil.copy(run / "last.ckpt", "hpc_ckpt_1.ckpt")  # of other training patients
    folds = ("--folds", 3, "--fold", 2, "--trainer.max_epochs", 1)
    thoraxnet("crossval", *QUICK, *folds, "--data.cohort", phantoms, "--out", "out")
    assert {row["epoch"] for row in rows_of("out/fold-2/logs/version_0/metrics.csv")} == {"0"}
    assert sorted(os.listdir()) == ["hpc_ckpt_1.ckpt", "out"]
    assert "Fold 2: AUC" in capsys.readouterr().out
    thoraxnet("test", "--ckpt_path", run / "best.ckpt", "--out", "scored")
    assert "AUC" in capsys.readouterr().out


@pytest.mark.parametrize("variables", [sbatch(1), srun(1, 0), sbatch(2, NTASKS_PER_NODE=2)])
def test_one_task_starts_the_processes_for_its_devices(variables, under):
    under(variables)
    with isolated():
        strategy = trainer_with(devices=2).strategy
        strategy.set_world_ranks()
    assert strategy.world_size == 2
    assert not strategy.cluster_environment.creates_processes_externally


def test_tasks_span_nodes_only_if_there_is_one_for_each_device(under):
    under(srun(4, 3, nodes=2))
    with isolated():
        trainer = trainer_with(devices=2, num_nodes=2)
        assert (trainer.world_size, trainer.global_rank, trainer.local_rank) == (4, 3, 1)
        with pytest.raises(InputError, match="needs 8 tasks, but SLURM started 4"):
            trainer_with(devices=4, num_nodes=2)


def test_two_tasks_train_one_model(phantoms, tmp_path):
    two = ("--trainer.devices", 2, "--trainer.max_epochs", 1)
    command = command_line("fit", *QUICK, *two, "--data.cohort", phantoms, "--out", "out")
    shared = os.environ | {"MASTER_PORT": str(find_free_network_port())}
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    tasks = [subprocess.Popen(command, env=shared | srun(2, task), **options) for task in (0, 1)]
    try:
        first, second = (task.communicate(timeout=300)[0] for task in tasks)
    finally:
        for task in tasks:
            task.kill()
    assert [task.returncode for task in tasks] == [0, 0]
    assert "on 2 cpu" in first and "Training" not in second
    assert os.listdir(tmp_path) == ["out"] and scores_of(tmp_path / "out")
