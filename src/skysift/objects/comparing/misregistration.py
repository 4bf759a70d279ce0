"""How far the ground has shifted between two dates, through errors in their georeferencing."""

from functools import partial

import cv2
import numpy as np
import shapely

from skysift.objects.ground.mosaic import Mosaic
from skysift.objects.ground.patches import Patch, detail

SIDE = 256
"""Of the patches that are compared, in pixels. A shift of up to about a third of it is found."""
_PEAK = 0.07
"""The least height of a phase correlation's peak. Unrelated patches stay below it."""
_AGREE = 4
"""Pixels within which a patch's shift must match that of a patch nearby."""
_SPARE = 12
"""Patches that are compared wherever the objects are, so that a few objects do not decide their own shift."""


class Misregistration:
    """Shifts on the plane, measured around the objects. They may vary from place to place, as with relief."""

    def __init__(self, before: Mosaic, after: Mosaic, places: np.ndarray, pixel: float) -> None:
        """`places` (N, 2) are where shifts will be asked for, and `pixel` is the resolution to work at."""
        shared = shapely.intersection(*(shapely.union_all(each.outlines) for each in (before, after)))
        self._places, self._shifts = _measured(before, after, shared, places, pixel)
        if not len(self._shifts):
            self._places, self._shifts = _measured(before, after, shared, places, 4 * pixel)

    @property
    def usual(self) -> float | None:
        """The median length of the shifts; None if none could be measured."""
        return float(np.median(np.linalg.norm(self._shifts, axis=1))) if len(self._shifts) else None

    def at(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) from where the earlier date places the ground at `points` to where the later one does."""
        if not len(self._shifts):
            return np.zeros_like(points)
        return np.median(self._shifts[_nearest(self._places, points, 3)], 1)


def _measured(
    before: Mosaic, after: Mosaic, shared: shapely.Geometry, places: np.ndarray, pixel: float
) -> tuple[np.ndarray, np.ndarray]:
    """The middles of patches, and their shifts. Patches do not overlap, so each is its own witness."""
    low, high = np.reshape(shared.bounds, (2, 2))
    spare = np.random.default_rng(0).uniform(low, high, (50 * _SPARE, 2))
    spare = spare[shapely.contains_xy(shared, *spare.T)][:_SPARE]
    points = np.r_[places[shapely.contains_xy(shared, *places.T)], spare]
    middles = low + (np.unique((points - low) // (SIDE * pixel), axis=0) + 0.5) * SIDE * pixel
    shifts = np.full(middles.shape, np.nan)
    for k, middle in enumerate(middles):
        grid = partial(_on_plane, middle, pixel)
        shifts[k] = _shift(*(each.warped(SIDE, grid) for each in (before, after))) * pixel
    found = np.isfinite(shifts[:, 0])
    if len(middles) > 1 and found.any():
        near = shifts[found][_nearest(middles[found], middles[found], 6)]
        found[found] = (np.linalg.norm(near - near[:, :1], axis=2) < _AGREE * pixel).sum(1) > 1
    return middles[found], shifts[found]


def _nearest(among: np.ndarray, points: np.ndarray, most: int) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(among).query(points, range(1, min(most, len(among)) + 1))[1]


def _on_plane(middle: np.ndarray, pixel: float, points: np.ndarray) -> np.ndarray:
    return middle + (points - SIDE / 2) * pixel


def _shift(a: Patch, b: Patch) -> np.ndarray:
    """(2,) pixels from a feature in `a` to the same in `b`; NaN if they have none in common."""
    if min(a.valid.mean(), b.valid.mean()) < 0.1:
        return np.full(2, np.nan)
    window = cv2.createHanningWindow((SIDE, SIDE), cv2.CV_32F) ** 0.5
    shift, peak = cv2.phaseCorrelate(
        *(detail(patch.rgb, patch.valid, 0.5) * patch.valid * window for patch in (a, b))
    )
    return np.array(shift) if peak > _PEAK else np.full(2, np.nan)
