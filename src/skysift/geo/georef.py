"""From pixels to the map and back, in float64. Points are (..., 2) arrays of x then y, whatever the CRS."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock
from typing import Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.placement import Placement
from skysift.geo.scene import Scene
from skysift.geometry.boxes import into_frame

WGS84 = "EPSG:4326"
RADIUS, ECCENTRICITY2 = 6_378_137.0, 6.69437999014e-3
"""Of the WGS84 ellipsoid: metres at the equator, and the eccentricity squared."""
_network_switch = RLock()


def to_map(scene: Scene, points: np.ndarray) -> np.ndarray:
    """Pixel `points` in the scene's own CRS. NaN where they show no ground that can be placed."""
    return _placement(scene).to_map(np.asarray(points, np.float64))


def to_lonlat(scene: Scene, points: np.ndarray) -> np.ndarray:
    """Pixel `points` as WGS84 longitude, from -180 to 180, and latitude."""
    mapped = to_map(scene, points)
    if not on_earth(scene):
        raise SkysiftError(f"{scene.name} has a local CRS, which gives no longitude and latitude")
    lonlat = reproject(mapped, scene.crs, WGS84)
    lonlat[np.isnan(mapped)] = np.nan
    if np.isinf(lonlat).any() or (abs(lonlat[..., 1]) > 90).any():
        raise SkysiftError(f"{scene.name} lies off the Earth: its coordinates do not fit its CRS")
    lonlat[..., 0] -= 360 * np.round(lonlat[..., 0] / 360)
    return lonlat


def to_pixels(scene: Scene, points: np.ndarray, crs: Any) -> np.ndarray:
    """`points` in `crs` (anything that pyproj accepts) as pixels; not finite where the scene's CRS ends."""
    placement = _placement(scene)
    mapped = reproject(np.asarray(points, np.float64), crs, scene.crs)
    with np.errstate(invalid="ignore"):
        if turn := full_turn(
            scene.crs
        ):  # A scene may run past 180 degrees: take the longitude nearest to it.
            middle = to_map(scene, np.array([scene.width / 2, scene.height]))[0]
            mapped[..., 0] -= turn * np.round((mapped[..., 0] - middle) / turn)
        return placement.to_pixels(mapped)


def on_earth(scene: Scene) -> bool:
    """Whether the scene has a CRS that gives longitude and latitude, unlike a site grid."""
    return scene.crs is not None and _crs(scene.crs).geodetic_crs is not None


def full_turn(crs: Any) -> float:
    """A turn around the Earth in the units of a geographic CRS, such as 360; 0 for any other CRS."""
    system = _crs(crs)
    return math.tau / system.axis_info[0].unit_conversion_factor if system.is_geographic else 0


def crs_name(scene: Scene) -> str | None:
    """The name of the scene's CRS, with its code if it has one."""
    if scene.crs is None:
        return None
    crs = _crs(scene.crs)
    code = crs.to_authority()
    return f"{crs.name} ({':'.join(code)})" if code else crs.name


def measure(
    scene: Scene, corners: np.ndarray, headed: bool = False, lonlat: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The long and short side in true metres, and the azimuth, of boxes with (N, 4, 2) pixel `corners`.

    The azimuth is in degrees from true north: the long side's, below 180, or if `headed` the direction from
    the first corner to the second, below 360. In a local CRS, north is the map's y axis. `lonlat` saves
    working out the corners' longitudes and latitudes, if the caller has them.
    """
    along, across = _sides(scene, corners, lonlat)
    w, h = np.hypot(*along), np.hypot(*across)
    east, north = along if headed else np.where(w >= h, along, across)
    azimuth = np.degrees(np.arctan2(east, north)).round(6) % (360 if headed else 180)
    return np.maximum(w, h), np.minimum(w, h), azimuth


def pixel_size(scene: Scene) -> tuple[float, float] | None:
    """True metres per pixel along x and y at the scene's centre; None if that has no place on the ground."""
    if scene.placement is None:
        return None
    x, y = pixel_sizes(scene, np.array([[scene.width, scene.height]]) / 2)[0].tolist()
    return None if math.isnan(x + y) else (x, y)


def pixel_sizes(scene: Scene, points: np.ndarray) -> np.ndarray:
    """(N, 2) true metres per pixel along x and y, at (N, 2) pixel `points`."""
    pixels = points[:, None] + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    return np.hypot(*_sides(scene, pixels).swapaxes(0, 1)).T


def _sides(scene: Scene, corners: np.ndarray, lonlat: np.ndarray | None = None) -> np.ndarray:
    """(2, 2, N) metres east and north along each box, and across it, through its middle."""
    if not on_earth(scene):
        points = to_map(scene, corners).T * _crs(scene.crs).axis_info[0].unit_conversion_factor
    else:  # By way of the Earth's own x, y and z, which know no pole and no antimeridian.
        lon, lat = np.radians(to_lonlat(scene, corners) if lonlat is None else lonlat).T.copy()
        sin = np.sin(lat)
        normal = RADIUS / np.sqrt(1 - ECCENTRICITY2 * sin**2)
        out = normal * np.cos(lat)
        x, y, z = out * np.cos(lon), out * np.sin(lon), normal * (1 - ECCENTRICITY2) * sin
        middle = x.sum(0), y.sum(0), z.sum(0) / (1 - ECCENTRICITY2)
        east, outward = into_frame(x, y, np.arctan2(middle[1], middle[0]))[::-1]
        north = into_frame(outward, z, np.arctan2(middle[2], np.hypot(*middle[:2])))[1]
        points = np.stack([east, north])
    first, second, third, fourth = points.swapaxes(0, 1)
    return np.stack([second - first + (third - fourth), fourth - first + (third - second)]) / 2


def _placement(scene: Scene) -> Placement:
    if scene.placement is None:
        raise SkysiftError(f"{scene.name} is not georeferenced, so its pixels have no place on a map")
    return scene.placement


@lru_cache(64)
def same_crs(first: str | int, second: str | int) -> bool:
    return first == second or _crs(first).equals(_crs(second), ignore_axis_order=True)


def reproject(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """`points` from one CRS to another; not finite where the `target` ends."""
    result = points.reshape(-1, 2).T.copy()
    source, target = (crs if isinstance(crs, str | int) else crs.to_wkt() for crs in (source, target))
    if result.size and not same_crs(source, target):
        with _offline():
            # pyproj tries to take an array of one point for a number, at which NumPy warns.
            result[:] = _transformer(source, target).transform(
                *(result if result.size > 2 else result.tolist())
            )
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
