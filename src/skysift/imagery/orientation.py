"""EXIF orientation."""

import numpy as np

from skysift.imagery.layer import Layer, Pixels, Stage
from skysift.imagery.source import Header, Transform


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


class Upright(Stage):
    def __init__(self, below: Layer, header: Header) -> None:
        super().__init__(below)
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
        return Pixels(self._turned(pixels.rgb), None if pixels.valid is None else self._turned(pixels.valid))

    def _turned(self, array: np.ndarray) -> np.ndarray:
        array = array[:: -1 if self._mirror_y else 1, :: -1 if self._mirror_x else 1]
        return np.ascontiguousarray(array.swapaxes(0, 1) if self._transpose else array)
