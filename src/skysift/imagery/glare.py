"""Telling snow, cloud and saturated patches from the ground, by how little detail their brightness holds."""

import cv2
import numpy as np

CELL = 8
"""The side, in pixels, of the squares that are compared."""
STEPS = 2
"""Brightness classes per doubling."""
PLAIN = 1 / 3
"""A class is plain if it has less than this share of the detail of the most detailed one."""
MIN_CELLS = 8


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


def glare_level(cells: np.ndarray) -> float | None:
    """The brightness above which the measured cells are plain; None if the brightest are not.

    Each class of brightness is judged for itself, so it does not matter how much of the scene is snow or sea.
    """
    classes = np.floor(np.log2(cells[:, 0]) * STEPS)
    details = {}
    for number, count in zip(*np.unique(classes, return_counts=True), strict=True):
        if count >= MIN_CELLS:
            highest, roughness, grain = np.median(cells[classes == number], axis=0)
            details[float(number)] = (roughness - grain) / highest, count
    common = [detail for detail, count in details.values() if count >= len(cells) / 100]
    level = None
    for number, (detail, _) in reversed(details.items()):
        if detail >= PLAIN * max(common, default=0):
            return level
        level = 2 ** (number / STEPS)
    return None


def _roughness(image: np.ndarray, step: int) -> np.ndarray:
    """How far the four pixels at every `step` are from a plane, so that a cloud's soft edge has none."""
    a, b, c, d = (image[y::step, x::step] for y in (0, 1) for x in (0, 1))
    return abs(a - b - c + d)
