"""Packing images side by side into canvases, for a detector whose every call costs a whole tile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skysift.nn.grids import STRIDE


class Place(NamedTuple):
    image: int
    x: int
    y: int


def pack(sizes: Sequence[tuple[int, int]], canvas: tuple[int, int]) -> list[list[Place]]:
    """Each canvas's places for images of these (width, height) sizes, none of which is larger than it.

    Places are on multiples of the stride. The largest image goes first, each into the smallest free rectangle
    that holds it, so the images of one canvas, packed again by themselves, fill just that canvas.
    """
    cells = -(-np.array(sizes, np.int64).reshape(-1, 2) // STRIDE)
    canvases: list[list[Place]] = []
    free = np.zeros((0, 5), np.int64)  # canvas, x, y, width, height
    for image in np.lexsort((-cells[:, 0], -cells.prod(1))).tolist():
        width, height = cells[image].tolist()
        fits = np.flatnonzero((free[:, 3] >= width) & (free[:, 4] >= height))
        if len(fits):
            row = fits[free[fits, 3:].prod(1).argmin()]
            (k, x, y, across, down), free = free[row].tolist(), np.delete(free, row, 0)
        else:
            k, x, y, across, down = len(canvases), 0, 0, canvas[0] // STRIDE, canvas[1] // STRIDE
            canvases.append([])
        canvases[k].append(Place(image, x * STRIDE, y * STRIDE))
        # What is left is cut in the way that keeps the larger piece whole.
        tall = (across - width) * down > across * (down - height)
        right = k, x + width, y, across - width, down if tall else height
        below = k, x, y + height, width if tall else across, down - height
        free = np.vstack([free, *(piece for piece in (right, below) if piece[3] > 0 and piece[4] > 0)])
    return canvases


def pack_calls(
    sizes: Sequence[tuple[int, int]], canvas: tuple[int, int], batch: int
) -> list[list[list[Place]]]:
    """`pack`'s canvases, in calls of up to `batch`."""
    canvases = pack(sizes, canvas)
    return [canvases[start : start + batch] for start in range(0, len(canvases), batch)]


def painted(
    images: Sequence[np.ndarray], places: Sequence[Place], canvas: tuple[int, int], fill: int
) -> np.ndarray:
    """The (height, width, 3) canvas with `images` in their places."""
    pixels = np.full((canvas[1], canvas[0], 3), fill, np.uint8)
    for image, x, y in places:
        height, width = images[image].shape[:2]
        pixels[y : y + height, x : x + width] = images[image]
    return pixels
