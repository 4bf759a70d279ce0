"""UCAS-AOD's labels: rows of four vertices, an angle and an upright box, in folders named after the class."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.reading import Part, Report, numbers, read_pairs, read_rows, report_rows
from skysift.errors import SkysiftError

_FOLDERS = ("car", "plane", "neg")


def read(part: Part, report: Report) -> Dataset:
    groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for kind, files in enumerate((part.images, part.labels)):
        for file in files:
            groups[file.parent.name if file.parent.name.lower() in _FOLDERS else ""][kind].append(file)
    images: list[LabelledImage] = []
    for folder, (pictures, labels) in groups.items():
        if folder.lower() == "neg":
            found = [labelled(picture.stem, picture) for picture in pictures]
        else:
            found = list(read_pairs(pictures, labels, _read_file, report))
        # Each folder numbers its images from P0001.
        images += [replace(i, name=f"{folder}_{i.name}") if folder and len(groups) > 1 else i for i in found]
    return assemble(part, images, report)


def _read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
    rows, folder = read_rows(path), path.absolute().parent.name.lower()
    table = numbers([row[len(row) == 14 :] for _, row in rows], 13)
    good = ~np.isnan(table).any(1)
    report_rows(path, rows, good, "13 numbers, after an optional class", report)
    rows = [rows[index] for index in np.flatnonzero(good)]
    if folder not in _FOLDERS and (bare := [line for line, row in rows if len(row) == 13]):
        raise SkysiftError(f"{path}, line {bare[0]}: expected a class first, or a folder named CAR or PLANE")
    return labelled(
        path.stem, image, table[good, :8], [row[0] if len(row) == 14 else folder for _, row in rows]
    )
