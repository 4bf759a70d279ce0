"""Telling snow, cloud and open water from the ground, by how little detail their brightness holds."""

import math
from itertools import takewhile

import cv2
import numpy as np

CELL = 8
"""The side, in pixels, of the squares that are compared."""
STEPS = 2
"""Brightness classes per doubling."""
PLAIN = 1 / 3
"""A class is plain if it has less than this share of the detail of the most detailed one."""
DETAILED = 0.02
"""A class with this much detail, as a share of its brightness, is ground even beside choppy water."""
MIN_CELLS = 8
MIN_SHARE = 1 / 200
"""The detail that others are compared with must be reached in this share of the cells."""
FEATURELESS = 0.005
"""Even bare ground has more detail than this."""


def measure(brightness: np.ndarray) -> np.ndarray:
    """(N, 3) of each cell's highest value, detail and grain. Cells that hold a NaN are left out."""
    rows, columns = (side // CELL for side in brightness.shape)
    if not rows or not columns:
        return np.empty((0, 3), np.float32)
    image = np.ascontiguousarray(brightness[: rows * CELL, : columns * CELL])
    highest = image.reshape(rows, CELL, -1).max(1).reshape(rows, columns, CELL).max(2)
    quarters = cv2.resize(image, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    # Averaging over a quarter of a cell leaves this much of the noise between neighbouring pixels.
    grain = _roughness(image, CELL) / (CELL / 2)
    cells = np.dstack([highest, _roughness(quarters, 2), grain]).reshape(-1, 3)
    return cells[np.isfinite(cells).all(1) & (cells[:, 0] > 0)]


def is_featureless(cells: np.ndarray) -> bool:
    """Whether the measured cells show only water, snow or cloud."""
    return _details(cells)[1] < FEATURELESS


def ground_span(cells: np.ndarray) -> tuple[float, float]:
    """The values below and above which the measured cells are plain; infinite at an end that is not.

    Each class of brightness is judged for itself, so it does not matter how much of the scene is snow or sea.
    """
    details, best = _details(cells)
    ground = [number for number, detail in details.items() if detail >= min(PLAIN * best, DETAILED)]
    if best < FEATURELESS:
        return -math.inf, math.inf
    # Hazy land is plain beside small clouds, so only what has next to no detail is taken for water.
    darker = [number + 1 for number in takewhile(lambda number: details[number] < FEATURELESS / 2, details)]
    brighter = [number for number in details if number > ground[-1]]
    return 2 ** (darker[-1] / STEPS) if darker else -math.inf, 2 ** (min(brighter, default=math.inf) / STEPS)


def _details(cells: np.ndarray) -> tuple[dict[float, float], float]:
    """The detail in each class of brightness, from dark to bright, and the best that is not a rarity."""
    classes = np.floor(np.log2(cells[:, 0]) * STEPS)
    details, counts = {}, {}
    for number, count in zip(*np.unique(classes, return_counts=True), strict=True):
        if count >= MIN_CELLS:
            highest, roughness, grain = np.median(cells[classes == number], axis=0)
            details[float(number)], counts[float(number)] = float((roughness - grain) / highest), count
    total = 0
    for number in sorted(details, key=details.__getitem__, reverse=True):
        if (total := total + counts[number]) >= MIN_SHARE * len(cells):
            return details, details[number]
    return details, 0


def _roughness(image: np.ndarray, step: int) -> np.ndarray:
    """How far the four pixels at every `step` are from a plane, so that a cloud's soft edge has none."""
    a, b, c, d = (image[y::step, x::step] for y in (0, 1) for x in (0, 1))
    return abs(a - b - c + d)
