"""Labelled images, as every label format is read into and written from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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
    headings: np.ndarray | None = None
    """(N,) where each object's front points, in radians clockwise on screen from +x; NaN where unknown."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """One split of a dataset."""

    path: Path
    images: tuple[LabelledImage, ...]
    classes: tuple[str, ...]
    """The classes that it labels. A folder of images without labels has none: it is empty ground."""
    notes: tuple[str, ...] = ()
    """Choices made on the user's behalf, such as files left out."""
    former_classes: tuple[str, ...] = ()
    """Its classes before they were renamed, if they were."""


def labelled(
    name: str, image: Path | None, corners: Any = (), names: Any = (), difficult: Any = None, **fields: Any
) -> LabelledImage:
    """A `LabelledImage` from sequences of any kind. By default it has no object, and none is difficult."""
    return LabelledImage(
        name,
        image,
        np.asarray(corners, dtype=np.float64).reshape(-1, 4, 2),
        np.asarray(names, dtype=str),
        np.zeros(len(names), bool) if difficult is None else np.asarray(difficult, dtype=bool),
        **fields,
    )


def only_classes(dataset: Dataset, wanted: Collection[str]) -> Dataset:
    """`dataset` without its objects of other classes, and with a note of how many those were."""
    images, lost = [], 0
    for image in dataset.images:
        rows = np.isin(image.names, list(wanted))
        fields = {name: getattr(image, name) for name in ("corners", "names", "difficult", "headings")}
        images.append(replace(image, **{k: v[rows] for k, v in fields.items() if v is not None}))
        lost += int((~rows).sum())
    notes = (f"left out {lost:,} objects of classes that were not asked for",) if lost else ()
    classes = tuple(name for name in dataset.classes if name in wanted)
    return replace(dataset, images=tuple(images), classes=classes, notes=dataset.notes + notes)


def upright_corners(bounds: Any) -> np.ndarray:
    """(N, 4, 2) corners, clockwise from the top left, of (N, 4) x0, y0, x1, y1."""
    return np.asarray(bounds, dtype=np.float64).reshape(-1, 4)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
