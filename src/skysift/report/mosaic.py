"""The imagery in the HTML report: every scene reduced, and finer tiles under as many objects as fit.

A tile's size in bytes is capped by its size in pixels, so what fits is known before anything is decoded.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.imagery import Raster
from skysift.imagery.pixels import Pixels, Rect, pieces
from skysift.runtime.engine import cores
from skysift.scan.gates import MAX_READERS
from skysift.scan.workers import in_order

OVERVIEW_PIXELS = 28_000_000
"""Of all the reduced scenes together."""
MIN_CHIP, MAX_CHIP = 64, 256
"""A chip's side in pixels. A larger object's chip is halved until it fits."""

_CONTEXT = 1.3
"""A chip's side over its object's."""
_BLOCK, _OVERVIEW_TILE, _DETAIL_TILE = 2048, 1024, 128
_BYTES_PER_PIXEL, _HEADER_BYTES = 0.32, 700
_QUALITIES = (85, 75, 60, 40, 20, 5, 1)

Opener = Callable[[Detections], Raster]


class Tile(NamedTuple):
    window: Rect
    step: int
    """The scene's pixels per pixel of the tile."""
    jpeg: bytes


@dataclass(frozen=True)
class Plan:
    """What to keep of one scene."""

    step: int
    """The overview's reduction, a power of two."""
    details: list[tuple[int, int, int]]
    """The step, left and top of each finer tile."""
    chips: np.ndarray
    """(N,) the side of each object's chip in the scene's pixels, or 0 if there was no room for it."""


def plan(found: Sequence[Detections], budget: int) -> list[Plan]:
    """Tiles of at most `budget` bytes in all. The overviews take at most half."""
    scenes = [each.scene for each in found]
    steps = _overview_steps(scenes, budget // 2)
    room = (budget - _overview_bytes(scenes, steps)) // _allowance(_DETAIL_TILE, _DETAIL_TILE)
    counts = [len(each) for each in found]
    owner = np.repeat(np.arange(len(found)), counts)
    corners = np.concatenate([each.corners for each in found])
    sides = np.maximum(np.ceil(_CONTEXT * np.ptp(corners, axis=1).max(1)), MIN_CHIP)
    levels = np.ceil(np.log2(sides / MAX_CHIP)).clip(0).astype(np.int64)
    wanting = (2**levels < steps[owner]) & (_DETAIL_TILE * 2**levels <= _BLOCK)
    rows = _turns(found)
    rows = rows[wanting[rows]]

    # A chip lies on up to 3 x 3 tiles of its level.
    extents = np.array([(scene.width, scene.height) for scene in scenes])[owner[rows]]
    centres, reach = corners[rows].mean(1), sides[rows, None] / 2
    first, last = (
        edge.clip(0, extents - 1).astype(np.int64) // (_DETAIL_TILE << levels[rows, None])
        for edge in (centres - reach, centres + reach)
    )
    column, row = np.minimum(first[..., None] + np.arange(3), last[..., None]).transpose(1, 0, 2)
    shape = len(found), _BLOCK.bit_length(), 2**16, 2**16
    index = owner[rows, None, None], levels[rows, None, None], row[:, :, None], column[:, None, :]
    keys = np.ravel_multi_index(index, shape).reshape(-1, 9)
    distinct, met = np.unique(keys, return_index=True)
    kept = np.sort(distinct[np.argsort(met)[: max(room, 0)]])
    sides[rows[~np.isin(keys, kept).all(1)]] = 0

    details = defaultdict(list)
    for k, level, down, across in np.transpose(np.unravel_index(kept, shape)).tolist():
        details[k].append((1 << level, across * _DETAIL_TILE << level, down * _DETAIL_TILE << level))
    chips = np.split(sides, np.cumsum(counts)[:-1])
    return [Plan(int(step), details[k], chips[k]) for k, step in enumerate(steps)]


def read(found: Sequence[Detections], plans: Sequence[Plan], opener: Opener) -> Iterator[list[Tile]]:
    """Each scene's tiles, coarsest first. Scenes go side by side, or where they are large, their blocks."""
    threads = min(cores(), MAX_READERS)
    small = all(each.scene.width * each.scene.height <= (2 * _BLOCK) ** 2 for each in found)
    together = threads if small and len(found) > 1 else 1

    def work(k: int) -> list[Tile]:
        scene = found[k].scene
        with opener(found[k]) as raster:
            fitted = raster.resampled(scene.width / raster.width, scene.height / raster.height)
            return _tiles(fitted, plans[k], threads // together)

    return in_order(work, range(len(found)), together)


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


def _turns(found: Sequence[Detections]) -> np.ndarray:
    """All objects in the order in which they get chips: the classes take turns, and within a class the best
    scores alternate with a random draw, so that any filter leaves some and doubtful objects can be judged."""
    scores = np.concatenate([each.scores for each in found])
    names = np.concatenate([each.names for each in found])
    turns, rng = np.zeros(len(scores), np.int64), np.random.default_rng(0)
    for name in sorted({name for each in found for name in each.counts()}):
        rows = np.flatnonzero(names == name)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        turns[rows] = np.minimum(np.arange(len(rows)), rng.permutation(len(rows)))
    return np.lexsort((-scores, turns))


def _tiles(raster: Raster, plan: Plan, threads: int) -> list[Tile]:
    step = plan.step
    overview = np.empty((math.ceil(raster.height / step), math.ceil(raster.width / step), 3), np.uint8)
    wanted = defaultdict(list)
    for fine, x, y in plan.details:
        side = fine * _DETAIL_TILE
        window = x, y, min(x + side, raster.width), min(y + side, raster.height)
        wanted[x - x % _BLOCK, y - y % _BLOCK].append((window, fine))

    def visit(block: Rect) -> list[Tile]:
        pixels = raster if raster.has_overviews else _Decoded(raster, block)
        rgb = pixels.read(*block, step).rgb
        overview[block[1] // step :, block[0] // step :][: rgb.shape[0], : rgb.shape[1]] = rgb
        return [Tile(at, fine, _jpeg(pixels.read(*at, fine).rgb)) for at, fine in wanted.get(block[:2], ())]

    def cut(part: Rect) -> Tile:
        x0, y0, x1, y1 = part
        window = x0 * step, y0 * step, min(x1 * step, raster.width), min(y1 * step, raster.height)
        return Tile(window, step, _jpeg(overview[y0:y1, x0:x1]))

    blocks = pieces(0, 0, raster.width, raster.height, _BLOCK, _BLOCK)
    details = [tile for tiles in in_order(visit, blocks, threads) for tile in tiles]
    coarse = in_order(cut, _overview_grid(*overview.shape[1::-1]), threads)
    return [*coarse, *sorted(details, key=lambda tile: -tile.step)]


class _Decoded:
    """One block, decoded once and halved as needed. It is read like a raster, at powers of two."""

    def __init__(self, raster: Raster, block: Rect) -> None:
        self._left, self._top = block[:2]
        self._levels = [raster.read(*block).rgb]

    def read(self, x0: int, y0: int, x1: int, y1: int, step: int) -> Pixels:
        while len(self._levels) < step.bit_length():
            rgb = self._levels[-1]
            if rgb.shape[0] % 2 or rgb.shape[1] % 2:
                rgb = cv2.copyMakeBorder(rgb, 0, rgb.shape[0] % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
            self._levels.append(cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        edges = x0 - self._left, y0 - self._top, x1 - self._left, y1 - self._top
        return Pixels(self._levels[step.bit_length() - 1]).crop(*(math.ceil(edge / step) for edge in edges))


def _allowance(width: int, height: int) -> int:
    """The most bytes that a tile may take. JPEG stores whole squares of 16 pixels."""
    return _HEADER_BYTES + int(_BYTES_PER_PIXEL * (width + -width % 16) * (height + -height % 16))


def _jpeg(rgb: np.ndarray) -> bytes:
    rgb = np.ascontiguousarray(rgb)
    for quality in _QUALITIES:
        encoded = simplejpeg.encode_jpeg(rgb, quality, colorsubsampling="420")
        if len(encoded) <= _allowance(*rgb.shape[:2]):
            break
    return encoded
