"""An image read by window."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np

from skysift.detections import Scene
from skysift.imagery import georef
from skysift.imagery.layer import Pixels


class Raster:
    notes: tuple[str, ...] = ()
    has_overviews = False

    def __init__(self, source: Any, gsd: float | None, name: str | None) -> None:
        import rasterio

        self._lock = Lock()
        self._array = source if isinstance(source, np.ndarray) else None
        if self._array is not None:
            self.scene = Scene(name or "image", source.shape[1], source.shape[0])
        else:
            with warnings.catch_warnings(action="ignore"):
                file = self._file = rasterio.open(source)
            place = (file.crs.to_wkt(), tuple(file.transform)[:6]) if file.crs else (None, None)
            self.scene = Scene(name or Path(source).stem, file.width, file.height, Path(source), *place)
        self.width, self.height = self.scene.width, self.scene.height
        self.pixel_size = (gsd, gsd) if gsd else georef.pixel_size(self.scene)
        self.gsd = self.pixel_size and self.pixel_size[0]

    def read(self, x0: int, y0: int, x1: int, y1: int, shrink: int = 1) -> Pixels:
        if self._array is not None:
            rgb = self._array[y0:y1, x0:x1, :3]
        else:
            with self._lock:
                rgb = self._file.read([1, 2, 3], window=((y0, y1), (x0, x1))).transpose(1, 2, 0)
        size = -((x0 - x1) // shrink), -((y0 - y1) // shrink)
        return Pixels(cv2.resize(np.ascontiguousarray(rgb), size, interpolation=cv2.INTER_AREA))

    def __enter__(self) -> Raster:
        return self

    def __exit__(self, *_: object) -> None:
        if self._array is None:
            self._file.close()


def open_raster(
    source: Any, *, bands: Sequence[int] | None = None, gsd: float | None = None, name: str | None = None
) -> Raster:
    return Raster(source, gsd, name)


def read_scene(path: Path | str) -> Scene:
    with open_raster(path) as raster:
        return raster.scene


def image_size(path: Path | str) -> tuple[int, int]:
    scene = read_scene(path)
    return scene.width, scene.height
