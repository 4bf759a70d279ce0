"""The scale at which a model is taught, and at which it then scans."""

from collections.abc import Sequence

import numpy as np

from skysift.geometry import from_corners
from skysift.review.lessons import Lesson
from skysift.runtime.bundle import WorkingScale

SMALLEST, USUAL = 17, (20, 28)
"""An object's size is the root of its area in pixels. Nine in ten should be larger than the first, or the
detector cannot place their boxes. Beyond the usual range, more pixels only cost time and context."""
LONGEST = 200
"""Nine objects in ten must be shorter than this, to fit a training window."""
MAX_ENLARGEMENT = 4

PixelSize = tuple[float, float] | None


def working_scale(lessons: Sequence[Lesson], pixel_sizes: Sequence[PixelSize]) -> WorkingScale:
    """The zoom nearest to 1 that suits the user's objects, once all images have one ground resolution."""
    known = [np.sqrt(np.prod(size)) for size in pixel_sizes if size]
    level = WorkingScale(zoom=1, gsd=float(np.median(known)) if known else None)
    corners = [each.corners * factors(level, size) for each, size in zip(lessons, pixel_sizes, strict=True)]
    sides = from_corners(np.concatenate(corners))[:, 2:4].clip(1)
    small, usual = np.quantile(np.sqrt(sides.prod(1)), [0.1, 0.5])
    zoom = max(np.clip(usual, *USUAL) / usual, SMALLEST / small)
    zoom = float(f"{min(zoom, LONGEST / np.quantile(sides.max(1), 0.9), MAX_ENLARGEMENT):.2g}")
    return WorkingScale(zoom=zoom, gsd=level.gsd and level.gsd / zoom)


def factors(scale: WorkingScale, pixel_size: PixelSize) -> np.ndarray:
    """What an image's x and y are multiplied by."""
    return np.array(pixel_size) / scale.gsd if pixel_size and scale.gsd else np.full(2, scale.zoom)
