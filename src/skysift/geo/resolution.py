"""How large a picture's pixels are on the ground, and how that is known."""

from typing import Literal, NamedTuple

import numpy as np

from skysift.geo import georef
from skysift.geo.scene import Scene

Source = Literal["given", "georeferencing", "camera", "pixels", "unknown"]
SOURCES: dict[Source, str] = {
    "given": "as given",
    "georeferencing": "from the georeferencing",
    "camera": "from the camera's tags",
    "pixels": "estimated from the objects in the picture",
}
"""What follows a resolution in a sentence."""
EVEN = 1.3
"""A photo whose resolution varies by less than this factor counts as looking straight down."""


class Resolution(NamedTuple):
    source: Source = "unknown"
    gsd: float | None = None
    """Metres per pixel: the side of a square with a pixel's area. In an oblique photo, halfway up the
    ground."""
    aspect: float = 1
    """A pixel's width on the ground over its height."""
    slope: tuple[float, float, float] | None = None
    """For an oblique photo: a metre across the view spans a * x + b * y + c pixels at (x, y)."""
    relative: float | None = None
    """For a model that knows no metres: how many pixels of its training images one pixel stands for."""

    def pixels_per_metre(self, points: np.ndarray) -> np.ndarray:
        """At (..., 2) pixel `points`. It is 0 at the horizon, and negative in the sky."""
        a, b, c = self.slope or (0, 0, 1 / (self.gsd or np.nan))
        return np.asarray(points @ (a, b) + c)


def stated_resolution(scene: Scene, pixel_size: tuple[float, float] | None, given: bool) -> Resolution:
    """What a picture's file says, or with `given`, what the user said."""
    if pixel_size is None:
        return Resolution()
    mapped = scene.transform is not None
    source: Source = "given" if given else "georeferencing" if mapped else "camera"
    x, y = pixel_size
    return Resolution(source, (x * y) ** 0.5, x / y, None if mapped else _slope(scene))


def _slope(scene: Scene) -> tuple[float, float, float] | None:
    """Flat ground's scale is linear in the pixels, so it extends to ground that is too far to be placed."""
    if scene.placement is None:
        return None
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (scene.width, scene.height)
    points = np.indices((5, 9)).reshape(2, -1).T / (4, 8) * corners[-1]
    # Along the view the ground is foreshortened, but what stands on it hardly is.
    scales = 1 / georef.pixel_sizes(scene, points).min(1)
    placed = np.isfinite(scales)
    terms = np.c_[points, np.ones(len(points))][placed]
    plane, _, rank, _ = np.linalg.lstsq(terms, scales[placed], rcond=None)
    extremes = corners @ plane[:2] + plane[2]
    if rank < 3 or extremes.max() < EVEN * extremes.min():
        return None
    a, b, c = (float(f"{term:.6g}") for term in plane)
    return a, b, c
