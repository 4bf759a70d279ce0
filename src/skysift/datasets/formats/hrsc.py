"""HRSC2016's labels: an XML file for each image. Every type of vessel is a `ship`, as in the benchmark."""

import math
from pathlib import Path

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.formats.xml_files import parse
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.reading import Part, Report, check_size, number, read_pairs
from skysift.errors import SkysiftError, some
from skysift.geometry import normalize, to_corners


def read(part: Part, report: Report) -> Dataset:
    pending = set()

    def read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
        document = parse(path, "HRSC_Image")
        root = document.root
        check_size(path, image, root.findtext("Img_SizeWidth"), root.findtext("Img_SizeHeight"))
        rows = []
        for ship in root.iter("HRSC_Object"):
            try:
                box = document.box(ship, "mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
                bow = number(ship.findtext("header_x")), number(ship.findtext("header_y"))
                rows.append([*box, *bow, document.flag(ship, "difficult")])
            except SkysiftError as error:
                report(str(error))
        if not rows and root.findtext("Annotated", "").strip() == "0":
            pending.add(path.stem)
        table = np.array(rows).reshape(-1, 8)
        headings = _headings(normalize(table[:, :5]), table[:, 5:7])
        return labelled(
            path.stem, image, to_corners(table[:, :5]), ["ship"] * len(rows), table[:, 7], headings=headings
        )

    images = [i for i in read_pairs(part.images, part.labels, read_file, report) if i.name not in pending]
    notes = [f"left out images marked as not annotated: {some(sorted(pending))}"] if pending else []
    return assemble(part, images, report, ("ship",), notes)


def _headings(boxes: np.ndarray, bows: np.ndarray) -> np.ndarray:
    """The direction of the long axis that points towards the bow."""
    dx, dy = (bows - boxes[:, :2]).T
    ahead = dx * np.cos(boxes[:, 4]) + dy * np.sin(boxes[:, 4])
    return np.where(np.isnan(ahead), np.nan, (boxes[:, 4] + math.pi * (ahead < 0)) % math.tau)
