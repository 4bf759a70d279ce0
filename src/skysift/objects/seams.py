"""Seeing whole what the edge between two tiles cuts, by scanning a window pieced together from both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.geometry import from_corners, from_headed_corners, hulls, to_corners
from skysift.objects.ground import Plane
from skysift.objects.patches import Patch, Patches, pieced
from skysift.objects.sightings import EDGE, at_edge, grown
from skysift.stream.parts import Result

CONTEXT = 48
"""The least number of pixels around a cut box that its window shows."""
_CELL, _LARGEST = 512, 4096

Rescan = Callable[[np.ndarray, Detections], Detections]
"""The objects in RGB pixels, seen as closely as an earlier scan saw its picture."""


class Mosaic:
    """Map-projected images of one date, read as one."""

    def __init__(
        self, results: Sequence[Result], outlines: np.ndarray, plane: Plane, patches: Patches
    ) -> None:
        self._results, self._plane, self._patches = results, plane, patches
        self._tree = shapely.STRtree(outlines)

    def whole_objects(
        self, host: int, parts: np.ndarray, rescan: Rescan
    ) -> Iterator[tuple[shapely.Geometry, list[tuple[int, Detections]]]]:
        """Look around (N, 5) boxes on the plane that the image numbered `host` shows parts of.

        For each window, yields the ground that it showed, and the objects there that no image shows whole
        or that hold a part. Each goes to the image that shows most of it, by number, in that one's pixels.
        """
        found = self._results[host].found
        parts = from_corners(self._plane.pixels(found.scene, to_corners(parts)))
        shapes = shapely.polygons(to_corners(parts))
        for window in _windows(parts):
            while True:  # Until the objects that the parts belong to fit in it.
                origin, size, pieces = window[:2], window[2:] - window[:2], self._pieces(host, window)
                seen = rescan(pieced(list(pieces.values())).rgb, found)
                inside = shapes[shapely.contains_properly(shapely.box(*window), shapes)]
                holding = _hold(shapely.polygons(seen.corners + origin), inside)
                cut = at_edge(seen.corners, *size)
                if not (cut & holding).any() or 2 * size.max() > _LARGEST:
                    break
                window = window + np.r_[-size, size] // 2
            homes = np.full(len(seen), -1)
            for row in np.flatnonzero(~cut | holding):
                around = to_corners(grown(seen.boxes[row], EDGE))
                shares = {number: piece.shows(around) for number, piece in pieces.items()}
                if holding[row] or (max(shares.values()) < 1 and sum(map(bool, shares.values())) > 1):
                    homes[row] = max(shares, key=shares.__getitem__)
            inner = shapely.box(*window).buffer(-CONTEXT / 2)
            ground = shapely.transform(inner, partial(self._plane.points, found.scene))
            numbers = np.unique(homes[homes >= 0]).tolist()
            yield ground, [(k, self._moved(seen[homes == k], found.scene, origin, k)) for k in numbers]

    def _pieces(self, host: int, window: np.ndarray) -> dict[int, Patch]:
        """What each image has of a window in the host's pixels; the host's first."""
        scene, (x0, y0, x1, y1) = self._results[host].found.scene, window.tolist()
        ground = shapely.transform(shapely.box(*window), partial(self._plane.points, scene))
        pieces = {host: self._patches.read(self._results[host].picture, x0, y0, x1, y1)}
        for number in sorted(set(self._tree.query(ground, "intersects").tolist()) - {host}):
            other = self._results[number]
            to_pixels = partial(self._plane.between, scene, other.found.scene, window[:2])
            pieces[number] = self._patches.warped(other.picture, x1 - x0, y1 - y0, to_pixels)
        return pieces

    def _moved(self, seen: Detections, source: Scene, origin: np.ndarray, home: int) -> Detections:
        scene = self._results[home].found.scene
        corners = self._plane.between(source, scene, origin, seen.corners)
        boxes = from_headed_corners(corners) if seen.headed else from_corners(corners)
        return replace(seen, boxes=boxes, sheared=corners, scene=scene)


def _windows(parts: np.ndarray) -> Iterator[np.ndarray]:
    """x0, y0, x1, y1 around boxes, with room for as much again of each. Near ones share a window."""
    margins = np.maximum(parts[:, 2:3], CONTEXT)
    around = shapely.box(*(hulls(parts) + margins * (-1, -1, 1, 1)).T)
    cells = np.unique(parts[:, :2] // _CELL, axis=0, return_inverse=True)[1].ravel()
    for cell in range(cells.max() + 1):
        for bounds in shapely.bounds(shapely.get_parts(shapely.union_all(around[cells == cell]))):
            yield bounds.round().astype(int)


def _hold(shapes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Whether each of `shapes` holds most of one of `parts`, and is not far larger."""
    i, j = shapely.STRtree(parts).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[i], parts[j]))
    holds = (shared > 0.5 * shapely.area(parts[j])) & (shared > 0.05 * shapely.area(shapes[i]))
    return np.isin(np.arange(len(shapes)), i[holds])
