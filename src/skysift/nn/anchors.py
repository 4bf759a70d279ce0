"""Anchors, and the order in which dense outputs line up with them: level, row, column."""

from collections.abc import Sequence

import torch
from torch import Tensor


def grid_points(like: Tensor, stride: int) -> Tensor:
    """(rows * columns, 2) x, y of the cells of a (..., rows, columns) map, with no half-cell offset."""
    rows, columns = (torch.arange(n, device=like.device).float() * stride for n in like.shape[-2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y], -1).flatten(0, 1)


def square_anchors(maps: Sequence[Tensor], strides: Sequence[int]) -> list[Tensor]:
    """Per level, (cells, 5) upright squares four strides wide."""
    levels = []
    for level, stride in zip(maps, strides, strict=True):
        points = grid_points(level, stride)
        levels.append(torch.cat([points, torch.full_like(points, 4 * stride), 0 * points[:, :1]], 1))
    return levels


def flatten(maps: Sequence[Tensor]) -> Tensor:
    """(B, C, rows, columns) maps to (B, anchors, C)."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)
