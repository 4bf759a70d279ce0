"""One row for each object in pictures that show the ground at one time: tiles, or the photos of a flight."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geometry import paired_iou, to_corners
from skysift.objects.ground import Plane
from skysift.objects.mosaic import Mosaic
from skysift.objects.patches import Patches
from skysift.objects.seams import Rescan, whole_objects
from skysift.objects.sightings import EDGE, Sightings, by_scene, grown, link, sightings_of
from skysift.stream.parts import Result

MISSED_IN_PHOTO, MISSED_IN_TILE = 0.8, 0.9
"""The score that a picture is taken to have given an object that it did not report, as a share of the lowest
score that is reported. With these, the count is about that of one picture of the whole ground."""
PART = 0.25
"""The weight of a cut box's score and class, beside a whole one's."""
COARSER = 1.5
"""A picture whose pixels are this many times as large as those of an object's best view does not judge it."""


class Merged(NamedTuple):
    results: list[Result]
    dropped: int
    """Objects that other views did not confirm."""


class _Views(NamedTuple):
    """Pairs of an object, by its best sighting, and a picture that shows its ground."""

    best: np.ndarray
    scene: np.ndarray
    whole: np.ndarray
    """Whether the picture shows all of the box."""
    found: np.ndarray
    """Whether it has a sighting of the object."""


def merge_photos(
    results: Sequence[Result],
    outlines: np.ndarray,
    plane: Plane,
    blocks: np.ndarray,
    terrain: Any,
    floor: float,
    ids: Iterator[int],
) -> Merged:
    """`blocks` and `terrain` are the adjusted flight's, and `floor` is the lowest score that is reported."""
    tables = [sightings_of(each.found, k, plane, blocks[k], terrain) for k, each in enumerate(results)]
    table = Sightings.join(tables)
    best = link(table)
    views = _views(table, best, outlines)
    missed = views.whole & ~views.found & (blocks[views.scene] == table.block[views.best])
    for k, rows in by_scene(views.scene, missed):
        camera: Any = results[k].found.scene.placement
        own = table[views.best[rows]]
        ground = camera.to_ground(plane.pixels(results[k].found.scene, own.boxes[:, :2]))
        pixel = (camera.height + (ground**2).sum(1) / camera.height) / camera.focal
        missed[rows] = pixel < COARSER * own.pixel
    misses = np.bincount(views.best[missed], minlength=len(table))
    return _judged(results, table, best, _scores(table, best, misses, MISSED_IN_PHOTO * floor), floor, ids)


def merge_tiles(
    results: Sequence[Result],
    outlines: np.ndarray,
    plane: Plane,
    patches: Patches,
    rescan: Rescan | None,
    floor: float,
    ids: Iterator[int],
) -> Merged:
    """`outlines` are the images' on the plane. Without `rescan`, the parts of a cut object are not joined."""
    results = list(results)
    table = Sightings.join([sightings_of(each.found, k, plane) for k, each in enumerate(results)])
    table, shown = _with_nodata(results, table, outlines, plane, patches)
    best = link(table)
    views = _views(table, best, outlines)
    pairs = list(zip(views.best.tolist(), views.scene.tolist(), strict=True))
    shares = np.array([shown.get(pair, 1.0) for pair in pairs])
    whole = views.whole & (shares == 1)
    pixels = np.array([plane.pixel_size(each.found.scene) for each in results])
    missed = whole & ~views.found & (pixels[views.scene] < COARSER * table.pixel[views.best])
    misses = np.bincount(views.best[missed], minlength=len(table))
    split = table.cut & (np.bincount(views.best[shares > 0], minlength=len(table)) > 1)
    if rescan is not None and split.any():
        mosaic, tables, waiting = Mosaic(results, outlines, plane, patches), [table], split.copy()
        parts = np.flatnonzero(split)
        tree = shapely.STRtree(table[parts].shapes())
        for host, rows in by_scene(table.scene, split):
            if not len(rows := rows[waiting[rows]]):
                continue
            for ground, objects in whole_objects(mosaic, host, table.boxes[rows], rescan):
                waiting[parts[tree.query(ground, "contains")]] = False
                source = len(results) + len(tables)
                for home, seen in objects:
                    more, had = sightings_of(seen, home, plane), results[home].found
                    tables.append(
                        replace(more, row=more.row + len(had), source=0 * more.row + source, cut=more.row < 0)
                    )
                    results[home] = results[home]._replace(found=_extended(had, seen))
        table = Sightings.join(tables)
        best = link(table)
        misses = np.pad(misses + split, (0, len(table) - len(split)))
    return _judged(results, table, best, _scores(table, best, misses, MISSED_IN_TILE * floor), floor, ids)


def _views(table: Sightings, best: np.ndarray, outlines: np.ndarray) -> _Views:
    objects = np.unique(best)
    shapes = table[objects].shapes(EDGE)
    shapely.prepare(outlines)
    scene, row = shapely.STRtree(shapes).query(outlines, "intersects")
    found = np.isin(objects[row] * len(outlines) + scene, best * len(outlines) + table.scene)
    return _Views(objects[row], scene, shapely.contains(outlines[scene], shapes[row]), found)


def _with_nodata(
    results: Sequence[Result], table: Sightings, outlines: np.ndarray, plane: Plane, patches: Patches
) -> tuple[Sightings, dict[tuple[int, int], float]]:
    """Where images disagree about an object, see whether one of them has no data there.

    Returns the table with the boxes that nodata cuts marked, and the share of each such sighting that each
    image shows, by their numbers.
    """
    best = link(table)
    views = _views(table, best, outlines)
    doubted = np.bincount(views.best[~views.found], minlength=len(table)) > 0
    doubted[best[np.where(table.cut, table.cut[best], paired_iou(table.boxes, table.boxes[best]) < 0.7)]] = (
        True
    )
    doubted &= np.bincount(views.best, minlength=len(table)) > 1
    rows = np.flatnonzero(doubted[best])
    scenes, near = shapely.STRtree(table[rows].shapes(EDGE)).query(outlines, "intersects")
    shown, cut = {}, table.cut.copy()
    for k, pairs in by_scene(scenes, scenes >= 0):
        own = rows[near[pairs]]
        corners = plane.pixels(
            results[k].found.scene, to_corners(grown(table.boxes[own], EDGE * table.pixel[own]))
        )
        for row, quad in zip(own.tolist(), corners, strict=True):
            shrink = int(np.ptp(quad, axis=0).max() // 256) + 1
            low, high = (quad.min(0) // shrink - 4).astype(int), (quad.max(0) // shrink + 5).astype(int)
            patch = patches.read(results[k].picture, np.r_[low, high] * shrink, shrink)
            shown[row, k] = patch.shows(quad / shrink - low)
            cut[row] |= table.scene[row] == k and shown[row, k] < 1
    return replace(table, cut=cut), shown


def _extended(found: Detections, more: Detections) -> Detections:
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(found, name), getattr(more, name)], dtype=getattr(found, name).dtype)
        for name in ("boxes", "scores", "labels")
    }
    columns = {
        name: np.r_[values, np.zeros(len(more), values.dtype)] for name, values in found.columns.items()
    }
    return replace(found, **joined, sheared=np.concatenate([found.corners, more.corners]), columns=columns)


def _scores(table: Sightings, best: np.ndarray, misses: np.ndarray, missed: float) -> np.ndarray:
    """For each object's best sighting, the most that the object may score; infinite if nothing lowers it.

    `misses` counts the pictures that should have found it and did not, each of which scores it `missed`. Its
    highest score falls in the same proportion as its mean score does with those counted.
    """
    count, weights = len(table), np.where(table.cut, PART, 1)
    total, scored = np.bincount(best, weights, count), np.bincount(best, weights * table.scores, count)
    top = np.zeros(count)
    np.maximum.at(top, best, table.scores)
    with np.errstate(invalid="ignore", divide="ignore"):
        lowered = top * (scored + misses * missed) / (total + misses) / (scored / total)
    return np.where(misses > 0, lowered, np.inf)


def _judged(
    results: Sequence[Result],
    table: Sightings,
    best: np.ndarray,
    scores: np.ndarray,
    floor: float,
    ids: Iterator[int],
) -> Merged:
    """Give each object that keeps its score a class and a number, and write them on its sightings."""
    count, weights, kept = len(table), np.where(table.cut, PART, 1), scores >= floor
    classes = len(results[0].found.classes)
    keys, ballot = np.unique(best * classes + table.labels, return_inverse=True)
    labels, keys = (
        np.zeros(count, int),
        keys[np.argsort(np.bincount(ballot, weights * table.scores), kind="stable")],
    )
    labels[keys // classes] = keys % classes  # The class with the most votes is written last.

    # A picture keeps one box for an object, although a seam's window may have given it another.
    order = np.lexsort((-table.merit, table.scene, best))
    firsts = order[np.unique((best * len(results) + table.scene)[order], return_index=True)[1]]
    rows = firsts[kept[best[firsts]]]
    seen = np.bincount(best[rows], minlength=count)
    chosen = rows[np.lexsort((-table.merit[rows], best[rows]))]
    chosen = np.sort(chosen[np.unique(best[chosen], return_index=True)[1]])
    stands, listed = np.isin(np.arange(count), chosen), np.isin(np.arange(count), rows)

    merged, numbers = [], np.zeros(count, int)
    numbers[best[chosen]] = [next(ids) for _ in chosen]
    members = dict(by_scene(table.scene, table.scene >= 0))
    for k, result in enumerate(results):
        found, own = result.found, members.get(k, np.zeros(0, int))
        place, objects = table.row[own], best[own]
        number, times, lead, keep = (np.full(len(found), value) for value in (0, 1, True, True))
        label, score = found.labels.copy(), found.scores.copy()
        number[place], times[place], label[place] = numbers[objects], seen[objects], labels[objects]
        lead[place], keep[place] = stands[own], listed[own]
        score[place] = np.minimum(score[place], scores[objects])
        unplaced = np.setdiff1d(np.arange(len(found)), place)
        number[unplaced] = [next(ids) for _ in unplaced]
        found = replace(found, labels=label, scores=score).with_columns(id=number, seen=times)
        merged.append(result._replace(found=found[keep], best=lead[keep]))
    return Merged(merged, int((~kept[np.unique(best)]).sum()))
