"""What the user decided, cut into pieces of ground, some of which are held out for the score."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely

from skysift.review.lessons import Lesson, polygon
from skysift.review.teaching.rounds import History, ground_of, image_key

SIDE = 256
"""About the side of a piece, at the working scale."""
HELD_OUT, MOST_HELD_OUT = 0.2, 0.35
"""The share of the objects, and of the empty pieces, to hold out; and the most of any class."""
MOST_PIECES = 600
"""A round of training has no time to look at more."""


@dataclass(frozen=True, eq=False)
class Piece:
    """In the pixels of its image."""

    image: int
    ground: shapely.Geometry
    rows: np.ndarray
    """The lesson's objects that belong to it. Each belongs to one piece."""
    checked: bool
    """If not, `ground` is only what lies under boxes that the user drew, accepted or rejected."""
    corrected: bool
    """Whether it holds an object or a rejected box."""


def cut(image: int, lesson: Lesson, size: tuple[int, int], side: float) -> list[Piece]:
    """The pieces of an image of that width and height. None overlaps another's checked ground."""
    outlines = np.concatenate([lesson.corners, lesson.rejected])
    centres, left = outlines.mean(1), np.ones(len(outlines), bool)
    tree, pieces = shapely.STRtree(shapely.points(centres.clip(0, size))), []
    for ground in _checked(lesson, shapely.box(0, 0, *size), side):
        rows = np.sort(tree.query(ground, "intersects"))
        rows = rows[left[rows]]
        left[rows] = False
        pieces.append(Piece(image, ground, rows[rows < len(lesson.corners)], True, bool(len(rows))))
    cells: dict[tuple[float, ...], list[int]] = {}
    for row in np.flatnonzero(left):
        cells.setdefault(tuple(centres[row] // side), []).append(row)
    for rows in map(np.array, cells.values()):
        ground = footprint(outlines[rows]) & shapely.box(0, 0, *size)
        if ground.area:
            pieces.append(Piece(image, ground, rows[rows < len(lesson.corners)], False, True))
    return pieces


def footprint(corners: np.ndarray) -> shapely.Geometry:
    """The ground under (N, 4, 2) boxes."""
    return shapely.union_all([shapely.Polygon(), *map(polygon, corners)])


def _checked(lesson: Lesson, frame: shapely.Geometry, side: float) -> Iterator[shapely.Geometry]:
    """Each marked outline, less those marked before it, in squares."""
    marked = shapely.intersection([polygon(outline) for outline in lesson.checked], frame)
    tree = shapely.STRtree(marked)
    for k, whole in enumerate(marked):
        new = whole - shapely.union_all([shapely.Polygon(), *marked[(near := tree.query(whole))[near < k]]])
        if new.area:
            x0, y0, x1, y1 = whole.bounds
            xs, ys = (np.linspace(a, b, max(round((b - a) / side), 1) + 1) for a, b in ((x0, x1), (y0, y1)))
            squares = [shapely.box(a, c, b, d) for c, d in pairwise(ys) for a, b in pairwise(xs)]
            yield from (part for part in shapely.intersection(squares, new) if part.area)


def shuffled(pieces: Sequence[Piece], lessons: Sequence[Lesson]) -> list[Piece]:
    """In an order that looks random, and that more pieces do not change."""
    keys = [image_key(lesson) for lesson in lessons]
    return sorted(pieces, key=lambda p: zlib.crc32(f"{keys[p.image]} {p.ground.bounds}".encode()))


def thinned(pieces: Sequence[Piece]) -> list[Piece]:
    """The first `MOST_PIECES`. Bare ground gives way first, down to a quarter of them."""
    corrected, bare = ([piece for piece in pieces if piece.corrected == kind] for kind in (True, False))
    corrected = corrected[: MOST_PIECES - min(len(bare), MOST_PIECES // 4)]
    return corrected + bare[: MOST_PIECES - len(corrected)]


def hold_out(pieces: Sequence[Piece], lessons: Sequence[Lesson], history: History) -> list[Piece]:
    """Checked pieces that no earlier round trained on. Those that were held out before come first."""
    taught, before = (
        [ground_of(record, lesson) for lesson in lessons] for record in (history.taught, history.held_out)
    )
    fresh = [p for p in pieces if p.checked and (p.ground & taught[p.image]).area < 1]
    fresh.sort(key=lambda p: (p.ground & before[p.image]).area < p.ground.area / 2)
    classes = np.unique(np.concatenate([lesson.names for lesson in lessons]))

    def counts(piece: Piece) -> np.ndarray:
        return (lessons[piece.image].names[piece.rows, None] == classes).sum(0)

    total, held, chosen = sum(map(counts, pieces)), np.zeros(len(classes), int), []
    for piece in fresh:
        wanted = len(piece.rows) and held.sum() < HELD_OUT * np.sum(total)
        if wanted and (held + counts(piece) <= MOST_HELD_OUT * total).all():
            held += counts(piece)
            chosen.append(piece)
    empty = sum(piece.checked and not len(piece.rows) for piece in pieces)
    return chosen + [piece for piece in fresh if not len(piece.rows)][: int(HELD_OUT * empty)]
