"""Neighbouring DOTA tiles joined into larger pictures, in which the objects that a seam cut are whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from skysift.datasets.labels import LabelledImage, labelled
from skysift.geometry import from_corners, to_corners
from skysift.geometry.boxes import into_frame, wrap

SIDE, MOST = 512, 3
"""A tile's side, and the most tiles along a side of a joined picture."""
LARGE = 100
"""Seams that cut an object of this length are joined first."""
Cell = tuple[int, int]


class Piece(NamedTuple):
    """An object's part in one tile, in the scene's pixels."""

    cell: Cell
    name: str
    box: np.ndarray
    outline: shapely.Polygon


def joined(tiles: Sequence[LabelledImage]) -> Iterator[tuple[np.ndarray, LabelledImage]]:
    """Every tile once, in full rectangles of tiles: their BGR pixels and their labels."""
    scenes: dict[str, dict[Cell, LabelledImage]] = defaultdict(dict)
    for tile in tiles:
        scene, x, y = tile.name.split("_")
        scenes[scene][int(x) // SIDE, int(y) // SIDE] = tile
    for cells in scenes.values():
        pixels = {cell: cv2.imread(str(tile.image)) for cell, tile in cells.items()}
        pieces = {cell: _pieces(cell, tile) for cell, tile in cells.items()}
        seams = {
            (a, b): _halves(pieces[a], pieces[b], axis)
            for a in cells
            for axis, b in enumerate([(a[0] + 1, a[1]), (a[0], a[1] + 1)])
            if b in cells and _continues(pixels[a], pixels[b], axis)
        }
        worth = {
            seam: 1 + 3 * any(p.box[2:4].max() > LARGE for pair in pairs for p in pair)
            for seam, pairs in seams.items()
            if all(map(_certain, pairs))
        }
        for rows in _rectangles(set(cells), worth):
            own, first = [cell for row in rows for cell in row], cells[rows[0][0]]
            pairs = [pair for seam in seams if set(seam) <= set(own) for pair in seams[seam]]
            objects = _objects([piece for cell in own for piece in pieces[cell]], pairs)
            boxes = np.reshape([_whole(parts) for parts in objects], (-1, 5))
            corners = to_corners(boxes) - np.array(own[0]) * SIDE
            labels = labelled(first.name, None, corners, [parts[0].name for parts in objects], gsd=first.gsd)
            yield np.vstack([np.hstack([pixels[cell] for cell in row]) for row in rows]), labels


def _pieces(cell: Cell, tile: LabelledImage) -> list[Piece]:
    origin = np.array(cell) * SIDE
    corners = tile.corners + origin
    outlines = shapely.clip_by_rect(shapely.polygons(corners), *origin, *origin + SIDE)
    rows = zip(tile.names.tolist(), from_corners(corners), outlines, strict=True)
    return [Piece(cell, *row) for row in rows if not row[2].is_empty]


def _continues(a: np.ndarray, b: np.ndarray, axis: int) -> bool:
    """Whether the picture runs on across the seam. A few tiles are filed under the wrong scene."""
    lines = np.concatenate([a.take([-2, -1], 1 - axis), b.take([0, 1], 1 - axis)], 1 - axis).astype(float)
    before, across, after = abs(np.diff(lines, axis=1 - axis)).mean((axis, 2))
    return bool(across < 1.25 * (before + after) + 2)


def _halves(first: list[Piece], second: list[Piece], axis: int) -> list[tuple[Piece, Piece]]:
    """The pairs of pieces of one class that meet on the same stretch of the seam."""

    def stretches(pieces: list[Piece], end: int) -> list[tuple[Piece, float, float]]:
        met = []
        for piece in pieces:
            bounds = np.array([[-1e6, -1e6], [1e6, 1e6]])
            bounds[:, axis] = (piece.cell[axis] + end) * SIDE + np.array([-2, 2])
            if not (edge := shapely.clip_by_rect(piece.outline, *bounds.ravel())).is_empty:
                met.append((piece, edge.bounds[1 - axis], edge.bounds[3 - axis]))
        return met

    fits = [
        ((min(a1, b1) - max(a0, b0)) / (max(a1, b1) - min(a0, b0)), a, b)
        for (a, a0, a1), (b, b0, b1) in product(stretches(first, 1), stretches(second, 0))
        if a.name == b.name
    ]
    pairs: list[tuple[Piece, Piece]] = []
    for overlap, a, b in sorted(fits, key=lambda fit: -fit[0]):
        if overlap > 0.3 and not any(a is x or b is y for x, y in pairs):
            pairs.append((a, b))
    return pairs


def _certain(pair: tuple[Piece, Piece]) -> bool:
    """Whether the pieces give the whole object's box. Those of a field do only if they agree on its angle."""
    if not pair[0].name.endswith("field"):
        return True
    whole, area = _whole(list(pair)), sum(piece.outline.area for piece in pair)
    tiles = shapely.union_all([shapely.box(*np.r_[p.cell, np.add(p.cell, 1)] * SIDE) for p in pair])
    return bool(area > 0.9 * shapely.Polygon(to_corners(whole)).intersection(tiles).area)


def _rectangles(cells: set[Cell], worth: dict[tuple[Cell, Cell], int]) -> Iterator[list[list[Cell]]]:
    """A greedy partition into rectangles whose inner seams all continue, each as rows of cells."""
    options = []
    for (x, y), width, height in product(sorted(cells), range(1, MOST + 1), range(1, MOST + 1)):
        rows = [[(x + i, y + j) for i in range(width)] for j in range(height)]
        own = {cell for row in rows for cell in row}
        seams = [(a, b) for a in own for b in ((a[0] + 1, a[1]), (a[0], a[1] + 1)) if b in own]
        if all(seam in worth for seam in seams):
            options.append((sum(worth[seam] for seam in seams), own, rows))
    for _, own, rows in sorted(options, key=lambda option: -option[0]):
        if own <= cells:
            cells = cells - own
            yield rows


def _objects(pieces: list[Piece], pairs: list[tuple[Piece, Piece]]) -> list[list[Piece]]:
    owners = {id(piece): k for k, piece in enumerate(pieces)}
    objects = [[piece] for piece in pieces]
    for pair in pairs:
        first, second = sorted(owners[id(piece)] for piece in pair)
        if first != second:
            owners |= dict.fromkeys(map(id, objects[second]), first)
            objects[first], objects[second] = objects[first] + objects[second], []
    return [parts for parts in objects if parts]


def _whole(parts: list[Piece]) -> np.ndarray:
    """The box around an object's pieces, at the angle of the largest.

    The box of a cut-off corner lies along the cut and overshoots, so only the middles of its sides count.
    """
    if len(parts) == 1:
        return parts[0].box
    angle, points = max(parts, key=lambda part: part.outline.area).box[4], []
    for part in parts:
        if abs(wrap(part.box[4] - angle, -np.pi / 4, np.pi / 2)) < np.radians(12):
            points.append(shapely.get_coordinates(part.outline))
        else:
            corners = to_corners(part.box)
            points.append((corners + np.roll(corners, 1, 0)) / 2)
    along = np.array(into_frame(*np.concatenate(points).T, angle))
    centre = into_frame(*(along.min(1) + along.max(1)) / 2, -angle)
    return np.array([*centre, *np.ptp(along, axis=1), angle])
