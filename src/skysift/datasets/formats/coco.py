"""COCO's labels: one JSON file, in which a rotated box travels as a four-vertex `segmentation`."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.reading import ImageIndex, Listing, Part, Report, check_size
from skysift.datasets.shapes import MALFORMED, Shapes, around_runs, finite, is_set, turned_box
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
    objects = {key: Shapes() for key in entries}
    angles: list[float] = []
    owners = set()
    for count, item in enumerate(content["annotations"], 1):
        try:
            name = categories[str(item["category_id"])]["name"]
            objects[str(item["image_id"])].add(_outline(item, angles), name, _is_difficult(item))
            owners.add(str(item["category_id"]))
        except MALFORMED:
            report(f"{file}, annotation {count}: expected {_ANNOTATION}, but found {str(item)[:160]}")
    if 0 < max(map(abs, angles), default=0) <= math.tau:
        report(f"{file}: the bbox angles may be degrees or radians; give the corners in segmentation")
    notes = ["read five-number boxes as centre, size and anticlockwise degrees"] if angles else []
    listing: Listing[Shapes] = Listing()
    index = ImageIndex(part.images)
    for key, entry in entries.items():
        try:
            picture = index.find(entry["file_name"], where := f"{file}, image {key}")
            check_size(file, picture, entry.get("width"), entry.get("height"))
            listing.add(entry["file_name"], picture, objects[key], where)
        except SkysiftError as error:
            report(str(error))
    images = (shapes.on(name, image) for name, image, shapes in listing.named())
    return assemble(part, images, report, _classes(categories, owners), notes + listing.notes(part.images))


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


def _classes(categories: Mapping[str, Any], owners: Collection[str]) -> list[str]:
    """Without a parent category that owns no object, such as Roboflow makes of the project's name."""
    parents = {str(entry.get("supercategory")) for entry in categories.values()}
    return [
        entry["name"].strip()
        for key, entry in categories.items()
        if key in owners or entry["name"] not in parents or entry["name"] == entry.get("supercategory")
    ]


def _is_difficult(item: Any) -> bool:
    attributes = _attributes(item)
    # CVAT, known by its `occluded`, marks every mask as a crowd.
    one_mask = "occluded" in attributes and isinstance(item.get("segmentation"), dict)
    flags = ("ignore", "difficult") if one_mask else ("iscrowd", "ignore", "difficult")
    return any(int(item.get(key) or 0) for key in flags) or is_set(attributes.get("difficult"))


def _attributes(item: Any) -> dict[str, Any]:
    return item["attributes"] if isinstance(item.get("attributes"), dict) else {}


def _outline(item: Any, angles: list[float]) -> np.ndarray:
    """(P, 2) points around an annotation. The angle of a five-number box is added to `angles`."""
    outline = item.get("segmentation")
    (degrees,) = finite([_attributes(item).get("rotation") or 0])  # CVAT's: clockwise about the centre.
    if isinstance(outline, dict) and outline.get("counts") and not _is_difficult(item):
        runs = _unpacked(outline["counts"]) if isinstance(outline["counts"], str) else outline["counts"]
        return around_runs(runs, *finite(outline["size"][:1]))[:, ::-1]  # These runs go down the columns.
    if isinstance(outline, list) and any(outline):
        values = [value for ring in outline for value in ring] if isinstance(outline[0], list) else outline
        points = finite(values).reshape(-1, 2)
        # A polygon is already turned, unless it only repeats the upright box.
        repeats = degrees and all(len(np.unique(axis)) == 2 for axis in points.T)
        if len(points) > 2 and not repeats:
            return points
    x, y, w, h, *angle = finite(item["bbox"]).tolist()
    if min(w, h) < 0 or len(angle) > 1 or item.get("angle") or item.get("rotation"):
        raise ValueError  # Such an angle has no agreed unit or direction, and must not be dropped.
    angles += angle
    if angle:
        return to_corners(np.array([x, y, w, h, -math.radians(angle[0])]))
    return turned_box(x, y, x + w, y + h, degrees)


def _unpacked(text: str) -> list[int]:
    """Compressed run lengths: each signed, in groups of 5 bits, and relative to the last but one."""
    runs: list[int] = []
    value = shift = 0
    for code in (byte - 48 for byte in text.encode("ascii")):
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 60:
            raise ValueError
        if not code & 32:
            runs.append(value - (1 << shift if code & 16 else 0) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
