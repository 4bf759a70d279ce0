"""Choosing the ground where the user's answer would teach the model most."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.errors import plural
from skysift.geometry import from_corners
from skysift.review.lessons import Lesson, polygon
from skysift.scan.pipeline import Scanner

FLOOR = 0.1
"""The lowest score worth scanning for: an object that the model misses usually still gets a weak box."""
OBJECTS_ACROSS, LEAST_SIDE = 12, 256
"""A patch is this many objects wide, so that they can be seen when it fills the screen."""
SURE = 0.15
"""What a sure box is worth beside one that could go either way. Confirming it still gives an example."""


@dataclass(frozen=True)
class Patch:
    """A rectangle to correct and mark as checked, in the pixels of the image with that index."""

    image: int
    x0: int
    y0: int
    x1: int
    y1: int
    reason: str

    @property
    def outline(self) -> np.ndarray:
        """(4, 2), as `Lesson.checked` takes it."""
        return np.array(
            [[self.x0, self.y0], [self.x1, self.y0], [self.x1, self.y1], [self.x0, self.y1]], float
        )


def with_weak_boxes(scanner: Scanner) -> Scanner:
    """It reports down to `FLOOR`. Weak boxes lie on any ground, so they must not make the scan grow."""
    return replace(scanner, min_score=min(scanner.floor, FLOOR) or None, hints_below=scanner.floor)


def suggest(
    found: Sequence[Detections], lessons: Sequence[Lesson], min_score: float, count: int = 6
) -> list[Patch]:
    """Up to `count` patches that do not overlap, best first. `found[k]` is the scan of `lessons[k]`'s image.

    The best hold most boxes that the model doubts, whose scores are near `min_score`. Each patch from an
    image makes its others count for less, as another image teaches more than more of the same.
    """
    side, taken = patch_side(found, lessons), [lesson.checked_ground() for lesson in lessons]
    queues = [
        _ranked(k, each, lesson, taken[k], min_score, side)
        for k, (each, lesson) in enumerate(zip(found, lessons, strict=True))
    ]
    heap: list[tuple[float, int, Patch]] = []
    patches: list[Patch] = []
    uses = Counter[int]()

    def offer(image: int) -> None:
        for worth, patch in queues[image]:
            ground = polygon(patch.outline)
            if (ground & taken[image]).area < (0.5 if not uses[image] else 0.1) * ground.area:
                heapq.heappush(heap, (-worth / (1 + uses[image]), image, patch))
                return

    for image in range(len(found)):
        offer(image)
    while heap and len(patches) < count:
        _, image, patch = heapq.heappop(heap)
        patches.append(patch)
        uses[image] += 1
        taken[image] |= polygon(patch.outline)
        offer(image)
    return patches


def patch_side(found: Sequence[Detections], lessons: Sequence[Lesson]) -> int:
    """By the size of the user's objects, or else the detector's."""
    boxes = from_corners(np.concatenate([np.zeros((0, 4, 2)), *(lesson.corners for lesson in lessons)]))
    if not len(boxes):
        boxes = np.concatenate([boxes, *(each.boxes for each in found)])
    size = np.median(np.sqrt(boxes[:, 2] * boxes[:, 3])) if len(boxes) else 0
    return max(int(OBJECTS_ACROSS * size), LEAST_SIDE)


def _ranked(
    image: int, found: Detections, lesson: Lesson, checked: shapely.Geometry, min_score: float, side: int
) -> Iterator[tuple[float, Patch]]:
    """An image's patches, half a side apart, from the most worth to the least."""
    decided = shapely.STRtree([checked, *map(polygon, np.concatenate([lesson.corners, lesson.rejected]))])
    answered = decided.query(shapely.points(found.boxes[:, :2]), "intersects")[0]
    found = found[~np.isin(np.arange(len(found)), answered)]
    doubt = np.interp(found.scores, [FLOOR / 2, min_score, (1 + min_score) / 2], [0, 1, SURE])
    size = np.array([found.scene.width, found.scene.height])
    xs, ys = (np.linspace(0, n, max(round(2 * n / side), 2) + 1).astype(int) for n in size)

    def per_patch(weights: np.ndarray) -> np.ndarray:
        cells = np.histogram2d(*found.boxes[:, :2].clip(0, size).T, (xs, ys), weights=weights)[0]
        return np.lib.stride_tricks.sliding_window_view(cells, (2, 2)).sum((2, 3))

    worth, doubted = per_patch(doubt), per_patch(doubt > 0.5)
    worth += np.random.default_rng(image).random(worth.shape) * 1e-3  # Ground without boxes comes by chance.
    for flat in np.argsort(-worth, None):
        column, row = np.unravel_index(flat, worth.shape)
        number = int(doubted[column, row])
        reason = f"Unsure of {plural(number, 'spot')} here" if number else "Not checked yet"
        x0, y0, x1, y1 = map(int, (xs[column], ys[row], xs[column + 2], ys[row + 2]))
        yield worth[column, row], Patch(image, x0, y0, x1, y1, reason)
