"""The imagery that the page shows: tiles of any image, at full resolution or reduced by a power of two."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from skysift.errors import SkysiftError
from skysift.files import atomic
from skysift.imagery import Raster
from skysift.imagery.pixels import Pixels
from skysift.review.images import ProjectImage

TILE = 256
MAX_DECODED = 4096
"""Without overviews, a tile spans at most this many pixels, so that a large image comes piece by piece."""

_KEPT_FROM = 4
"""Tiles that are reduced this much are slow to make and small, so they are kept on the disk."""
_OPEN_IMAGES = 8


@dataclass
class _Opened:
    raster: Raster | None = None
    readers: int = 0
    opening: threading.Lock = field(default_factory=threading.Lock)


class Tiles:
    def __init__(self, images: Sequence[ProjectImage], cache: Path) -> None:
        self._images, self._cache, self._turn = images, cache, threading.Lock()
        self._opened: OrderedDict[int, _Opened] = OrderedDict()

    def coarsest(self, image: ProjectImage) -> int:
        """The greatest reduction that the page should ask for."""
        side = max(image.scene.width, image.scene.height)
        whole = 2 ** ((side - 1) // TILE).bit_length()
        if side <= MAX_DECODED or image.problem:
            return whole
        with suppress(SkysiftError), self._raster(image) as raster:
            if raster.has_overviews:
                return whole
        return MAX_DECODED // TILE

    def encoded(self, number: int, step: int, column: int, row: int) -> bytes:
        """A JPEG, or a PNG where it has nodata. Raises `LookupError` for a tile that no image has."""
        image, side = self._images[number], TILE * step
        scene, x, y = image.scene, column * side, row * side
        if step.bit_count() != 1 or x >= scene.width or y >= scene.height or step > self.coarsest(image):
            raise LookupError
        file = self._cache / f"{image.version}" / f"{step}-{column}-{row}"
        if keep := step >= _KEPT_FROM and not image.problem and image.version:
            with suppress(OSError):
                return file.read_bytes()
        with self._raster(image) as raster:
            encoded = _encode(
                raster.read(x, y, min(x + side, scene.width), min(y + side, scene.height), step)
            )
        if keep:
            with suppress(SkysiftError), atomic(file) as scratch:
                scratch.write_bytes(encoded)
        return encoded

    def close(self) -> None:
        self._close_idle(0)

    @contextmanager
    def _raster(self, image: ProjectImage) -> Iterator[Raster]:
        with self._turn:
            opened = self._opened.setdefault(image.id, _Opened())
            self._opened.move_to_end(image.id)
            opened.readers += 1
        try:
            with opened.opening:
                opened.raster = opened.raster or image.open()
            yield opened.raster
        finally:
            with self._turn:
                opened.readers -= 1
            self._close_idle(_OPEN_IMAGES)

    def _close_idle(self, spared: int) -> None:
        with self._turn:
            oldest = list(self._opened)[: max(len(self._opened) - spared, 0)]
            idle = [self._opened.pop(k).raster for k in oldest if not self._opened[k].readers]
        for raster in filter(None, idle):
            raster.close()


def _encode(pixels: Pixels) -> bytes:
    if pixels.valid is None:
        return simplejpeg.encode_jpeg(pixels.rgb, 92, colorsubsampling="444")
    return cv2.imencode(".png", np.dstack([pixels.rgb[..., ::-1], pixels.valid * np.uint8(255)]))[1].tobytes()
