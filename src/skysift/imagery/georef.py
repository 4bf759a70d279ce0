"""From pixels to the map and back, in float64. Points are (..., 2) arrays of x then y, whatever the CRS."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock
from typing import Any

import numpy as np

from skysift.detections import Scene
from skysift.errors import SkysiftError

WGS84 = "EPSG:4326"
_network_switch = RLock()


def to_map(scene: Scene, points: np.ndarray) -> np.ndarray:
    """Pixel `points` in the scene's own CRS."""
    matrix = _matrix(scene)
    return np.asarray(points, np.float64) @ matrix[:, :2].T + matrix[:, 2]


def to_lonlat(scene: Scene, points: np.ndarray) -> np.ndarray:
    """Pixel `points` as WGS84 longitude, from -180 to 180, and latitude."""
    mapped = to_map(scene, points)
    if not on_earth(scene):
        raise SkysiftError(f"{scene.name} has a local CRS, which gives no longitude and latitude")
    lonlat = _reproject(mapped, scene.crs, WGS84)
    if not np.isfinite(lonlat).all() or (abs(lonlat[..., 1]) > 90).any():
        raise SkysiftError(f"{scene.name} lies off the Earth: its coordinates do not fit its CRS")
    lonlat[..., 0] -= 360 * np.round(lonlat[..., 0] / 360)
    return lonlat


def to_pixels(scene: Scene, points: np.ndarray, crs: Any) -> np.ndarray:
    """`points` in `crs` (anything that pyproj accepts) as pixels; not finite where the scene's CRS ends."""
    matrix = _matrix(scene)
    mapped = _reproject(np.asarray(points, np.float64), crs, scene.crs)
    own = _crs(scene.crs)
    with np.errstate(invalid="ignore"):
        if own.is_geographic:  # A scene may run past 180 degrees: take the longitude nearest to it.
            turn = math.tau / own.axis_info[0].unit_conversion_factor
            middle = to_map(scene, np.array([scene.width, scene.height]) / 2)[0]
            mapped[..., 0] -= turn * np.round((mapped[..., 0] - middle) / turn)
        return (mapped - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T


def on_earth(scene: Scene) -> bool:
    """Whether the scene has a CRS that gives longitude and latitude, unlike a site grid."""
    return scene.crs is not None and scene.transform is not None and _crs(scene.crs).geodetic_crs is not None


def crs_name(scene: Scene) -> str | None:
    """The name of the scene's CRS, with its code if it has one."""
    if scene.crs is None:
        return None
    crs = _crs(scene.crs)
    code = crs.to_authority()
    return f"{crs.name} ({':'.join(code)})" if code else crs.name


def measure(scene: Scene, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Length and width in true metres, and the long axis in [0, 180) degrees from true north, from corners.

    In a local CRS, north is the map's y axis.
    """
    corners = np.asarray(corners, np.float64)
    along, across = (_on_ground(scene, corners.mean(1), corners[:, k] - corners[:, 0]) for k in (1, 3))
    w, h = np.hypot(*along.T), np.hypot(*across.T)
    east, north = np.where((w >= h)[:, None], along, across).T
    return np.maximum(w, h), np.minimum(w, h), np.degrees(np.arctan2(east, north)).round(6) % 180


def pixel_size(scene: Scene) -> tuple[float, float] | None:
    """True metres per pixel along x and y at the scene's centre; None if it is not georeferenced."""
    if scene.crs is None or scene.transform is None:
        return None
    centre = np.array([[scene.width, scene.height]] * 2) / 2
    x, y = np.hypot(*_on_ground(scene, centre, np.eye(2)).T)
    return float(x), float(y)


def _on_ground(scene: Scene, centres: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(N, 2) metres east and north that the pixel `steps` cover at `centres`."""
    from pyproj import Geod

    if not on_earth(scene):
        return steps @ _matrix(scene)[:, :2].T * _crs(scene.crs).axis_info[0].unit_conversion_factor
    start, end = to_lonlat(scene, np.stack([centres - steps / 2, centres + steps / 2]))
    forward, back, metres = Geod(ellps="WGS84").inv(*start.T.tolist(), *end.T.tolist())
    forward, back = np.radians(forward), np.radians(back)
    heading = (
        np.stack([np.sin(forward) - np.sin(back), np.cos(forward) - np.cos(back)], -1) / 2
    )  # At the middle.
    return heading * np.array(metres)[:, None]


def _matrix(scene: Scene) -> np.ndarray:
    if scene.crs is None or scene.transform is None:
        raise SkysiftError(f"{scene.name} is not georeferenced, so its pixels have no place on a map")
    return np.array(scene.transform, np.float64).reshape(2, 3)


def _reproject(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    result = points.reshape(-1, 2).T.copy()
    source, target = (crs if isinstance(crs, str | int) else crs.to_wkt() for crs in (source, target))
    if result.size and not _crs(source).equals(_crs(target), ignore_axis_order=True):
        with _offline():
            result[:] = _transformer(source, target).transform(*result.tolist())
    return result.T.reshape(points.shape)


@contextmanager
def _offline() -> Iterator[None]:
    """Keep PROJ from downloading datum grids, which some environments turn on for every program."""
    from pyproj import network

    with _network_switch:
        before = network.is_network_enabled()
        network.set_network_enabled(False)
        try:
            yield
        finally:
            network.set_network_enabled(before)


@lru_cache(64)
def _crs(text: str | int) -> Any:
    import pyproj

    try:
        return pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError as error:
        raise SkysiftError(f"unknown CRS {str(text)[:60]!r}") from error


@lru_cache(64)
def _transformer(source: str | int, target: str | int) -> Any:
    import pyproj

    try:
        return pyproj.Transformer.from_crs(_crs(source), _crs(target), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise SkysiftError(
            f"cannot convert coordinates from {_crs(source).name!r} to {_crs(target).name!r}"
        ) from error
