"""Small pieces of scanned pictures, read again to settle a doubt."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from skysift.imagery import Raster
from skysift.stream.parts import Picture

_FEWEST, _MOST, _PIXELS = 4, 32, 50_000_000
"""Rasters kept open: those that meet at a corner of a grid of tiles, or more while they are small."""
_REACH = 2
_BLACK = 4
"""The brightest value of a collar that a file does not declare, as gdalwarp leaves one by default."""


class Patch(NamedTuple):
    rgb: np.ndarray
    valid: np.ndarray
    """(H, W) where the picture has data. Elsewhere `rgb` is black."""

    def shows(self, corners: np.ndarray) -> float:
        """The share of a convex polygon, in the patch's pixels, that has data."""
        low = np.maximum(np.floor(corners.min(0)).astype(int), 0)
        high = np.maximum(np.floor(corners.max(0)).astype(int) + 1, 0)
        valid = self.valid[low[1] : high[1], low[0] : high[0]]
        if not valid.any():
            return 0.0
        inside = valid[_filled(corners - low, valid.shape) > 0]
        return float(inside.mean()) if len(inside) else 0.0


class Patches:
    """Reads from pictures, and keeps the last few open."""

    def __init__(self) -> None:
        self._rasters: dict[Picture, Raster] = {}

    def close(self) -> None:
        while self._rasters:
            self._rasters.popitem()[1].close()

    def read(self, picture: Picture, window: ArrayLike, shrink: int = 1) -> Patch:
        """The window x0, y0, x1, y1, which may reach beyond the picture. They are multiples of `shrink`."""
        x0, y0, x1, y1 = np.asarray(window).tolist()
        shape = (y1 - y0) // shrink, (x1 - x0) // shrink
        rgb, valid = np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool)
        left, top = max(x0, 0), max(y0, 0)
        right, bottom = min(x1, picture.scene.width), min(y1, picture.scene.height)
        if left < right and top < bottom:
            pixels = self._raster(picture).read(left, top, right, bottom, shrink)
            row, column = (top - y0) // shrink, (left - x0) // shrink
            place = np.s_[row : row + pixels.rgb.shape[0], column : column + pixels.rgb.shape[1]]
            black = cv2.inRange(pixels.rgb, (0, 0, 0), (_BLACK,) * 3)
            if black.any():
                black = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
            valid[place] = black == 0
            if pixels.valid is not None:
                valid[place] &= pixels.valid
            rgb[place] = pixels.rgb
        return _masked(rgb, valid)

    def warped(
        self, picture: Picture, width: int, height: int, to_pixels: Callable[[np.ndarray], np.ndarray]
    ) -> Patch:
        """The picture on another grid. `to_pixels` takes points on that grid to the picture's own pixels."""
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], float)
        there = to_pixels(corners)
        if not np.isfinite(there).all():
            return Patch(np.zeros((height, width, 3), np.uint8), np.zeros((height, width), bool))
        shrink = max(int(math.sqrt(cv2.contourArea(there.astype(np.float32)) / (width * height)) + 0.01), 1)
        size = np.array([picture.scene.width, picture.scene.height])
        low = (np.clip(there.min(0), 0, size) // shrink - 2).astype(int) * shrink
        high = (np.clip(there.max(0), 0, size) // shrink + 3).astype(int) * shrink
        rgb, valid = self.read(picture, np.r_[low, high], shrink)
        source, target = (points.astype(np.float32) - 0.5 for points in (corners, (there - low) / shrink))
        matrix, grid = cv2.getPerspectiveTransform(source, target), (width, height)
        # Blending with the black beyond the data would draw a dark line along every seam.
        rgb, weights = (
            cv2.warpPerspective(layer, matrix, grid, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            for layer in (rgb, valid.astype(np.uint8) * 255)
        )
        return _masked(cv2.divide(rgb, cv2.merge([weights] * 3), scale=255), weights >= 127)

    def _raster(self, picture: Picture) -> Raster:
        raster = self._rasters.pop(picture, None) or picture.open()
        self._rasters[picture] = raster
        while len(self._rasters) > (
            _MOST if sum(each.width * each.height for each in self._rasters.values()) < _PIXELS else _FEWEST
        ):
            self._rasters.pop(next(iter(self._rasters))).close()
        return raster


def _masked(rgb: np.ndarray, valid: np.ndarray) -> Patch:
    return Patch(cv2.copyTo(rgb, valid.view(np.uint8)), valid)


def pieced(patches: Sequence[Patch]) -> Patch:
    """Patches of one window as one. Where several have data, the first shows."""
    rgb = np.zeros_like(patches[0].rgb)
    for patch in reversed(patches):
        cv2.copyTo(patch.rgb, patch.valid.view(np.uint8), rgb)
    return Patch(rgb, np.any([patch.valid for patch in patches], 0))


def likeness(a: Patch, b: Patch, corners: np.ndarray | None = None) -> float | None:
    """The correlation of two patches' detail where both have data, or only within a convex polygon there.

    Brightness, contrast, sharpness and a shift of a pixel or two count for little. None where there is too
    little detail to tell.
    """
    valid, inner = a.valid & b.valid, np.s_[_REACH:-_REACH, _REACH:-_REACH]
    shared = cv2.erode(valid.astype(np.uint8), np.ones((2 * _REACH + 3,) * 2, np.uint8))
    shared = (shared if corners is None else shared & _filled(corners, shared.shape))[inner]
    if shared.sum() < 50:
        return None
    first, second = (detail(patch.rgb, valid) for patch in (a, b))
    if max(each[inner][shared > 0].std() for each in (first, second)) < 3:
        return None
    scores = cv2.matchTemplate(second, first[inner], cv2.TM_CCOEFF_NORMED, mask=shared)
    return float(np.nan_to_num(scores, posinf=0, neginf=0).max())


def detail(rgb: np.ndarray, valid: np.ndarray, blur: float = 1.2) -> np.ndarray:
    """Grey levels less their mean nearby, without what is finer than `blur` pixels."""
    weights = valid.astype(np.float32)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) * weights
    fine, coarse = (
        cv2.GaussianBlur(grey, (0, 0), sigma) / (cv2.GaussianBlur(weights, (0, 0), sigma) + 1e-6)
        for sigma in (blur, 6)
    )
    return fine - coarse


def _filled(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.fillConvexPoly(np.zeros(shape, np.uint8), np.floor(corners).astype(np.int32), 1)
