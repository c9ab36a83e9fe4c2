"""Augment a whole batch on its device, each picture with its own random parameters."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from thoraxnet.common.loading.batch import Batch
from thoraxnet.data.errors import require


@dataclass
class Augment:
    """Random changes to training pictures. Each amount is the greatest, in either direction.

    Args:
        horizontal_flip: Mirror half of the pictures left to right.
        vertical_flip: Mirror half of the pictures top to bottom.
        rotation: In degrees.
        shift: As a share of the picture's side.
        zoom: As a share of the picture's side.
        gain: As a share of each pixel's value.
        contrast: As a share of each pixel's distance from its picture's mean.
        mirror_edges: Fill what moves into view with a mirror image, and not with black.
    """

    horizontal_flip: bool = False
    vertical_flip: bool = False
    rotation: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    gain: float = 0.0
    contrast: float = 0.0
    mirror_edges: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.rotation <= 180, "data.augment.rotation", self.rotation, "0 to 180")
        for name in ("shift", "zoom", "gain", "contrast"):
            amount = getattr(self, name)
            require(0 <= amount < 1, f"data.augment.{name}", amount, "at least 0 and below 1")


def augmented(batch: Batch, augment: Augment) -> Batch:
    images, masks = dict(batch.images), dict(batch.masks)
    moves = replace(augment, gain=0.0, contrast=0.0) != Augment()
    fill = "reflection" if augment.mirror_edges else "zeros"
    for mode, stored in batch.images.items():
        pixels = stored.float()
        if moves:
            grid = _grid(augment, pixels)
            pixels = F.grid_sample(pixels, grid, "bilinear", fill, False)
            if mode in masks:
                masks[mode] = (
                    F.grid_sample(masks[mode].float(), grid, "bilinear", fill, False) > 0.5
                )
        if augment.gain:
            gain = 1 + augment.gain * _signed(pixels)
            pixels = (pixels * gain[:, None, None, None]).clamp_(max=255)
        if augment.contrast:
            mean = pixels.mean(dim=(1, 2, 3), keepdim=True)
            contrast = 1 + augment.contrast * _signed(pixels)
            pixels = mean.lerp(pixels, contrast[:, None, None, None]).clamp_(0, 255)
        images[mode] = pixels.contiguous(memory_format=torch.channels_last)
    return replace(batch, images=images, masks=masks)


def _signed(pixels: Tensor) -> Tensor:
    """A number from -1 to 1 for each picture."""
    return torch.rand(len(pixels), device=pixels.device) * 2 - 1


def _grid(augment: Augment, pixels: Tensor) -> Tensor:
    """Where each output pixel is read from, in coordinates that run from -1 to 1."""
    angle = math.radians(augment.rotation) * _signed(pixels)
    scale = 1 + augment.zoom * _signed(pixels)
    cos, sin = angle.cos() / scale, angle.sin() / scale
    mirror_x = torch.where(_signed(pixels) * augment.horizontal_flip < 0, -1, 1)
    mirror_y = torch.where(_signed(pixels) * augment.vertical_flip < 0, -1, 1)
    shift_x, shift_y = (2 * augment.shift * _signed(pixels) for _ in "xy")
    matrix = [cos * mirror_x, -sin * mirror_y, shift_x, sin * mirror_x, cos * mirror_y, shift_y]
    return affine_grid(torch.stack(matrix, dim=1).view(-1, 2, 3), *pixels.shape[2:])


def affine_grid(matrices: Tensor, rows: int, columns: int) -> Tensor:
    """As torch's own, which multiplies each pixel by the matrix and takes far longer on a CPU."""
    y, x = ((2 * torch.arange(n, device=matrices.device) + 1) / n - 1 for n in (rows, columns))
    of_x, of_y, offset = matrices[..., None, None].unbind(dim=2)
    return (of_x * x + (of_y * y[:, None] + offset)).permute(0, 2, 3, 1)
