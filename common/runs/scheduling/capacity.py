"""How many trainings this machine has the cores and the memory for."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from thoraxnet.common.formats.roles import Settings
from thoraxnet.common.loading.batch import FrameStore
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.networks.frozen import frozen_backbones
from thoraxnet.common.runs.scheduling.processes import Worker, WorkerPlan
from thoraxnet.common.training.devices import accelerator_for, is_exclusive
from thoraxnet.common.training.model import Model
from thoraxnet.data.parallel import usable_cores

GIB = 2**30
PROCESS, CUDA_PROCESS, CUDA_CONTEXT, CASE = GIB, 3 * GIB, GIB, 3000
"""In bytes, beside the model."""
FROZEN_PASS = GIB
"""What frozen backbones take while they run. They keep no layer's output."""
SHARE_OF_MEMORY, MOST_ON_A_GPU = 0.6, 5
COPIES_OF_WEIGHTS = 6
"""With their gradients, Adam's two moments, an average and a checkpoint."""


@dataclass(frozen=True, order=True)
class MemoryNeeds:
    """One training's memory in bytes, on the high side."""

    model: int
    cohort: int
    frames: int


def needs_of(model: Model, data: CaseData) -> MemoryNeeds:
    """Estimate a training's memory. A step keeps each layer's output, which one case shows."""
    inputs, kept = data.inputs, []

    def note(layer: torch.nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor) and not getattr(layer, "inplace", False):
            kept.append(output.nbytes)

    frozen = {part for backbone in frozen_backbones(model).values() for part in backbone.modules()}
    if model.in_epochs:
        leaves = [layer for layer in model.modules() if not any(layer.children())]
        hooks = [layer.register_forward_hook(note) for layer in leaves if layer not in frozen]
        with torch.no_grad():
            (first,) = evaluation_batches(inputs.index, np.zeros(1, int), 1, 1)
            model.eval().validation_step(FrameStore(inputs, torch.device("cpu"))[first])
        for hook in hooks:
            hook.remove()
    weights = sum(parameter.nbytes for parameter in model.parameters())
    frames = sum(mode.pixels().nbytes for mode in inputs.frames.values())
    step = COPIES_OF_WEIGHTS * weights + data.batch_size * sum(kept)
    step += FROZEN_PASS if frozen else 0
    return MemoryNeeds(step, CASE * len(inputs.cases), frames)


def threads_here() -> int:
    """Count the threads to share out: torch's choice, which follows OMP_NUM_THREADS."""
    return min(torch.get_num_threads(), usable_cores())


def memory_here() -> int:
    """Give the machine's memory, or what a container or SLURM allows of it."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        files = (Path("/sys/fs/cgroup", part, "memory.max") for part in (group, *group.parents))
        texts = (file.read_text().strip() for file in files if file.is_file())
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def gpus_for(trainer: Settings) -> list[int]:
    """List the NVIDIA GPUs that folds may use: those that the settings name, or else all."""
    if accelerator_for(str(trainer["accelerator"])) != "cuda":
        return []
    visible, named = range(torch.cuda.device_count()), trainer["devices"]
    return [gpu for gpu in visible if not isinstance(named, list) or gpu in named]


def plan_workers(needs: MemoryNeeds, jobs: int, asked: int | None, trainer: Settings) -> WorkerPlan:
    """Plan the processes by the whole memory and all the jobs, so a resumed run gets the same."""
    cores, memory = threads_here(), SHARE_OF_MEMORY * memory_here()
    if gpus := gpus_for(trainer):
        each = CUDA_CONTEXT + needs.model + needs.frames
        fitting = [_processes_on(gpu, each) for gpu in gpus]
        places: list[int | None] = [
            gpu
            for n in range(MOST_ON_A_GPU)
            for gpu, most in zip(gpus, fitting, strict=True)
            if n < most
        ]
        most = min(len(places), int(memory / (CUDA_PROCESS + needs.cohort)))
    elif accelerator_for(str(trainer["accelerator"])) == "mps":
        places, most = [None], 1
    else:
        places, most = [None], int(memory / (PROCESS + needs.cohort + needs.model))
    count = max(1, min(asked or min(most, max(cores, len(gpus))), jobs))
    workers = [Worker(max(1, cores // count), places[n % len(places)]) for n in range(count)]
    return WorkerPlan(workers, 0 if asked else max(0, most - count))


def _processes_on(gpu: int, each: int) -> int:
    """Count the trainings of `each` bytes that a GPU takes at a time."""
    if is_exclusive(gpu):
        return 1
    room = SHARE_OF_MEMORY * torch.cuda.get_device_properties(gpu).total_memory
    return min(MOST_ON_A_GPU, max(1, int(room / each)))
