"""EXIF orientation."""

import cv2
import numpy as np

from skysift.geo.placement import Transform
from skysift.imagery.decoder import Header
from skysift.imagery.pixels import Filter, Pixels, Reader


def _moves(orientation: int) -> tuple[bool, bool, bool]:
    """Whether the stored picture is mirrored in x, mirrored in y, and then transposed, to stand upright."""
    return orientation in (2, 3, 7, 8), orientation in (3, 4, 6, 7), orientation >= 5


def upright_size(header: Header) -> tuple[int, int]:
    return (header.height, header.width) if _moves(header.orientation)[2] else (header.width, header.height)


def upright_transform(header: Header) -> Transform | None:
    """A world file places the stored pixels; this places the upright ones on the same ground."""
    if header.transform is None:
        return None
    a, b, c, d, e, f = header.transform
    mirror_x, mirror_y, transpose = _moves(header.orientation)
    if mirror_x:
        a, d, c, f = -a, -d, c + a * header.width, f + d * header.width
    if mirror_y:
        b, e, c, f = -b, -e, c + b * header.height, f + e * header.height
    return (b, a, c, e, d, f) if transpose else (a, b, c, d, e, f)


def turned(stored: np.ndarray, orientation: int) -> np.ndarray:
    """An 8-bit picture upright. OpenCV moves whole pixels, many times as fast as NumPy moves their bytes."""
    mirror_x, mirror_y, transpose = _moves(orientation)
    if mirror_x or mirror_y:
        stored = cv2.flip(stored, -1 if mirror_x and mirror_y else int(mirror_x))
    return cv2.transpose(stored) if transpose else stored


class Upright(Filter):
    def __init__(self, below: Reader, header: Header) -> None:
        super().__init__(below)
        self._orientation = header.orientation
        self._mirror_x, self._mirror_y, self._transpose = _moves(header.orientation)
        self.width, self.height = upright_size(header)

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        if self._transpose:
            x0, y0, x1, y1 = y0, x0, y1, x1
        if self._mirror_x:
            x0, x1 = self.below.width - x1, self.below.width - x0
        if self._mirror_y:
            y0, y1 = self.below.height - y1, self.below.height - y0
        pixels = self.below.read(x0, y0, x1, y1)
        valid = (
            None
            if pixels.valid is None
            else turned(pixels.valid.view(np.uint8), self._orientation).view(bool)
        )
        return Pixels(turned(pixels.rgb, self._orientation), valid)
