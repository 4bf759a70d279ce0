"""Labelled images, as every label format is read into and written from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """One image's objects, in the pixels of the upright picture."""

    name: str
    """The id that result files use for the image."""
    image: Path | None
    """None when only the labels are at hand."""
    corners: np.ndarray
    """(N, 4, 2) quadrilaterals as they were labelled; they need not be rectangles."""
    names: np.ndarray
    """(N,) class names."""
    difficult: np.ndarray
    """(N,) whether an object counts as neither object nor background."""
    gsd: float | None = None
    """Metres per pixel, where the labels state it."""
    area: tuple[np.ndarray, ...] | None = None
    """(P, 2) pixel rings, filled by the even-odd rule, around the ground that was labelled; None for all."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """One split of a dataset."""

    path: Path
    images: tuple[LabelledImage, ...]
    classes: tuple[str, ...]
    """The classes that it labels. A folder of images without labels has none: it is empty ground."""
