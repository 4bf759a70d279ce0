"""FAIR1M's labels: an XML file for each image, in which an object is a closed ring of `x,y` points."""

from pathlib import Path

from skysift.datasets.classes import assemble
from skysift.datasets.formats.xml_files import parse
from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.reading import Part, Report, check_size, read_pairs
from skysift.datasets.shapes import MALFORMED, Shapes, points_of

_OBJECT = "pixel coordinates, a class in <possibleresult>, and points such as <point>10,20</point>"


def read(part: Part, report: Report) -> Dataset:
    return assemble(part, read_pairs(part.images, part.labels, _read_file, report), report)


def _read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
    document, shapes = parse(path, "annotation"), Shapes()
    check_size(path, image, document.root.findtext("size/width"), document.root.findtext("size/height"))
    for item in document.root.iter("object"):
        try:
            if item.findtext("coordinate", "pixel").strip() != "pixel":
                raise ValueError
            points = points_of((point.text or "").split(",") for point in item.iterfind("points/point"))
            shapes.add(points, item.findtext("possibleresult/name", ""))
        except MALFORMED:
            report(str(document.fault(item, _OBJECT)))
    return shapes.on(path.stem, image)
