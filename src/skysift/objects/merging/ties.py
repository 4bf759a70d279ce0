"""Tie points: the same spots of ground in neighbouring photos of a flight."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.imagery import Raster
from skysift.objects.ground.plane import Plane
from skysift.objects.merging.overlaps import Sets
from skysift.objects.registration import Features, features, match
from skysift.stream.parts import Picture, Result

PIXELS, FEATURES = 100_000, 700
"""Photos are reduced to this many pixels for matching, and give this many features."""
CLOSER = 5
"""Photos that stay untied are tried again with this many times as much of both."""
POINTS = 20
"""Kept for each pair of photos."""
_SECTORS, _CANDIDATES = 8, 64


class Tie(NamedTuple):
    first: int
    second: int
    points: np.ndarray
    """(2, POINTS, 2) pixels in the first photo and in the second."""


class Ties:
    """Matches each photo with its neighbours as it comes, and forgets its features after the last of them."""

    def __init__(self, partners: Mapping[int, set[int]], effort: int = 1) -> None:
        """`partners` has the photos to try each one against, by number."""
        self.found: list[Tie] = []
        self._partners, self._effort = partners, effort
        self._waiting = {number: set(others) for number, others in partners.items()}
        self._features: dict[int, Features] = {}

    def add(self, number: int, picture: Picture, own: Features | None = None) -> None:
        """`own` are the photo's features, if they have been found already."""
        if not self._waiting.get(number):
            return
        if own is None:
            with picture.open() as raster:
                own = photo_features(raster, self._effort)
        self._features[number], tolerance = own, 3 * reduction((picture.scene.width, picture.scene.height))
        for other in sorted(self._waiting[number] & self._features.keys()):
            if points := match(self._features[other], own, tolerance):
                self.found.append(Tie(other, number, np.stack(points)[:, _spread(points[0])]))
            for one, partner in ((number, other), (other, number)):
                self._waiting[one].discard(partner)
                if not self._waiting[one]:
                    del self._features[one]

    def completed(self, results: Mapping[int, Result]) -> list[Tie]:
        """The ties, after a closer look at neighbours that are not yet joined and have objects to match."""
        joined = Sets(max(self._partners) + 1, (tie[:2] for tie in self.found))

        def worth_trying(a: int, b: int) -> bool:
            return joined.root(a) != joined.root(b) and all(
                k in results and len(results[k].found) for k in (a, b)
            )

        again = Ties(
            {a: {b for b in others if worth_trying(a, b)} for a, others in self._partners.items()}, CLOSER
        )
        for number, result in results.items():
            again.add(number, result.picture)
        return self.found + again.found


def reduction(size: tuple[int, int]) -> float:
    """How many of a photo's pixels make one of those that are matched, along a side."""
    return max((size[0] * size[1] / PIXELS) ** 0.5, 1)


def photo_features(raster: Raster, effort: int = 1) -> Features:
    """Those of a photo that lie on ground which can be placed, in its own pixels."""
    scene = raster.scene
    shrink = max(reduction((scene.width, scene.height)) / effort**0.5, 1)
    with raster.resampled(1 / shrink) as small:
        rgb = small.read(0, 0, small.width, small.height).rgb
    found = features(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), FEATURES * effort)
    points = found.points * np.divide((scene.width, scene.height), rgb.shape[1::-1], dtype=np.float32)
    placed = np.isfinite(georef.to_map(scene, points)[:, 0])
    return Features(points[placed], found.descriptors[placed])


def _spread(points: np.ndarray) -> np.ndarray:
    """Indices of POINTS points, evenly from left to right; repeated if there are fewer."""
    return np.argsort(points[:, 0], kind="stable")[
        np.linspace(0, len(points) - 1, POINTS).round().astype(int)
    ]


def neighbours(scenes: Mapping[int, Scene], plane: Plane) -> dict[int, set[int]]:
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
