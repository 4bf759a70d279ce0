"""COCO's labels: one JSON file, in which a rotated box travels as a four-vertex `segmentation`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, labelled, upright_corners
from skysift.datasets.outlines import quadrilaterals
from skysift.datasets.reading import ImageIndex, Part, Report, check_size, image_names, numbers
from skysift.datasets.writing import place_image, size_of, write_text
from skysift.errors import SkysiftError, some
from skysift.files import read_json
from skysift.geometry import quads, to_corners

_ANNOTATION = (
    "a known image_id and category_id, and a polygon in segmentation or a bbox of left, top, width, height"
)


def read(part: Part, report: Report) -> Dataset:
    file, *others = part.labels
    if others:
        raise SkysiftError(
            f"{part.folder} has several COCO files for one split ({some(part.labels)}); give one"
        )
    content = read_json(file)
    categories = _by_id(file, content, "categories", "name")
    entries = _by_id(file, content, "images", "file_name")
    if not isinstance(content.get("annotations"), list):
        raise SkysiftError(f"{file}: expected a list of annotations")
    objects: dict[str, list[tuple[np.ndarray, str, bool]]] = {key: [] for key in entries}
    angles: list[float] = []
    for count, item in enumerate(content["annotations"], 1):
        try:
            name = categories[str(item["category_id"])]["name"].strip()
            crowd = any(int(item.get(key) or 0) for key in ("iscrowd", "ignore", "difficult"))
            objects[str(item["image_id"])].append((_corners(item, angles), name, crowd))
        except (KeyError, TypeError, ValueError, OverflowError):
            report(f"{file}, annotation {count}: expected {_ANNOTATION}, but found {str(item)[:160]}")
    if 0 < max(map(abs, angles), default=0) <= math.tau:
        report(f"{file}: the bbox angles may be degrees or radians; give the corners in segmentation")
    notes = ["read five-number boxes as centre, size and anticlockwise degrees"] if angles else []
    pictures, index = {}, ImageIndex(part.images)
    for key, entry in entries.items():
        try:
            picture = index.find(entry["file_name"], f"{file}, image {key}")
            check_size(file, picture, entry.get("width"), entry.get("height"))
            pictures[key] = picture
        except SkysiftError as error:
            report(str(error))
    names = image_names([picture for picture in pictures.values() if picture])
    if unlisted := [image for image in part.images if image not in names]:
        notes.append(f"left out images that {file.name} does not list: {some(unlisted)}")
    images = [
        labelled(
            names[p] if p else PureWindowsPath(entries[key]["file_name"]).stem,
            p,
            *zip(*objects[key], strict=True),
        )
        for key, p in pictures.items()
    ]
    return assemble(part, images, report, [entry["name"].strip() for entry in categories.values()], notes)


def write(splits: Mapping[str, Dataset], folder: Path) -> list[str]:
    for split, dataset in splits.items():
        ids = {name: k for k, name in enumerate(dataset.classes, 1)}
        images, annotations = [], []
        for key, image in enumerate(dataset.images, 1):
            width, height = size_of(image, "COCO")
            file = place_image(image, folder / "images" / split)
            images.append({"id": key, "file_name": file, "width": width, "height": height})
            annotations += [{"image_id": key, **fields} for fields in _annotations(image, ids)]
        content = {
            "info": {},
            "images": images,
            "categories": [{"id": key, "name": name} for name, key in ids.items()],
            "annotations": [{"id": key, **fields} for key, fields in enumerate(annotations, 1)],
        }
        write_text(folder / "annotations" / f"instances{split and '_'}{split}.json", json.dumps(content))
    hard = sum(int(image.difficult.sum()) for dataset in splits.values() for image in dataset.images)
    return [f"marked {hard} difficult objects as iscrowd, which COCO's scoring ignores"] if hard else []


def _annotations(image: LabelledImage, ids: Mapping[str, int]) -> list[dict[str, Any]]:
    corners = image.corners.round(2)
    low, high = corners.min(1), corners.max(1)
    columns = (
        image.names,
        corners.reshape(-1, 8),
        np.hstack([low, high - low]).round(2),
        quads.area(corners).round(2),
        image.difficult,
    )
    return [
        {"category_id": ids[name], "segmentation": [outline], "bbox": box, "area": area, "iscrowd": int(hard)}
        for name, outline, box, area, hard in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _by_id(file: Path, content: Any, section: str, text: str) -> dict[str, Any]:
    entries = content.get(section) if isinstance(content, dict) else None
    if not isinstance(entries, list):
        raise SkysiftError(f"{file}: expected a list of {section}")
    found: dict[str, Any] = {}
    for count, entry in enumerate(entries, 1):
        shaped = (
            isinstance(entry, dict)
            and "id" in entry
            and isinstance(entry.get(text), str)
            and entry[text].strip()
        )
        if not shaped or found.setdefault(str(entry["id"]), entry) is not entry:
            raise SkysiftError(f"{file}, entry {count} of {section}: expected an id of its own and a {text}")
    return found


def _corners(item: Any, angles: list[float]) -> np.ndarray:
    """(4, 2) corners of an annotation. The angle of a five-number box is added to `angles`."""
    outline = item.get("segmentation")
    if isinstance(outline, list) and any(outline):
        values = [value for ring in outline for value in ring] if isinstance(outline[0], list) else outline
        points = _finite(values).reshape(-1, 2)
        if len(points) == 5 and (points[0] == points[4]).all():
            points = points[:4]
        if len(points) > 2:
            return points if len(points) == 4 else quadrilaterals(shapely.linestrings([points]))[0]
    x, y, w, h, *angle = _finite(item["bbox"])
    if min(w, h) < 0 or len(angle) > 1:
        raise ValueError
    angles += angle
    if angle:
        return to_corners(np.array([x, y, w, h, -math.radians(angle[0])]))
    return upright_corners([x, y, x + w, y + h])[0]


def _finite(values: Any) -> np.ndarray:
    row = numbers([values], len(values))[0]
    if np.isnan(row).any() or isinstance(values, str):
        raise ValueError
    return row
