"""The resolution of a video whose frames do not state it."""

from collections.abc import Callable

import numpy as np

from skysift.geo.resolution import Resolution
from skysift.geo.scene import Scene
from skysift.imagery import Raster

INTERVAL = 0.5
"""The seconds of video between two checks of whether the view has changed."""
RETRY = 2.0
"""The most seconds between two attempts, while there is no estimate."""
THUMBNAIL, ALIKE = 48, 0.8
"""Frames show the same if thumbnails of about that width correlate so well."""
STEADY = 1.25
"""A new estimate within this factor of the old one changes nothing, so that the boxes stay steady."""


class Gauge:
    """Estimates at the start of one video, and again when its view has changed."""

    def __init__(self, estimate: Callable[[Raster], Resolution], needed: Callable[[Raster], bool]) -> None:
        self._estimate, self._needed = estimate, needed
        self._resolution, self._thumbnail = Resolution(), np.zeros(0)
        self._checked = self._estimated = -np.inf

    def measure(self, scene: Scene, open_frame: Callable[[], Raster]) -> Resolution:
        """The estimate for `Scanner.scan`. Call this for each frame in turn; few of them are opened."""
        time = scene.time or 0
        if not 0 <= time - self._checked < INTERVAL:
            self._checked = time
            with open_frame() as raster:
                if self._needed(raster):
                    self._check(raster, time)
        return self._resolution

    def _check(self, raster: Raster, time: float) -> None:
        rgb = raster.read(0, 0, raster.width, raster.height, max(raster.width // THUMBNAIL, 1)).rgb
        thumbnail = (rgb - rgb.mean((0, 1))).ravel()
        thumbnail /= np.linalg.norm(thumbnail) + 1e-6
        alike = thumbnail.shape == self._thumbnail.shape and thumbnail @ self._thumbnail >= ALIKE
        old = self._resolution.gsd or self._resolution.relative
        if alike and (old or time - self._estimated < RETRY):
            return
        self._thumbnail, self._estimated = thumbnail, time
        found = self._estimate(raster)
        new = found.gsd or found.relative
        if new and not (old and max(new / old, old / new) < STEADY):
            self._resolution = found
