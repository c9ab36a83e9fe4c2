"""Record a training step once as a CUDA graph, and replay it with one call for each batch.

A small network spends most of a step on launching its thousands of kernels, which a graph skips.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from thoraxnet.common.loading.batch import Batch

DEVICE = "cuda"


@dataclass(frozen=True)
class Recording:
    """A graph, the batch that it reads, and the result that each replay overwrites."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


class Replayed:
    """Calls a function of a batch plainly the first time, and replays it for later batches.

    Each batch size has its own recording. A result is valid until the next call.
    """

    def __init__(self, function: Callable[[Batch], Any]) -> None:
        self.function = function
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.recordings: dict[object, Recording | None] = {}
        self.warmed_up: set[object] = set()

    def __call__(self, batch: Batch) -> Any:
        tensors = batch.tensors()
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes in self.warmed_up and shapes not in self.recordings:
            self.recordings[shapes] = self._record(batch) if _has_room() else None
        if (recording := self.recordings.get(shapes)) is None:
            self.warmed_up.add(shapes)
            return self._call_plainly(batch)
        for recorded, tensor in zip(recording.inputs, tensors, strict=True):
            recorded.copy_(tensor)
        recording.graph.replay()
        return recording.result

    def _call_plainly(self, batch: Batch) -> Any:
        """Use the recordings' stream, so that cuDNN and autograd are set up for that stream."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = self.function(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return result

    def _record(self, batch: Batch) -> Recording | None:
        """Record the kernels without running them, unless the function waits for the GPU."""
        graph, inputs = torch.cuda.CUDAGraph(), batch.clone()
        # A DataLoader's thread may pin memory meanwhile.
        recording = torch.cuda.graph(graph, self.pool, self.stream, "thread_local")
        try:
            with recording:
                result = self.function(inputs)
        except RuntimeError:
            return None
        return Recording(graph, inputs.tensors(), result)


def _has_room() -> bool:
    """Tell whether a step's memory fits twice more: for the graph, and for validation."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0] > 2 * torch.cuda.max_memory_allocated()


@dataclass(frozen=True)
class Step:
    """What a forward and a backward pass leave behind."""

    loss: Tensor
    gradients: list[Tensor | None]
    notes: dict[str, Tensor]
    """The tensors that the pass set on the module, such as `training_logits`."""


class CudaGraphs(Callback):
    """Replays the augmentation and the forward and backward pass of each training step.

    Lightning still steps the fused optimizer, which is a few launches. So learning-rate
    schedules, gradient clipping and resuming work as they do without a graph. It is used only
    where it is given as a callback.
    """

    def __init__(self) -> None:
        self.layout: object = None
        self.replaced: list[tuple[object, str]] = []

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, index: int) -> None:
        """Start again if a callback has frozen, moved or replaced a part since the last epoch."""
        if index or module.device.type != DEVICE:
            return
        layout = _layout(module) if can_replay(trainer, module) else None
        if layout != self.layout:
            self.on_train_end(trainer, module)
            self.layout = layout
            if layout:
                self._replay_augmentation(trainer)
                self._replay_passes(module)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.layout = None
        while self.replaced:
            delattr(*self.replaced.pop())

    def on_exception(self, trainer: Trainer, module: LightningModule, _: BaseException) -> None:
        self.on_train_end(trainer, module)

    def _replace(self, owner: object, name: str, method: Callable[..., Any]) -> None:
        setattr(owner, name, method)
        self.replaced.append((owner, name))

    def _replay_augmentation(self, trainer: Trainer) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        if hasattr(data, "augmented"):
            self._replace(data, "augmented", Replayed(data.augmented))

    def _replay_passes(self, module: Any) -> None:
        parameters, plain_step = list(module.parameters()), module.training_step
        latest: list[Step] = []

        def both_passes(batch: Batch) -> Step:
            module.zero_grad()
            before = dict(vars(module))
            loss = plain_step(batch)
            with torch.autocast(DEVICE, enabled=False):
                loss.backward()
            notes = {
                name: value
                for name, value in vars(module).items()
                if isinstance(value, Tensor) and value is not before.get(name)
            }
            return Step(loss.detach(), [parameter.grad for parameter in parameters], notes)

        replayed = Replayed(both_passes)

        def training_step(batch: Batch) -> Tensor:
            latest[:] = [step := replayed(batch)]
            vars(module).update(step.notes)
            return step.loss

        def backward(*_: Any) -> None:
            for parameter, gradient in zip(parameters, latest.pop().gradients, strict=True):
                parameter.grad = gradient

        self._replace(module, "training_step", training_step)
        self._replace(module, "backward", backward)


def can_replay(trainer: Trainer, module: LightningModule) -> bool:
    """Tell whether every step of this training runs the same kernels on one GPU.

    A replay skips the Python code, which in a user's own module may change from step to step.
    """
    return (
        type(module).__module__.startswith("thoraxnet.papers.")
        and module.automatic_optimization
        and module._compiler_ctx is None  # the user's own `torch.compile` may have graphs already
        and trainer.world_size == 1
        and trainer.accumulate_grad_batches == 1
        and trainer.precision in ("32-true", "bf16-mixed")  # fp16 scales each loss anew
    )


def _layout(module: LightningModule) -> object:
    """Describe what a recording relies on: where the weights lie, and which of them train."""
    tensors = [*module.parameters(), *module.buffers()]
    places = [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors]
    return places, [layer.training for layer in module.modules()]
