"""Tie points: the same spots of ground in neighbouring photos of a flight."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from skysift.geo.camera import Camera
from skysift.geo.scene import Scene
from skysift.objects.ground import Plane
from skysift.objects.registration import Features, features, match
from skysift.stream.parts import Picture

PIXELS = 200_000
"""Photos are reduced to this many for matching."""
POINTS = 20
"""Kept for each pair of photos."""
_SECTORS, _CANDIDATES = 8, 64
_REDUCED = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


class Tie(NamedTuple):
    first: int
    second: int
    points: np.ndarray
    """(2, POINTS, 2) pixels in the first photo and in the second."""


class Ties:
    """Matches each photo with its neighbours as it comes, and forgets its features after the last of them."""

    def __init__(self, scenes: Mapping[int, Scene], plane: Plane) -> None:
        """`scenes` are photos that have a camera, by number."""
        self.found: list[Tie] = []
        self._waiting = _partners(scenes, plane)
        self._features: dict[int, Features] = {}

    def add(self, number: int, picture: Picture) -> None:
        if not self._waiting.get(number):
            return
        own, camera = _features(picture), picture.scene.placement
        assert isinstance(camera, Camera)
        placed = np.isfinite(camera.to_ground(own.points)[:, 0])
        self._features[number] = own = Features(own.points[placed], own.descriptors[placed])
        for other in sorted(self._waiting[number] & self._features.keys()):
            if points := match(self._features[other], own, 3 * reduction(camera.size)):
                self.found.append(Tie(other, number, np.stack(points)[:, _spread(points[0])]))
            for one, partner in ((number, other), (other, number)):
                self._waiting[one].discard(partner)
                if not self._waiting[one]:
                    del self._features[one]


def reduction(size: tuple[int, int]) -> float:
    """How many of a photo's pixels make one of those that are matched, along a side."""
    return max((size[0] * size[1] / PIXELS) ** 0.5, 1)


def _features(picture: Picture) -> Features:
    """In the photo's own pixels."""
    scene, grey = picture.scene, None
    size = np.array([scene.width, scene.height])
    factor = reduction((scene.width, scene.height))
    if isinstance(scene.path, Path) and scene.path.suffix.lower() in (".jpg", ".jpeg"):
        # A JPEG decodes several times as fast when it is grey and reduced. OpenCV stands it upright.
        mode = next((mode for step, mode in _REDUCED.items() if step <= factor), cv2.IMREAD_GRAYSCALE)
        grey = cv2.imdecode(np.fromfile(scene.path, np.uint8), mode)
    if grey is None:
        with picture.open() as raster:
            grey = cv2.cvtColor(
                raster.read(0, 0, scene.width, scene.height, int(factor)).rgb, cv2.COLOR_RGB2GRAY
            )
    small = np.maximum(np.round(size / factor).astype(int), 1)
    found = features(cv2.resize(grey, small.tolist(), interpolation=cv2.INTER_AREA))
    return found._replace(points=found.points * (size / small).astype(np.float32))


def _spread(points: np.ndarray) -> np.ndarray:
    """Indices of POINTS points, evenly from left to right; repeated if there are fewer."""
    return np.argsort(points[:, 0], kind="stable")[
        np.linspace(0, len(points) - 1, POINTS).round().astype(int)
    ]


def _partners(scenes: Mapping[int, Scene], plane: Plane) -> dict[int, set[int]]:
    """For each photo, the next one, and in each direction the one whose middle is nearest to its own.

    Directions matter because the nearest photos of all are often in one strip, and tie it to no other.
    """
    from scipy.spatial import KDTree

    numbers = list(scenes)
    partners: dict[int, set[int]] = {number: set() for number in numbers}
    middles, reaches = np.zeros((len(numbers), 2)), np.zeros(len(numbers))
    for row, scene in enumerate(scenes.values()):
        x, y = np.meshgrid(np.linspace(0, scene.width, 5), np.linspace(0, scene.height, 33))
        points = plane.points(scene, np.stack([x, y], -1).reshape(-1, 2))
        middles[row] = np.nanmedian(points, 0)
        reaches[row] = np.nanmax(np.linalg.norm(points - middles[row], axis=1))
    distances, near = KDTree(middles).query(middles, range(1, min(_CANDIDATES, len(numbers)) + 1))
    for row, number in enumerate(numbers):
        others = near[row][(near[row] != row) & (distances[row] < reaches[row] + reaches[near[row]])]
        east, north = (middles[others] - middles[row]).T
        sectors = np.round(np.arctan2(north, east) / (2 * np.pi) * _SECTORS) % _SECTORS
        chosen = others[np.unique(sectors, return_index=True)[1]].tolist()
        for other in [*chosen, *range(row + 1, min(row + 2, len(numbers)))]:
            partners[number].add(numbers[other])
            partners[numbers[other]].add(number)
    return partners
