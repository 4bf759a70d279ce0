"""Which scenes may share ground, from their placements alone."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely

from skysift.geo import georef
from skysift.geo.camera import Camera, metres_per_degree
from skysift.geo.scene import Scene
from skysift.objects.ground.sightings import EDGE


class Sets:
    """Disjoint sets of the numbers below `count`."""

    def __init__(self, count: int, joined: Iterable[Sequence[int]] = ()) -> None:
        self._parents = list(range(count))
        for a, b in joined:
            self.join(a, b)

    def root(self, item: int) -> int:
        """The lowest number in the item's set."""
        parents = self._parents
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    def join(self, a: int, b: int) -> None:
        low, high = sorted((self.root(a), self.root(b)))
        self._parents[high] = low

    def groups(self) -> list[list[int]]:
        members: dict[int, list[int]] = {}
        for item in range(len(self._parents)):
            members.setdefault(self.root(item), []).append(item)
        return list(members.values())


def overlapping(scenes: Sequence[Scene]) -> list[list[int]]:
    """Groups of two or more scenes. No scene overlaps or abuts one outside its group."""
    placed = [k for k, scene in enumerate(scenes) if scene.placement is not None and scene.frame is None]
    if len(placed) < 2:
        return []
    worlds: dict[str | None, list[tuple[int, np.ndarray]]] = {}
    for k in placed:  # A site grid is a world of its own.
        world = None if georef.on_earth(scenes[k]) else scenes[k].crs
        worlds.setdefault(world, []).extend((k, bounds) for bounds in _bounds(scenes[k]))
    sets = Sets(len(scenes))
    for entries in filter(None, worlds.values()):
        owners, boxes = np.array([k for k, _ in entries]), shapely.box(*np.array([b for _, b in entries]).T)
        tree = shapely.STRtree(boxes)
        for k, box in zip(owners.tolist(), boxes, strict=True):
            for other in owners[tree.query(box)].tolist():
                sets.join(k, other)
    return [group for group in sets.groups() if len(group) > 1]


def _grid(scene: Scene) -> np.ndarray:
    x, y = np.meshgrid(
        *(np.linspace(-EDGE, side + EDGE, 9) for side in (scene.width, scene.height)), indexing="ij"
    )
    return np.stack([x, y], -1).reshape(-1, 2)


def _lonlat(scene: Scene) -> np.ndarray:
    """Points all over the scene, and under a camera, with longitudes that run on past the antimeridian."""
    points = georef.reproject(georef.to_map(scene, _grid(scene)), scene.crs, georef.WGS84)
    if isinstance(camera := scene.placement, Camera):
        points = np.r_[points, [(camera.lon, camera.lat)]]
    points = points[np.isfinite(points).all(1)]
    points[:, 0] -= 360 * np.round((points[:, 0] - points[:1, 0] + (points[:1, 0] + 180) // 360 * 360) / 360)
    return points


def _bounds(scene: Scene) -> list[np.ndarray]:
    """West, south, east and north of the ground that the scene may show; twice if across the antimeridian."""
    earthly = georef.on_earth(scene)
    points = _lonlat(scene) if earthly else georef.to_map(scene, _grid(scene))
    if not len(points):
        return []
    low, high = points.min(0), points.max(0)
    if isinstance(camera := scene.placement, Camera):  # Its yaw may be anything.
        under, scale = points[-1], metres_per_degree(camera.lat)
        reach = np.linalg.norm((points - under) * scale, axis=1).max() + camera.position_error
        low, high = under - reach / scale, under + reach / scale
    turns = [0] + [-360] * bool(earthly and high[0] > 180) + [360] * bool(earthly and low[0] < -180)
    return [np.r_[low, high] + (turn, 0, turn, 0) for turn in turns]
