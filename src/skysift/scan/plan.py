"""The region planner: cheap windows around a block's active cells."""

import cv2
import numpy as np

from skysift.scan.windows import CELL, Window

MARGIN = 32
"""Context added around active cells, in pixels."""
MAX_MARGIN = 2 * MARGIN
"""The margin on a side where active ground goes on, or may: the overlap then holds most objects whole."""
MAX_SIDE = 1344
"""A window's longest side, with thin margins. Larger ones waste less on margins, but their
activations outgrow the cache and the memory budget."""
CALL_COST = 12
"""What one more call of the network costs, in cells of area."""
CUT_COST = 16
"""What cutting between two active cells costs, for the further window that a cut object may need."""
FULL = 0.9
"""Regions that cost this share of the whole block give way to it, which leaves fewer seams and no audit."""

_RIM = 2 * MARGIN // CELL
_Cells = tuple[int, int, int, int]


def plan(active: np.ndarray, block: Window, extent: Window, side: int = MAX_SIDE) -> list[Window]:
    """Windows that hold every True cell of `active`, which is laid over `block`, with its margin.

    None is longer than `side`, but for the wider margins.
    """
    if not active.any():
        return []
    if active.mean() >= FULL:
        return _regions(np.ones_like(active), block, extent, side)
    regions = _regions(active, block, extent, side)
    if _pixels(regions) < FULL * block.area:
        return regions
    whole = _regions(np.ones_like(active), block, extent, side)
    return whole if _pixels(regions) >= FULL * _pixels(whole) else regions


def _pixels(windows: list[Window]) -> int:
    return sum(window.area + CALL_COST * CELL**2 for window in windows)


def _regions(active: np.ndarray, block: Window, extent: Window, side: int) -> list[Window]:
    _, rectangles = _cover(active, 0, 0, side)
    rectangles = _joined(np.array(rectangles), side)
    beyond, regions = np.pad(active, 1, mode="edge"), []
    for x0, y0, x1, y1 in rectangles:
        rows, columns = slice(y0 + 1, y1 + 1), slice(x0 + 1, x1 + 1)
        sides = beyond[rows, x0], beyond[y0, columns], beyond[rows, x1 + 1], beyond[y1 + 1, columns]
        margins = np.array([MAX_MARGIN if edge.any() else MARGIN for edge in sides]) * (-1, -1, 1, 1)
        bounds = np.array([block.x0, block.y0] * 2) + CELL * np.array([x0, y0, x1, y1]) + margins
        regions.append(Window(*bounds.tolist()).grown(0, extent))
    return regions


def _cover(active: np.ndarray, x: int, y: int, side: int) -> tuple[float, list[_Cells]]:
    """The cheaper of one rectangle around the active cells, and covering each side of their best cut."""
    left, top, width, height = cv2.boundingRect(active.view(np.uint8))
    active, x, y = active[top : top + height, left : left + width], x + left, y + top
    fits = (max(width, height) + _RIM) * CELL <= side
    whole = float(_cost(width, height, side)) if fits else np.inf
    if whole > 1.1 * _needed(active) + 2 * CALL_COST:
        (cost_across, row), (cost_down, column) = _best_cut(active, side), _best_cut(active.T, side)
        if (cost_across, width) <= (cost_down, height):
            cut = (active[row - 1] & active[row]).sum()
            first, second = _cover(active[:row], x, y, side), _cover(active[row:], x, y + row, side)
        else:
            cut = (active[:, column - 1] & active[:, column]).sum()
            first, second = (
                _cover(active[:, :column], x, y, side),
                _cover(active[:, column:], x + column, y, side),
            )
        if (cost := first[0] + second[0] + CUT_COST * cut) < whole:
            return cost, first[1] + second[1]
    return whole, [(x, y, x + width, y + height)]


def _joined(rectangles: np.ndarray, side: int) -> list[_Cells]:
    """Join the pairs that are cheaper together. Cutting alone cannot, once a cut has parted them."""
    while len(rectangles) > 1:
        low, high = rectangles[:, :2], rectangles[:, 2:]
        starts, ends = np.minimum(low[:, None], low), np.maximum(high[:, None], high)
        costs, sides = _cost(high[:, 0] - low[:, 0], high[:, 1] - low[:, 1], side), ends - starts
        savings = costs[:, None] + costs - _cost(sides[..., 0], sides[..., 1], side)
        savings[(sides.max(2) + _RIM) * CELL > side] = 0
        i, j = divmod(int(np.triu(savings, 1).argmax()), len(costs))
        if i == j:
            break
        rectangles[i] = [*starts[i, j], *ends[i, j]]
        rectangles = np.delete(rectangles, j, 0)
    return list(map(tuple, rectangles.tolist()))


def _cost(width: np.ndarray | int, height: np.ndarray | int, side: int) -> np.ndarray:
    """Area with margins, plus the calls and the further margins that an oversized rectangle will need."""
    across, down = (-(-cells // (side // CELL - _RIM)) for cells in (width, height))
    return np.asarray((width + across * _RIM) * (height + down * _RIM) + across * down * CALL_COST)


def _needed(active: np.ndarray) -> int:
    """The area that any cover must have: the active cells with their margins."""
    return int(cv2.dilate(np.pad(active, _RIM // 2).view(np.uint8), np.ones((_RIM + 1,) * 2, np.uint8)).sum())


def _best_cut(active: np.ndarray, side: int) -> tuple[float, int]:
    """The cost of the two trimmed halves at the best cut between rows, and the second half's first row."""
    rows = np.flatnonzero(active.any(1))
    if len(rows) < 2:
        return np.inf, 0
    left, right = active[rows].argmax(1), active.shape[1] - active[rows, ::-1].argmax(1)

    def running(order: slice) -> np.ndarray:
        widths = np.maximum.accumulate(right[order]) - np.minimum.accumulate(left[order])
        return _cost(widths, abs(rows[order] - rows[order][0]) + 1, side)[order]

    costs = running(slice(None))[:-1] + running(slice(None, None, -1))[1:]
    # Ties go to the middle.
    costs = (
        costs
        + CUT_COST * (active[rows[1:]] & active[rows[1:] - 1]).sum(1)
        + abs(rows[1:] / len(active) - 0.5)
    )
    best = int(costs.argmin())
    return float(costs[best]), int(rows[best + 1])
