"""The audit: does the detector find objects on ground that the scout skipped?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skysift.geometry import hulls, overlapping_pairs, paired_iou
from skysift.runtime.bundle import Manifest
from skysift.runtime.candidates import NMS_IOU, Candidates
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.windows import CELL, Window

SIDE = 224
SHARE = 0.01
"""A first audit samples this share of the scene, within the next two bounds."""
FEWEST, MOST = 4, 128
CONFIDENT = 0.55
"""Weaker boxes are too often the detector's own false alarms to count as evidence."""
RICH = 0.1
"""With this many new objects per sample near the threshold, and more than one, sampling goes on."""
SURE, FALSE_ALARMS = 0.7, 0.5
"""Under that score, a detector may report so many false objects on each megapixel of any ground."""
MARGIN, NARROW, FEWEST_NARROW = 2.5, 0.2, 3
"""Calibration leaves nearly every object that many times above its threshold. The scout is off when this
share of those found, and this count, are not."""
STEP = 3
"""What a real loss divides the thresholds by."""
LOWEST_LEVEL = 1e-3
"""Thresholds lowered further than this give way to scanning everything."""


class Skipped(NamedTuple):
    """What is left of one block."""

    block: Window
    heat: np.ndarray
    """Per cell; negative where it has been scanned or holds no ground."""


class Sample(NamedTuple):
    near: list[Window]
    """Around the cells that came closest to the threshold."""
    uniform: list[Window]
    weight: float
    """How many times more ground was skipped than the uniform windows hold."""


def draw_sample(skipped: Sequence[Skipped], extent: Window, round_: int) -> Sample:
    """Three quarters near the threshold and one quarter uniform. Each block draws from its own seed."""
    count = int(np.clip(SHARE * extent.area / SIDE**2, FEWEST, MOST)) * min(round_ + 1, 3)
    near = _peaks(skipped, [part.heat for part in skipped], count - count // 4, extent)
    lots = [
        np.where(heat < 0, -1, np.random.default_rng([round_, *block]).random(heat.shape))
        for block, heat in skipped
    ]
    uniform = _peaks(skipped, lots, count // 4, extent)
    ground = sum(int((part.heat >= 0).sum()) for part in skipped) * CELL**2
    return Sample(near, uniform, max(ground / max(sum(window.area for window in uniform), 1), 1))


def is_new(found: Candidates, known: Candidates) -> np.ndarray:
    """(N,) which boxes `known` has no trace of."""
    i, j = overlapping_pairs(hulls(found.boxes), hulls(known.boxes), found.labels, known.labels)
    return ~np.isin(np.arange(len(found)), i[paired_iou(found.boxes[i], known.boxes[j]) > NMS_IOU])


def count_new(results: Sequence[WindowResult], known: Candidates, score: float = CONFIDENT) -> int:
    """How many objects of that score `results` saw of which `known` has no trace."""
    hits = boxes_of(results)
    hits = hits[hits.scores >= score].suppressed()
    return int(is_new(hits, known).sum())


def count_lost(results: Sequence[WindowResult], known: Candidates) -> int:
    """`count_new`, less the false alarms that so much ground would give anyway."""
    expected = FALSE_ALARMS * sum(result.window.area for result in results) / 1e6
    return max(count_new(results, known) - int(expected), count_new(results, known, SURE))


def is_real_loss(missed: float, known: Candidates, heat: np.ndarray, level: float, model: Manifest) -> bool:
    """Whether `missed` is more than the calibration allows for, beside the confident objects found.

    A single hit never is, as it may be a false alarm. The objects found are evidence too: where many have
    a `heat` that is near `level` or under it, others are just short of it.
    """
    found = known[known.scores >= CONFIDENT].suppressed()
    columns, rows = (found.boxes[:, :2] // CELL).astype(int).clip(0, np.array(heat.shape[::-1]) - 1).T
    margin = 1 if "gates" in model.scores else MARGIN  # A scout fitted to the user's images is left none.
    narrow = ((heat[rows, columns] >= 0) & (heat[rows, columns] < margin * level)).sum()
    allowed = (1 - model.thresholds.recall) * len(found)
    return bool(missed > max(allowed, 1) or narrow >= max(NARROW * len(found), FEWEST_NARROW))


def is_rich(near: Sequence[WindowResult], known: Candidates) -> bool:
    """Whether there is more to find. In a crowded scene, one round is too small to show a real loss."""
    return count_new(near, known) >= max(RICH * len(near), 2)


def lowered(level: float) -> float:
    return level / STEP if level / STEP >= LOWEST_LEVEL else 0


def _peaks(skipped: Sequence[Skipped], values: list[np.ndarray], count: int, extent: Window) -> list[Window]:
    """Windows around the `count` highest cells of the blocks' `values`, none centred inside another."""
    values = [cells.copy() for cells in values]
    tops = np.array([cells.max() for cells in values])
    windows: list[Window] = []
    while len(windows) < count and tops.max(initial=-1) >= 0:
        k = int(tops.argmax())
        block, cells = skipped[k].block, values[k]
        row, column = divmod(int(cells.argmax()), cells.shape[1])
        x, y = block.x0 + column * CELL, block.y0 + row * CELL
        windows.append(Window(x, y, x + CELL, y + CELL).grown((SIDE - CELL) // 2, extent))
        cells[windows[-1].slices(block, CELL)] = -1
        tops[k] = cells.max()
    return sorted(windows, key=lambda window: (window.y0, window.x0))
