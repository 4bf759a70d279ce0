"""CVAT's own XML: one file for all images, with shapes by image or, for a video, by track."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from skysift.datasets.classes import assemble, listed_classes
from skysift.datasets.formats.xml_files import Document, parse
from skysift.datasets.labels import Dataset
from skysift.datasets.reading import ImageIndex, Listing, Part, Report, check_size, images_near
from skysift.datasets.shapes import (
    MALFORMED,
    LeftOut,
    Shapes,
    around_runs,
    finite,
    is_set,
    points_of,
    turned_box,
)
from skysift.datasets.tree import split_named
from skysift.errors import SkysiftError, some

_ATTRIBUTES = {
    "box": "xtl ytl xbr ybr",
    "ellipse": "cx cy rx ry",
    "polygon": "points",
    "mask": "rle left top width",
}
"""The shapes that give a box."""
_LABEL_TYPES = ("any", "bbox", "rectangle", *_ATTRIBUTES)
_FRAME = re.compile(r"frame_(\d+)")


def divide(part: Part) -> dict[str, Part]:
    """A part for each split that a project's subsets name."""
    root = parse(part.labels[0], "annotations").root
    subsets = Counter(item.get("subset", "") for item in root if item.tag in ("image", "track"))
    if not (splits := set(map(split_named, subsets)) - {""}):
        return {"": part}
    others = [repr(subset) for subset in subsets if not split_named(subset)]
    notes = (f"left out subsets that are not train, calib, val or test: {some(others)}",) if others else ()
    return {split: replace(part, split=split, notes=notes) for split in sorted(splits)}


def read(part: Part, report: Report) -> Dataset:
    listing: Listing[Shapes] = Listing()
    left_out, declared = LeftOut(), []
    for file in part.labels:
        document, images = parse(file, "annotations"), images_near(file, part)
        index = ImageIndex(images)
        declared += [
            label.findtext("name", "").strip()
            for label in document.root.iterfind("meta//labels/label")
            if label.findtext("type", "any") in _LABEL_TYPES
        ]
        for name, entry, drawn in _entries(document, part.split, images):
            try:
                where = f"{file}, line {document.lines[entry]}"
                if entry.tag == "track" and images and not index.has(name):
                    raise SkysiftError(
                        f"{where}: found no image {name}; export with the images, or as CVAT for images"
                    )
                image = index.find(name, where)
                check_size(file, image, *_size(document, entry))
                listing.add(name, image, _shapes(document, drawn, left_out, report), where)
            except SkysiftError as error:
                report(str(error))
    labelled = [shapes.on(name, image) for name, image, shapes in listing.named()]
    found = dict.fromkeys(name for image in labelled for name in image.names.tolist())
    unboxed = {name for names in left_out.names.values() for name in names} - found.keys()
    classes = [name for name in (*declared, *found) if name and name not in unboxed]
    notes = left_out.notes() + listing.notes([i for i in part.images if not _in_other_split(i, part)])
    return assemble(part, labelled, report, classes if declared else listed_classes(part), notes)


def _entries(
    document: Document, split: str, images: list[Path]
) -> Iterator[tuple[str, Element, list[tuple[Element, str]]]]:
    """Each image's name, an element that mentions it, and its shapes with their classes."""
    items = [item for item in document.root if item.tag in ("image", "track")]
    if split and any(split_named(item.get("subset", "")) for item in items):
        items = [item for item in items if split_named(item.get("subset", "")) in (split, f"{split}val")]
    tracks: dict[str, list[Element]] = defaultdict(list)
    for item in items:
        subset = f"{item.get('subset')}/" if item.get("subset") else ""
        if item.tag == "image":
            yield subset + item.get("name", ""), item, [(shape, shape.get("label", "")) for shape in item]
        else:
            tracks[subset].append(item)
    for subset, group in tracks.items():
        # Frames on which nothing is drawn are not mentioned, but they were labelled like the rest.
        own = [image for image in images if subset in ("", f"{image.parent.name}/")]
        frames: dict[str, list[tuple[Element, str]]] = {i.stem: [] for i in own if _FRAME.fullmatch(i.stem)}
        for track in group:
            for shape in (shape for shape in track if not is_set(shape.get("outside"))):
                frame = f"frame_{shape.get('frame', '').zfill(6)}"
                frames.setdefault(frame, []).append((shape, track.get("label", "")))
        yield from ((subset + frame, group[0], frames[frame]) for frame in sorted(frames))


def _size(document: Document, entry: Element) -> list[str | None]:
    if entry.tag == "image":
        return [entry.get("width"), entry.get("height")]
    size = document.root.find("meta")
    sizes = [] if size is None else size.findall(".//original_size")
    return [sizes[0].findtext(side) if len(sizes) == 1 else None for side in ("width", "height")]


def _in_other_split(image: Path, part: Part) -> bool:
    return bool(part.split) and split_named(image.parent.name) not in ("", part.split)


def _shapes(
    document: Document, drawn: list[tuple[Element, str]], left_out: LeftOut, report: Report
) -> Shapes:
    shapes = Shapes()
    for shape, name in drawn:
        if shape.tag not in _ATTRIBUTES:
            left_out.add(shape.tag, name)
            continue
        try:
            shapes.add(_outline(shape), name, is_set(shape.findtext("attribute[@name='difficult']")))
        except MALFORMED:
            wanted = ", ".join(_ATTRIBUTES[shape.tag].split())
            report(str(document.fault(shape, f"a label, and numbers in {wanted} of <{shape.tag}>")))
    return shapes


def _outline(shape: Element) -> np.ndarray:
    """A box or an ellipse is given upright, with a `rotation` in clockwise degrees about its centre."""
    values = [shape.attrib[name] for name in _ATTRIBUTES[shape.tag].split()]
    if shape.tag == "polygon":
        return points_of(point.split(",") for point in values[0].split(";") if point.strip())
    if shape.tag == "mask":
        left, top, width = finite(values[1:])
        return around_runs(values[0].split(","), width) + np.array([left, top])
    a, b, c, d, degrees = finite([*values, shape.get("rotation", 0)])
    return (
        turned_box(a, b, c, d, degrees)
        if shape.tag == "box"
        else turned_box(a - c, b - d, a + c, b + d, degrees)
    )
