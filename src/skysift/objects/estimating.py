"""The true number of objects, with a 95% interval, from a sample of cells that a person has corrected.

This is DISCount (Perez, Maji and Sheldon, AAAI 2024): cells are drawn in proportion to the detector's counts,
and the ratio of true to expected counts on them is carried over to the rest. Here no cell is drawn twice, so
the corrected cells count exactly, and only the remainder is estimated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict

from skysift.detections import Detections
from skysift.errors import SkysiftError, plural

OBJECTS_ACROSS, LEAST_SIDE = 16, 256
"""A cell is this many typical objects wide: enough to even out chance, and few enough to correct by eye."""
WEAK_POWER = 1.5
"""A box under the minimum score counts for its share of that score, to this power."""
NEARBY, ANYWHERE = 0.1, 0.05
"""The weight that is spread beside the detector's boxes, and over all ground, as a share of theirs."""
UNSEEN = 2
"""An interval leaves room for at least as much error as this many wholly wrong cells in the sample would."""
FEWEST, MOST = 15, 1000
"""Cells that an interval needs, and that a sample lists."""


class Cell(BaseModel):
    """In the pixels of the image with that index. It holds the objects whose centres lie in it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: int
    x0: int
    y0: int
    x1: int
    y1: int
    outline: tuple[tuple[tuple[float, float], ...], ...] | None = None
    """Where the area to count cuts it: the rings of what remains, filled by the even-odd rule."""
    detected: int
    weight: float
    """The objects to expect in it, which is never 0."""
    next_turn: float | None
    """When the following cell was drawn, if each cell waits an exponential time at the rate of its weight.
    None after the last cell of all."""


class Sample(BaseModel):
    """Cells in the order in which to correct them. Any number of the first is a fair sample."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    cells: tuple[Cell, ...]
    detected: int
    weight: float
    """These two are totals over all of the ground."""


@dataclass(frozen=True)
class Estimate:
    """`total`, `low` and `high` are None until enough cells are corrected."""

    total: int | None
    low: int | None
    high: int | None
    cells: int
    needed: int = 0
    """How many more cells must be corrected before there is an estimate."""

    def sentence(self, objects: str = "objects") -> str:
        if self.total is None:
            return f"Correct {plural(self.needed, 'more cell')} for an estimate"
        if self.low == self.high:
            return f"{self.total:,} {objects}, all counted"
        return f"{self.total:,} {objects}, from {self.low:,} to {self.high:,}"


class _Grid(NamedTuple):
    """One image's cells."""

    bounds: np.ndarray
    """(C, 4)"""
    detected: np.ndarray
    expected: np.ndarray
    """The count with weak boxes added in part."""
    nearby: np.ndarray
    ground: np.ndarray
    """The pixels that are to be counted."""


class Population:
    """Every cell and its weight.

    `found` has the detector's boxes of the classes to count, for each image. Weak ones, under `min_score`,
    help to find the cells with missed objects. `areas` has the ground to count in each, or None for all.
    """

    def __init__(
        self,
        found: Sequence[Detections],
        min_score: float,
        areas: Sequence[shapely.Geometry | None] | None = None,
    ) -> None:
        self._areas = [None] * len(found) if areas is None else areas
        sizes = [np.sqrt(each.boxes[each.scores >= min_score, 2:4].prod(1)) for each in found]
        typical = np.median(np.concatenate(sizes)) if any(map(len, sizes)) else 0
        side = max(OBJECTS_ACROSS * float(typical), LEAST_SIDE)
        grids = [_grid(each, area, min_score, side) for each, area in zip(found, self._areas, strict=True)]
        if not any(len(grid.bounds) for grid in grids):
            raise SkysiftError("there is no ground to count")
        self.images = np.repeat(np.arange(len(grids)), [len(grid.bounds) for grid in grids])
        self.bounds, self.detected, expected, nearby, ground = map(np.concatenate, zip(*grids, strict=True))
        # A detector that found little says little about where objects are, so all ground gets more weight.
        anywhere = max(ANYWHERE * expected.sum(), math.sqrt(len(ground)))
        self.weights = expected + anywhere * ground / ground.sum()
        if nearby.any():
            self.weights += NEARBY * expected.sum() * nearby / nearby.sum()

    def draw(self, seed: int, most: int = MOST) -> Sample:
        turns = np.random.default_rng(seed).exponential(size=len(self.weights)) / self.weights
        order = np.argsort(turns)[: most + 1]
        following = [*turns[order[1:]].tolist(), None]
        cells = tuple(map(self._cell, order[:most], following, strict=False))
        return Sample(cells=cells, detected=int(self.detected.sum()), weight=float(self.weights.sum()))

    def _cell(self, row: int, next_turn: float | None) -> Cell:
        image, (x0, y0, x1, y1), outline = int(self.images[row]), self.bounds[row].tolist(), None
        if (area := self._areas[image]) is not None and not area.covers(
            square := shapely.box(x0, y0, x1, y1)
        ):
            rings = shapely.get_rings(shapely.get_parts(area & square))
            outline = tuple(tuple(ring.coords) for ring in rings)
        counts: dict[str, Any] = {"detected": int(self.detected[row]), "weight": float(self.weights[row])}
        return Cell(image=image, x0=x0, y0=y0, x1=x1, y1=y1, outline=outline, next_turn=next_turn, **counts)


def draw_sample(
    found: Sequence[Detections],
    min_score: float,
    seed: int,
    areas: Sequence[shapely.Geometry | None] | None = None,
) -> Sample:
    """The cells to correct. The arguments are those of `Population`."""
    return Population(found, min_score, areas).draw(seed)


def estimate(sample: Sample, counts: Sequence[int]) -> Estimate:
    """From the true `counts` of the sample's first cells."""
    if len(counts) > len(sample.cells) or min(counts, default=0) < 0:
        raise SkysiftError(f"give a count of 0 or more for each of up to {len(sample.cells):,} cells")
    cells, counted = sample.cells[: len(counts)], int(sum(counts))
    if cells and cells[-1].next_turn is None:
        return Estimate(counted, counted, counted, len(cells))
    if len(cells) < FEWEST:
        return Estimate(None, None, None, len(cells), min(FEWEST, len(sample.cells)) - len(cells))
    weights = np.array([cell.weight for cell in cells])
    turn = cells[-1].next_turn
    assert turn is not None
    rest, low, high = _remainder(np.array(counts), weights, turn, max(sample.weight - weights.sum(), 1e-9))
    return Estimate(counted + round(rest), counted + math.floor(low), counted + math.ceil(high), len(cells))


def _remainder(
    counts: np.ndarray, weights: np.ndarray, turn: float, left: float
) -> tuple[float, float, float]:
    """The objects in the cells that were not drawn, whose weights add up to `left`, and the interval.

    A cell is drawn before `turn` with the chance p = 1 - exp(-weight * turn), so it stands for (1 - p) / p
    others. Counts are skewed, and a sample that misses the few worst cells is both low and overconfident.
    So Student's interval is taken of the logarithm, which reaches further up than down.
    """
    from scipy.special import stdtrit

    size, others = len(counts), 1 / np.expm1(np.minimum(weights * turn, 500))
    ratio, factor = others @ counts / (others @ weights), left / (others @ weights)
    errors = (counts - ratio * weights) * np.sqrt(others * (1 + others)) * factor
    rest, reach = ratio * left, stdtrit(size - 1, 0.975) * math.sqrt(errors @ errors * size / (size - 1))
    spread = math.exp(min(reach / rest, 2)) if rest else 1
    # A sample without a single surprise does not prove that there is none.
    least = UNSEEN / size
    return rest, rest * min(1 / spread, 1 - least), max(rest * spread, rest + max(reach, least * left))


def _grid(found: Detections, area: shapely.Geometry | None, min_score: float, side: float) -> _Grid:
    size = found.scene.width, found.scene.height
    xs, ys = (np.linspace(0, n, max(round(n / side), 1) + 1).astype(np.int64) for n in size)
    (left, top), (right, bottom) = np.meshgrid(xs[:-1], ys[:-1]), np.meshgrid(xs[1:], ys[1:])
    bounds = np.stack([left, top, right, bottom], -1).reshape(-1, 4)
    ground = (bounds[:, 2:] - bounds[:, :2]).prod(1).astype(np.float64)
    if area is not None:
        shapely.prepare(area)
        found, squares = found[shapely.intersects_xy(area, found.boxes[:, :2])], shapely.box(*bounds.T)
        ground[~shapely.intersects(area, squares)] = 0
        cut = (ground > 0) & ~shapely.covers(area, squares)
        ground[cut] = shapely.area(shapely.intersection(area, squares[cut]))
    x, y = found.boxes[:, :2].clip(0, size).T
    detected, expected = (
        np.histogram2d(y, x, (ys, xs), weights=weights)[0]
        for weights in (found.scores >= min_score, np.minimum(found.scores / min_score, 1) ** WEAK_POWER)
    )
    nearby = np.sqrt(cv2.blur(expected.astype(np.float64), (3, 3)).clip(0))
    return _Grid(
        *(each[ground > 0] for each in (bounds, detected.ravel(), expected.ravel(), nearby.ravel(), ground))
    )
