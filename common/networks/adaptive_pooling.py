"""Adaptive average pooling that runs on every device.

Apple's GPU pools only between sizes that divide, such as 6 to 3, and refuses 7 to 3.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class AdaptiveAveragePool(nn.Module):
    """Averages a map over a grid of rows and columns, as `nn.AdaptiveAvgPool2d` does."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.rows, self.columns = rows, columns

    def forward(self, maps: Tensor) -> Tensor:
        return adaptive_average(maps, self.rows, self.columns)


def adaptive_average(maps: Tensor, rows: int, columns: int) -> Tensor:
    """Average (cases, channels, height, width) maps over a grid, with torch's kernel if it can."""
    divides = maps.shape[2] % rows == 0 and maps.shape[3] % columns == 0
    if divides or maps.device.type in ("cpu", "cuda"):
        return F.adaptive_avg_pool2d(maps, (rows, columns))
    return average_by_products(maps, rows, columns)


def average_by_products(maps: Tensor, rows: int, columns: int) -> Tensor:
    """Compute the same averages as two matrix products."""
    down = _cell_weights(maps.shape[2], rows, maps.device).to(maps.dtype)
    across = _cell_weights(maps.shape[3], columns, maps.device).to(maps.dtype)
    return down @ maps @ across.T


def _cell_weights(pixels: int, cells: int, device: torch.device) -> Tensor:
    """Give (cells, pixels) weights, with which each cell averages the pixels that it touches."""
    pixel, cell = torch.arange(pixels, device=device), torch.arange(cells, device=device)[:, None]
    touches = ((pixel + 1) * cells > cell * pixels) & (pixel * cells < (cell + 1) * pixels)
    return touches.float() / touches.sum(dim=1, keepdim=True)
