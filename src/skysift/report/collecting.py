"""What the report keeps of a run's results as they pass. All of it has a limit, however long the run is."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import attrgetter

import numpy as np
import simplejpeg

from skysift.detections import Detections
from skysift.imagery import Raster, open_raster
from skysift.report import pyramid
from skysift.stream.parts import Result, Run

MAX_IMAGES = 1_000
MAX_BOXES = 500_000
MAX_FRAMES = 20_000
"""Of those that hold the best view of an object."""
KEY_FRAMES = 32
"""These are shown whole."""
FRAME_CHIP_BYTES = 12_000_000
HEAT_CELLS = 2_000_000
"""Of all the heat maps together."""

_KEY_FRAME_SIDE = 2048
_EARLY_TURN = 10
"""The weakest object of each image gets its chip no later than this."""


@dataclass(frozen=True, eq=False)
class Collected:
    """One picture's sightings. Indexing selects among them."""

    found: Detections
    best: np.ndarray
    """(N,) which stand for their objects."""
    lots: np.ndarray
    """(N,) a random number each, for the draw of chips."""
    chips: np.ndarray
    """(N,) of `pyramid.PageTile` or None. A frame cannot be read again, so its chips are cut as it passes."""
    open: Callable[[], Raster] | None
    """None for a frame that is not a key frame."""
    position: int = 0
    """How many scanned frames of its video came before it."""
    shapes: Sequence[tuple[str, np.ndarray]] = ()
    """As in `Overlay`."""

    def __getitem__(self, rows: np.ndarray) -> Collected:
        parts = {name: getattr(self, name)[rows] for name in ("found", "best", "lots", "chips")}
        return replace(self, **parts)

    @property
    def is_frame(self) -> bool:
        return self.found.scene.frame is not None


class Collector:
    def __init__(self, run: Run) -> None:
        self._pictures: list[Collected] = []
        self._added: Counter[str] = Counter()
        """Since the limits were last applied."""
        self._frames: Counter[str] = Counter()
        self._keys: list[int] = []
        self._stride = 1
        self._random = np.random.default_rng(0)
        self._pixels = sum(sorted(scene.width * scene.height for scene in run.scenes)[-MAX_IMAGES:])

    def add(self, result: Result) -> None:
        found, scene = result.found, result.found.scene
        if found.report and found.report.heat is not None:
            share = (
                scene.width * scene.height / max(self._pixels, 1) / (1 if scene.frame is None else KEY_FRAMES)
            )
            heat = _pooled(found.report.heat, share * HEAT_CELLS)
            found = replace(found, report=replace(found.report, heat=heat))
        best = np.ones(len(found), bool) if result.best is None else result.best
        lots, chips = self._random.random(len(found), np.float32), np.full(len(found), None)
        picture = Collected(found, best, lots, chips, result.picture.open)
        if scene.frame is not None:
            picture = self._copied(picture, result)
            if picture.open is not None:
                self._keys.append(len(self._pictures))
            elif not len(picture.found):
                return
        self._pictures.append(picture)
        self._added.update({"frames" if picture.is_frame else "images": 1, "boxes": len(picture.found)})
        self._thin_key_frames()
        limits = {"images": MAX_IMAGES, "frames": MAX_FRAMES, "boxes": MAX_BOXES, "bytes": FRAME_CHIP_BYTES}
        if any(self._added[name] > most for name, most in limits.items()):
            self.within_limits()

    def within_limits(self) -> list[Collected]:
        """The pictures with the most objects, in their order, and of their boxes the best."""
        pictures = self._pictures
        for is_frame, most in (False, MAX_IMAGES), (True, MAX_FRAMES):
            rivals = [each for each in pictures if each.is_frame == is_frame and not (is_frame and each.open)]
            dropped = set(sorted(rivals, key=lambda each: (-each.best.sum(), -len(each.found)))[most:])
            pictures = [each for each in pictures if each not in dropped]
        self._pictures = fewer_chips(best_boxes(pictures, MAX_BOXES), FRAME_CHIP_BYTES)
        self._keys = [k for k, each in enumerate(self._pictures) if each.is_frame and each.open]
        self._added.clear()
        return self._pictures

    def _copied(self, picture: Collected, result: Result) -> Collected:
        """A frame with what the page needs of its pixels. It is decoded only if that is anything."""
        scene = picture.found.scene
        position = self._frames[scene.name]
        self._frames[scene.name] += 1
        picture = replace(picture, open=None, position=position)
        if position % self._stride and not picture.best.any():
            return _objects_only(picture)
        with result.picture.open() as opened:
            raster = pyramid.fitted(opened, scene)
            rows = np.flatnonzero(picture.best)
            for row, corners in zip(rows, picture.found[rows].corners, strict=True):
                picture.chips[row] = pyramid.chip(raster, corners)
                self._added["bytes"] += picture.chips[row].size
            if position % self._stride:
                return _objects_only(picture)
            step = 2 ** max(math.ceil(math.log2(max(scene.width, scene.height) / _KEY_FRAME_SIDE)), 0)
            jpeg = simplejpeg.encode_jpeg(raster.read(0, 0, raster.width, raster.height, step).rgb, 92)
        shapes = result.overlay.shapes if result.overlay else ()
        return replace(picture, open=partial(_decoded, jpeg), shapes=shapes)

    def _thin_key_frames(self) -> None:
        """They stay evenly spread: when there are too many, every second one goes."""
        while len(self._keys) > KEY_FRAMES:
            if any(self._pictures[k].position for k in self._keys):
                self._stride *= 2
                going = [k for k in self._keys if self._pictures[k].position % self._stride]
            else:  # There are more videos than key frames.
                going = self._keys[KEY_FRAMES:]
            for k in going:
                self._pictures[k] = _objects_only(self._pictures[k])
                self._keys.remove(k)


def best_boxes(pictures: Sequence[Collected], most: int) -> list[Collected]:
    """At most `most` sightings: objects before their other views, and then by score."""
    if sum(len(each.found) for each in pictures) > most:
        order = np.lexsort((-joined(pictures, "found.scores"), ~joined(pictures, "best")))
        keep = np.zeros(len(order), bool)
        keep[order[:most]] = True
        pictures = [each[mask] for each, mask in zip(pictures, split(keep, pictures), strict=True)]
    return [each for each in pictures if each.open or len(each.found)]


def fewer_chips(pictures: Sequence[Collected], budget: int) -> list[Collected]:
    """The same pictures, with only as many of the frames' chips as fit in `budget` bytes."""
    sizes = np.zeros(0)
    if any(each.is_frame for each in pictures):
        chips = joined(pictures, "chips")
        sizes = np.array([0 if chip is None else chip.size for chip in chips])
    if sizes.sum() <= budget:
        return list(pictures)
    order = chip_order(pictures)
    chips[order[np.cumsum(sizes[order]) > budget]] = None
    return [
        replace(each, chips=part.copy()) for each, part in zip(pictures, split(chips, pictures), strict=True)
    ]


def chip_order(pictures: Sequence[Collected]) -> np.ndarray:
    """All sightings, in the order in which they get sharp chips.

    The classes take turns, and within a class the best, the weakest and a random draw do. So any filter
    leaves some, and doubtful objects can be judged. Other views of an object come last.
    """
    scores, names, best, lots = (
        joined(pictures, name) for name in ("found.scores", "found.names", "best", "lots")
    )
    turns = np.full(len(scores), len(scores))
    for name in {name for each in pictures for name in each.found.counts()}:
        rows = np.flatnonzero((names == name) & best)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        ranks = np.arange(len(rows))
        turns[rows] = np.minimum.reduce([ranks, ranks[::-1], lots[rows].argsort().argsort()])
    for each, own in zip(pictures, split(turns, pictures), strict=True):
        if len(own) and not each.is_frame:
            weakest = each.found.scores == each.found.scores.min()
            last = np.flatnonzero(weakest)[-1]
            own[last] = min(own[last], _EARLY_TURN)
    return np.lexsort((-scores, turns))


def split(values: np.ndarray, pictures: Sequence[Collected]) -> list[np.ndarray]:
    """A value for each sighting of them all, as a view for each picture."""
    return [
        values[start:end] for start, end in pairwise(np.cumsum([0, *(len(each.found) for each in pictures)]))
    ]


def joined(pictures: Sequence[Collected], field: str) -> np.ndarray:
    """One field, such as "found.scores", of all their sightings."""
    return np.concatenate(list(map(attrgetter(field), pictures)))


def _objects_only(picture: Collected) -> Collected:
    return replace(picture, found=replace(picture.found, report=None), open=None, shapes=())[picture.best]


def _decoded(jpeg: bytes) -> Raster:
    return open_raster(simplejpeg.decode_jpeg(jpeg))


def _pooled(heat: np.ndarray, cells: float) -> np.ndarray:
    """Groups of cells become one with their highest value, so that no active cell is lost."""
    pool = math.ceil(math.sqrt(heat.size / cells))
    for axis in (0, 1) if pool > 1 else ():
        count = math.ceil(heat.shape[axis] / pool)
        heat = np.maximum.reduceat(heat, np.arange(count) * heat.shape[axis] // count, axis)
    return heat
