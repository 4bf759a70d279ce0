"""roLabelImg's XML, which UAV-ROD uses. Its upright boxes are those of Pascal VOC."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.formats.xml_files import Document, parse
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.reading import Part, Report, check_size, read_pairs
from skysift.errors import SkysiftError
from skysift.geometry import to_corners


def read(part: Part, report: Report) -> Dataset:
    return assemble(part, read_pairs(part.images, part.labels, _read_file, report), report)


def _read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
    document = parse(path, "annotation")
    check_size(path, image, document.root.findtext("size/width"), document.root.findtext("size/height"))
    rows, names = [], []
    for item in document.root.iter("object"):
        try:
            if not (name := item.findtext("name", "").strip()):
                raise document.fault(item, "a class in <name>")
            rows.append([*_box_and_heading(document, item), document.flag(item, "difficult")])
            names.append(name)
        except SkysiftError as error:
            report(str(error))
    table = np.array(rows).reshape(-1, 7)
    return labelled(path.stem, image, to_corners(table[:, :5]), names, table[:, 6], headings=table[:, 5])


def _box_and_heading(document: Document, item: Element) -> list[float]:
    if (rotated := item.find("robndbox")) is not None:
        box = document.box(rotated, "cx", "cy", "w", "h", "angle")
        return [*box, (box[4] - math.pi / 2) % math.tau]  # At angle 0 the front is the top edge.
    if (upright := item.find("bndbox")) is None:
        raise document.fault(item, "<robndbox> or <bndbox> in <object>")
    x0, y0, x1, y1 = document.numbers(upright, "xmin", "ymin", "xmax", "ymax")
    return [(x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0), abs(y1 - y0), 0, math.nan]
