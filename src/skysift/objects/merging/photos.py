"""One row for each object in the photos of a flight."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skysift.objects.ground.matching import link
from skysift.objects.ground.plane import Plane
from skysift.objects.ground.sightings import RISE, Sightings, rows_by, sightings_of
from skysift.objects.merging.voting import COARSER, Merged, counted, highest_scores, views_of
from skysift.stream.parts import Result

MISSED = 0.8
"""The score that a photo is taken to have given an object that it did not report, as a share of the lowest
score that is reported. With this, the count is about that of one picture of the whole ground."""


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

    def table_at(rise: float) -> Sightings:
        tables = [
            sightings_of(each.found, k, plane, blocks[k], terrain, rise) for k, each in enumerate(results)
        ]
        return Sightings.join(tables)

    table = table_at(_rise(table_at(RISE / 2), table_at(RISE)))
    best = link(table)
    views = views_of(table, best, outlines)
    missed = views.whole & ~views.found & (blocks[views.scene] == table.block[views.best])
    for k, rows in rows_by(views.scene, missed):
        camera: Any = results[k].found.scene.placement
        own = table[views.best[rows]]
        ground = camera.to_ground(plane.pixels(results[k].found.scene, own.boxes[:, :2]))
        pixel = (camera.height + (ground**2).sum(1) / camera.height) / camera.focal
        missed[rows] = pixel < COARSER * own.pixel
    misses = np.bincount(views.best[missed], minlength=len(table))
    return counted(results, table, best, highest_scores(table, best, misses, MISSED * floor), floor, ids)


def _rise(lower: Sightings, usual: Sightings) -> float:
    """The objects' height, as `RISE` gives it, at which their sightings agree best. Trucks stand higher than
    cars, and what is painted on the ground not at all. The tables are for half of `RISE` and for all of it.
    """
    best = link(lower)
    rows = np.flatnonzero(~lower.cut & (lower.block == lower.block[best]))
    places, moves = usual.boxes[:, :2], (usual.boxes - lower.boxes)[:, :2] / (RISE / 2)
    gaps, slopes = ((each[rows] - each[best[rows]]).ravel() for each in (places, moves))
    # The 1 keeps it near `RISE` where few objects were seen from two sides.
    return float(np.clip(RISE - (gaps * slopes).sum() / ((slopes**2).sum() + 1), 0, 2 * RISE))
