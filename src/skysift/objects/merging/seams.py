"""Seeing whole what the edge between two tiles cuts, by scanning a window pieced together from both."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geometry import from_corners, from_headed_corners, to_corners
from skysift.objects.ground.mosaic import CONTEXT, Mosaic, windows_around
from skysift.objects.ground.patches import pieced
from skysift.objects.ground.sightings import EDGE, Sightings, at_edge, grown, rows_by
from skysift.stream.parts import Rescan

_LARGE, _LARGEST = 96, 4096
"""Pixels: the length from which a part is large, and the most that a window grows to."""


def across_seams(
    mosaic: Mosaic, parts: Sightings, rescan: Rescan, floor: float
) -> Iterator[list[tuple[int, Detections]]]:
    """Scan windows around `parts`, which are what single images show of some objects.

    For each window, yields the objects there that hold a part or that no image shows whole. Each goes to the
    image that shows most of it, by number, in that one's pixels.
    """
    # A small part may be of any class. A large one shows its own, and its window is costly to scan for all.
    sought = np.where(parts.boxes[:, 2] > _LARGE * parts.pixel, parts.labels, -1)
    tree, waiting = shapely.STRtree(parts.shapes()), np.ones(len(parts), bool)
    for label, group in rows_by(sought):
        labels = None if label < 0 else [label]
        for host, rows in rows_by(parts.scene[group]):
            if not len(rows := group[rows][waiting[group[rows]]]):
                continue
            for ground, objects in _windows(mosaic, host, parts.boxes[rows], rescan, floor, labels):
                inside = tree.query(ground, "contains")
                waiting[inside[(label < 0) | (sought[inside] == label)]] = False
                yield objects


def _windows(
    mosaic: Mosaic, host: int, parts: np.ndarray, rescan: Rescan, floor: float, labels: list[int] | None
) -> Iterator[tuple[shapely.Geometry, list[tuple[int, Detections]]]]:
    """The ground and the objects of each window around the `host`'s (N, 5) boxes on the plane."""
    plane, found = mosaic.plane, mosaic.results[host].found
    corners = plane.pixels(found.scene, to_corners(parts))
    for window, rows in windows_around(from_corners(corners)):
        while True:  # Until the objects that the parts belong to fit in it.
            origin, size, pieces = window[:2], window[2:] - window[:2], mosaic.pieces(host, window)
            seen = rescan(pieced(list(pieces.values())).rgb, found, floor, origin + size / 2, labels)
            holding = _hold(shapely.polygons(seen.corners + origin), shapely.polygons(corners[rows]))
            cut = at_edge(seen.corners, size[0], size[1])
            if not (cut & holding).any() or 2 * size.max() > _LARGEST:
                break
            window = window + np.r_[-size, size] // 2
        homes, objects = np.full(len(seen), -1), []
        for row in np.flatnonzero(~cut | holding):
            around = to_corners(grown(seen.boxes[row], EDGE))
            shares = {number: piece.shows(around) for number, piece in pieces.items()}
            if holding[row] or (max(shares.values()) < 1 and sum(map(bool, shares.values())) > 1):
                homes[row] = max(shares, key=shares.__getitem__)
        for home in np.unique(homes[homes >= 0]).tolist():
            own, scene = seen[homes == home], mosaic.results[home].found.scene
            quads = plane.between(found.scene, scene, origin, own.corners)
            boxes = from_headed_corners(quads) if own.headed else from_corners(quads)
            objects.append((home, replace(own, boxes=boxes, sheared=quads, scene=scene)))
        inner = shapely.box(*window).buffer(-CONTEXT / 2)
        yield shapely.transform(inner, partial(plane.points, found.scene)), objects


def _hold(shapes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Whether each of `shapes` holds most of one of `parts`, and is not far larger."""
    i, j = shapely.STRtree(parts).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[i], parts[j]))
    holds = (shared > 0.5 * shapely.area(parts[j])) & (shared > 0.05 * shapely.area(shapes[i]))
    return np.isin(np.arange(len(shapes)), i[holds])
