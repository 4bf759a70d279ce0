"""How the pictures that show an object's ground settle its score, its class and its best view."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from skysift.objects.ground.sightings import EDGE, Sightings, rows_by
from skysift.stream.parts import Result

PART = 0.25
"""The weight of a cut box's score and class, beside a whole one's."""
COARSER = 1.5
"""A picture whose pixels are this many times as large as those of an object's best view does not judge it."""


class Merged(NamedTuple):
    results: list[Result]
    dropped: int
    """Objects that other views did not confirm."""


class Views(NamedTuple):
    """Pairs of an object, by its best sighting, and a picture that shows its ground."""

    best: np.ndarray
    scene: np.ndarray
    whole: np.ndarray
    """Whether the picture shows all of the box."""
    found: np.ndarray
    """Whether it has a sighting of the object."""


def views_of(table: Sightings, best: np.ndarray, outlines: np.ndarray) -> Views:
    objects = np.unique(best)
    shapes = table[objects].shapes(EDGE)
    shapely.prepare(outlines)
    scene, row = shapely.STRtree(shapes).query(outlines, "intersects")
    found = np.isin(objects[row] * len(outlines) + scene, best * len(outlines) + table.scene)
    return Views(objects[row], scene, shapely.contains(outlines[scene], shapes[row]), found)


def highest_scores(table: Sightings, best: np.ndarray, misses: np.ndarray, missed: float) -> np.ndarray:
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


def counted(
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
    members = dict(rows_by(table.scene))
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
