"""One mapping per scene from samples of any type to 8 bits."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

TAIL = 0.1
"""The percentage of samples that may clip at each end."""
DARKEST_MEDIAN = 0.25
MIN_GAMMA = 0.45
FAR_DARKER = 5
KNEE = 0.8
"""In a scene with glare, the share of the 8 bits that the ground keeps for itself."""
MIN_GLARE = 2.5
"""Glare is set apart if it would widen the stretch this many times. The detector bears with less."""
_WIDENED_WHITES = (1.0, 10000, 65535, *(255 << shift for shift in range(9)))


@dataclass(frozen=True)
class Stretch:
    """The same for every band, so that colours keep their balance."""

    black: float
    white: float
    gamma: float = 1.0
    glare: float | None = None
    """The top of snow or cloud far above `white`, which is pressed into the levels above the knee."""

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype in (np.uint16, np.int16):
            return self._tables[samples.dtype].take(samples.view(np.uint16))
        return self._apply(samples)

    def __str__(self) -> str:
        gamma = f", with gamma {self.gamma:.2f}" if self.gamma != 1 else ""
        glare = f", and pressed glare up to {self.glare:.5g} into the brightest levels" if self.glare else ""
        return f"Stretched values from {self.black:.5g} to {self.white:.5g} over 8 bits{gamma}{glare}."

    @cached_property
    def _tables(self) -> dict[np.dtype, np.ndarray]:
        codes = np.arange(65536, dtype=np.uint16)
        return {np.dtype(dtype): self._apply(codes.view(dtype)) for dtype in (np.uint16, np.int16)}

    def _apply(self, samples: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            unit = np.subtract(samples, self.black, dtype=np.float32)
            unit /= self.white - self.black
        top = 1 if self.glare is None else (self.glare - self.black) / (self.white - self.black)
        np.fmin(np.fmax(unit, 0, out=unit), top, out=unit)  # Unlike clip, this turns NaN into 0.
        if self.gamma != 1:
            unit **= self.gamma
        if self.glare is not None:
            over = np.log1p(np.maximum(unit - KNEE, 0) / (1 - KNEE))
            over *= (1 - KNEE) / np.log1p((top**self.gamma - KNEE) / (1 - KNEE))
            unit = np.minimum(unit, KNEE, out=unit) + over
        return cv2.convertScaleAbs(unit.reshape(len(unit), -1), alpha=255).reshape(unit.shape)


def fit_stretch(values: np.ndarray, span: tuple[float, float] = (-math.inf, math.inf)) -> Stretch:
    """The stretch for a scene, from a flat sample of its valid values.

    The ground lies within `span`. Below it is open water, and above it, or saturated, is glare.
    """
    if not len(values):
        return Stretch(0, 1)
    values = np.sort(values).astype(np.float64)
    if widened := _widened(values):
        return widened
    whole = _fit(values, span[0])
    unglared = values[: np.searchsorted(values, min(span[1], values[-1]))]
    if not len(unglared):
        return whole
    ground = _widened(unglared) or _fit(unglared, span[0])
    if whole.white - ground.black < MIN_GLARE * (ground.white - ground.black):
        return whole
    return replace(ground, glare=whole.white)


def _fit(values: np.ndarray, water: float) -> Stretch:
    """`values` are sorted. Those below `water` have no say in how bright the middle is."""
    land = values[min(int(np.searchsorted(values, water)), len(values) - 1) :]
    low, dark, median, high = (
        float(part[round((len(part) - 1) * percent / 100)])
        for part, percent in ((values, TAIL), (land, 5), (land, 50), (land, 100 - TAIL))
    )
    # Both ends keep their distance from the median, or the noise of an empty sea would fill the range.
    black = min(low, median - abs(median) / 4)
    white = max(high, black + 1.6 * (median - black))
    if white <= black:
        return Stretch(black, black + 1)
    # Ground beside rough snow is far darker than the median, and needs the lift just as much.
    middle = max(((dark if 0 < dark < median / FAR_DARKER else median) - black) / (white - black), 1e-6)
    gamma = max(np.log(DARKEST_MEDIAN) / np.log(middle), MIN_GAMMA) if middle < DARKEST_MEDIAN else 1.0
    return Stretch(black, white, float(gamma))


def _widened(values: np.ndarray) -> Stretch | None:
    """The way back, if these sorted values are an 8-bit picture times one of the usual factors."""
    levels = values[np.r_[True, values[1:] != values[:-1]]]
    if len(levels) > 256 or levels[0] < 0:
        return None
    fits = []
    for white in sorted(_WIDENED_WHITES):
        original = levels * 255 / white
        if 1 <= original[-1] + 0.03 < 255.1 and abs(original - original.round()).max() < 0.03:
            fits.append(white)
    # Many levels show the true step between them; a few may all be even by chance.
    return Stretch(0, fits[-1] if len(levels) >= 16 else fits[0]) if fits else None
