"""Stored samples, before bands are chosen and stretched."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import RLock

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.placement import Transform
from skysift.imagery.pixels import Rect

MAX_SIDE = 1_000_000
MAX_PIXELS = 100 * 10**9
COLOURS = ("red", "green", "blue")

_warning_filters = RLock()


@dataclass(frozen=True, eq=False)
class Header:
    """What is known of an image without decoding it. Sizes are as stored, before EXIF orientation."""

    label: str
    """What messages call the image."""
    format: str
    width: int
    height: int
    dtype: np.dtype
    roles: tuple[str, ...]
    """For each band, GDAL's name for its colour: red, gray, palette, alpha, nir, undefined..."""
    nodata: float | None = None
    palette: np.ndarray | None = None
    """(N, 4) uint8 RGBA."""
    bits: int | None = None
    """How many bits of an integer sample are used, if the file says."""
    masked: bool = False
    """Whether there is a mask apart from the bands."""
    block: tuple[int, int] | None = None
    """Width and height of what is decoded at once; None when any window is cheap."""
    sequential: bool = False
    """Whether rows can be decoded only from the top down."""
    layout: str = "whole"
    orientation: int = 1
    untagged: bool = False
    """Whether it is known to have no EXIF or XMP."""
    crs: str | None = None
    transform: Transform | None = None
    notes: tuple[str, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    """GDAL's tags, with those of a satellite vendor's files beside the image."""

    @property
    def striped(self) -> bool:
        return self.block is not None and self.block[0] >= self.width


class Decoder:
    """An image that several threads can decode by window."""

    header: Header
    overviews: Sequence[Decoder] = ()
    """Smaller copies that the file holds, largest first."""

    def decode(self, window: Rect, bands: Sequence[int]) -> np.ndarray:
        """(H, W, len(bands)) samples; bands count from 0."""
        raise NotImplementedError

    def mask(self, window: Rect) -> np.ndarray:
        """(H, W) of whether each pixel is valid, for a decoder whose header is `masked`."""
        raise NotImplementedError

    def drafts(self) -> Sequence[Decoder]:
        """Smaller copies that are quicker to decode, though far slower than overviews; largest first."""
        return ()

    def verify(self) -> None:
        """Refuse a file that is cut short, without decoding it."""

    def close(self) -> None:
        """Let go of files and memory."""


def check_size(label: str, width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if min(width, height) < 1:
        raise SkysiftError(f"{label} has no pixels")
    if max(width, height) > MAX_SIDE or width * height > limit:
        raise SkysiftError(
            f"{label} claims {width:,} x {height:,} pixels; "
            f"the limit is {limit // 10**9} gigapixels, and {MAX_SIDE:,} pixels a side"
        )


def truncated(label: str) -> SkysiftError:
    return SkysiftError(f"{label} is truncated: the file ends before its pixels do")


def several_pages(label: str, count: int) -> SkysiftError:
    return SkysiftError(
        f"{label} holds {count} pages or frames: give each a file of its own, "
        "as with gdal_translate -sds or ImageMagick's magick"
    )


def damaged(label: str, cause: object) -> SkysiftError:
    return SkysiftError(f"{label} is damaged or truncated: {' '.join(str(cause).split())}")


def cut(samples: np.ndarray, window: Rect, bands: Sequence[int]) -> np.ndarray:
    """A window of (H, W, C) `samples`; a view where the bands are the first ones in order."""
    x0, y0, x1, y1 = window
    leading = list(bands) == list(range(len(bands)))
    return samples[y0:y1, x0:x1, slice(len(bands)) if leading else list(bands)]


@contextmanager
def quiet() -> Iterator[None]:
    """Silence libraries' warnings. The filters are global, so threads take turns."""
    with _warning_filters, warnings.catch_warnings(action="ignore"):
        yield
