"""A flat map in metres, on which scenes in any CRS are compared."""

import numpy as np
import shapely

from skysift.geo import georef
from skysift.geo.camera import Camera
from skysift.geo.footprint import footprint
from skysift.geo.scene import Scene


class Plane:
    """Metres east and north around a scene. Shapes keep their angles on it, however far they are."""

    def __init__(self, scene: Scene) -> None:
        self.crs, self.on_earth = str(scene.crs), georef.on_earth(scene)
        if self.on_earth:
            lon, lat = _somewhere_in(scene)
            self.crs = f"+proj=stere +lon_0={lon:.2f} +lat_0={lat:.2f} +datum=WGS84"

    def points(self, scene: Scene, pixels: np.ndarray) -> np.ndarray:
        """NaN where a pixel has no place."""
        points = georef.reproject(georef.to_map(scene, pixels), scene.crs, self.crs)
        return np.where(np.isfinite(points), points, np.nan)

    def pixels(self, scene: Scene, points: np.ndarray) -> np.ndarray:
        return georef.to_pixels(scene, points, self.crs)

    def between(self, source: Scene, target: Scene, origin: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Points in a window of `source`, whose corner is at `origin`, as pixels of `target`."""
        return self.pixels(target, self.points(source, points + origin))

    def outline(self, scene: Scene) -> shapely.Geometry:
        return footprint(scene, self.crs)

    def pixel_size(self, scene: Scene) -> float:
        """The side of a map-projected scene's middle pixel."""
        first, *others = self.points(scene, np.array([scene.width, scene.height]) / 2 + np.eye(3)[:, 1:])
        return float(abs(np.linalg.det(others - first)) ** 0.5)


def _somewhere_in(scene: Scene) -> tuple[float, float]:
    if isinstance(camera := scene.placement, Camera):  # The middle of a photo may be sky.
        return camera.lon, camera.lat
    return tuple(georef.to_lonlat(scene, np.array([scene.width, scene.height]) / 2))
