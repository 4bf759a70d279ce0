"""The ground that a picture shows."""

import numpy as np
import shapely

from skysift.geo import georef
from skysift.geo.scene import Scene

_STEPS = 32
"""Points along each side of the picture, since a straight edge bends in another CRS."""


def footprint(scene: Scene, crs: str | None = None) -> shapely.Geometry:
    """The outline of a placed scene, without any sky, in `crs`: by default, or on a local grid, its own.

    In degrees it is repeated a turn to the west and the east, so that it meets shapes on either side of the
    antimeridian. It is empty where `crs` cannot show it.
    """
    x, y = np.meshgrid(*(np.linspace(0, side, _STEPS + 1) for side in (scene.width, scene.height)))
    grid = np.stack([x, y], -1)
    points = georef.to_map(scene, _rim(grid))
    whole = np.isfinite(points).all()
    points = points if whole else georef.to_map(scene, grid.reshape(-1, 2))
    crs = crs if crs and georef.on_earth(scene) else scene.crs
    points = georef.reproject(points[np.isfinite(points).all(1)], scene.crs, crs)
    if len(points) < 3 or not np.isfinite(points).all():
        return shapely.Polygon()
    turn = georef.full_turn(crs)
    if turn:
        points[:, 0] = np.unwrap(points[:, 0], period=turn)
        if whole and abs(points[-1, 0] - points[0, 0]) > turn / 2:  # It holds a pole.
            pole = np.sign(points[0, 1]) * turn / 4
            points = np.r_[points, [(points[-1, 0], pole), (points[0, 0], pole)]]
    outline = shapely.make_valid(shapely.Polygon(points)) if whole else shapely.MultiPoint(points).convex_hull
    shifts = np.array([(-turn, 0), (turn, 0)]) if turn else ()
    return shapely.union_all([outline, *(shapely.transform(outline, shift.__add__) for shift in shifts)])


def _rim(grid: np.ndarray) -> np.ndarray:
    """The outer points of a grid, as a closed ring."""
    return np.concatenate([grid[0], grid[1:, -1], grid[-1, -2::-1], grid[-2::-1, 0]])
