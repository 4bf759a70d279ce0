"""Lessons as a training corpus: a chip around each piece of ground, at the working scale."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import shapely

from skysift.errors import SkysiftError
from skysift.geometry import crop, from_corners, hulls, to_corners
from skysift.imagery import Raster
from skysift.nn.grids import KNOWN_STRIDE
from skysift.review.lessons import Lesson
from skysift.review.teaching.pieces import SIDE, Piece, cut, footprint, hold_out, shuffled, thinned
from skysift.review.teaching.rounds import History, ground_of, image_key
from skysift.review.teaching.scale import factors, working_scale
from skysift.runtime.bundle import WorkingScale
from skysift.training.data.chips import CHIP, Chip
from skysift.training.data.corpus import Corpus

MARGIN = 32
"""Pixels of context around a piece and its objects."""
NOWHERE = (np.full((3, 2), -1e4),)
"""The area of a chip without known ground. No rings at all would mean all of it."""


class Material(NamedTuple):
    corpus: Corpus
    scale: WorkingScale
    history: History
    """With this round's ground added."""


class Labels(NamedTuple):
    """What the chips of one split show of an image, in its own pixels."""

    ground: shapely.Geometry
    """Where no box means no object."""
    rows: np.ndarray
    """The lesson's objects that count. The others are neither object nor background."""


def prepare(lessons: Sequence[Lesson], history: History, spool: Path) -> Material:
    """Decode the ground that the user has judged into `spool`."""
    sizes, pixel_sizes = zip(*map(_measure, lessons), strict=True)
    scale = working_scale(lessons, pixel_sizes)
    zooms = [factors(scale, size) for size in pixel_sizes]
    every = [p for k, each in enumerate(lessons) for p in cut(k, each, sizes[k], SIDE / zooms[k].mean())]
    pieces = thinned(shuffled(every, lessons))
    held = set(hold_out(pieces, lessons, history))
    classes = tuple(dict.fromkeys(name for lesson in lessons for name in lesson.names.tolist()))
    corpus, history = Corpus(classes, [], [], [], [], spool, ""), history.model_copy(deep=True)
    history.held_out.clear()
    length = _typical_length(lessons, zooms)
    with spool.open("wb") as file:
        for k, lesson in enumerate(lessons):
            own = [piece for piece in pieces if piece.image == k]
            train, calib = ([piece for piece in own if (piece in held) == side] for side in (False, True))
            labels = _taught(lesson, train, calib, sizes[k], length, zooms[k].mean())
            with lesson.open() as raster:
                view = _View(raster, zooms[k], lesson, classes, file)
                corpus.train.extend(view.chip(piece, labels) for piece in train)
                corpus.calib.extend(view.chip(piece, Labels(piece.ground, piece.rows)) for piece in calib)
            _record(history.taught, lesson, _ground(train) - _ground(calib))
            _record(history.held_out, lesson, _ground(calib))
    objects = sum(len(piece.rows) for piece in pieces if piece not in held)
    if not any(chip.occupied for chip in corpus.train):
        raise SkysiftError("none of the boxes lies on its image")
    if len(every) > len(pieces):
        corpus.notes.append(
            f"A round has time for only {len(pieces) / len(every):.0%} of the ground that is checked."
        )
    record = {"chips": len(corpus.train), "objects": objects, "held_out_chips": len(corpus.calib)}
    corpus.datasets.append({"name": "review", "classes": list(classes), **record})
    return Material(corpus, scale, history)


def _measure(lesson: Lesson) -> tuple[tuple[int, int], tuple[float, float] | None]:
    with lesson.open() as raster:
        return (raster.width, raster.height), raster.pixel_size


def _typical_length(lessons: Sequence[Lesson], zooms: Sequence[np.ndarray]) -> float:
    """Of the smallest class, at the working scale."""
    corners = np.concatenate([lesson.corners * zoom for lesson, zoom in zip(lessons, zooms, strict=True)])
    lengths, names = from_corners(corners)[:, 2:4].max(1), np.concatenate([each.names for each in lessons])
    return min(float(np.median(lengths[names == name])) for name in np.unique(names))


def _rows(pieces: Sequence[Piece]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(piece.rows for piece in pieces)])


def _ground(pieces: Sequence[Piece]) -> shapely.Geometry:
    return shapely.union_all([shapely.Polygon(), *(piece.ground for piece in pieces)])


def _taught(
    lesson: Lesson,
    train: Sequence[Piece],
    held: Sequence[Piece],
    size: tuple[int, int],
    length: float,
    zoom: float,
) -> Labels:
    """Checked ground without its rim, which an unlabelled object just beyond may reach into, and the middle
    of each box. A box much longer than the typical `length` may have unlabelled objects in the rest of it.
    """
    rim = (length / 4 + KNOWN_STRIDE) / zoom
    unchecked = shapely.box(0, 0, *size) - lesson.checked_ground()
    checked = _ground([piece for piece in train if piece.checked]) - unchecked.buffer(rim, quad_segs=1)
    boxes = from_corners(np.concatenate([lesson.corners[_rows(train)], lesson.rejected]))
    boxes[:, 2:4] = boxes[:, 2:4].clip(max=2 * length / zoom)
    return Labels((checked | footprint(to_corners(boxes))) - _ground(held), _rows(train))


def _record(record: dict[str, str], lesson: Lesson, ground: shapely.Geometry) -> None:
    if ground.area:
        record[image_key(lesson)] = (ground_of(record, lesson) | ground).simplify(0).wkt


class _View:
    """One image at the working scale, from which chips are written to the spool."""

    def __init__(
        self, raster: Raster, zoom: np.ndarray, lesson: Lesson, classes: tuple[str, ...], file: IO[bytes]
    ) -> None:
        self.raster, self.classes, self.file = raster.resampled(*zoom), classes, file
        self.size = np.array([self.raster.width, self.raster.height])
        self.ratio = self.size / (raster.width, raster.height)
        self.boxes = from_corners(np.concatenate([lesson.corners, lesson.unsure]) * self.ratio)
        self.hulls = hulls(self.boxes)
        self.labels = np.array([*map(classes.index, lesson.names), *[0] * len(lesson.unsure)], np.int64)

    def chip(self, piece: Piece, labels: Labels) -> Chip:
        low, high = self._bounds(piece)
        (width, height), offset = (high - low).tolist(), self.file.tell()
        self.file.write(self.raster.read(*low, *high).rgb.data)
        rows = np.flatnonzero(((self.hulls[:, :2] < high) & (self.hulls[:, 2:] > low)).all(1))
        whole = self.boxes[rows] - (*low, 0, 0, 0)
        boxes = crop(whole, width, height)
        shown = boxes[:, 2] * boxes[:, 3]
        counted = np.isin(rows, labels.rows) & (shown > 0.3 * whole[:, 2] * whole[:, 3])
        known = labels.ground & shapely.box(*low / self.ratio, *high / self.ratio)
        rings = shapely.get_rings(shapely.get_parts(known))
        area = tuple(shapely.get_coordinates(ring) * self.ratio - low for ring in rings) or NOWHERE
        objects = boxes[shown > 0], self.labels[rows][shown > 0], ~counted[shown > 0]
        every_class = np.ones(len(self.classes), bool)
        return Chip(f"chip@{offset}", width, height, *objects, every_class, area, None, offset)

    def _bounds(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """Around the piece and its objects, and as large as a training window where the image is."""
        points = np.r_[
            np.reshape(piece.ground.bounds, (2, 2)) * self.ratio, self.hulls[piece.rows].reshape(-1, 2)
        ]
        low, high = points.min(0) - MARGIN, points.max(0) + MARGIN
        sides = np.minimum((high - low).clip(SIDE + 2 * MARGIN, CHIP), self.size).astype(int)
        low = ((low + high - sides) / 2).clip(0, self.size - sides).astype(int)
        return low, low + sides
