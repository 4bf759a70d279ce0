"""DOTA's labels: for each image a text file of `x1 y1 x2 y2 x3 y3 x4 y4 class difficult` rows."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.reading import Part, Report, number, numbers, read_pairs, read_rows, report_rows
from skysift.datasets.writing import place_image, write_text
from skysift.errors import SkysiftError
from skysift.files import read_text

_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?) ?:(.*)", re.IGNORECASE)
_TILE_OFFSET = re.compile(r"_\d+_\d+$")
_ROW = "8 coordinates, a class without spaces and an optional difficult flag (0, 1 or 2), with spaces between"
_FLAGS = {"0": False, "1": True, "2": True}


def read(part: Part, report: Report) -> Dataset:
    images = list(read_pairs(part.images, part.labels, _read_file, report))
    if table := part.beside("gsd.csv"):
        known = _read_resolutions(table, report)
        images = [
            replace(i, gsd=i.gsd or known.get(i.name) or known.get(_TILE_OFFSET.sub("", i.name)))
            for i in images
        ]
    return assemble(part, images, report)


def write(splits: Mapping[str, Dataset], folder: Path) -> list[str]:
    notes: list[str] = []
    spelling = spell(next(iter(splits.values())).classes, notes)
    write_text(folder / "classes.txt", "".join(f"{name}\n" for name in spelling.values()))
    for split, dataset in splits.items():
        for image in dataset.images:
            place_image(image, folder / split / "images")
            write_text(
                folder / split / "labelTxt" / f"{image.name}.txt", text(image, spelling, image.difficult)
            )
    return notes


def spell(classes: Sequence[str], notes: list[str]) -> dict[str, str]:
    """Each class as one field of a row. A note is added to `notes` if that changes any."""
    spelling = {name: "-".join(name.replace('"', " ").split()) for name in classes}
    changed = [f"{name!r} as {field!r}" for name, field in spelling.items() if name != field]
    if len(set(spelling.values()) - {""}) < len(spelling):
        raise SkysiftError(f"cannot write the class {', '.join(changed)}: each needs a name of its own")
    if changed:
        notes.append(f"DOTA's classes cannot hold spaces: wrote {', '.join(changed)}")
    return spelling


def text(image: LabelledImage, spelling: Mapping[str, str], flags: np.ndarray) -> str:
    """The image's label file."""
    rows = zip(
        image.corners.reshape(-1, 8).round(2).tolist(), image.names.tolist(), flags.tolist(), strict=True
    )
    header = f"imagesource:unknown\ngsd:{image.gsd}\n" if image.gsd else ""
    return header + "".join(
        f"{' '.join(map(str, row))} {spelling[name]} {flag:d}\n" for row, name, flag in rows
    )


def _read_file(path: Path, image: Path | None, report: Report) -> LabelledImage:
    rows, gsd = [], None
    for line, row in read_rows(path):
        if not row[0][0].isalpha() or not (header := _HEADER.match(" ".join(row))):
            rows.append((line, row))
        elif header[1].lower() == "gsd" and re.search(r"\d", header[2]):
            gsd = number(header[2])
            if not gsd >= 0:
                report(f"{path}, line {line}: expected metres such as gsd:0.15, but found {header[0]!r}")
                gsd = None
    corners = numbers([row[:8] for _, row in rows], 8)
    good = np.array([_ends_well(row) for _, row in rows], dtype=bool) & ~np.isnan(corners).any(1)
    if not good.all():
        report_rows(path, rows, good, _ROW, report)
        rows, corners = [rows[index] for index in np.flatnonzero(good)], corners[good]
    names = [row[8].strip('"') for _, row in rows]
    return labelled(
        path.stem, image, corners, names, [_FLAGS.get(row[-1], False) for _, row in rows], gsd=gsd or None
    )


def _ends_well(row: list[str]) -> bool:
    """Whether a class and an optional flag follow the coordinates."""
    if len(row) != 9 and (len(row) != 10 or row[9] not in _FLAGS):
        return False
    # A number is a class only if it is whole and has its flag; otherwise the class is missing.
    return row[8][0].isalpha() or np.isnan(number(row[8])) or (len(row) == 10 and row[8].isdecimal())


def _read_resolutions(path: Path, report: Report) -> dict[str, float]:
    """Metres per pixel by scene."""
    header, *lines = read_text(path).splitlines() or [""]
    delimiter = max(",;\t", key=header.count)
    columns = [name.strip(' "').lower() for name in header.split(delimiter)]
    if not {"scene", "metres_per_pixel"} <= set(columns):
        raise SkysiftError(f"{path}, line 1: expected the header scene,metres_per_pixel")
    known = {}
    table = csv.DictReader(lines, columns, restkey="", restval="", delimiter=delimiter)
    for row in table:
        value = row["metres_per_pixel"].strip()
        if number(value) > 0 and not any(row.get("", ())):
            known[row["scene"].strip()] = number(value)
        elif value:
            found = lines[table.line_num - 1][:120]
            report(f"{path}, line {table.line_num + 1}: expected metres such as 0.15, but found {found!r}")
    return known
