"""RoIAlign over the first four pyramid levels, for upright and for rotated RoIs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

from skysift.geometry import hulls
from skysift.geometry.arrays import expand_ranges
from skysift.nn.anchors import window_size
from skysift.nn.bilinear import as_rows, blend, neighbours, points_in

BINS = 7
BREAKS = (112, 224, 448)
"""An RoI moves to the next level when the root of its area reaches one of these."""


def pool_upright(
    maps: Sequence[Tensor], strides: Sequence[int], rois: Tensor, windows: Tensor, grid: int
) -> Tensor:
    """(N, C * 7 * 7) features, ordered by channel, row and column."""
    if rois.is_cpu and maps[0].requires_grad:  # There, roi_align's backward pass takes one channel at a time.
        return _pool_by_rows(maps, strides, rois, windows, grid)
    levels, table = _levels(rois), torch.cat([windows[:, None].float(), hulls(rois)], 1)
    rows = [(levels == k).nonzero()[:, 0] for k in range(len(BREAKS) + 1)]
    pooled = [
        roi_align(level.float(), table[own], BINS, 1 / stride, grid, aligned=True)
        for level, stride, own in zip(maps, strides, rows, strict=False)
    ]
    return torch.cat(pooled).flatten(1)[torch.cat(rows).argsort()]


def pool_rotated(maps: Sequence[Tensor], strides: Sequence[int], rois: Tensor, windows: Tensor) -> Tensor:
    """(N, 7 * 7 * C) features, ordered by row, column and channel. A bin is the mean of 2 x 2 samples."""
    levels = _levels(rois)
    x, y = (values / rois.new_tensor(strides)[levels, None] for values in points_in(rois, 2 * BINS))
    table, places, weights = _taps(maps, levels, windows, x, y)
    return blend(table, _by_bin(places), _by_bin(weights / 4))


def _pool_by_rows(
    maps: Sequence[Tensor], strides: Sequence[int], rois: Tensor, windows: Tensor, grid: int
) -> Tensor:
    """`pool_upright` as sums of rows, of which each RoI's bins may take another number."""
    levels = _levels(rois)
    bounds = hulls(rois) / rois.new_tensor(strides)[levels, None]
    bins = (bounds[:, 2:] - bounds[:, :2]) / BINS
    grids = (torch.full_like(bins, grid) if grid else bins.ceil().clamp(min=1)).long()
    counts = grids.prod(1).repeat_interleave(BINS**2)
    slots, ranks = expand_ranges(torch.zeros_like(counts), counts)
    own, across = slots // BINS**2, grids[slots // BINS**2, 0]
    within = (torch.stack([ranks % across, ranks // across], 1) + 0.5) / grids[own]
    points = bounds[own, :2] + (torch.stack([slots, slots // BINS], 1) % BINS + within) * bins[own]
    table, places, weights = _taps(maps, levels[own], windows[own], points[:, :1], points[:, 1:])
    shares, offsets = (weights / counts[slots, None, None]).flatten(), 4 * (counts.cumsum(0) - counts)
    sums = functional.embedding_bag(places.flatten(), table, offsets, mode="sum", per_sample_weights=shares)
    return sums.view(len(rois), BINS**2, table.shape[1]).transpose(1, 2).flatten(1)


def _taps(
    maps: Sequence[Tensor], levels: Tensor, windows: Tensor, x: Tensor, y: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One table of all the maps, and the (N, S, 4) rows and weights of (N, S) points, given in cells."""
    maps, x, y = maps[: len(BREAKS) + 1], x - 0.5, y - 0.5
    sizes = torch.stack([window_size(level, 1) for level in maps]).long()
    cells = sizes[:, 0] * sizes[:, 1]
    starts = (maps[0].shape[0] * (cells.cumsum(0) - cells))[levels] + windows * cells[levels]
    columns, rows = sizes[levels][:, None].unbind(-1)
    # Up to one cell outside the map a sample takes the edge's value, and beyond that it is zero.
    near = (x >= -1) & (x <= columns) & (y >= -1) & (y <= rows)
    x, y = torch.minimum(x.clamp(min=0), columns.float() - 1), torch.minimum(y.clamp(min=0), rows.float() - 1)
    places, weights = neighbours(x, y, columns, rows, starts[:, None])
    return torch.cat([as_rows(level) for level in maps]), places, weights * near[..., None]


def _levels(rois: Tensor) -> Tensor:
    return ((rois[:, 2] * rois[:, 3]).sqrt()[:, None] + 5.6e-5 >= rois.new_tensor(BREAKS)).long().sum(1)


def _by_bin(values: Tensor) -> Tensor:
    """(N, 14 * 14, 4) values of the samples' neighbours as (N, 7 * 7, 16)."""
    return values.reshape(-1, BINS, 2, BINS, 8).transpose(2, 3).reshape(-1, BINS * BINS, 16)
