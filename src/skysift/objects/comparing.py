"""What stayed, arrived and left between two dates."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import shapely

from skysift.errors import SkysiftError, some
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.geometry import from_corners, to_corners
from skysift.objects.ground import Plane
from skysift.objects.merging import merge_sightings
from skysift.objects.misregistration import SIDE, Misregistration
from skysift.objects.mosaic import Mosaic, windows_around
from skysift.objects.patches import Patch, Patches, likeness, pieced
from skysift.objects.sheet import on_one_sheet
from skysift.objects.sightings import EDGE, Sightings, by_scene, pair_off, sightings_of
from skysift.stream.parts import Result, Run

DATES = ("before", "after")
CHANGES = ("stayed", "arrived", "left", "unseen")
FAINT = 0.4
"""A box on the other date keeps an object from being a change if it has this share of the lowest score that is
reported."""
UNCHANGED = 0.6
"""So does this `likeness` of the pixels in its box."""
SHOWN = 0.75
"""The share of an object's box that the other date must show, or it is unseen."""
_FINEST = 0.2
"""Metres. Finer images are aligned at this resolution, so that a patch spans any likely misregistration."""


def compare_dates(results: Iterable[Result], run: Run, earlier: int) -> Iterator[Result]:
    """A stage for a run whose first `earlier` scenes are of one date, and the rest of a later one.

    It adds `id`, `seen`, `date` and `change`, and for the report the spot on the other date: `_other_image`,
    `_other_x` and `_other_y`. An object that stayed has one number, and is listed as the later date shows it.
    """
    names = [[scene.name for scene in scenes] for scenes in (run.scenes[:earlier], run.scenes[earlier:])]
    run.facts["dates"] = dict(zip(DATES, names, strict=True))
    later, held = set(names[1]), list(results)
    before = _merged([each for each in held if each.found.scene.name not in later], DATES[0], run)
    after = _merged([each for each in held if each.found.scene.name in later], DATES[1], run)
    adjusted = {each.found.scene.name: each.found.scene for each in (*before, *after)}
    run.scenes[:] = [adjusted.get(scene.name, scene) for scene in run.scenes]
    with closing(Patches()) as patches:
        first, second = _laid_out(before, after, patches, run)
        _align(first, second, run)
        _pair(first, second)
        _look_closely(first, second, "left", run)
        _look_closely(second, first, "arrived", run)
    yield from _written(first, second, run)


def _merged(results: list[Result], date: str, run: Run) -> list[Result]:
    """One date's results, in which each object has one number and one best sighting."""
    if not results:
        raise SkysiftError(f"no image of the {date} date could be scanned, so there is nothing to compare")
    own = Run([each.found.scene for each in results], run.provenance, rescan=run.rescan)
    merged = []
    for result in merge_sightings(results, own):
        if "id" not in (found := result.found).columns:
            found = found.with_columns(id=np.fromiter(own.ids, int, len(found)), seen=1)
        merged.append(
            result._replace(
                found=found, best=np.ones(len(found), bool) if result.best is None else result.best
            )
        )
    if "by_date" in own.facts:
        names = some(entry["name"] for entry in own.facts["by_date"])
        raise SkysiftError(f"the images of the {date} date are themselves of different dates: {names}")
    run.notes += [f"{date.capitalize()}: {note}" for note in own.notes]
    return merged


class _Date:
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
        for k, rows in by_scene(self.objects.scene, self.objects.scene >= 0):
            values[rows] = self.results[k].found.columns[name][self.objects.row[rows]]
        return values


def _laid_out(before: list[Result], after: list[Result], patches: Patches, run: Run) -> tuple[_Date, _Date]:
    """Both dates on one plane: by their georeferencing if they share a world, and else by their pixels."""
    scenes, split = [each.found.scene for each in (*before, *after)], len(before)
    worlds = [georef.WGS84 if georef.on_earth(scene) else scene.crs for scene in scenes]
    if world := next((each for each in worlds[:split] if each and each in worlds[split:]), None):
        scenes = [
            scene if own == world else replace(scene, placement=None)
            for scene, own in zip(scenes, worlds, strict=True)
        ]
    else:
        scenes = on_one_sheet(before, after, patches)
    placed = [scene for scene in scenes if scene.placement is not None]
    if not placed:
        raise SkysiftError("the two dates show no ground in common, as far as their pixels tell")
    if unplaced := [scene.name for scene in scenes if scene.placement is None]:
        run.notes.append(f"Not matched with the other date, so their objects are unseen: {some(unplaced)}.")
    plane = Plane(placed[0])
    first, second = (
        _Date(before, scenes[:split], plane, patches),
        _Date(after, scenes[split:], plane, patches),
    )
    ground = [shapely.union_all(date.mosaic.outlines) for date in (first, second)]
    if not shapely.intersection(*ground).area:
        raise SkysiftError("the two dates show no ground in common")
    return first, second


def _align(before: _Date, after: _Date, run: Run) -> None:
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


def _pair(before: _Date, after: _Date) -> None:
    moved = replace(before.objects, boxes=before.there)
    i, j = _same_objects(moved, after.objects)
    before.partner[i], after.partner[j] = j, i
    before.change[i] = after.change[j] = "stayed"
    before.other[i], after.other[j] = after.objects.scene[j], before.objects.scene[i]


def _same_objects(a: Sightings, b: Sightings) -> tuple[np.ndarray, np.ndarray]:
    i, j = shapely.STRtree(b.shapes(EDGE)).query(a.shapes(EDGE))
    i, j = pair_off(Sightings.join([a, b]), i, j + len(a))
    return i, j - len(a)


def _look_closely(own: _Date, other: _Date, change: str, run: Run) -> None:
    """Settle the objects that the other date's scan did not find: by their pixels, or by a fainter box."""
    plane = own.mosaic.plane
    for host, rows in by_scene(own.other, (own.other >= 0) & (own.partner < 0)):
        scene = other.mosaic.results[host].found.scene
        corners = plane.pixels(scene, to_corners(own.there[rows]))
        for window, inside in windows_around(from_corners(np.nan_to_num(corners))):
            patch = pieced(list(other.mosaic.pieces(host, window).values()))
            for row, quad in zip(rows[inside].tolist(), corners[inside] - window[:2], strict=True):
                if not np.isfinite(quad).all() or patch.shows(quad) < SHOWN:
                    own.other[row] = -1
                else:
                    alike = _likeness(own, row, scene, window[:2], patch, quad) >= UNCHANGED
                    own.change[row] = "stayed" if alike else change
            doubtful = rows[inside][own.change[rows[inside]] == change]
            if len(doubtful) and run.rescan and run.provenance:
                floor = max(FAINT * run.provenance.min_score, 0.01)
                faint = run.rescan(patch.rgb, other.results[host].found, floor)
                faint = replace(faint, scene=scene, sheared=faint.corners + window[:2])
                sought = replace(own.objects[doubtful], boxes=own.there[doubtful])
                own.change[doubtful[_same_objects(sought, sightings_of(faint, host, plane))[0]]] = "stayed"


def _likeness(
    own: _Date, row: int, scene: Scene, origin: np.ndarray, patch: Patch, quad: np.ndarray
) -> float:
    """Of an object's box, and `quad` in a `patch` whose corner is at `origin` in the other date's `scene`."""
    low = np.maximum(quad.min(0).astype(int) - 12, 0)
    place = np.s_[low[1] : int(quad[:, 1].max()) + 12, low[0] : int(quad[:, 0].max()) + 12]
    there, plane = Patch(patch.rgb[place], patch.valid[place]), own.mosaic.plane
    result, back = own.mosaic.results[own.objects.scene[row]], own.objects.boxes[row, :2] - own.there[row, :2]
    height, width = there.valid.shape
    here = own.mosaic.patches.warped(
        result.picture,
        width,
        height,
        lambda points: plane.pixels(result.found.scene, plane.points(scene, points + origin + low) + back),
    )
    return likeness(there, here, quad - low) or 0


def _written(before: _Date, after: _Date, run: Run) -> Iterator[Result]:
    """The results with their new columns. Each date numbered its own objects from 1."""
    dates, stayed = (before, after), np.flatnonzero(before.partner >= 0)
    ids, seen = ([date.column(name) for date in dates] for name in ("id", "seen"))
    counts = [sum(int(np.sum(each.best)) for each in date.results) + 1 for date in dates]
    numbers, elsewhere = [np.zeros(size, int) for size in counts], [np.zeros(size, int) for size in counts]
    first, second = ids[0][stayed], ids[1][before.partner[stayed]]
    elsewhere[0][first], elsewhere[1][second] = seen[1][before.partner[stayed]], seen[0][stayed]
    for side in (0, 1):
        if side:
            numbers[1][second] = numbers[0][first]
        fresh = np.flatnonzero(numbers[side] == 0)[1:]
        numbers[side][fresh] = np.fromiter(run.ids, int, len(fresh))
    for side, (date, other) in enumerate((dates, dates[::-1])):
        change, image = np.full(counts[side], "unseen", "U7"), np.full(counts[side], -1)
        spots, labels = np.full((counts[side], 2), np.nan), np.full(counts[side], -1)
        change[ids[side]], image[ids[side]] = date.change, date.other
        if not side:
            labels[first] = after.objects.labels[before.partner[stayed]]
        for k, rows in by_scene(date.other, date.other >= 0):
            spots[ids[side][rows]] = date.mosaic.plane.pixels(
                other.mosaic.results[k].found.scene, date.there[rows, :2]
            )
        names = np.array([each.found.scene.name for each in other.results] + [""])
        for result in date.results:
            found, own = result.found, result.found.columns["id"]
            found = replace(found, labels=np.where(labels[own] < 0, found.labels, labels[own])).with_columns(
                id=numbers[side][own],
                seen=found.columns["seen"] + elsewhere[side][own],
                date=DATES[side],
                change=change[own],
                _other_image=names[image[own]],
                _other_x=spots[own, 0],
                _other_y=spots[own, 1],
            )
            yield result._replace(found=found, best=result.best & (labels[own] < 0))
