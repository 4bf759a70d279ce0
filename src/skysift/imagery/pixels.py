"""Pixels, and the readers that give them by window."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

Rect = tuple[int, int, int, int]
"""x0, y0, x1, y1."""


@dataclass(frozen=True, eq=False)
class Pixels:
    rgb: np.ndarray
    """(H, W, 3) uint8; 0 where invalid."""
    valid: np.ndarray | None = None
    """(H, W) bool; None when every pixel is valid."""

    def crop(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        return Pixels(self.rgb[y0:y1, x0:x1], None if self.valid is None else self.valid[y0:y1, x0:x1])


class Reader(Protocol):
    """A picture that several threads can read by window. Callers do not write into what they are given."""

    width: int
    height: int
    striped: bool
    """Whether reading any part of a row decodes all of it."""

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels: ...


class Filter:
    """A reader whose pixels are worked out from those of another."""

    def __init__(self, below: Reader) -> None:
        self.below = below
        self.width, self.height, self.striped = below.width, below.height, below.striped


class Canvas:
    """A window put together from pieces."""

    def __init__(self, x0: int, y0: int, x1: int, y1: int) -> None:
        self._window = x0, y0, x1, y1
        self._rgb = np.empty((y1 - y0, x1 - x0, 3), np.uint8)
        self._valid: np.ndarray | None = None

    def paste(self, piece: Pixels, left: int, top: int) -> None:
        """Copy in the part of `piece`, whose corner is at (left, top), that lies in the window."""
        x0, y0, x1, y1 = self._window
        piece = piece.crop(max(x0 - left, 0), max(y0 - top, 0), x1 - left, y1 - top)
        x, y = max(left - x0, 0), max(top - y0, 0)
        place = np.s_[y : y + piece.rgb.shape[0], x : x + piece.rgb.shape[1]]
        self._rgb[place] = piece.rgb
        if piece.valid is not None:
            if self._valid is None:
                self._valid = np.ones(self._rgb.shape[:2], bool)
            self._valid[place] = piece.valid

    @property
    def pixels(self) -> Pixels:
        return Pixels(self._rgb, self._valid)


def pieces(x0: int, y0: int, x1: int, y1: int, width: int, height: int) -> Iterator[Rect]:
    """A window cut into parts of at most `width` by `height`, in row-major order."""
    for top in range(y0, y1, height):
        for left in range(x0, x1, width):
            yield left, top, min(left + width, x1), min(top + height, y1)


def masked(rgb: np.ndarray, valid: np.ndarray | None) -> Pixels:
    """`rgb` with 0 wherever it is not `valid`."""
    if valid is None or valid.all():
        return Pixels(rgb)
    return Pixels(cv2.bitwise_and(rgb, rgb, mask=valid.view(np.uint8)), valid)


def blank(width: int, height: int) -> Pixels:
    return Pixels(np.zeros((height, width, 3), np.uint8), np.zeros((height, width), bool))
