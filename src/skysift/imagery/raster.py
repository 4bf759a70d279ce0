"""An image read by window."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from skysift.geo.scene import Scene
from skysift.imagery.chunks import SIDE_BYTES, StripCache, TileCache
from skysift.imagery.pixels import Filter, Pixels, Reader
from skysift.imagery.resampling import Axis, Resampled

SLACK = 1.02
"""An overview's size is rounded, so it may be this much coarser than what it stands for."""
KEPT_TILE = 512


class Raster:
    """Upright 8-bit RGB, whatever the file holds. Several threads may read it at once."""

    def __init__(
        self,
        scene: Scene,
        levels: Sequence[Reader],
        pixel_size: tuple[float, float] | None,
        notes: tuple[str, ...],
        reading: tuple[object, ...],
        resources: ExitStack,
        drafts: Sequence[Reader] = (),
    ) -> None:
        """`levels` are the picture and then its overviews, largest first.

        `drafts` serve only reduced views: they are not worth decoding as well as the picture.
        """
        self.scene = scene
        """The image as it was opened, also for a resampled view of it."""
        self.width, self.height = levels[0].width, levels[0].height
        self.pixel_size = pixel_size
        """True metres per pixel along x and y, if known."""
        self.notes = notes
        """Choices made on the user's behalf, as short sentences."""
        self.reading = reading
        """How samples become pixels, as numbers and None in nested tuples: equal for equal renderings."""
        self.gsd_given = False
        """Whether the caller gave the resolution, in place of the file."""
        self._levels, self._drafts, self._resources = levels, drafts, resources

    def __enter__(self) -> Raster:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also closes its resampled views. Closing a view leaves the original open."""
        self._resources.close()

    @property
    def gsd(self) -> float | None:
        """True metres per pixel: the side of a square with a pixel's area."""
        return math.sqrt(self.pixel_size[0] * self.pixel_size[1]) if self.pixel_size else None

    @property
    def has_overviews(self) -> bool:
        """Whether a read at half size decodes less than a full one."""
        return self._level(2, 2) is not self._levels[0]

    def read(self, x0: int, y0: int, x1: int, y1: int, shrink: int = 1) -> Pixels:
        """The window, `shrink` times smaller (rounded up), in new C-contiguous arrays."""
        x0, y0, x1, y1, shrink = int(x0), int(y0), int(x1), int(y1), int(shrink)
        if not (0 <= x0 < x1 <= self.width and 0 <= y0 < y1 <= self.height and shrink >= 1):
            raise ValueError(
                f"no window {x0, y0, x1, y1} at 1/{shrink} in {self.width} x {self.height} pixels"
            )
        if shrink == 1:
            pixels = self._levels[0].read(x0, y0, x1, y1)
        else:
            level = self._level(shrink, shrink)
            fx, fy = _factor(self.width, level.width), _factor(self.height, level.height)
            _expect(level, int(x0 / fx), int(y0 / fy), math.ceil(x1 / fx), math.ceil(y1 / fy))
            size = -((x0 - x1) // shrink), -((y0 - y1) // shrink)
            axes = Axis(x0 / fx, shrink / fx), Axis(y0 / fy, shrink / fy)
            pixels = Resampled(level, *axes, *size).read(0, 0, *size)
        valid = None if pixels.valid is None or pixels.valid.all() else _owned(pixels.valid)
        return Pixels(_owned(pixels.rgb), valid)

    def resampled(self, fx: float, fy: float | None = None, *, keep: bool = False) -> Raster:
        """A view `fx` times as wide and `fy` times as high; `fy` defaults to `fx`.

        With `keep`, a reduced view that is small keeps its pixels, for a caller that reads them often.
        """
        fy = fx if fy is None else fy
        if not (0 < fx < math.inf and 0 < fy < math.inf):
            raise ValueError(f"cannot resample by {fx} and {fy}")
        width, height = max(round(self.width * fx), 1), max(round(self.height * fy), 1)
        sx, sy = self.width / width, self.height / height
        resources = self._resources.enter_context(ExitStack())

        def reader(level: Reader, shrink: int) -> Reader:
            size: tuple[float, float] = level.width, level.height
            if level in self._drafts:  # Its last row and column may reach past the picture.
                factor = _factor(self.width, level.width)
                size = self.width / factor, self.height / factor
            x, y = Axis(0, shrink * size[0] / width), Axis(0, shrink * size[1] / height)
            view = Resampled(level, x, y, -(-width // shrink), -(-height // shrink))
            if not view.striped or y.step <= 1:
                return view
            strips = StripCache(view, 1)  # A row of its windows spans too many source rows to keep those.
            resources.callback(strips.close)
            return strips

        full, half = self._level(sx, sy), self._level(2 * sx, 2 * sy)
        if self._drafts:
            full = half = self._level(sx, sy, self._drafts)
        levels = [reader(full, 1)]
        if keep and sx * sy > 1 and 3 * width * height <= SIDE_BYTES:
            if not isinstance(levels[0], StripCache):
                levels = [resources.enter_context(closing(TileCache(levels[0], KEPT_TILE, KEPT_TILE)))]
        elif half is not full or sx * sy < 1:  # At half size, an enlarged view has far less to interpolate.
            levels.append(reader(half, 2))
        size = self.pixel_size and (self.pixel_size[0] * sx, self.pixel_size[1] * sy)
        return Raster(
            self.scene, self._levels if sx == sy == 1 else levels, size, self.notes, self.reading, resources
        )

    def _level(self, sx: float, sy: float, among: Sequence[Reader] = ()) -> Reader:
        """The smallest overview, or one `among` others, that is fine enough for steps of `sx` and `sy`."""
        for level in reversed(among or self._levels[1:]):
            fx, fy = _factor(self.width, level.width), _factor(self.height, level.height)
            if fx * fy > 1 and fx <= sx * SLACK and fy <= sy * SLACK:
                return level
        return self._levels[0]


def _owned(array: np.ndarray) -> np.ndarray:
    return np.require(array, requirements=["C_CONTIGUOUS", "OWNDATA", "WRITEABLE"])


def _factor(full: int, reduced: int) -> float:
    """How many pixels one pixel of an overview spans: a whole number, if its size is that rounded."""
    whole = max(round(full / reduced), 1)
    return whole if abs(full / whole - reduced) < 1 else full / reduced


def _expect(reader: Reader, x0: int, y0: int, x1: int, y1: int) -> None:
    """Tell striped storage of a window that it will see only in pieces."""
    while reader.striped and isinstance(reader, Filter) and not isinstance(reader, Resampled):
        if isinstance(reader, StripCache):
            return reader.expect(x0, y0, x1, y1)
        reader = reader.below
