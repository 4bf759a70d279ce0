"""Shrinking and enlarging, such that a pixel's value does not depend on the window that it is read in.

A whole-number step is an exact area average. Any other is one to within a few grey levels: whole blocks are
averaged, then a box filter and bilinear interpolation do the rest, in weights that floats hold exactly.
Enlarging is bicubic, since small objects are then found more often than with bilinear interpolation.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from skysift.imagery.pixels import Canvas, Filter, Pixels, Reader, blank, masked, pieces

PIECE = 2400
"""About the side of the most source pixels that are read at once."""
CACHED = 2**16
"""So many samples are enlarged at a time, which then stay in the processor's cache."""
MIN_COVER = 64
"""Of 255: how much of a new pixel must be valid for it to be."""


@dataclass(frozen=True)
class Axis:
    """New pixel i covers the source from origin + i * step to origin + (i + 1) * step."""

    origin: float
    step: float

    @cached_property
    def exact(self) -> bool:
        return self.origin % 1 == 0 and self.step % 1 == 0

    @cached_property
    def block(self) -> int:
        return int(self.step) if self.exact else max(int(self.step / 2), 1)

    @cached_property
    def kernel(self) -> np.ndarray:
        width = math.sqrt(max((self.step / self.block) ** 2 - 2, 1))  # Interpolation blurs by the rest.
        reach = math.ceil(width / 2 - 0.5)
        weights = np.round(np.clip(width / 2 + 0.5 - abs(np.arange(-reach, reach + 1)), 0, 1) / width * 64)
        weights[reach] += 64 - weights.sum()
        return (weights / 64).astype(np.float32)

    def locate(self, start: int, stop: int) -> tuple[int, int, np.ndarray]:
        """The source range that new pixels need, and their centres among its averaged blocks."""
        anchor = math.floor(self.origin)
        centres = (self.origin - anchor + (np.arange(start, stop) + 0.5) * self.step) / self.block - 0.5
        centres = np.round(centres * 32) / 32
        reach = 1 if self.step <= 1 and not self.exact else len(self.kernel) // 2
        first, last = math.floor(centres[0]) - reach, math.ceil(centres[-1]) + reach
        return anchor + first * self.block, anchor + (last + 1) * self.block, centres - first


class Resampled(Filter):
    def __init__(self, below: Reader, x: Axis, y: Axis, width: int, height: int) -> None:
        super().__init__(below)
        self._x, self._y, self.width, self.height = x, y, width, height

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        sx, sy = max(self._x.step, 1), max(self._y.step, 1)
        width = x1 - x0 if self.striped else min(x1 - x0, math.ceil(PIECE / sx))
        height = math.ceil(PIECE**2 / (width * sx * sy))
        if width == x1 - x0 and height >= y1 - y0:
            return self._piece(x0, y0, x1, y1)
        canvas = Canvas(x0, y0, x1, y1)
        for piece in pieces(x0, y0, x1, y1, width, height):
            canvas.paste(self._piece(*piece), *piece[:2])
        return canvas.pixels

    def _piece(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        (left, right, xs), (top, bottom, ys) = self._x.locate(x0, x1), self._y.locate(y0, y1)
        xa, xb, before, after = _clamped(left, right, self.below.width)
        ya, yb, above, under = _clamped(top, bottom, self.below.height)
        pixels = self.below.read(xa, ya, xb, yb)
        if pixels.valid is not None and not pixels.valid.any():
            return blank(x1 - x0, y1 - y0)

        def resized(image: np.ndarray) -> np.ndarray:
            if before or after or above or under:
                image = cv2.copyMakeBorder(image, above, under, before, after, cv2.BORDER_REPLICATE)
            return self._interpolated(self._averaged(image), xs, ys)

        rgb = resized(pixels.rgb)
        if pixels.valid is None:
            return Pixels(rgb)
        cover = resized(pixels.valid.view(np.uint8) * np.uint8(255))
        # Invalid pixels added zeros to the average, which would darken the edge.
        return masked(cv2.divide(rgb, cv2.merge([cover] * 3), scale=255), cover >= MIN_COVER)

    def _averaged(self, image: np.ndarray) -> np.ndarray:
        size = image.shape[1] // self._x.block, image.shape[0] // self._y.block
        return (
            image if size[::-1] == image.shape[:2] else cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        )

    def _interpolated(self, image: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        if self._x.exact and self._y.exact:
            return image
        if max(self._x.step, self._y.step) <= 1:
            return _cubic_rows(cv2.transpose(_cubic_rows(cv2.transpose(image), xs)), ys)
        if len(self._x.kernel) > 1 or len(self._y.kernel) > 1:
            image = cv2.sepFilter2D(image, -1, self._x.kernel, self._y.kernel)
        result = np.empty((len(ys), len(xs), *image.shape[2:]), np.uint8)
        for x0, y0, x1, y1 in pieces(0, 0, len(xs), len(ys), 4096, 256):  # remap takes sides under 32,767.
            left, top = int(xs[x0]), int(ys[y0])
            part = image[top : int(ys[y1 - 1]) + 2, left : int(xs[x1 - 1]) + 2]
            grid = np.meshgrid((xs[x0:x1] - left).astype(np.float32), (ys[y0:y1] - top).astype(np.float32))
            result[y0:y1, x0:x1] = cv2.remap(
                part, grid[0], grid[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        return result


def _cubic_rows(image: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The rows at `centres`, by OpenCV's cubic kernel in 64ths. Its own `remap` takes twice as long."""
    taps = np.floor(centres) + np.arange(-1, 3)[:, None]
    d = abs(taps - centres)
    kernel = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    # Rounding the running sum keeps the total at 64.
    weights = np.diff(np.round(64 * kernel.cumsum(0)), axis=0, prepend=0).astype(np.int16)[..., None]
    source, taps = image.reshape(len(image), -1), taps.astype(int).clip(0, len(image) - 1)
    result, step = np.empty((len(centres), source.shape[1]), np.uint8), -(-CACHED // source.shape[1])
    for start in range(0, len(centres), step):
        rows = slice(start, start + step)
        total = source[taps[0, rows]] * weights[0, rows] + 32
        for k in 1, 2, 3:
            total += source[taps[k, rows]] * weights[k, rows]
        result[rows] = (total >> 6).clip(0, 255)
    return result.reshape(len(centres), *image.shape[1:])


def _clamped(start: int, stop: int, length: int) -> tuple[int, int, int, int]:
    """The nearest range that lies within `length`, and the padding on each side that restores its size."""
    first = min(max(start, 0), length - 1)
    last = max(min(stop, length), first + 1)
    before = max(first - start, 0)
    return first, last, before, stop - start - before - (last - first)
