"""The part of a scene that a user asked about."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely


class Area:
    """Named polygons in pixel coordinates. They may overlap; those that share a name count as one."""

    def __init__(self, names: Sequence[str], polygons: Sequence[Any]) -> None:
        if len(names) != len(polygons):
            raise ValueError("each polygon needs one name")
        self.names = tuple(names)
        self.polygons = tuple(shapely.make_valid(np.array(polygons, dtype=object)))
        self._tree = shapely.STRtree(self.polygons)

    def scaled(self, fx: float, fy: float) -> Area:
        """The same area on a view whose width and height are the scene's times `fx` and `fy`."""
        return Area(self.names, shapely.transform(self._tree.geometries, lambda points: points * (fx, fy)))

    def cells(self, x0: int, y0: int, x1: int, y1: int, cell: int) -> np.ndarray:
        """(rows, columns) of whether a polygon reaches into each square of a grid laid over the window."""
        left, top = np.meshgrid(np.arange(x0, x1, cell), np.arange(y0, y1, cell))
        touched = np.zeros(left.shape, bool)
        near = self._tree.geometries[self._tree.query(shapely.box(x0, y0, x1, y1))]
        if len(near):
            inset = 1e-6  # Sharing an edge is not reaching in.
            right, bottom = np.minimum(left + cell, x1), np.minimum(top + cell, y1)
            squares = shapely.box(left + inset, top + inset, right - inset, bottom - inset).ravel()
            touched.flat[shapely.STRtree(squares).query(near, "intersects")[1]] = True
        return touched

    def contains(self, points: np.ndarray) -> np.ndarray:
        """(N,) of whether each of (N, 2) `points` lies in or on any polygon."""
        return np.bincount(self._hits(points)[1], minlength=len(points)) > 0

    def names_at(self, points: np.ndarray) -> np.ndarray:
        """(N,) the name of the first polygon that holds each point, or else empty text."""
        first = np.full(len(points), len(self.names))
        np.minimum.at(first, *self._hits(points)[::-1])
        return np.array([*self.names, ""])[first]

    def counts(
        self, points: np.ndarray, labels: np.ndarray, classes: Sequence[str]
    ) -> dict[str, dict[str, int]]:
        """For every name, the points inside per class that has any, most numerous first."""
        rows = {name: row for row, name in enumerate(dict.fromkeys(self.names))}
        polygon, point = self._hits(points)
        row, point = np.unique([np.array([rows[name] for name in self.names], int)[polygon], point], axis=1)
        table = np.zeros((len(rows), len(classes)), int)
        np.add.at(table, (row, np.asarray(labels, int)[point]), 1)
        return {
            name: {classes[k]: int(counts[k]) for k in np.argsort(-counts, kind="stable") if counts[k]}
            for name, counts in zip(rows, table, strict=True)
        }

    def _hits(self, points: np.ndarray) -> np.ndarray:
        """(2, K) indices of a polygon and of a point in it."""
        tree = shapely.STRtree(shapely.points(np.asarray(points, np.float64).reshape(-1, 2)))
        return tree.query(self._tree.geometries, "intersects")
