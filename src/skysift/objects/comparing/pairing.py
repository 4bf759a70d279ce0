"""Finding each object of one date on the other: by its box, by its pixels, or by a fainter box."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from skysift.geo.scene import Scene
from skysift.geometry import from_corners, to_corners
from skysift.objects.comparing.misregistration import SIDE, Misregistration
from skysift.objects.ground.matching import pair_off
from skysift.objects.ground.mosaic import Mosaic, windows_around
from skysift.objects.ground.patches import Patches, likeness, pieced
from skysift.objects.ground.plane import Plane
from skysift.objects.ground.sightings import EDGE, Sightings, grown, rows_by, sightings_of
from skysift.stream.parts import Result, Run

UNCHANGED = 0.9
"""An object that only one date's scan found has stayed if two kinds of evidence add up to this: the
`likeness` of its pixels on the two dates, and its score on the other date as a share of its own. Either alone
misleads: an empty stand is stained in an aircraft's shape, and an empty bay looks much like a full one."""
FAINT = 0.3
"""The other date is searched down to this share of the lowest score that is reported."""
ALIKE = 0.5
"""The `likeness` at which boxes of two classes are of one object."""
CORE = 0.8
"""The share of a box's sides within which pixels are compared. Its rim is mostly ground."""
SHOWN = 0.75
"""The share of an object's box that the other date must show, or it is unseen."""
_AROUND, _NARROWEST = 12, 8
"""Pixels: those read around a box, and the least that are compared across it."""
_FINEST = 0.2
"""Metres. Finer images are aligned at this resolution, so that a patch spans any likely misregistration."""


class Date:
    """One date's objects that have a place, and what the other date shows of each."""

    def __init__(
        self, results: list[Result], scenes: Sequence[Scene], plane: Plane, patches: Patches
    ) -> None:
        """`scenes` are the results' own, placed as the comparison needs."""
        self.results, outlines, tables = results, np.full(len(results), shapely.Polygon()), []
        placed = [
            each._replace(found=replace(each.found, scene=scene))
            for each, scene in zip(results, scenes, strict=True)
        ]
        for k, result in enumerate(placed):
            if result.found.scene.placement is not None:
                outlines[k], table = plane.outline(result.found.scene), sightings_of(result.found, k, plane)
                tables.append(table[np.asarray(result.best)[table.row]])
        self.mosaic, self.objects = Mosaic(placed, outlines, plane, patches), Sightings.join(tables)
        self.there = self.objects.boxes.copy()
        """(N, 5) each box on the plane, where the other date would place it."""
        self.other = np.full(len(self.objects), -1)
        """(N,) the other date's picture that shows the spot best, or -1."""
        self.partner = np.full(len(self.objects), -1)
        """(N,) the same object among the other date's, or -1."""
        self.change = np.full(len(self.objects), "unseen", "U7")

    def column(self, name: str) -> np.ndarray:
        """(N,) the objects' values in a column of whole numbers."""
        values = np.zeros(len(self.objects), int)
        for k, rows in rows_by(self.objects.scene):
            values[rows] = self.results[k].found.columns[name][self.objects.row[rows]]
        return values


def settle(before: Date, after: Date, run: Run) -> None:
    """Fill in what each date shows of the other's objects."""
    _align(before, after, run)
    _pair(before, after)
    _recheck(before, after, "left", run)
    _recheck(after, before, "arrived", run)


def _align(before: Date, after: Date, run: Run) -> None:
    """Move each date's boxes to where the other date would place them."""
    both = Sightings.join([before.objects, after.objects])
    if not len(both):
        return
    pixel = max(float(np.median(date.objects.pixel)) for date in (before, after) if len(date.objects))
    if metres := before.mosaic.plane.on_earth:
        span = np.ptp(shapely.total_bounds(after.mosaic.outlines).reshape(2, 2), axis=0).max()
        pixel = max(pixel, min(_FINEST, span / (2 * SIDE)))
    field = Misregistration(before.mosaic, after.mosaic, both.boxes[:, :2], pixel)
    for date, other, sign in ((before, after, 1), (after, before, -1)):
        date.there[:, :2] += sign * field.at(date.there[:, :2])
        date.other = other.mosaic.hosts(date.there[:, :2])
    if metres and field.usual is None:
        run.notes.append("The dates' pixels could not be aligned, so their georeferencing is taken as exact.")
    elif metres:
        run.notes.append(f"The dates lay {field.usual:.1f} m apart, which was taken out.")


def _pair(before: Date, after: Date) -> None:
    """Boxes of two classes are of one object only if their pixels are alike."""
    i, j = _same_objects(replace(before.objects, boxes=before.there), after.objects)
    same = before.objects.labels[i] == after.objects.labels[j]
    same[~same] = [before.other[row] >= 0 and _likeness(before, after, row) >= ALIKE for row in i[~same]]
    i, j = i[same], j[same]
    before.partner[i], after.partner[j] = j, i
    before.change[i] = after.change[j] = "stayed"
    before.other[i], after.other[j] = after.objects.scene[j], before.objects.scene[i]


def _same_objects(a: Sightings, b: Sightings) -> tuple[np.ndarray, np.ndarray]:
    i, j = shapely.STRtree(b.shapes(EDGE)).query(a.shapes(EDGE))
    i, j = pair_off(Sightings.join([a, b]), i, j + len(a))
    return i, j - len(a)


def _recheck(own: Date, other: Date, change: str, run: Run) -> None:
    """Settle the objects that the other date's scan did not find: by their pixels, and by fainter boxes."""
    for host, rows in rows_by(own.other, (own.other >= 0) & (own.partner < 0)):
        alike = np.array([_likeness(own, other, row) for row in rows])
        own.other[rows[np.isnan(alike)]] = -1
        rows, alike = rows[~np.isnan(alike)], alike[~np.isnan(alike)]
        share = np.zeros(len(rows))
        doubtful = alike < UNCHANGED
        share[doubtful] = (
            _faint_scores(own, other, host, rows[doubtful], run) / own.objects.scores[rows[doubtful]]
        )
        own.change[rows] = np.where(alike + share >= UNCHANGED, "stayed", change)


def _faint_scores(own: Date, other: Date, host: int, rows: np.ndarray, run: Run) -> np.ndarray:
    """What the detector scores these objects on the other date, at the same place and in the same class."""
    scores = np.zeros(len(rows))
    if not (len(rows) and run.rescan and run.provenance):
        return scores
    plane, scene = own.mosaic.plane, other.mosaic.results[host].found.scene
    sought, floor = (
        replace(own.objects[rows], boxes=own.there[rows]),
        max(FAINT * run.provenance.min_score, 0.01),
    )
    for window, inside in windows_around(from_corners(plane.pixels(scene, to_corners(sought.boxes)))):
        rgb = pieced(list(other.mosaic.pieces(host, window).values())).rgb
        labels = np.unique(sought.labels[inside]).tolist()
        found = run.rescan(rgb, other.results[host].found, floor, (window[:2] + window[2:]) / 2, labels)
        faint = sightings_of(replace(found, scene=scene, sheared=found.corners + window[:2]), host, plane)
        for label in labels:
            wanted, seen = inside[sought.labels[inside] == label], faint[faint.labels == label]
            i, j = _same_objects(sought[wanted], seen)
            scores[wanted[i]] = seen.scores[j]
    return scores


def _likeness(own: Date, other: Date, row: int) -> float:
    """Of an object's box on the two dates; NaN if the other date does not show enough of it."""
    plane, host = own.mosaic.plane, int(own.other[row])
    scene = other.mosaic.results[host].found.scene
    quad = plane.pixels(scene, to_corners(own.there[row]))
    if not np.isfinite(quad).all():
        return np.nan
    low, high = quad.min(0).astype(int) - _AROUND, quad.max(0).astype(int) + _AROUND
    there = pieced(list(other.mosaic.pieces(host, np.r_[low, high]).values()))
    if there.shows(quad - low) < SHOWN:
        return np.nan
    result, back = own.mosaic.results[own.objects.scene[row]], own.objects.boxes[row, :2] - own.there[row, :2]

    def to_own(points: np.ndarray) -> np.ndarray:
        return plane.pixels(result.found.scene, plane.points(scene, points + low) + back)

    height, width = there.valid.shape
    [box] = from_corners(quad[None] - low)
    core = to_corners(np.r_[box[:2], np.maximum(CORE * box[2:4], _NARROWEST), box[4]])
    here = own.mosaic.patches.warped(result.picture, width, height, to_own)
    for outline in core, to_corners(grown(box, EDGE)):  # A plain object shows only by its edges.
        if (value := likeness(there, here, outline)) is not None:
            return value
    return ALIKE
