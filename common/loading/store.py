"""Turn a sampler's indices into a batch, from the device's memory or from the cache on disk."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.loading.sampling import BatchIndices
from thoraxnet.data.frames import Frames


def fits(frames: dict[str, Frames], device: torch.device) -> bool:
    """Whether the frames take at most a quarter of a GPU's free memory, or 2 GiB elsewhere."""
    room = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 2 << 30
    return sum(mode.pixels().nbytes for mode in frames.values()) <= room


@dataclass
class FrameStore(Dataset[Batch]):
    """Holds the frames on `device`. On the CPU they stay memory-mapped, and so stream."""

    frames: dict[str, Frames]
    present: np.ndarray
    targets: np.ndarray
    device: torch.device
    soft: np.ndarray | None = None
    extra: np.ndarray | None = None
    pipeline: Pipeline | None = None
    pixels: dict[str, Tensor] = field(default_factory=dict)

    def __getitem__(self, pick: BatchIndices) -> Batch:
        images, masks = {}, {}
        for column, (mode, frames) in enumerate(self.frames.items()):
            if mode not in self.pixels:  # at first use, so that a worker maps the file itself
                self.pixels[mode] = torch.from_numpy(frames.pixels()).to(self.device)
            taken = self.pixels[mode].index_select(0, self._tensor(pick.slots[:, column]))
            channels = frames.channels
            if pick.blend is not None:
                others, amounts = (self._tensor(part[:, column].copy()) for part in pick.blend)
                other = self.pixels[mode].index_select(0, others).float()
                taken = taken.float().lerp(other, amounts[:, None, None, None]).round().byte()
            if self.pipeline is not None:
                seed = (*pick.seed, column)
                taken = torch.from_numpy(self.pipeline(taken.numpy(), channels, seed))
            taken = taken.permute(0, 3, 1, 2)  # channels-last, with no copy
            images[mode] = taken[:, :channels]
            if frames.masks:
                masks[mode] = taken[:, channels:] > 0
        about = (self.present[pick.cases], self.targets[pick.cases], pick.cases, pick.draws)
        present, targets, index, draws = map(self._tensor, about)
        soft, extra = (
            None if own is None else self._tensor(own[pick.cases])
            for own in (self.soft, self.extra)
        )
        return Batch(images, masks, present, targets, index, draws, soft, extra)

    def _tensor(self, values: np.ndarray) -> Tensor:
        # Only CUDA takes its copy of a temporary array before a non-blocking call returns.
        return torch.from_numpy(values).to(self.device, non_blocking=self.device.type == "cuda")
