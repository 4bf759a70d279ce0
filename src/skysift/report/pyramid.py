"""The imagery in the HTML report: every scene reduced, and finer tiles under as many objects as fit.

A tile's size in bytes is capped by its size in pixels, so the overviews are known to fit before anything is
decoded. Most tiles stay well under their cap, so more of the finer ones are cut than are sure to fit.
"""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import Raster
from skysift.imagery.pixels import Pixels, Rect, pieces
from skysift.runtime.engine import cores
from skysift.scan.coordinator import MAX_READERS
from skysift.scan.workers import in_order

OVERVIEW_PIXELS = 28_000_000
"""Of all the reduced scenes together."""
MIN_CHIP, MAX_CHIP = 64, 256
"""A chip's side in pixels. A larger object's chip is halved until it fits."""
CONTEXT = 1.3
"""A chip's side over its object's."""

_BLOCK, _OVERVIEW_TILE, _DETAIL_TILE = 2048, 1024, 128
_BYTES_PER_PIXEL, _HEADER_BYTES = 0.32, 740
_RECORD_BYTES = 36
"""What the page says of a tile, beside its picture."""
_SURPLUS = 3
"""How many times as many finer tiles are cut as are sure to fit."""
_QUALITIES = (85, 75, 60, 40, 20, 5, 1)

_Detail = tuple[int, int, int, int]
"""A finer tile's rank, step, left and top."""


class PageTile(NamedTuple):
    rect: Rect
    step: int
    """The scene's pixels per pixel of the tile."""
    encoded: bytes

    @property
    def size(self) -> int:
        return len(self.encoded) + _RECORD_BYTES


class Spots(NamedTuple):
    """The squares that chips show, most wanted first."""

    scenes: np.ndarray
    """(N,) indices."""
    centres: np.ndarray
    sides: np.ndarray


@dataclass(frozen=True)
class PageImagery:
    steps: np.ndarray
    """The reduction of each scene's overview, a power of two."""
    tiles: list[list[PageTile]]
    """Each scene's, coarsest first."""
    sharp: np.ndarray
    """(N,) for which spots there was room."""
    errors: dict[int, SkysiftError]
    """Of the scenes that could not be read, which have no tiles."""


def cut(
    scenes: Sequence[Scene], openers: Sequence[Callable[[], Raster]], spots: Spots, budget: int
) -> PageImagery:
    """Tiles of at most `budget` bytes in all. The overviews take at most half."""
    steps = _overview_steps(scenes, budget // 2)
    sure = (budget - _overview_bytes(scenes, steps)) // _allowance(_DETAIL_TILE, _DETAIL_TILE)
    details, last = _plan(scenes, steps, spots, max(sure, 0) * _SURPLUS)

    # Scenes are read side by side, or where they are large, their blocks.
    threads = min(cores(), MAX_READERS)
    small = all(scene.width * scene.height <= (2 * _BLOCK) ** 2 for scene in scenes)
    together = threads if small and len(scenes) > 1 else 1
    errors = {}

    def read(k: int) -> tuple[list[PageTile], dict[int, PageTile]]:
        try:
            with openers[k]() as raster:
                return _tiles(fitted(raster, scenes[k]), int(steps[k]), details[k], threads // together)
        except SkysiftError as error:
            errors[k] = error
            return [], {}

    parts = list(in_order(read, range(len(scenes)), together))
    sizes = np.zeros(sum(map(len, details.values())), int)
    for overview, finer in parts:
        budget -= sum(tile.size for tile in overview)
        sizes[list(finer)] = [tile.size for tile in finer.values()]
    room = np.searchsorted(np.cumsum(sizes), budget, "right")
    tiles = [
        sorted([*overview, *(finer[rank] for rank in finer if rank < room)], key=lambda tile: -tile.step)
        for overview, finer in parts
    ]
    return PageImagery(steps, tiles, (last < room) & ~np.isin(spots.scenes, list(errors)), errors)


def chip_sides(corners: np.ndarray) -> np.ndarray:
    """(N,) in the scene's pixels, for boxes with (N, 4, 2) `corners`."""
    return np.maximum(np.ceil(CONTEXT * np.ptp(corners, axis=1).max(1)), MIN_CHIP)


def chip(raster: Raster, corners: np.ndarray) -> PageTile:
    """The tile that holds just one box's chip."""
    sides, extent = chip_sides(corners[None]), np.array([raster.width, raster.height])
    low = np.floor(corners.mean(0) - sides / 2).clip(0, extent - 1).astype(int)
    high = np.ceil(corners.mean(0) + sides / 2).clip(low + 1, extent).astype(int)
    (x0, y0), (x1, y1), step = low.tolist(), high.tolist(), 1 << int(_levels(sides)[0])
    return PageTile((x0, y0, x1, y1), step, _encode(raster.read(x0, y0, x1, y1, step)))


def fitted(raster: Raster, scene: Scene) -> Raster:
    """A view in the scene's pixels, of a raster that may be a reduced copy."""
    return raster.resampled(scene.width / raster.width, scene.height / raster.height)


def _levels(sides: np.ndarray) -> np.ndarray:
    """How often each chip is halved."""
    return np.ceil(np.log2(sides / MAX_CHIP)).clip(0).astype(np.int64)


def _plan(
    scenes: Sequence[Scene], steps: np.ndarray, spots: Spots, most: int
) -> tuple[dict[int, list[_Detail]], np.ndarray]:
    """Each scene's share of the `most` wanted finer tiles, and the rank of the last that each spot needs."""
    levels = _levels(spots.sides)
    rows = np.flatnonzero((2**levels < steps[spots.scenes]) & (_DETAIL_TILE * 2**levels <= _BLOCK))
    owner, centres, reach = spots.scenes[rows], spots.centres[rows], spots.sides[rows, None] / 2

    # A chip lies on up to 3 x 3 tiles of its level.
    extents = np.array([(scene.width, scene.height) for scene in scenes])[owner]
    first, final = (
        edge.clip(0, extents - 1).astype(np.int64) // (_DETAIL_TILE << levels[rows, None])
        for edge in (centres - reach, centres + reach)
    )
    column, row = np.minimum(first[..., None] + np.arange(3), final[..., None]).transpose(1, 0, 2)
    shape = len(scenes), _BLOCK.bit_length(), 2**16, 2**16
    index = owner[:, None, None], levels[rows, None, None], row[:, :, None], column[:, None, :]
    keys = np.ravel_multi_index(index, shape).ravel()
    distinct, met, which = np.unique(keys, return_index=True, return_inverse=True)
    ranked = np.argsort(met)
    last = np.full(len(levels), -1)
    last[rows] = np.argsort(ranked)[which].reshape(-1, 9).max(1)

    details = defaultdict(list)
    wanted = np.transpose(np.unravel_index(distinct[ranked[:most]], shape)).tolist()
    for rank, (k, level, down, across) in enumerate(wanted):
        details[k].append((rank, 1 << level, across * _DETAIL_TILE << level, down * _DETAIL_TILE << level))
    return details, last


def _overview_steps(scenes: Sequence[Scene], budget: int) -> np.ndarray:
    """Halve whichever overviews are largest until all fit."""
    areas = np.array([scene.width * scene.height for scene in scenes])
    most = float(OVERVIEW_PIXELS)
    while True:
        steps = np.minimum(2 ** np.ceil(np.log2(areas / most) / 2).clip(0), _BLOCK).astype(np.int64)
        if most < 1 or (
            (areas / steps**2).sum() <= OVERVIEW_PIXELS and _overview_bytes(scenes, steps) <= budget
        ):
            return steps
        most *= 0.8


def _overview_bytes(scenes: Sequence[Scene], steps: np.ndarray) -> int:
    return sum(
        _allowance(x1 - x0, y1 - y0)
        for scene, step in zip(scenes, steps.tolist(), strict=True)
        for x0, y0, x1, y1 in _overview_grid(math.ceil(scene.width / step), math.ceil(scene.height / step))
    )


def _overview_grid(width: int, height: int) -> Iterator[Rect]:
    return pieces(0, 0, width, height, _OVERVIEW_TILE, _OVERVIEW_TILE)


def _tiles(
    raster: Raster, step: int, details: list[_Detail], threads: int
) -> tuple[list[PageTile], dict[int, PageTile]]:
    """The overview's tiles, and the finer ones by their rank."""
    overview = np.empty((math.ceil(raster.height / step), math.ceil(raster.width / step), 3), np.uint8)
    valid = np.ones(overview.shape[:2], bool)
    wanted = defaultdict(list)
    for rank, fine, x, y in details:
        side = fine * _DETAIL_TILE
        rect = x, y, min(x + side, raster.width), min(y + side, raster.height)
        wanted[x - x % _BLOCK, y - y % _BLOCK].append((rank, rect, fine))

    def visit(block: Rect) -> dict[int, PageTile]:
        source = raster if raster.has_overviews else _Decoded(raster, block)
        pixels = source.read(*block, step)
        x, y = block[0] // step, block[1] // step
        part = np.s_[y : y + pixels.rgb.shape[0], x : x + pixels.rgb.shape[1]]
        overview[part] = pixels.rgb
        if pixels.valid is not None:
            valid[part] = pixels.valid
        return {
            rank: PageTile(rect, fine, _encode(source.read(*rect, fine)))
            for rank, rect, fine in wanted.get(block[:2], ())
        }

    def cut(part: Rect) -> PageTile:
        x0, y0, x1, y1 = part
        rect = x0 * step, y0 * step, min(x1 * step, raster.width), min(y1 * step, raster.height)
        return PageTile(rect, step, _encode(Pixels(overview, valid).crop(*part)))

    blocks = pieces(0, 0, raster.width, raster.height, _BLOCK, _BLOCK)
    finer = {rank: tile for tiles in in_order(visit, blocks, threads) for rank, tile in tiles.items()}
    return list(in_order(cut, _overview_grid(*overview.shape[1::-1]), threads)), finer


class _Decoded:
    """One block, decoded once and halved as needed. It is read like a raster, at powers of two."""

    def __init__(self, raster: Raster, block: Rect) -> None:
        self._left, self._top = block[:2]
        self._levels = [raster.read(*block)]

    def read(self, x0: int, y0: int, x1: int, y1: int, step: int) -> Pixels:
        while len(self._levels) < step.bit_length():
            last = self._levels[-1]
            valid = None if last.valid is None else _halved(last.valid * np.uint8(255)) > 160
            self._levels.append(Pixels(_halved(last.rgb), valid))
        edges = x0 - self._left, y0 - self._top, x1 - self._left, y1 - self._top
        return self._levels[step.bit_length() - 1].crop(*(math.ceil(edge / step) for edge in edges))


def _halved(image: np.ndarray) -> np.ndarray:
    if image.shape[0] % 2 or image.shape[1] % 2:
        image = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _allowance(width: int, height: int) -> int:
    """The most bytes that a tile may take. JPEG stores whole squares of 16 pixels."""
    return _HEADER_BYTES + int(_BYTES_PER_PIXEL * (width + -width % 16) * (height + -height % 16))


def _encode(pixels: Pixels) -> bytes:
    """JPEG, or where there is nodata WebP, which can be transparent and so hides no neighbouring image."""
    rgb, most = np.ascontiguousarray(pixels.rgb), _allowance(*pixels.rgb.shape[:2]) - _RECORD_BYTES
    if pixels.valid is not None and not pixels.valid.all():
        image = Image.fromarray(np.dstack([rgb, pixels.valid * np.uint8(255)]))
        for quality in _QUALITIES[1::2]:
            image.save(file := io.BytesIO(), "WEBP", quality=quality, method=0)
            if file.tell() <= most:
                return file.getvalue()
    for quality in _QUALITIES:
        encoded = simplejpeg.encode_jpeg(rgb, quality, colorsubsampling="420")
        if len(encoded) <= most:
            break
    return encoded
