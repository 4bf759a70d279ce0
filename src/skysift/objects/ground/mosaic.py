"""The pictures of one date, read as one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import shapely

from skysift.geometry import hulls
from skysift.objects.ground.patches import Patch, Patches, pieced
from skysift.objects.ground.plane import Plane
from skysift.stream.parts import Result

CONTEXT = 48
"""The least number of pixels around a box that its window shows."""
_CELL = 512


@dataclass(eq=False)
class Mosaic:
    results: Sequence[Result]
    outlines: np.ndarray
    """Their footprints on the plane."""
    plane: Plane
    patches: Patches

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.outlines)

    @cached_property
    def _middles(self) -> np.ndarray:
        return shapely.centroid(self.outlines)

    def hosts(self, points: np.ndarray) -> np.ndarray:
        """(N,) for points on the plane, the picture that has each nearest to its middle, or -1."""
        spots, hosts = shapely.points(points), np.full(len(points), -1)
        rows, scenes = self._tree.query(spots, "intersects")
        order = np.argsort(-shapely.distance(spots[rows], self._middles[scenes]), kind="stable")
        hosts[rows[order]] = scenes[order]  # The nearest is written last.
        return hosts

    def pieces(self, host: int, window: np.ndarray) -> dict[int, Patch]:
        """What each picture has of a window in the host's pixels; the host's first.

        Photos do not fit together closely enough to be pieced, so a photo's window is its own alone.
        """
        scene, (width, height) = self.results[host].found.scene, (window[2:] - window[:2]).tolist()
        pieces = {host: self.patches.read(self.results[host].picture, window)}
        if scene.transform is not None:
            ground = shapely.transform(shapely.box(*window), partial(self.plane.points, scene))
            for k in sorted(set(self._tree.query(ground, "intersects").tolist()) - {host}):
                to_pixels = partial(self.plane.between, scene, self.results[k].found.scene, window[:2])
                pieces[k] = self.patches.warped(self.results[k].picture, width, height, to_pixels)
        return pieces

    def warped(self, side: int, to_plane: Callable[[np.ndarray], np.ndarray]) -> Patch:
        """A square patch on any grid, from the few pictures nearest to it."""
        ground = shapely.transform(shapely.box(0, 0, side, side), to_plane)
        near = self._tree.query(ground, "intersects")
        patch = Patch(np.zeros((side, side, 3), np.uint8), np.zeros((side, side), bool))
        for k in near[np.argsort(shapely.distance(ground.centroid, self._middles[near]), kind="stable")][:4]:
            to_pixels = partial(self._pixels, k, to_plane)
            patch = pieced([patch, self.patches.warped(self.results[k].picture, side, side, to_pixels)])
            if patch.valid.all():
                break
        return patch

    def _pixels(self, k: int, to_plane: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
        return self.plane.pixels(self.results[k].found.scene, to_plane(points))


def windows_around(boxes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Windows x0, y0, x1, y1 with room for each box to be twice as long, and the rows of the boxes in each.

    Boxes that are near each other share a window.
    """
    bounds = hulls(boxes) + np.maximum(boxes[:, 2:3] / 2, CONTEXT) * (-1, -1, 1, 1)
    cells = np.unique(boxes[:, :2] // _CELL, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(cells, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        for part in shapely.get_parts(shapely.union_all(shapely.box(*bounds[rows].T))):
            yield np.round(part.bounds).astype(int), rows[shapely.contains_xy(part, *boxes[rows, :2].T)]
