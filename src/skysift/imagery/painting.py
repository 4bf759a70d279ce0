"""From stored samples to RGB and a mask."""

import cv2
import numpy as np

from skysift.imagery.bands import Rendering, both, validity
from skysift.imagery.decoder import Decoder
from skysift.imagery.pixels import Canvas, Filter, Pixels, Reader, blank, masked

SOLID = 129
"""The side of the smallest square of a nodata colour that is not taken for a roof or a shadow."""


class Painted:
    def __init__(self, decoder: Decoder, rendering: Rendering) -> None:
        self._decoder, self._rendering = decoder, rendering
        header = decoder.header
        self.width, self.height, self.striped = header.width, header.height, header.striped

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        decoder, rendering, window = self._decoder, self._rendering, (x0, y0, x1, y1)
        mask = decoder.mask(window) if decoder.header.masked else None
        if mask is not None and not mask.any():
            return blank(x1 - x0, y1 - y0)
        samples = decoder.decode(window, rendering.decoded)
        valid = both(mask, validity(samples, rendering, rendering.nodata))
        if decoder.header.palette is not None:
            samples = decoder.header.palette.take(samples[..., 0], axis=0, mode="clip")
            valid = both(valid, samples[..., 3] > 0)
        elif rendering.stretch:
            samples = rendering.stretch(samples)
        if samples.shape[2] <= 2:
            samples = cv2.cvtColor(samples[..., 0], cv2.COLOR_GRAY2RGB)
        elif samples.shape[2] == 4:
            samples = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
        return masked(samples, valid)


class Collared(Filter):
    """Hides large solid areas of one grey level, and leaves cars, roofs and shadows of that level alone.

    A pixel is hidden if a square of the level covers it, so the answer does not depend on the window.
    """

    def __init__(self, below: Reader, grey: int, side: int = SOLID) -> None:
        super().__init__(below)
        self._grey, self._side = grey, side | 1

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        pixels = self.below.read(x0, y0, x1, y1)
        # A square that reaches into the window covers a point of this grid, even one halved by an edge.
        rows, columns = (np.r_[0 : n : self._side // 2 + 1, n - 1] for n in (y1 - y0, x1 - x0))
        if not (pixels.rgb[np.ix_(rows, columns)] == self._grey).all(-1).any():
            return pixels
        reach = self._side - 1
        left, top = max(x0 - reach, 0), max(y0 - reach, 0)
        right, bottom = min(x1 + reach, self.width), min(y1 + reach, self.height)
        canvas = Canvas(left, top, right, bottom)
        canvas.paste(pixels, x0, y0)
        for rim in (left, top, right, y0), (left, y0, x0, y1), (x1, y0, right, y1), (left, y1, right, bottom):
            if rim[0] < rim[2] and rim[1] < rim[3]:
                canvas.paste(self.below.read(*rim), *rim[:2])
        colour = np.full(3, self._grey, np.uint8)
        square = np.ones((self._side, self._side), np.uint8)
        solid = cv2.morphologyEx(cv2.inRange(canvas.pixels.rgb, colour, colour), cv2.MORPH_OPEN, square)
        return masked(pixels.rgb, both(pixels.valid, solid[y0 - top : y1 - top, x0 - left : x1 - left] == 0))
