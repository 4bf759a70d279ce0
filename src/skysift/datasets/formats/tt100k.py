"""TT100K's labels: one JSON file of upright boxes, in which each image's path gives its split."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, labelled, upright_corners
from skysift.datasets.reading import ImageIndex, Part, Report, numbers
from skysift.datasets.tree import split_named
from skysift.errors import SkysiftError
from skysift.files import read_json


def divide(part: Part) -> dict[str, Part]:
    """A part for each split that the file's paths name."""
    counts = Counter(map(_split_of, _load(part.labels[0])["imgs"].values()))
    if not any(counts):
        return {"": part}
    notes = (
        (f"left out {counts['']} images that are in no split, such as those in other/",) if counts[""] else ()
    )
    return {split: replace(part, split=split, notes=notes) for split in counts if split}


def read(part: Part, report: Report) -> Dataset:
    file, index = part.labels[0], ImageIndex(part.images)
    content = _load(file)
    images = []
    for key, entry in content["imgs"].items():
        if part.split in ("", _split_of(entry)):
            try:
                images.append(_image(f"{file}, image {key}", key, entry, index, report))
            except SkysiftError as error:
                report(str(error))
    return assemble(part, images, report, content.get("types"))


def _load(file: Path) -> Any:
    content = read_json(file)
    match content:
        case {"imgs": dict(entries)} if all(map(_is_entry, entries.values())):
            types = content.get("types", [])
            if isinstance(types, list) and all(isinstance(name, str) for name in types):
                return content
    raise SkysiftError(f"{file}: expected class names in `types`, and `path` and `objects` in each of `imgs`")


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("path"), str)
        and isinstance(entry.get("objects"), list)
    )


def _split_of(entry: Any) -> str:
    return split_named(entry["path"].replace("\\", "/").partition("/")[0])


def _image(where: str, key: str, entry: Any, index: ImageIndex, report: Report) -> LabelledImage:
    bounds, names = [], []
    for count, item in enumerate(entry["objects"], 1):
        match item:
            case {"category": str(name), "bbox": {"xmin": x0, "ymin": y0, "xmax": x1, "ymax": y1}} if (
                not np.isnan(box := numbers([[x0, y0, x1, y1]], 4)).any()
            ):
                bounds.append(box)
                names.append(name)
            case _:
                report(
                    f"{where}, object {count}: expected a category and a bbox of xmin, ymin, xmax and ymax"
                )
    return labelled(key, index.find(entry["path"], where), upright_corners(bounds), names)
