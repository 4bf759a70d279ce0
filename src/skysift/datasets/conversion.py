"""Writing a dataset in another format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from skysift.datasets.classes import in_order
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import format_module
from skysift.errors import SkysiftError, some
from skysift.files import staging

LabelFormat = Literal["dota", "yolo-obb", "coco", "geojson"]
WRITABLE = get_args(LabelFormat)


def check_format(format: str) -> None:
    if format not in WRITABLE:
        raise SkysiftError(f"cannot write labels as {format!r}; choose from {', '.join(WRITABLE)}")


def write_splits(splits: Mapping[str, Dataset], folder: Path, format: str) -> list[str]:
    """Write the splits with one list of classes, and return notes on what the format cannot hold."""
    lists = {dataset.classes for dataset in splits.values()}
    classes = lists.pop() if len(lists) == 1 else in_order(name for names in lists for name in names)
    images = [image for dataset in splits.values() for image in dataset.images]
    if unfit := [repr(image.name) for image in images if Path(image.name).name != image.name]:
        raise SkysiftError(f"cannot name files after the images {some(unfit)}")
    with staging(folder) as scratch:
        shared = {split: replace(dataset, classes=classes) for split, dataset in splits.items()}
        notes: list[str] = format_module(format).write(shared, scratch)
    if format != "geojson" and (partial := [image.name for image in images if image.area is not None]):
        notes.append(
            f"{format} cannot say that only part of {some(partial)} is labelled, so the rest would train as "
            "background; `skysift split` keeps only the labelled ground"
        )
    if format != "dota" and any(image.gsd for image in images):
        notes.append(f"{format} has no place for the labels' metres per pixel")
    if any(image.headings is not None and np.isfinite(image.headings).any() for image in images):
        notes.append(f"{format} has no place for headings")
    return notes
