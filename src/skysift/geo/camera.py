"""The placement of a photo or a video frame: a camera over flat ground."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skysift.geo.georef import ECCENTRICITY2, RADIUS, WGS84

MIN_DEPRESSION = 10.0
"""Degrees below the horizon at which placing ends. There, one degree of error moves a point by a tenth of
its distance."""


@dataclass(frozen=True)
class Camera:
    """A pinhole camera whose axis meets the middle of the picture. It maps pixels to longitude and latitude.

    Angles are in degrees, as an aircraft's: yaw is clockwise from true north, pitch is up from the horizon,
    and roll lowers the right side. At a pitch of -90 the camera looks down, and the top of the picture faces
    along the yaw.
    """

    lon: float
    lat: float
    height: float
    """Metres above the ground."""
    yaw: float
    pitch: float
    roll: float
    focal: float
    """In pixels."""
    size: tuple[int, int]
    """The upright picture's width and height."""
    distortion: float = 0
    """k of the division model: a point r focal lengths from the middle belongs at r / (1 + k r^2)."""
    position_error: float = 2.0
    """The likely error of the camera's position, in metres. The defaults are a consumer drone's."""
    yaw_error: float = 3.0
    tilt_error: float = 1.0
    height_error: float = 0.04
    """As a share of the height. It covers the focal length and the lie of the land too."""

    @property
    def crs(self) -> str:
        return WGS84

    @property
    def rotation(self) -> np.ndarray:
        """(3, 3) whose columns are the picture's right, its down and the view, in east, north and up."""
        return rotation(self.yaw, self.pitch, self.roll)

    def to_map(self, points: np.ndarray) -> np.ndarray:
        return self.to_ground(points) / metres_per_degree(self.lat) + (self.lon, self.lat)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        degrees = np.asarray(points, np.float64) - (self.lon, self.lat)
        degrees[..., 0] = (degrees[..., 0] + 180) % 360 - 180
        return self.from_ground(degrees * metres_per_degree(self.lat))

    def to_ground(self, points: np.ndarray) -> np.ndarray:
        """Pixels as metres east and north of the spot under the camera; NaN near and above the horizon."""
        flat = (np.asarray(points, np.float64) - np.divide(self.size, 2)) / self.focal
        depth = 1 + self.distortion * (flat**2).sum(-1, keepdims=True)
        rays = np.concatenate([flat, depth], -1) @ self.rotation.T
        least = math.sin(math.radians(MIN_DEPRESSION)) * np.linalg.norm(rays, axis=-1, keepdims=True)
        return rays[..., :2] * self.height / np.where(-rays[..., 2:] >= least, -rays[..., 2:], np.nan)

    def from_ground(self, metres: np.ndarray) -> np.ndarray:
        """The reverse of `to_ground`; NaN behind the camera."""
        turn = self.rotation
        rays = metres @ turn[:2] - self.height * turn[2]
        flat = rays[..., :2] / np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan)
        root = np.sqrt(np.maximum(1 - 4 * self.distortion * (flat**2).sum(-1, keepdims=True), 0))
        return 2 * flat / (1 + root) * self.focal + np.divide(self.size, 2)

    def error(self, points: np.ndarray) -> np.ndarray:
        """The likely (root mean square) distance in metres between where pixels are placed and the truth."""
        away = np.linalg.norm(self.to_ground(points), axis=-1)
        turned = away * min(math.radians(self.yaw_error), math.sqrt(2))
        tilted = (self.height + away**2 / self.height) * math.radians(self.tilt_error)
        return np.sqrt(self.position_error**2 + turned**2 + tilted**2 + (away * self.height_error) ** 2)

    @property
    def gsd(self) -> float | None:
        """Metres per pixel across the view, halfway down the ground that is placed; None without any."""
        rows = np.linspace(0, self.size[1], 65)
        column = np.stack([np.full_like(rows, self.size[0] / 2), rows], -1)
        ground = self.to_ground(column)
        ground = ground[np.isfinite(ground[:, 0])]
        if not len(ground):
            return None
        return float(np.append(ground[len(ground) // 2], -self.height) @ self.rotation[:, 2]) / self.focal

    def with_gsd(self, gsd: float) -> Camera:
        """The camera at the height that gives this `gsd`."""
        own = self.gsd
        return replace(self, height=self.height * gsd / own) if own else self

    def moved(self, east: float, north: float) -> Camera:
        """The camera so many metres away."""
        lon, lat = (np.array([east, north]) / metres_per_degree(self.lat) + (self.lon, self.lat)).tolist()
        return replace(self, lon=lon, lat=lat)


def metres_per_degree(lat: float) -> np.ndarray:
    """(2,) along longitude and latitude, on the WGS84 ellipsoid."""
    shrink = 1 - ECCENTRICITY2 * math.sin(math.radians(lat)) ** 2
    normal = math.radians(RADIUS) / math.sqrt(shrink)
    return np.array([normal * math.cos(math.radians(lat)), normal * (1 - ECCENTRICITY2) / shrink])


def rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """See `Camera.rotation`."""
    yaw, pitch, roll = map(math.radians, (yaw, pitch, roll))
    east, north, level, up = math.sin(yaw), math.cos(yaw), math.cos(pitch), math.sin(pitch)
    upright = np.array(
        [[north, east * up, east * level], [-east, north * up, north * level], [0, -level, up]]
    )
    cos, sin = math.cos(roll), math.sin(roll)
    return upright @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def attitude(turn: np.ndarray) -> tuple[float, float, float]:
    """The yaw, pitch and roll of a `rotation`. Of the many that look straight down, the one without roll."""
    right, down, view = turn.T
    level = math.hypot(view[0], view[1])
    if level < 1e-9:
        return math.degrees(math.atan2(-right[1], right[0])), math.copysign(90, view[2]), 0
    angles = math.atan2(view[0], view[1]), math.atan2(view[2], level), math.atan2(-right[2], -down[2])
    yaw, pitch, roll = map(math.degrees, angles)
    return yaw, pitch, roll
