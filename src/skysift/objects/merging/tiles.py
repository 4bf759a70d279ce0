"""One row for each object in map-projected images of one date that overlap or abut."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geometry import intersection, paired_iou, to_corners
from skysift.objects.ground.matching import link
from skysift.objects.ground.mosaic import Mosaic
from skysift.objects.ground.patches import Patches
from skysift.objects.ground.plane import Plane
from skysift.objects.ground.sightings import EDGE, Sightings, grown, rows_by, sightings_of
from skysift.objects.merging.seams import across_seams
from skysift.objects.merging.voting import COARSER, Merged, counted, highest_scores, views_of
from skysift.stream.parts import Rescan, Result

MISSED = 0.9
"""As in `photos`. It is higher because copies of the same pixels score more alike than photos do."""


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
    views = views_of(table, best, outlines)
    pairs = list(zip(views.best.tolist(), views.scene.tolist(), strict=True))
    shares = np.array([shown.get(pair, 1.0) for pair in pairs])
    whole = views.whole & (shares == 1)
    pixels = np.array([plane.pixel_size(each.found.scene) for each in results])
    missed = whole & ~views.found & (pixels[views.scene] < COARSER * table.pixel[views.best])
    misses = np.bincount(views.best[missed], minlength=len(table))
    split = table.cut & (misses == 0) & (np.bincount(views.best[shares > 0], minlength=len(table)) > 1)
    if rescan is not None and split.any():
        tables = [table]
        for objects in across_seams(Mosaic(results, outlines, plane, patches), table[split], rescan, floor):
            source = len(results) + len(tables)
            for home, seen in objects:
                more, had = sightings_of(seen, home, plane), results[home].found
                sources, cut = np.full(len(more), source), np.zeros(len(more), bool)
                tables.append(replace(more, row=more.row + len(had), source=sources, cut=cut))
                results[home] = results[home]._replace(found=_extended(had, seen))
        table = Sightings.join(tables)
        best = link(table)
        misses = np.pad(misses + split, (0, len(table) - len(split)))
    return counted(results, table, best, highest_scores(table, best, misses, MISSED * floor), floor, ids)


def _with_nodata(
    results: Sequence[Result], table: Sightings, outlines: np.ndarray, plane: Plane, patches: Patches
) -> tuple[Sightings, dict[tuple[int, int], float]]:
    """Where images disagree about an object, see whether one of them has no data there.

    Returns the table with the boxes that nodata cuts marked, and the share of each such sighting that each
    image shows, by their numbers.
    """
    best = link(table)
    views = views_of(table, best, outlines)
    doubted = np.bincount(views.best[~views.found], minlength=len(table)) > 0
    # Boxes of one object disagree if one sticks out of the best, or if both seem whole and fit badly.
    roomy = grown(table.boxes[best], EDGE * table.pixel)
    outside = intersection(table.boxes, roomy) < 0.95 * table.boxes[:, 2:4].prod(1)
    unlike = np.where(table.cut, table.cut[best], paired_iou(table.boxes, table.boxes[best]) < 0.7)
    doubted[best[outside | unlike]] = True
    doubted &= np.bincount(views.best, minlength=len(table)) > 1
    rows = np.flatnonzero(doubted[best])
    scenes, near = shapely.STRtree(table[rows].shapes(EDGE)).query(outlines, "intersects")
    shown, cut = {}, table.cut.copy()
    for k, pairs in rows_by(scenes):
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
