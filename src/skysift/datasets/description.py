"""What `skysift info` says about a dataset."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.labels import Dataset
from skysift.datasets.layout import find_parts
from skysift.datasets.loading import read_part
from skysift.datasets.reading import Report
from skysift.datasets.renaming import Rename, check_renamed, new_names
from skysift.errors import SkysiftError
from skysift.geometry import from_corners
from skysift.geometry.tiling import window_starts
from skysift.imagery import image_size

_TILE, _OVERLAP = 1024, 200


def describe_dataset(
    path: Path | str, class_field: str | None = None, rename: Rename = None
) -> dict[str, Any]:
    """`format`, figures for each of `splits` (`all` if it has none), `notes` and every one of its `faults`.

    Faulty rows and files are left out of the figures. Every value can be written as JSON.
    """
    rename, parts = new_names(rename), find_parts(Path(path))
    splits, datasets = {}, []
    faults: list[str] = []
    notes: list[str] = []
    for split, part in parts.items():
        try:
            datasets.append(dataset := read_part(part, faults.append, class_field, rename))
        except SkysiftError as error:
            faults.append(str(error))
            continue
        splits[split or "all"] = _describe(dataset, faults.append)
        notes += dataset.notes
    if not faults:
        check_renamed(rename, datasets)
    return {
        "format": ", ".join(dict.fromkeys(part.format for part in parts.values())),
        "splits": splits,
        "notes": list(dict.fromkeys(notes)),
        "faults": list(dict.fromkeys(faults)),
    }


def _describe(dataset: Dataset, report: Report) -> dict[str, Any]:
    counts = Counter(name for image in dataset.images for name in image.names.tolist())
    corners = np.concatenate([np.zeros((0, 4, 2)), *(image.corners for image in dataset.images)])
    sizes, tiles = [], []
    for image in (image for image in dataset.images if image.image):
        try:
            sizes.append(size := image_size(image.image or ""))
        except SkysiftError as error:
            report(str(error))
            continue
        tiles.append(_occupied(image.corners.mean(1), *size).ravel())
        if outside := int(((image.corners.max(1) < 0) | (image.corners.min(1) > size)).any(1).sum()):
            report(
                f"{image.image} is {size[0]}x{size[1]}, and {outside} of its objects lie wholly outside it"
            )
    return {
        "images": len(dataset.images),
        "objects": len(corners),
        "difficult": sum(int(image.difficult.sum()) for image in dataset.images),
        "classes": {name: counts[name] for name in dataset.classes},
        "image_width": _spread([width for width, _ in sizes]),
        "image_height": _spread([height for _, height in sizes]),
        "object_length": _spread(from_corners(corners)[:, 2]),
        "metres_per_pixel": _spread([image.gsd for image in dataset.images if image.gsd]),
        "tiles": sum(map(len, tiles)),
        "empty_tiles": 1 - float(np.concatenate(tiles).mean()) if tiles else None,
    }


def _occupied(centres: np.ndarray, width: int, height: int) -> np.ndarray:
    """Whether each tile of the usual grid holds one of the (N, 2) `centres`."""
    offsets = [centres[:, k, None] - window_starts(n, _TILE, _OVERLAP) for k, n in enumerate((width, height))]
    columns, rows = (((offset >= 0) & (offset < _TILE)).astype(np.float32) for offset in offsets)
    return rows.T @ columns > 0


def _spread(values: Any) -> dict[str, float] | None:
    if not len(values):
        return None
    return dict(
        zip(("min", "median", "max"), np.percentile(values, (0, 50, 100)).round(3).tolist(), strict=True)
    )
