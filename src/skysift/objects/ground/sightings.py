"""Boxes from several pictures in one table on the ground."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geo.camera import Camera
from skysift.geometry import from_corners, to_corners
from skysift.objects.ground.plane import Plane

EDGE = 3
"""Pixels. A box that comes this near to the end of its picture may be part of something larger."""
RISE = 0.4
"""The height of a vehicle's middle, as a share of its width."""
_VEHICLE = 2.5
"""Metres. Anything wider is taken to be no higher, since its lean is small beside its size."""


@dataclass(frozen=True, eq=False)
class Sightings:
    """Each field has a row for each box. Lengths are in the plane's units."""

    scene: np.ndarray
    """The picture that it belongs to."""
    row: np.ndarray
    """Its place among that picture's detections."""
    source: np.ndarray
    """The scan that found it. One scan's boxes are all of different objects."""
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    cut: np.ndarray
    """Whether it may be only the part of an object that its picture shows."""
    pixel: np.ndarray
    """The side of a pixel there."""
    block: np.ndarray
    """A number that pictures share if they are in register."""
    slack: np.ndarray
    """How far it may lie from its object's place, as pictures in register with its own show that."""
    error: np.ndarray
    """And as others do."""

    def __len__(self) -> int:
        return len(self.scene)

    def __getitem__(self, index: Any) -> Sightings:
        return Sightings(*(getattr(self, each.name)[index] for each in fields(self)))

    @staticmethod
    def join(tables: Sequence[Sightings]) -> Sightings:
        names = [each.name for each in fields(Sightings)]
        return Sightings(*(np.concatenate([getattr(table, name) for table in tables]) for name in names))

    @property
    def merit(self) -> np.ndarray:
        """How well each would stand for its object: whole, confident and close."""
        return self.scores / self.pixel * np.where(self.cut, 1e-3, 1)

    def shapes(self, margin: float = 0) -> np.ndarray:
        """Polygons, grown by `margin` pixels all round."""
        return shapely.polygons(to_corners(grown(self.boxes, margin * self.pixel)))


def rows_by(keys: np.ndarray, mask: np.ndarray | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """Each value among the (N,) `keys`, in order, with the rows that have it; only those in `mask`."""
    rows = np.arange(len(keys)) if mask is None else np.flatnonzero(mask)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    values, starts = np.unique(keys[rows], return_index=True)
    return zip(values.tolist(), np.split(rows, starts[1:]), strict=False)


def grown(boxes: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
    return boxes + 2 * np.asarray(margin, float)[..., None] * (0, 0, 1, 1, 0)


def at_edge(corners: np.ndarray, width: int, height: int) -> np.ndarray:
    """(N,) of whether each of (N, 4, 2) `corners` reaches the edge of a picture."""
    return np.asarray(((corners < EDGE) | (corners > (width - EDGE, height - EDGE))).any((1, 2)))


def sightings_of(
    found: Detections, number: int, plane: Plane, block: int = 0, terrain: Any = None, rise: float = RISE
) -> Sightings:
    """The boxes that have a place. `terrain` gives the ground's height at points on the plane."""
    scene, pixels = found.scene, found.corners
    corners = plane.points(scene, pixels)
    rows = np.flatnonzero(np.isfinite(corners).all((1, 2)))
    pixels, boxes = pixels[rows], from_corners(corners[rows])
    pixel = np.sqrt((boxes[:, 2:4].prod(1) + 1e-12) / (found.boxes[rows, 2:4].prod(1) + 1e-6))
    slack = error = pixel
    if isinstance(camera := scene.placement, Camera):
        # What stands above the ground leans away from the camera.
        middles = pixels.mean(1)
        lean = camera.to_ground(middles) / camera.height
        up = rise * np.minimum(boxes[:, 3], _VEHICLE) + (
            terrain(boxes[:, :2]) if terrain and len(rows) else 0
        )
        up = np.minimum(up, camera.height / 2)
        boxes[:, :2] -= lean * up[:, None]
        boxes[:, 2:4] *= 1 - up[:, None] / camera.height
        tangent = np.linalg.norm(lean, axis=1)
        slack, error = pixel + 0.15 + 0.3 * tangent**2, camera.error(middles)
        pixel = pixel * np.sqrt(1 + tangent**2)  # A slanting view is a worse one.
    same = np.full(len(rows), number)
    cut = at_edge(pixels, scene.width, scene.height)
    scores, labels = found.scores[rows].astype(float), found.labels[rows]
    return Sightings(same, rows, same, boxes, scores, labels, cut, pixel, 0 * same + block, slack, error)
