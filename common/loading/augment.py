"""Augment a whole batch on its device, each image with its own random parameters."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from thoraxnet.common.formats.augmentation import Augment
from thoraxnet.common.loading.batch import Batch


def augmented(batch: Batch, augment: Augment) -> Batch:
    images, masks, flips = dict(batch.images), dict(batch.masks), {}
    moves = replace(augment, gain=0.0, contrast=0.0, smear=0.0, noise=0.0) != Augment()
    fill = "reflection" if augment.mirror_edges else "zeros"
    for mode, stored in batch.images.items():
        pixels = stored.float()
        if moves:
            grid, flips[mode] = _grid(augment, pixels)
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
        if augment.smear:
            pixels = _smeared(pixels, augment.smear)
        if augment.noise:
            amount = 255 * augment.noise * _signed(pixels)[:, None, None, None]
            pixels = (pixels + amount * torch.randn_like(pixels[:, :1])).clamp_(0, 255)
        images[mode] = pixels.contiguous(memory_format=torch.channels_last)
    return replace(batch, images=images, masks=masks, flips=flips)


def _smeared(pixels: Tensor, share: float) -> Tensor:
    """Blur each column with a Gaussian. Half of the images get one too narrow to matter."""
    rows = torch.arange(pixels.shape[2], device=pixels.device)
    sigma = (share * len(rows) * _signed(pixels)).clamp(min=0.1)[:, None, None, None]
    return (-0.5 * ((rows[:, None] - rows) / sigma).square()).softmax(dim=-1) @ pixels


def _signed(pixels: Tensor) -> Tensor:
    """Draw a number from -1 to 1 for each image."""
    return torch.rand(len(pixels), device=pixels.device) * 2 - 1


def _grid(augment: Augment, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Find where each output pixel is read from, from -1 to 1. Also give `Batch.flips`."""
    angle = math.radians(augment.rotation) * _signed(pixels)
    scale = 1 + augment.zoom * _signed(pixels)
    cos, sin = angle.cos() / scale, angle.sin() / scale
    mirror_x = torch.where(_signed(pixels) * augment.horizontal_flip < 0, -1, 1)
    mirror_y = torch.where(_signed(pixels) * augment.vertical_flip < 0, -1, 1)
    shift_x, shift_y = (2 * augment.shift * _signed(pixels) for _ in "xy")
    matrix = [cos * mirror_x, -sin * mirror_y, shift_x, sin * mirror_x, cos * mirror_y, shift_y]
    grid = affine_grid(torch.stack(matrix, dim=1).view(-1, 2, 3), *pixels.shape[2:])
    return grid, (mirror_x < 0) + 2 * (mirror_y < 0)


def affine_grid(matrices: Tensor, rows: int, columns: int) -> Tensor:
    """Make torch's affine grid by broadcasting, which is far quicker on a CPU."""
    y, x = ((2 * torch.arange(n, device=matrices.device) + 1) / n - 1 for n in (rows, columns))
    of_x, of_y, offset = matrices[..., None, None].unbind(dim=2)
    return (of_x * x + (of_y * y[:, None] + offset)).permute(0, 2, 3, 1)
