"""Cutting one labelled image into patches, by the DOTA devkit's rules."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import shapely

from skysift.datasets.labels import LabelledImage
from skysift.datasets.outlines import filled, quadrilaterals
from skysift.datasets.writing import image_of
from skysift.geometry.tiling import window_starts
from skysift.imagery import Raster, open_raster

_WHOLE_ENOUGH = 0.7
"""A cut object with no more than this share of it in the patch gets the difficult flag 2."""


def cut_patches(
    image: LabelledImage, size: int, overlap: int, rates: Sequence[float]
) -> Iterator[tuple[LabelledImage, np.ndarray, np.ndarray]]:
    """Each patch's labels, difficult flags and pixels, row by row, which is how rasters are stored."""
    with open_raster(image_of(image, "splitting")) as raster:
        gsd = image.gsd or raster.gsd
        for rate in dict.fromkeys(rates):
            corners = image.corners * rate
            shapes = shapely.make_valid(shapely.polygons(corners))
            tree = shapely.STRtree(shapes)
            rings = None if image.area is None else tuple(ring * rate for ring in image.area)
            ground = None if rings is None else filled(rings)
            width, height = (max(round(side * rate), 1) for side in (raster.width, raster.height))
            for y in window_starts(height, size, overlap):
                for x in window_starts(width, size, overlap):
                    window = shapely.box(x, y, x + size, y + size)
                    if ground is not None and not ground.intersects(window):
                        continue
                    pixels = np.zeros((size, size, 3), np.uint8)
                    w, h = min(size, width - x), min(size, height - y)
                    pixels[:h, :w] = _read(raster, rate, x, y, w, h)
                    if rings is not None:
                        outlines = [(ring - (x, y)).round().astype(np.int32) for ring in rings]
                        pixels[cv2.fillPoly(np.zeros((size, size), np.uint8), outlines, (1,)) == 0] = 0
                    rows = np.sort(tree.query(window))
                    kept, cut, share = _cut(corners[rows], shapes[rows], window, ground)
                    flags = np.where(share > _WHOLE_ENOUGH, image.difficult[rows[kept]], 2)
                    name = f"{image.name}__{rate:g}__{x}___{y}"
                    names = image.names[rows[kept]]
                    yield (
                        LabelledImage(name, None, cut - (x, y), names, flags > 0, gsd and gsd / rate),
                        flags,
                        pixels,
                    )


def _read(raster: Raster, rate: float, x: int, y: int, width: int, height: int) -> np.ndarray:
    """A window of the image as if all of it had been scaled by `rate`, bicubically."""
    if rate == 1:
        return raster.read(x, y, x + width, y + height).rgb
    x0, y0 = (max(math.floor(start / rate) - 3, 0) for start in (x, y))
    x1 = min(math.ceil((x + width) / rate) + 3, raster.width)
    y1 = min(math.ceil((y + height) / rate) + 3, raster.height)
    source = np.array(
        [[1 / rate, 0, (x + 0.5) / rate - 0.5 - x0], [0, 1 / rate, (y + 0.5) / rate - 0.5 - y0]]
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        raster.read(x0, y0, x1, y1).rgb, source, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def _cut(
    corners: np.ndarray, shapes: np.ndarray, window: Any, ground: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which objects show in the window, their corners cut to it, and the share of each that shows."""
    whole = shapely.covers(window, shapes)
    pieces = shapely.intersection(shapes, window)
    shown = shapely.area(pieces if ground is None else shapely.intersection(pieces, ground))
    share = np.where(whole & (ground is None), 1, shown / np.maximum(shapely.area(shapes), 1e-12))
    kept = share > 0
    corners = corners.copy()
    for row in np.flatnonzero(kept & ~whole):
        corners[row] = _four_corners(pieces[row], corners[row])
    return kept, corners[kept], share[kept]


def _four_corners(piece: Any, original: np.ndarray) -> np.ndarray:
    """A cut object's outline, starting from the corner that keeps the original's order best."""
    ring = shapely.get_coordinates(piece)[:-1]
    if piece.geom_type == "Polygon" and len(ring) == 5:  # The shortest edge shrinks to its midpoint.
        ring = np.roll(ring, -np.argmin(np.hypot(*(np.roll(ring, -1, 0) - ring).T)), 0)
        piece = shapely.Polygon([ring[:2].mean(0), *ring[2:]])
    corners = quadrilaterals(np.array([piece]))[0]
    return min((np.roll(corners, k, 0) for k in range(4)), key=lambda turn: ((turn - original) ** 2).sum())
