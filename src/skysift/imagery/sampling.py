"""Looking at a scene in patches, to choose how to show it."""

from collections.abc import Iterator, Sequence

import numpy as np

from skysift.imagery.decoder import Decoder
from skysift.imagery.pixels import pieces

PATCH = 96

Patches = Iterator[tuple[np.ndarray, np.ndarray | None]]
"""Samples and their masks."""


def patches(decoder: Decoder, bands: Sequence[int], count: int) -> Patches:
    """A grid of `count` by `count`, placed by the scene's size alone so that the file's layout has no say."""
    header = decoder.header
    columns = _spans(header.width, count)
    for y0, y1 in _spans(header.height, count):
        row = decoder.decode((0, y0, header.width, y1), bands) if header.striped else None
        for x0, x1 in columns:
            window = x0, y0, x1, y1
            samples = decoder.decode(window, bands) if row is None else row[:, x0:x1]
            yield samples, decoder.mask(window) if header.masked else None


def everything(decoder: Decoder, bands: Sequence[int]) -> Patches:
    """The whole scene in pieces, for when the grid has missed what is sought."""
    header = decoder.header
    width = header.width if header.striped else 1024
    for window in pieces(0, 0, header.width, header.height, width, max(2**20 // width, 16)):
        yield decoder.decode(window, bands), decoder.mask(window) if header.masked else None


def _spans(length: int, count: int) -> list[tuple[int, int]]:
    if length <= count * PATCH:
        return [(0, length)]
    starts = (int((k + 0.5) * length / count - PATCH / 2) for k in range(count))
    return [(start, start + PATCH) for start in starts]
