"""Pascal VOC's XML, a file for each image, with the rotated boxes of roLabelImg, DIOR-R and CVAT."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.formats.xml_files import Document, parse
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.outlines import enclosing
from skysift.datasets.reading import Part, Report, check_size, number, read_pairs
from skysift.datasets.shapes import turned_box
from skysift.errors import SkysiftError
from skysift.geometry import to_corners

_DIOR_TAGS = [
    f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"
]


def read(part: Part, report: Report) -> Dataset:
    return assemble(part, read_pairs(part.images, part.labels, _read_file, report), report)


def _read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
    document = parse(path, "annotation")
    check_size(path, image, document.root.findtext("size/width"), document.root.findtext("size/height"))
    rows = []
    for item in document.root.iter("object"):
        try:
            if not (name := item.findtext("name", "").strip()):
                raise document.fault(item, "a class in <name>")
            rows.append((*_outline_and_heading(document, item), name, document.flag(item, "difficult")))
        except SkysiftError as error:
            report(str(error))
    outlines, headings, names, difficult = zip(*rows, strict=True) if rows else [()] * 4
    return labelled(
        path.stem, image, enclosing(outlines), names, difficult, headings=np.array(headings, float)
    )


def _outline_and_heading(document: Document, item: Element) -> tuple[np.ndarray, float]:
    if (rotated := item.find("robndbox[x_left_top]")) is not None:
        return np.reshape(document.numbers(rotated, *_DIOR_TAGS), (4, 2)), math.nan
    if (rotated := item.find("robndbox")) is not None:
        box = document.box(rotated, "cx", "cy", "w", "h", "angle")
        return to_corners(np.array(box)), (
            box[4] - math.pi / 2
        ) % math.tau  # At angle 0 the front is the top edge.
    if (polygon := item.find("*[x3]")) is not None:  # Numbered corners, from x0 or x1.
        ends = [child.tag[1:] for child in polygon if child.tag[0] == "x" and child.tag[1:].isdecimal()]
        if len(ends) >= 3:
            return np.array([document.numbers(polygon, f"x{end}", f"y{end}") for end in ends]), math.nan
    if (upright := item.find("bndbox")) is None:
        raise document.fault(item, "<robndbox> or <bndbox> in <object>")
    if any(number(child.text) for child in (*item, *upright) if child.tag in ("angle", "rotation")):
        raise document.fault(
            item, "<robndbox> for a rotated box: an angle beside <bndbox> has no agreed meaning"
        )
    bounds = document.numbers(upright, "xmin", "ymin", "xmax", "ymax")
    turn = item.find("attributes/attribute[name='rotation']")  # CVAT's: clockwise degrees about the centre.
    return turned_box(*bounds, *([] if turn is None else document.numbers(turn, "value"))), math.nan
