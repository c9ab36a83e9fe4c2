"""Decide whether SLURM's tasks are the processes of one training, or jobs of their own.

Lightning takes every task for a process of DDP, whatever the training asks for. Here they are
that only if `srun` started exactly as many as `--trainer.devices` and `num_nodes` ask for.
"""

import os

import torch
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from thoraxnet.common.formats.roles import Settings
from thoraxnet.data.errors import InputError


def cluster_environment(trainer: Settings) -> ClusterEnvironment | None:
    """Say who starts a training's processes. None leaves it to Lightning, as for `torchrun`."""
    devices, nodes = devices_asked(trainer), int(str(trainer["num_nodes"]))
    if devices * nodes == 1:
        return LightningEnvironment()
    if "SLURM_NTASKS" not in os.environ or TorchElasticEnvironment.detect():
        return None
    tasks, their_nodes = _tasks_started(), int(os.environ.get("SLURM_NNODES", nodes))
    if (tasks, their_nodes) == (devices * nodes, nodes):
        os.environ["SLURM_NTASKS_PER_NODE"] = str(devices)  # `srun -n` leaves it out
        return SLURMEnvironment(auto_requeue=False)  # a run resumes from its own last.ckpt
    if nodes == 1:
        return LightningEnvironment()
    raise InputError(
        f"--trainer.devices {devices} on {nodes} nodes needs {devices * nodes} tasks, but SLURM "
        f"started {tasks}; use srun --nodes={nodes} --ntasks-per-node={devices}"
    )


def process_rank(trainer: Settings) -> int:
    """Give this process's number within its training, before there is a Trainer to ask."""
    cluster = cluster_environment(trainer)
    if isinstance(cluster, SLURMEnvironment):
        return cluster.global_rank()
    if devices_asked(trainer) == trainer["num_nodes"] == 1:
        return 0
    names = ("RANK", "LOCAL_RANK", "JSM_NAMESPACE_RANK")  # torchrun's, Lightning's and LSF's
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def devices_asked(trainer: Settings) -> int:
    """Count the devices on each node that `--trainer.devices` names."""
    devices = trainer["devices"]
    if isinstance(devices, list):
        return len(devices)
    if "," in str(devices):
        return len(str(devices).strip(", ").split(","))
    if str(devices).isdigit():
        return int(str(devices))
    return 1 if trainer["accelerator"] == "cpu" else max(1, torch.cuda.device_count())


def _tasks_started() -> int:
    """Count the copies of this command. A job's own shell is one, whatever it has reserved."""
    is_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    if is_script or "SLURM_PROCID" not in os.environ:
        return 1
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", os.environ["SLURM_NTASKS"]))
