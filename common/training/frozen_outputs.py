"""Run each frozen backbone once on each frame, and look its output up from then on.

The outputs lie in the cache under the weights and the pixels that made them. So epochs, folds,
repeats, a study's variants and later runs all share them. A batch finds its own by the frames'
slots and flips, so no step reads a value back from the device.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from thoraxnet import __version__
from thoraxnet.common.loading.batch import Batch, room_on
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.networks.frozen import digest_of
from thoraxnet.common.training.test_time_augmentation import FLIPS, VIEWS, View, in_view
from thoraxnet.data.parallel import with_progress
from thoraxnet.data.storage.atomic import build_once

OUTPUTS = "outputs.npy"
MOST_BYTES = 16 << 30
"""Outputs that would take more of the cache are computed anew for each batch."""
PIXELS_AT_ONCE = {"cpu": 8 * 160**2, "cuda": 64 * 224**2, "mps": 16 * 224**2}


class FrozenPass(NamedTuple):
    """A frozen backbone, and the input that it reads."""

    backbone: Backbone
    place: int
    """In the list that `logit` gets: each mode's image, and then each mode's mask."""


def as_pixels(image: Tensor) -> Tensor:
    """Give what a backbone reads of an image or a mask. A mask is white on black."""
    return 255 * image.float() if image.dtype == torch.bool else image.float()


def compute_passes(passes: Sequence[FrozenPass], images: Sequence[Tensor]) -> list[Tensor]:
    """Run the passes. Each backbone takes all its inputs as one batch, so it is traced once."""
    found: dict[FrozenPass, Tensor] = {}
    for backbone in dict.fromkeys(one.backbone for one in passes):
        its = [one for one in passes if one.backbone is backbone]
        pixels = torch.cat([as_pixels(images[one.place]).expand(-1, 3, -1, -1) for one in its])
        outputs = _once_each(backbone, pixels).unflatten(0, (len(its), -1))
        found |= dict(zip(its, outputs.unbind(), strict=True))
    return [found[one] for one in passes]


def _once_each(backbone: Backbone, pixels: Tensor) -> Tensor:
    """Run a backbone. Scoring on a CPU skips an input that repeats, as the mask of a map does."""
    if pixels.device.type != "cpu" or torch.is_grad_enabled() or torch.compiler.is_compiling():
        return backbone(pixels)
    is_new = torch.cat([torch.tensor([True]), (pixels[1:] != pixels[:-1]).flatten(1).any(dim=1)])
    return backbone(pixels[is_new])[is_new.cumsum(0) - 1]


@dataclass(frozen=True)
class FrozenOutputs:
    """What a model's frozen passes give for every frame of a cohort, in some views."""

    modes: list[int]
    """The mode that each pass reads."""
    tables: list[dict[View, Tensor]]
    """For each pass and view, a row for each slot. The channels come last."""

    @classmethod
    def of(
        cls, passes: Sequence[FrozenPass], inputs: Inputs, views: Collection[View], root: Path
    ) -> Self | None:
        """Take the outputs from the cache at `root`, and compute those that it lacks.

        They are put on the backbones' device. Give None if there are none, or they do not fit.
        """
        if not passes:
            return None
        device = passes[0].backbone.mean.device
        room = MOST_BYTES if device.type == "cpu" else min(MOST_BYTES, room_on(device))
        if len(views) * _bytes_of_a_view(passes, inputs) > room:
            return None
        tables = [
            {view: torch.from_numpy(rows).to(device) for view, rows in by_view.items()}
            for by_view in _through_the_cache(passes, inputs, views, root)
        ]
        return cls([one.place % len(inputs.frames) for one in passes], tables)

    def in_views(self, batch: Batch, views: str) -> list[Tensor]:
        """Look up a batch that is scored in these views, one view after the other."""
        assert batch.slots is not None
        return [
            torch.cat([table[view][batch.slots[:, mode]] for view in VIEWS[views]]).movedim(-1, 1)
            for mode, table in zip(self.modes, self.tables, strict=True)
        ]

    def as_flipped(self, batch: Batch, views: Sequence[View]) -> list[Tensor]:
        """Look up a training batch, each of whose frames was flipped into one of these views."""
        assert batch.slots is not None
        found, names = [], [*batch.images]
        for mode, table in zip(self.modes, self.tables, strict=True):
            slots = batch.slots[:, mode]
            rows = table[views[0]].index_select(0, slots)
            for view in views[1:]:
                chosen = batch.flips[names[mode]] == FLIPS.index(view[0])
                chosen = chosen.view(-1, *[1] * (rows.ndim - 1))
                rows = torch.where(chosen, table[view].index_select(0, slots), rows)
            found.append(rows.movedim(-1, 1))
        return found


def _through_the_cache(
    passes: Sequence[FrozenPass], inputs: Inputs, views: Collection[View], root: Path
) -> list[dict[View, np.ndarray]]:
    """Map each pass's outputs in each view into memory."""
    modes = [*inputs.frames.values()]

    @cache
    def of_backbone(backbone: Backbone) -> object:
        weights = digest_of(backbone.state_dict())
        return type(backbone).__name__, backbone.name, weights, backbone.mean.device.type

    @cache
    def of_mode(mode: int) -> object:
        pixels = np.ascontiguousarray(modes[mode].pixels())
        return pixels.shape, modes[mode].channels, hashlib.sha256(pixels.data).hexdigest()

    folders, libraries = {}, (__version__, version("torch"), version("timm"))
    for one in passes:
        is_mask, mode = divmod(one.place, len(modes))
        for view in views:
            key = repr((libraries, of_backbone(one.backbone), of_mode(mode), is_mask, view))
            folders[one, view] = root / "frozen" / hashlib.sha256(key.encode()).hexdigest()[:32]
    # Folds that run side by side share the work: each first takes what no other has begun.
    for waits in (False, True):
        for number, ((one, view), folder) in enumerate(folders.items(), 1):
            title = f"Frozen backbones, pass {number} of {len(folders)}"
            build_once(folder, partial(_fill, one, inputs, view, title), waits=waits)
    return [{view: np.load(folders[one, view] / OUTPUTS, "c") for view in views} for one in passes]


def _fill(one: FrozenPass, inputs: Inputs, view: View, title: str, folder: Path) -> None:
    slots, shape = _slots_of(one, inputs), _run(one, inputs, view, slice(1)).shape[1:]
    at_once = max(1, PIXELS_AT_ONCE[one.backbone.mean.device.type] // inputs.spec.size**2)
    # Written as a stream, since a full disk would kill a process that writes to a mapped file.
    with (folder / OUTPUTS).open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (slots, *shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in with_progress(range(0, slots, at_once), title):
            rows = _run(one, inputs, view, slice(start, start + at_once))
            file.write(rows.contiguous().cpu().numpy().data)


def _run(one: FrozenPass, inputs: Inputs, view: View, slots: slice) -> Tensor:
    """Compute some rows of a table, in float32 as all scoring is."""
    is_mask, mode = divmod(one.place, len(inputs.frames))
    frames, device = [*inputs.frames.values()][mode], one.backbone.mean.device
    taken = torch.from_numpy(frames.pixels()[slots]).to(device).permute(0, 3, 1, 2)
    image = taken[:, frames.channels :] > 0 if is_mask else taken[:, : frames.channels]
    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        return one.backbone(as_pixels(in_view(image, view))).movedim(1, -1)


def _slots_of(one: FrozenPass, inputs: Inputs) -> int:
    return len([*inputs.frames.values()][one.place % len(inputs.frames)].pixels())


def _bytes_of_a_view(passes: Sequence[FrozenPass], inputs: Inputs) -> int:
    one_each = {one.backbone: one for one in passes}
    (plain,) = VIEWS["one"]
    row = {key: _run(one, inputs, plain, slice(1)).nbytes for key, one in one_each.items()}
    return sum(row[one.backbone] * _slots_of(one, inputs) for one in passes)
