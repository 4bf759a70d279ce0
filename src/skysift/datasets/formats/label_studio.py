"""Label Studio's JSON and JSON-MIN: a list of tasks, whose regions are in percentages of the image's size."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset
from skysift.datasets.reading import ImageIndex, Listing, Part, Report, check_size, images_near, number
from skysift.datasets.shapes import MALFORMED, LeftOut, Shapes, finite, points_of, turned_box
from skysift.errors import SkysiftError, some
from skysift.files import read_json
from skysift.imagery import IMAGE_SUFFIXES, image_size

_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")
_CLASS_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")

Region = dict[str, Any]
"""A shape's values, with its classes and the size of its image."""


def read(part: Part, report: Report) -> Dataset:
    listing: Listing[Shapes] = Listing()
    left_out, waiting, notes = LeftOut(), [], []
    for _, group in groupby(part.labels, lambda file: file.parent):
        files = list(group)
        images = images_near(files[0], part)
        exact, loose = ImageIndex(images), ImageIndex(images, _as_uploaded)
        for name, annotations in _tasks(files, report).items():
            if not annotations:
                waiting.append(PureWindowsPath(name).name)
                continue
            if len(annotations) > 1:
                notes.append("of an image's several annotations, took the ground truth, or else the latest")
            file = annotations[-1]["file"]
            try:
                image = (exact if exact.has(name) else loose).find(name, str(file))
                shapes = _shapes(file, name, image, _regions(annotations[-1]), left_out, report)
                listing.add(name, image, shapes, str(file))
            except SkysiftError as error:
                report(str(error))
            except MALFORMED:
                report(f"{file}, task of {name}: expected a list of results, each with a value")
    if waiting:
        notes.append(f"left out tasks that were skipped or not annotated: {some(waiting)}")
    known = {_as_uploaded(PureWindowsPath(name).stem) for name in waiting}
    notes += left_out.notes() + listing.notes([i for i in part.images if _as_uploaded(i.stem) not in known])
    labelled = (shapes.on(name, image) for name, image, shapes in listing.named())
    return assemble(part, labelled, report, notes=list(dict.fromkeys(notes)))


def _tasks(files: list[Path], report: Report) -> dict[str, list[Any]]:
    """The submitted annotations of each image, each with its `file`, and with the one to trust last."""
    tasks: dict[str, list[Any]] = defaultdict(list)
    for file, count, task in _records(files, report):
        try:
            if "result" in task and "task" in task:  # Cloud storage gets a file for each annotation.
                data, annotations = task["task"]["data"], [task]
            elif isinstance(task.get("data"), dict):
                data, annotations = task["data"], task.get("annotations") or task.get("completions") or []
            else:  # JSON-MIN has a flat record for each annotation, or one without regions for a bare task.
                done = task.get("annotation_id") or task.get("annotator") or any(_flat_results(task))
                data, annotations = task, [task | {"result": list(_flat_results(task))}] if done else []
            names = (_file_name(value) for value in data.values() if isinstance(value, str))
            (name, *_) = (name for name in names if PureWindowsPath(name).suffix.lower() in IMAGE_SUFFIXES)
            tasks[name] += [each | {"file": file} for each in annotations if not each.get("was_cancelled")]
        except MALFORMED:
            report(f"{file}, task {count}: expected the name or address of an image in its data")
    for annotations in tasks.values():
        annotations.sort(key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at") or "")))
    return tasks


def _records(files: list[Path], report: Report) -> Iterator[tuple[Path, int, Any]]:
    for file in files:
        try:
            content = read_json(file)
        except SkysiftError as error:
            report(str(error))
            continue
        records = content if isinstance(content, list) else [content]
        yield from ((file, count, record) for count, record in enumerate(records, 1))


def _flat_results(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for values in record.values():
        if isinstance(values, list):
            yield from ({"value": value} for value in values if isinstance(value, dict))


def _file_name(address: str) -> str:
    """The path in an upload's or a storage's address. The address is never opened."""
    if not address.startswith(("/", "http")):
        return unquote(address)
    parts = urlsplit(address)
    query = parse_qs(parts.query.replace("+", "%2B"))
    if "fileuri" in query:
        return base64.urlsafe_b64decode(query["fileuri"][0] + "==").decode()
    return query["d"][0] if "d" in query else unquote(parts.path)


def _as_uploaded(stem: str) -> str:
    """An upload gets a random prefix, underscores for its spaces, and loses other punctuation."""
    return re.sub(r"[^-\w.]", "", _UPLOAD_PREFIX.sub("", stem).replace(" ", "_"))


def _regions(annotation: Any) -> list[Region]:
    """A shape and its class may be separate results, with one id or, in JSON-MIN, one geometry."""
    regions: dict[str, Region] = defaultdict(dict)
    for result in annotation["result"]:
        if result.get("type") != "relation":
            value = result["value"]
            geometry = [value[key] for key in _GEOMETRY if key in value]
            regions[f"{result.get('id')} {geometry or value}"] |= result | value
    return list(regions.values())


def _shapes(
    file: Path, name: str, image: Path | None, regions: list[Region], left_out: LeftOut, report: Report
) -> Shapes:
    shapes, size = Shapes(), image_size(image) if image else None
    for count, region in enumerate(regions, 1):
        stated = number(region.get("original_width")), number(region.get("original_height"))
        # Percentages also fit a scaled copy, but not a cut or turned one.
        if size and abs(stated[0] * size[1] - stated[1] * size[0]) > sum(size) + sum(stated):
            check_size(file, image, *stated)
        if not region.keys() & {"height", "radiusX", "points"}:
            kind = region.get("type") or next((key for key in region if key.endswith("labels")), "other")
            left_out.add(kind, some(region.get(kind) or ["no class"]))
            continue
        try:
            (label,) = next(filter(None, map(region.get, _CLASS_KEYS)), [])
            shapes.add(_outline(region, finite(size or stated) / 100), label)
        except MALFORMED:
            found = str(region["value"])[:160]
            report(
                f"{file}, task of {name}, region {count}: expected a shape and one class, but found {found}"
            )
    return shapes


def _outline(region: Region, scale: np.ndarray) -> np.ndarray:
    """`rotation` is clockwise degrees about x and y: an ellipse's centre, or a rectangle's first corner."""
    if "points" in region:
        return points_of(region["points"]) * scale
    x, y = finite([region["x"], region["y"]]) * scale
    (degrees,) = finite([region.get("rotation") or 0])
    if "radiusX" in region:
        rx, ry = finite([region["radiusX"], region["radiusY"]]) * scale
        return turned_box(x - rx, y - ry, x + rx, y + ry, degrees)
    w, h = finite([region["width"], region["height"]]) * scale
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[0, 0], [w, 0], [w, h], [0, h]]) @ [[cos, sin], [-sin, cos]] + (x, y)
