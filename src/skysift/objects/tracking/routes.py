"""The map layer of tracks: a line for each object that moved, with the time at each of its points."""

from collections import defaultdict
from datetime import timedelta

import numpy as np
import shapely

from skysift.geo.georef import WGS84
from skysift.geo.scene import Scene
from skysift.objects.tracking.following import Record
from skysift.objects.tracking.planes import Boxes, MapPlane, Steps
from skysift.stream.parts import MapLayer

_FIELDS = {
    "image": object,
    "id": int,
    "class": object,
    "start": float,
    "end": float,
    "taken": object,
    "distance_m": float,
    "speed_mps": float,
    "times": object,
}


class Routes:
    """Those of a whole run."""

    def __init__(self) -> None:
        self._shapes: list[shapely.Geometry] = []
        self._fields = defaultdict[str, list](list)

    def begin(self, plane: MapPlane, moved: np.ndarray) -> None:
        """Before each video. `moved` says which tracks get a line."""
        self._plane, self._moved, self._steps = plane, moved, Steps(plane, len(moved))
        self._points = [np.zeros((0, 4))]

    def add(self, record: Record, seen: Boxes) -> None:
        tracks, _, points = self._steps.take(
            record, Boxes(*(each[self._moved[seen.tracks]] for each in seen))
        )
        if len(tracks):
            self._points.append(np.c_[tracks, np.full(len(tracks), record.time), points])

    def end(self, first: Scene, ids: np.ndarray, classes: np.ndarray) -> None:
        """After each video, whose tracks have these `ids` and `classes`."""
        table = np.concatenate(self._points)
        table = table[np.argsort(table[:, 0], kind="stable")]
        for own in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
            if len(own) < 2 or not ids[track := int(own[0, 0])]:
                continue
            times, metres = own[:, 1].round(3).tolist(), np.hypot(*np.diff(own[:, 2:], axis=0).T).sum()
            taken = first.taken and (first.taken + timedelta(seconds=times[0])).isoformat(
                timespec="milliseconds"
            )
            row = first.name, ids[track], str(classes[track]), times[0], times[-1], taken or ""
            rest = round(metres, 1), round(metres / (own[-1, 1] - own[0, 1]), 2), ",".join(map(str, times))
            for name, value in zip(_FIELDS, (*row, *rest), strict=True):
                self._fields[name].append(value)
            self._shapes.append(shapely.LineString(self._plane.lonlat(own[:, 2:])))

    def layers(self) -> list[MapLayer]:
        fields = {name: np.array(self._fields[name], kind) for name, kind in _FIELDS.items()}
        return [MapLayer("tracks", WGS84, np.array(self._shapes, object), fields)] if self._shapes else []
