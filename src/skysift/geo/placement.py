"""How a picture's pixels map to the ground."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

Transform = tuple[float, float, float, float, float, float]
"""(a, b, c, d, e, f): map x = a * column + b * row + c, and map y = d * column + e * row + f."""


class Placement(Protocol):
    """Pixels to map coordinates and back. Points are (..., 2) arrays of x then y, in float64.

    A placement is hashable. `skysift.geo.georef` works out longitudes, lengths and resolution from it.
    """

    @property
    def crs(self) -> str:
        """The map's coordinate system, in any form that pyproj reads."""

    def to_map(self, points: np.ndarray) -> np.ndarray:
        """NaN where a pixel shows no ground that can be placed, as near the horizon."""

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """NaN where the ground has no pixel even beyond the picture's edge, as behind a camera."""


@dataclass(frozen=True)
class AffinePlacement:
    """The placement of a map-projected image, such as a GeoTIFF."""

    crs: str
    transform: Transform

    def to_map(self, points: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self.transform, (2, 3))
        return np.asarray(points, np.float64) @ matrix[:, :2].T + matrix[:, 2]

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self.transform, (2, 3))
        return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
