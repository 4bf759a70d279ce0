"""The shapes that labelling tools draw, gathered into labelled images."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.datasets.labels import LabelledImage, labelled
from skysift.datasets.outlines import enclosing
from skysift.datasets.reading import LARGEST_NUMBER
from skysift.errors import some
from skysift.geometry import to_corners
from skysift.imagery import image_size

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError)
"""What reading a shape raises when its fields are missing or of the wrong kind."""
_UNKNOWN_SIZE = (1e6, 1e6)


@dataclass
class Shapes:
    """What is drawn on one image."""

    outlines: list[np.ndarray] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)
    ignored: list[np.ndarray] = field(default_factory=list)
    """Outlines of ground that was not labelled."""

    def add(self, outline: np.ndarray, name: str, difficult: bool = False) -> None:
        """An object, by three or more (P, 2) points."""
        if len(outline) < 3 or not name.strip():
            raise ValueError
        self.outlines.append(outline)
        self.names.append(name.strip())
        self.difficult.append(difficult)

    def on(self, name: str, image: Path | None) -> LabelledImage:
        corners, area = enclosing(self.outlines), None
        if self.ignored:
            holes = shapely.union_all(shapely.make_valid([shapely.Polygon(ring) for ring in self.ignored]))
            objects = shapely.make_valid(shapely.polygons(corners))
            holes = holes.difference(shapely.union_all(objects[shapely.intersects(objects, holes)]))
            ground = shapely.box(0, 0, *(image_size(image) if image else _UNKNOWN_SIZE)).difference(holes)
            area = tuple(
                shapely.get_coordinates(r)[:-1] for r in shapely.get_rings(shapely.get_parts(ground))
            )
        return labelled(name, image, corners, self.names, self.difficult, area=area)


class LeftOut:
    """Counts the shapes that give no box, such as points and lines, so that none goes unmentioned."""

    def __init__(self) -> None:
        self.names: dict[str, list[str]] = defaultdict(list)
        """The class of each, by kind of shape."""

    def add(self, kind: str, name: str) -> None:
        self.names[kind].append(name)

    def notes(self) -> list[str]:
        return [
            f"left out {len(names):,} of the shape {kind!r}, which gives no box: {some(dict.fromkeys(names))}"
            for kind, names in self.names.items()
        ]


def finite(values: Any) -> np.ndarray:
    """Nested lists as an array of numbers that pixels can have, or else one of MALFORMED."""
    array = np.array(values, dtype=np.float64)
    if isinstance(values, str) or not (abs(array) < LARGEST_NUMBER).all():
        raise ValueError
    return array


def points_of(pairs: Iterable[Any]) -> np.ndarray:
    """(P, 2) points from pairs of x and y."""
    return finite([[x, y] for x, y in pairs]).reshape(-1, 2)


def turned_box(x0: float, y0: float, x1: float, y1: float, degrees: float = 0) -> np.ndarray:
    """(4, 2) corners of an upright box after a clockwise turn about its centre."""
    return to_corners(
        np.array([(x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0), abs(y1 - y0), math.radians(degrees)])
    )


def around_pixels(pixels: np.ndarray) -> np.ndarray:
    """(4 P, 2) corners of the pixels whose columns and rows are `pixels`."""
    return (pixels[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]).reshape(-1, 2).astype(np.float64)


def around_runs(runs: Any, width: float) -> np.ndarray:
    """Points with the convex hull of a mask, from the lengths of its runs: row by row, background first."""
    lengths = finite(runs)
    if lengths.ndim != 1 or (lengths < 0).any() or width < 1:
        raise ValueError
    ends = lengths.cumsum()
    first, last = np.array([ends - lengths, ends - 1])[:, 1::2][:, lengths[1::2] > 0]
    # A run that goes on in later rows also reaches both sides of the mask.
    wraps = np.array([first // width + 1, last // width])[:, first // width < last // width].ravel() * width
    rows, columns = np.divmod(np.concatenate([first, last, wraps, wraps - 1]), width)
    return around_pixels(np.c_[columns, rows])


def is_set(flag: Any) -> bool:
    """Whether a tool's checkbox or attribute is on."""
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")
