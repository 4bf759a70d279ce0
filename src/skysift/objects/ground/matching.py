"""Deciding which boxes on the ground show one object."""

from dataclasses import replace

import numpy as np
import shapely

from skysift.geometry import hulls, intersection
from skysift.objects.ground.sightings import Sightings, grown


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
    tree, order = shapely.STRtree(bounds), np.argsort(table.source, kind="stable")
    scans = np.split(order, np.flatnonzero(np.diff(table.source[order])) + 1)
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
    return best[owner]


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
    fits = np.flatnonzero(part | (iou > np.where(alike, 0.3, 0.5)))
    fits = fits[np.argsort((distance / np.sqrt(areas.max(0) + 1e-12) - iou)[fits], kind="stable")]
    pairs: dict[int, int] = {}
    taken = set()
    for first, second in zip(i[fits].tolist(), j[fits].tolist(), strict=True):
        if first not in pairs and second not in taken:
            pairs[first] = second
            taken.add(second)
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)
