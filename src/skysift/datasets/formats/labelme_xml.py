"""The XML of the LabelMe web tool, which CVAT exports as "LabelMe 3.0": a file of polygons for each image."""

import re
from pathlib import Path

from skysift.datasets.classes import assemble
from skysift.datasets.formats.xml_files import parse
from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.reading import Part, Report, check_size, read_pairs
from skysift.datasets.shapes import MALFORMED, LeftOut, Shapes, finite, points_of, turned_box

_ROTATION = re.compile(r"\brotation=([^,\s]+)")


def read(part: Part, report: Report) -> Dataset:
    left_out = LeftOut()

    def read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
        document, shapes = parse(path, "annotation"), Shapes()
        check_size(path, image, *(document.root.findtext(f"imagesize/{side}") for side in ("ncols", "nrows")))
        for item in document.root.iter("object"):
            if item.findtext("deleted", "").strip() == "1":
                continue
            if item.find("segm") is not None:
                left_out.add("mask", item.findtext("name", ""))
                continue
            try:
                points = points_of((pt.findtext("x"), pt.findtext("y")) for pt in item.iterfind("polygon/pt"))
                if item.findtext("type", "").strip() == "bounding_box":
                    rotation = finite(_ROTATION.findall(item.findtext("attributes", ""))[:1])
                    points = turned_box(*points.min(0), *points.max(0), *rotation)
                shapes.add(points, item.findtext("name", ""))
            except MALFORMED:
                report(str(document.fault(item, "a class in <name>, and three or more <pt> in <polygon>")))
        return shapes.on(path.stem, image)

    images = list(read_pairs(part.images, part.labels, read_file, report))
    return assemble(part, images, report, notes=left_out.notes())
