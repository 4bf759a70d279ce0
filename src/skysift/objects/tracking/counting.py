"""Counting the tracks that cross lines, and those that enter areas and how long they stay."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from skysift.errors import plural
from skysift.geo.layers import Layer
from skysift.objects.tracking.following import Record
from skysift.objects.tracking.planes import Boxes, Plane, Steps
from skysift.stream.summary import MOST_AREAS

SIDES = "to_left", "to_right"
"""Where a crossing ends, for someone who walks along the line from its first point."""
_PIECES = 32
"""A shape is drawn in at least so many pieces, as part of it may lie behind the camera."""


class Shapes:
    """Named lines or polygons on one video's plane."""

    def __init__(self, names: Sequence[str], layers: Sequence[Layer], plane: Plane, tracks: int) -> None:
        shapes = np.concatenate([plane.shapes(layer) for layer in layers])
        self.names, self.plane, self.steps = list(dict.fromkeys(names)), plane, Steps(plane, tracks)
        self.parts, owners = shapely.get_parts(shapes, return_index=True)
        numbers = {name: number for number, name in enumerate(self.names)}
        self.owners = np.array([numbers[name] for name in names])[owners]
        """Each part's index into `names`."""
        outlines = np.where(shapely.area(self.parts) > 0, shapely.get_exterior_ring(self.parts), self.parts)
        self._outlines = shapely.segmentize(outlines, shapely.length(outlines) / _PIECES + 1e-9)

    def ground(self, record: Record) -> shapely.Geometry:
        """What a frame shows of the plane."""
        size = record.found.scene.width, record.found.scene.height
        points = self.plane.points(record, np.indices((9, 9)).reshape(2, -1).T / 8 * size)
        return shapely.MultiPoint(points[np.isfinite(points[:, 0])]).convex_hull

    def drawn(self, record: Record) -> list[tuple[str, np.ndarray]]:
        """In the frame's pixels."""
        points, parts = shapely.get_coordinates(self._outlines, return_index=True)
        pieces = np.split(self.plane.pixels(record, points), np.flatnonzero(np.diff(parts)) + 1)
        return [
            (self.names[self.owners[k]], piece) for k, piece in zip(np.unique(parts), pieces, strict=True)
        ]


class Crossings:
    """The counts of a whole run."""

    def __init__(self, names: Sequence[str]) -> None:
        self.counts = {name: {side: Counter[str]() for side in SIDES} for name in names}
        self._ways: dict[str, tuple[str, str]] = {}
        self._shown: set[str] = set()

    def begin(self, lines: Shapes) -> None:
        """Before each video."""
        points, parts = shapely.get_coordinates(lines.parts, return_index=True)
        joined = np.flatnonzero(np.diff(parts) == 0)
        self._lines, self._owners = lines, lines.owners[parts[joined]]
        self._starts, self._ends = points[joined], points[joined + 1]
        self._tree = shapely.STRtree(shapely.linestrings(np.stack([self._starts, self._ends], 1)))
        for number, name in enumerate(lines.names):
            along = (self._ends - self._starts)[self._owners == number]
            x, y = along.sum(0)
            quarter, words = round(np.arctan2(y, x) / (np.pi / 2)), lines.plane.directions
            straight = np.hypot(x, y) > np.hypot(*along.T).sum() / 2
            self._ways[name] = (words[(quarter - 1) % 4], words[(quarter + 1) % 4]) if straight else ("", "")

    def cover(self, record: Record) -> None:
        """Note the lines that a frame shows."""
        owners = self._owners[self._tree.query(self._lines.ground(record), "intersects")]
        self._shown.update(self._lines.names[owner] for owner in set(owners.tolist()))

    def add(self, record: Record, seen: Boxes, classes: np.ndarray) -> None:
        """`classes` has every track's."""
        tracks, before, now = self._lines.steps.take(record, seen)
        moved = np.isfinite(before[:, 0])
        i, j = self._tree.query(shapely.linestrings(np.stack([before, now], 1)[moved]))
        tracks, p, q, a, b = tracks[moved][i], before[moved][i], now[moved][i], self._starts[j], self._ends[j]
        # A point on a line lies to its left, so a step through a bend or onto the line counts once.
        crossed = (_is_right(a, b, p) != _is_right(a, b, q)) & (_is_right(p, q, a) != _is_right(p, q, b))
        sides = _is_right(a, b, q)[crossed].tolist()
        for owner, side, name in zip(self._owners[j[crossed]], sides, classes[tracks[crossed]], strict=True):
            self.counts[self._lines.names[owner]][SIDES[side]][str(name)] += 1

    def captions(self) -> Iterator[str]:
        for name in list(self.counts)[:MOST_AREAS]:
            sides = (f"{counts.total():,} {way}" for way, counts in self._by_way(name))
            yield f"{name}: {', '.join(sides)}"

    def facts(self) -> dict[str, Any]:
        return {
            name: {side: dict(counts.most_common()) for side, counts in sides.items()}
            for name, sides in self.counts.items()
        }

    def notes(self) -> Iterator[str]:
        for name in list(self.counts)[:MOST_AREAS]:
            if name not in self._shown and not any(self.counts[name].values()):
                yield f"Across {name}: never in view"
                continue
            for way, counts in self._by_way(name):
                listed = ", ".join(f"{count:,} {label}" for label, count in counts.most_common())
                yield f"Across {name}, going {way}: {listed or 'nothing'}"
        if len(self.counts) > MOST_AREAS:
            yield f"--stats lists {plural(len(self.counts) - MOST_AREAS, 'more line')}"

    def _by_way(self, name: str) -> Iterator[tuple[str, Counter[str]]]:
        for side, way in zip(SIDES, self._ways[name], strict=True):
            yield way or side.replace("_", " its "), self.counts[name][side]


def _is_right(a: np.ndarray, b: np.ndarray, points: np.ndarray) -> np.ndarray:
    (x, y), (u, v) = (b - a).T, (points - a).T
    return x * v > y * u


class Visits:
    """The counts of a whole run, by area and class."""

    def __init__(self, names: Sequence[str]) -> None:
        self.counts = {name: defaultdict[str, Counter[str]](Counter) for name in names}
        self.covered = dict.fromkeys(names, 0.0)

    def begin(self, areas: Shapes) -> None:
        """Before each video."""
        self._areas, self._visitors, self._time = areas, set[tuple[int, int]](), 0.0
        self._polygons = shapely.make_valid(areas.parts, method="structure", keep_collapsed=False)
        self._tree, self._unseen = shapely.STRtree(self._polygons), self._polygons.copy()

    def holding(self, record: Record, pixels: np.ndarray) -> np.ndarray:
        """(K, 2) sorted pairs of an index into `pixels` and the number of an area that holds it."""
        return self._holding(self._areas.plane.points(record, pixels))

    def cover(self, record: Record) -> None:
        """Note the ground that a frame shows."""
        near = self._tree.query(ground := self._areas.ground(record))
        self._unseen[near] = shapely.difference(self._unseen[near], ground)

    def add(self, record: Record, seen: Boxes, held: np.ndarray, classes: np.ndarray) -> None:
        """`held` pairs the tracks in this frame with the areas that hold them."""

        def counts(track: int, area: int) -> Counter[str]:
            return self.counts[self._areas.names[area]][str(classes[track])]

        elapsed, self._time = round(1000 * record.time) - round(1000 * self._time), record.time
        for track, area in held.tolist():
            own = counts(track, area)
            own["objects"] += (track, area) not in self._visitors
            own["milliseconds"] += elapsed
            self._visitors.add((track, area))
        tracks, before, now = self._areas.steps.take(record, seen)
        moved = np.isfinite(before[:, 0])
        was, inside = (set(map(tuple, self._holding(points[moved]).tolist())) for points in (before, now))
        for row, area in inside - was:
            counts(tracks[moved][row], area)["entries"] += 1

    def end(self) -> None:
        """After each video."""
        areas = self._areas
        unseen, whole = (
            np.bincount(areas.owners, shapely.area(each)) for each in (self._unseen, self._polygons)
        )
        for name, share in zip(areas.names, 1 - unseen / whole.clip(1e-12), strict=True):
            self.covered[name] = max(self.covered[name], round(float(share), 4))

    def captions(self) -> Iterator[str]:
        for name in list(self.counts)[:MOST_AREAS]:
            total = sum(self.counts[name].values(), Counter[str]())
            yield f"{name}: {plural(total['objects'], 'object')}, {total['entries']:,} entered"

    def facts(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The most numerous class comes first."""
        return {
            name: {
                label: {
                    "objects": own["objects"],
                    "entries": own["entries"],
                    "seconds": own["milliseconds"] / 1000,
                }
                for label, own in sorted(classes.items(), key=lambda item: -item[1]["objects"])
            }
            for name, classes in self.counts.items()
        }

    def notes(self) -> Iterator[str]:
        visited = [(name, classes) for name, classes in self.facts().items() if classes]
        for name, classes in visited[:MOST_AREAS]:
            for label, own in classes.items():
                stay = own["seconds"] / max(own["objects"], 1)
                yield f"Visits to {name} by {label}: {own['entries']:,} entered, mean stay {stay:.1f} s"

    def _holding(self, points: np.ndarray) -> np.ndarray:
        placed = np.flatnonzero(np.isfinite(points[:, 0]))
        rows, parts = self._tree.query(shapely.points(points[placed]), "intersects")
        count = len(self._areas.names)
        return np.stack(np.divmod(np.unique(placed[rows] * count + self._areas.owners[parts]), count), 1)
