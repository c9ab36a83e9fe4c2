"""The batch that every module gets, and the store that makes it from a sampler's indices."""

from dataclasses import dataclass, field

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.utils.data import Dataset

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.loading.sampling import BatchIndices


@dataclass
class Batch:
    images: dict[str, Tensor]
    """By mode: (cases, channels, size, size), from 0 to 255."""
    masks: dict[str, Tensor]
    """By mode: (cases, 1, size, size) booleans. Empty unless `--data.masks true`."""
    present: Tensor
    """(cases, modes). Where false, the image is a filler that must not count."""
    target: Tensor
    """0 or 1, and -1 for a case with no label."""
    index: Tensor
    """Each case's place in the data module's `inputs.cases`."""
    draw: Tensor
    """Which of the case's frame draws this is."""
    soft: Tensor | None = None
    extra: Tensor | None = None
    """(cases, columns) for `--data.extra_targets`, with NaN where there is none."""
    slots: Tensor | None = None
    """(cases, modes): each frame's slot in its mode's cache."""
    flips: dict[str, Tensor] = field(default_factory=dict)
    """By mode: 1 for a frame that was mirrored left to right, 2 top to bottom, and 3 for both."""
    frozen: list[Tensor] = field(default_factory=list)
    """The outputs of the model's `frozen_passes`, where they are known already."""

    @property
    def soft_target(self) -> Tensor:
        """From 0 to 1: the readers' ratings with `--data.soft_labels`, and otherwise the label."""
        return self.target.float() if self.soft is None else self.soft

    def tensors(self) -> list[Tensor]:
        """List every tensor of the batch, in a fixed order."""
        found: list[Tensor] = []
        apply_to_collection(vars(self), Tensor, found.append)
        return found

    def clone(self) -> Batch:
        return apply_to_collection(self, Tensor, Tensor.clone)

    def pin_memory(self) -> Batch:
        """Pin the tensors, so that a streamed batch reaches a GPU without a wait."""
        return apply_to_collection(self, Tensor, Tensor.pin_memory)


def room_on(device: torch.device) -> int:
    """Give the bytes that may stay on a device: a quarter of a GPU's free memory, or 2 GiB."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 2 << 30


def fits_on(device: torch.device, inputs: Inputs) -> bool:
    """Tell whether the frames may stay on the device."""
    return sum(mode.pixels().nbytes for mode in inputs.frames.values()) <= room_on(device)


@dataclass
class FrameStore(Dataset[Batch]):
    """Holds the frames on `device`. On the CPU they stay memory-mapped, and so stream."""

    inputs: Inputs
    device: torch.device
    soft: np.ndarray | None = None
    extra: np.ndarray | None = None
    pipeline: Pipeline | None = None
    pixels: dict[str, Tensor] = field(default_factory=dict)

    def __getitem__(self, indices: BatchIndices) -> Batch:
        images, masks = {}, {}
        for column, (mode, frames) in enumerate(self.inputs.frames.items()):
            if mode not in self.pixels:  # at first use, so that a worker maps the file itself
                self.pixels[mode] = torch.from_numpy(frames.pixels()).to(self.device)
            taken = self.pixels[mode].index_select(0, self._tensor(indices.slots[:, column]))
            channels = frames.channels
            if indices.blend is not None:
                others, amounts = (self._tensor(part[:, column].copy()) for part in indices.blend)
                other = self.pixels[mode].index_select(0, others).float()
                taken = taken.float().lerp(other, amounts[:, None, None, None]).round().byte()
            if self.pipeline is not None:
                seed = (*indices.seed, column)
                taken = torch.from_numpy(self.pipeline(taken.numpy(), channels, seed))
            taken = taken.permute(0, 3, 1, 2)  # channels-last, with no copy
            images[mode] = taken[:, :channels]
            if frames.masks:
                masks[mode] = taken[:, channels:] > 0
        has_mode = self.inputs.index.counts[indices.cases] > 0
        about = (has_mode, self.inputs.targets[indices.cases], indices.cases, indices.draws)
        present, targets, index, draws = map(self._tensor, about)
        soft, extra = (
            None if values is None else self._tensor(values[indices.cases])
            for values in (self.soft, self.extra)
        )
        slots = self._tensor(indices.slots)
        return Batch(images, masks, present, targets, index, draws, soft, extra, slots)

    def _tensor(self, values: np.ndarray) -> Tensor:
        # Only CUDA takes its copy of a temporary array before a non-blocking call returns.
        return torch.from_numpy(values).to(self.device, non_blocking=self.device.type == "cuda")
