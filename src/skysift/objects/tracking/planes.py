"""The planes that tracks are counted on, with y pointing down: the map in metres, or the first frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.camera import Camera, metres_per_degree
from skysift.geo.layers import Layer, in_pixels
from skysift.geo.scene import Scene
from skysift.geometry.homography import project
from skysift.objects.tracking.following import Record
from skysift.objects.tracking.keyframes import Keyframes

_STEP = 0.5
"""An object takes a step once it is this many of its sizes from where its last one ended."""
_SMALLEST = 4
"""Pixels. Shapes that span less, or lie further from the first frame than its size times `_FURTHEST`, were
not drawn on it."""
_FURTHEST = 20


class Plane(Protocol):
    directions: tuple[str, str, str, str]
    """The words for +x, +y, -x and -y."""

    def shapes(self, layer: Layer) -> np.ndarray: ...

    def points(self, record: Record, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) of a frame's pixels; NaN where they have no place on the plane."""

    def pixels(self, record: Record, points: np.ndarray) -> np.ndarray: ...


class MapPlane:
    directions = "east", "south", "west", "north"

    def __init__(self, origin: Camera | None) -> None:
        self._origin = np.array([origin.lon, origin.lat] if origin else [0, 0])
        self._scale = metres_per_degree(self._origin[1]) * (1, -1)

    def shapes(self, layer: Layer) -> np.ndarray:
        def metres(points: np.ndarray) -> np.ndarray:
            offsets = georef.reproject(points, layer.crs, georef.WGS84) - self._origin
            turns = np.round(offsets[:, :1].mean() / 360) if len(offsets) else 0  # Across the antimeridian.
            return (offsets - (360 * turns, 0)) * self._scale

        return shapely.transform(layer.shapes, metres)

    def points(self, record: Record, pixels: np.ndarray) -> np.ndarray:
        placement = record.found.scene.placement
        return (placement.to_map(pixels) - self._origin) * self._scale if placement else pixels * np.nan

    def pixels(self, record: Record, points: np.ndarray) -> np.ndarray:
        placement = record.found.scene.placement
        return placement.to_pixels(self.lonlat(points)) if placement else points * np.nan

    def lonlat(self, points: np.ndarray) -> np.ndarray:
        return points / self._scale + self._origin


class FirstFrame:
    """It goes on beyond the frame's edges, as far as the camera's motion was followed."""

    directions = "right", "down", "left", "up"

    def __init__(self, scene: Scene, keyframes: Keyframes) -> None:
        self._scene, self._paths = scene, keyframes.around(0, np.inf)
        self.whole = len(self._paths) == len(keyframes.keys)
        """Whether every frame is tied to it."""

    def shapes(self, layer: Layer) -> np.ndarray:
        return _drawn_on(self._scene, layer)

    def points(self, record: Record, pixels: np.ndarray) -> np.ndarray:
        path = self._paths.get(record.pose.key)
        return project(path.homography @ record.pose.to_key, pixels) if path else pixels * np.nan

    def pixels(self, record: Record, points: np.ndarray) -> np.ndarray:
        path = self._paths.get(record.pose.key)
        return (
            project(np.linalg.inv(path.homography @ record.pose.to_key), points) if path else points * np.nan
        )


def on_map(layers: Sequence[Layer], scene: Scene) -> bool:
    """Whether shapes are on the map, and not on a video's first frame. Refuses what is neither."""
    if scene.placement and all(layer.crs for layer in layers):
        return True
    points = shapely.get_coordinates(np.concatenate([_drawn_on(scene, layer) for layer in layers]))
    if np.ptp(points, axis=0).max() < _SMALLEST or abs(points).min(0).max() > _FURTHEST * scene.width:
        cause = "it states no CRS" if scene.placement else "that video has no positions"
        raise SkysiftError(
            f"{layers[0].path} must be drawn in the pixels of the first frame of {scene.name}, as {cause}"
        )
    return False


def _drawn_on(scene: Scene, layer: Layer) -> np.ndarray:
    return in_pixels(layer.shapes, None, replace(scene, placement=None))


class Boxes(NamedTuple):
    """Those of one frame."""

    tracks: np.ndarray
    boxes: np.ndarray
    steady: np.ndarray
    """(N,) false for an object at rest that the frame's edge cuts, whose centre only seems to move."""
    last: np.ndarray
    """(N,) true where a moving object is seen for the last time."""


class Steps:
    """Objects' paths on a plane, in steps so long that the jitter of a box never makes one."""

    def __init__(self, plane: Plane, count: int) -> None:
        self._plane, self._ends = plane, np.full((count, 2), np.nan)

    def take(self, record: Record, seen: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tracks that take a step in this frame, and (K, 2) from where and to where. A track's first
        step comes from NaN."""
        tracks, boxes, _, last = (each[seen.steady] for each in seen)
        sizes = 1.5 * np.sqrt(boxes[:, 2:3] * boxes[:, 3:4])
        pixels = np.r_[
            boxes[:, :2], boxes[:, :2] + _STEP * sizes * (1, 0), boxes[:, :2] + _STEP * sizes * (0, 1)
        ]
        now, *aside = self._plane.points(record, pixels).reshape(3, -1, 2)
        before, least = self._ends[tracks], np.linalg.norm(aside - now, axis=-1).max(0)
        stays = (np.linalg.norm(now - before, axis=1) < least) & ~last
        moves = np.isfinite(least) & ~stays
        self._ends[tracks[moves]] = now[moves]
        return tracks[moves], before[moves], now[moves]
