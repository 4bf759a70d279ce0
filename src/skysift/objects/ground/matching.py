"""Deciding which boxes on the ground show one object."""

from dataclasses import replace

import numpy as np
import shapely

from skysift.geometry import hulls, intersection, paired_iou
from skysift.objects.ground.sightings import Sightings, grown, rows_by


def link(table: Sightings) -> np.ndarray:
    """(N,) for each sighting, the one that stands best for its object.

    Each scan's boxes are paired off with the objects known so far. Whole boxes go first, so that the two
    parts of a cut object both find the box that shows all of it.
    """
    owner, merit = np.full(len(table), -1), table.merit
    best = np.arange(len(table))  # By the object's first sighting, which is its number in `owner`.
    if not len(table):
        return best
    reach = table.slack if np.ptp(table.block) == 0 else np.maximum(table.slack, table.error)
    bounds = shapely.box(*hulls(grown(table.boxes, reach)).T)
    tree, scans = shapely.STRtree(bounds), [rows for _, rows in rows_by(table.source)]
    for cut in (False, True):
        for scan in scans:
            rows = scan[table.cut[scan] == cut]
            if not len(rows):
                continue
            i, j = tree.query(bounds[rows])
            free = (owner[j] >= 0) & (best[owner[j]] == j) & ~np.isin(owner[j], owner[scan])
            i, j = pair_off(table, rows[i[free]], j[free])
            owner[rows] = rows
            owner[i] = owner[j]
            better = merit[i] > merit[j]
            best[owner[i[better]]] = i[better]
    return _without_doubles(table, best[owner])


def _without_doubles(table: Sightings, best: np.ndarray) -> np.ndarray:
    """Join objects that lie in one place and that few scans saw as two.

    A stray box in one picture begins a second object, which then takes some of the first one's sightings.
    """
    objects, counts = np.unique(best, return_counts=True)
    own = table[objects]
    i, j = shapely.STRtree(shapes := own.shapes()).query(shapes)
    close = (i < j) & (own.block[i] == own.block[j])
    close[close] = paired_iou(own.boxes[i[close]], own.boxes[j[close]]) > _least_iou(
        own[i[close]], own[j[close]]
    )
    if not close.any():
        return best
    scans = [set(table.source[rows].tolist()) for _, rows in rows_by(best)]
    joined, merit = np.arange(len(table)), own.merit
    for a, b in zip(i[close].tolist(), j[close].tolist(), strict=True):
        pair = objects[[a, b]]
        if 2 * len(scans[a] & scans[b]) < max(counts[a], counts[b]) and (joined[pair] == pair).all():
            joined[pair] = pair[int(merit[b] > merit[a])]
    while (joined[joined] != joined).any():
        joined = joined[joined]
    return joined[best]


def _least_iou(a: Sightings, b: Sightings) -> np.ndarray:
    """For two whole boxes to show one object. Boxes of two classes must fit better."""
    return np.where(a.labels == b.labels, 0.3, 0.5)


def pair_off(table: Sightings, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the candidate pairs of sightings i and j, those that show one object; the closest, and each once."""
    a, b = table[i], table[j]
    slack = np.where(a.block == b.block, a.slack + b.slack, np.hypot(a.error, b.error))
    gap = a.boxes[:, :2] - b.boxes[:, :2]
    distance = np.linalg.norm(gap, axis=1)
    b = replace(
        b,
        boxes=np.c_[b.boxes[:, :2] + gap * np.minimum(slack / (distance + 1e-9), 1)[:, None], b.boxes[:, 2:]],
    )
    shared, areas = (
        intersection(a.boxes, b.boxes),
        np.array([a.boxes[:, 2:4].prod(1), b.boxes[:, 2:4].prod(1)]),
    )
    iou, alike = shared / (areas.sum(0) - shared + 1e-12), a.labels == b.labels
    # A part lies within the whole. A car on a bridge does too, so parts of another class must be large.
    part = (np.array([a.cut, b.cut]) & (shared > 0.5 * areas)).any(0) & (alike | (iou > 0.15))
    fits = np.flatnonzero(part | (iou > _least_iou(a, b)))
    fits = fits[np.argsort((distance / np.sqrt(areas.max(0) + 1e-12) - iou)[fits], kind="stable")]
    pairs: dict[int, int] = {}
    taken = set()
    for first, second in zip(i[fits].tolist(), j[fits].tolist(), strict=True):
        if first not in pairs and second not in taken:
            pairs[first] = second
            taken.add(second)
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)
