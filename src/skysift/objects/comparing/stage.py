"""What stayed, arrived and left between two dates."""

from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import tee

import numpy as np
import shapely

from skysift.errors import SkysiftError, some
from skysift.geo import georef
from skysift.geo.camera import Camera
from skysift.objects.comparing.pairing import Date, settle
from skysift.objects.comparing.unplaced import on_one_sheet
from skysift.objects.ground.patches import Patches
from skysift.objects.ground.plane import Plane
from skysift.objects.ground.sightings import rows_by
from skysift.objects.merging.stage import merge_sightings
from skysift.objects.numbering import number_objects
from skysift.stream.parts import Result, Run

DATES = ("before", "after")


def compare_dates(results: Iterable[Result], run: Run, later: Container[str]) -> Iterator[Result]:
    """A stage for a run whose scenes are of two dates. Those of the `later` one, by name, come last.

    It adds `id`, `seen`, `date` and `change`, and for the report the spot on the other date: `_other_image`,
    `_other_x` and `_other_y`. An object that stayed has one number, and is listed as the later date shows it.
    """
    scenes = {date: [s for s in run.scenes if DATES[s.name in later] == date] for date in DATES}
    run.facts["dates"] = {date: [scene.name for scene in scenes[date]] for date in DATES}
    runs = [Run(scenes[date], run.provenance, rescan=run.rescan, observers=run.observers) for date in DATES]
    streams = [merge_sightings(_only(copy, own), own) for copy, own in zip(tee(results), runs, strict=True)]
    before, after = (_numbered(*each, run) for each in zip(streams, runs, DATES, strict=True))
    adjusted = {each.found.scene.name: each.found.scene for each in (*before, *after)}
    run.scenes[:] = [adjusted.get(scene.name, scene) for scene in run.scenes]
    with closing(Patches()) as patches:
        first, second = _laid_out(before, after, patches, run)
        settle(first, second, run)
    yield from _written(first, second, run)


def _only(results: Iterable[Result], run: Run) -> Iterator[Result]:
    names = {scene.name for scene in run.scenes}
    return (result for result in results if result.found.scene.name in names)


def _numbered(results: Iterable[Result], own: Run, date: str, run: Run) -> list[Result]:
    """One date's merged results, in which each object has one number and one best sighting."""
    merged, photos = [], any(isinstance(scene.placement, Camera) for scene in run.scenes)
    for result in number_objects(results, own):
        found = result.found
        if photos and "error_m" not in found.columns:
            found = found.with_columns(error_m=np.nan)
        best = np.ones(len(found), bool) if result.best is None else result.best
        merged.append(result._replace(found=found, best=best))
    if not merged:
        raise SkysiftError(f"no image of the {date} date could be scanned, so there is nothing to compare")
    if "by_date" in own.facts:
        names = some(entry["name"] for entry in own.facts["by_date"])
        raise SkysiftError(f"the images of the {date} date are themselves of different dates: {names}")
    run.notes += [f"{date.capitalize()}: {note}" for note in own.notes]
    return merged


def _laid_out(before: list[Result], after: list[Result], patches: Patches, run: Run) -> tuple[Date, Date]:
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
        Date(before, scenes[:split], plane, patches),
        Date(after, scenes[split:], plane, patches),
    )
    ground = [shapely.union_all(date.mosaic.outlines) for date in (first, second)]
    if not shapely.intersection(*ground).area:
        raise SkysiftError("the two dates show no ground in common")
    return first, second


def _written(before: Date, after: Date, run: Run) -> Iterator[Result]:
    """The results with their new columns. Each date numbered its own objects from 1."""
    dates, stayed = (before, after), np.flatnonzero(before.partner >= 0)
    ids, seen = ([date.column(name) for date in dates] for name in ("id", "seen"))
    counts = [sum(len(each.objects) for each in date.results) + 1 for date in dates]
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
        for k, rows in rows_by(date.other, date.other >= 0):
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
