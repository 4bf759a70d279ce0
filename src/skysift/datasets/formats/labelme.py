"""LabelMe's and X-AnyLabeling's labels: a JSON file of shapes for each image."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset
from skysift.datasets.reading import ImageIndex, Listing, Part, Report, check_size
from skysift.datasets.shapes import MALFORMED, LeftOut, Shapes, around_pixels, is_set, points_of, turned_box
from skysift.errors import SkysiftError
from skysift.files import read_json

_OUTLINES = ("polygon", "rectangle", "rotation", "oriented_rectangle", "quadrilateral", "circle", "mask")
_IGNORED = "__ignore__"


def read(part: Part, report: Report) -> Dataset:
    listing: Listing[Shapes] = Listing()
    index, left_out = ImageIndex(part.images), LeftOut()
    for file in part.labels:
        try:
            content = read_json(file)
            # Files are often renamed in pairs, which leaves `imagePath` behind.
            name = str(
                file if index.has(file.name) or not part.images else content.get("imagePath") or file.stem
            )
            image = index.find(name, str(file))
            check_size(file, image, content.get("imageWidth"), content.get("imageHeight"))
            listing.add(name, image, _shapes(file, content["shapes"], left_out, report), str(file))
        except SkysiftError as error:
            report(str(error))
    labelled = (shapes.on(name, image) for name, image, shapes in listing.named())
    return assemble(part, labelled, report, notes=left_out.notes() + listing.notes(part.images))


def _shapes(file: Path, items: list[Any], left_out: LeftOut, report: Report) -> Shapes:
    shapes = Shapes()
    groups: dict[tuple[str, str], int] = {}
    for count, item in enumerate(items, 1):
        try:
            kind, name = (item.get("shape_type") or "polygon").strip().lower(), item["label"]
            if kind not in _OUTLINES:
                left_out.add(kind, str(name))
                continue
            if len(outline := _outline(kind, item)) < 3:
                raise ValueError
            # Polygons of one class and group are the visible parts of one object.
            group = (
                name,
                str(
                    item["group_id"]
                    if kind == "polygon" and item.get("group_id") is not None
                    else f"#{count}"
                ),
            )
            if name == _IGNORED:
                shapes.ignored.append(outline)
            elif group in groups:
                shapes.outlines[groups[group]] = np.vstack([shapes.outlines[groups[group]], outline])
            else:
                shapes.add(
                    outline, name, is_set(item.get("difficult") or (item.get("flags") or {}).get("difficult"))
                )
                groups[group] = len(shapes.outlines) - 1
        except (*MALFORMED, OSError, Image.DecompressionBombError):
            report(
                f"{file}, shape {count}: expected a label and the shape's points, but found {str(item)[:160]}"
            )
    return shapes


def _outline(kind: str, item: Any) -> np.ndarray:
    """A rotated box is stored as its corners, so its `direction` is not needed."""
    points = points_of(item["points"])
    if kind == "circle":
        centre, edge = points
        radius = math.dist(centre, edge)
        return turned_box(*centre - radius, *centre + radius)
    if kind == "mask":  # A PNG of the box between the two points.
        with Image.open(io.BytesIO(base64.b64decode(item["mask"])), formats=["PNG"]) as picture:
            mask = np.asarray(picture.convert("L")) > 0
        rows = np.flatnonzero(mask.any(1))
        ends = np.r_[mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)]
        return around_pixels(np.c_[ends, np.tile(rows, 2)]) + points.min(0)
    return turned_box(*points.ravel()) if kind == "rectangle" and len(points) == 2 else points
