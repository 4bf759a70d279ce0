"""Telling which of a split's files are its labels, and in which format."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from skysift.datasets.reading import number, read_rows
from skysift.datasets.tree import LABEL_FOLDER, VECTOR_SUFFIXES, with_suffix
from skysift.errors import SkysiftError
from skysift.files import read_bytes

_VOTERS = 5
"""How many files of a kind have a say, so that one faulty file does not decide the format."""
_JSON_MARKS = {
    "geojson": re.compile(rb'"type"\s*:\s*"Feature(Collection)?"'),
    "tt100k": re.compile(rb'"imgs"\s*:\s*\{'),
    "coco": re.compile(rb'"annotations"\s*:\s*\['),
}
_OTHER_COCO_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


def json_format(file: Path) -> str | None:
    if file.suffix.lower() != ".json" or file.name.startswith(_OTHER_COCO_TASKS):
        return None
    content = read_bytes(file)
    return next((name for name, mark in _JSON_MARKS.items() if mark.search(content)), None)


def recognise(files: Sequence[Path], folder: Path) -> tuple[str | None, list[Path]]:
    """The format and the label files among `files`, which lie under `folder` and are not images.

    Text and XML files outside a folder named for labels come last, since imagery brings its own.
    """
    places = {file.parent for file in files}
    named = {
        p for p in places if any(map(LABEL_FOLDER.fullmatch, (folder.name, *p.relative_to(folder).parts)))
    }
    if found := _per_image([file for file in files if file.parent in named]):
        return found
    formats = {file: json_format(file) for file in with_suffix(files, ".json")}
    formats |= dict.fromkeys(with_suffix(files, *VECTOR_SUFFIXES), "geojson")
    for name in _JSON_MARKS:
        if chosen := [file for file, other in formats.items() if other == name]:
            return name, chosen
    return _per_image(files) or (None, [])


def _per_image(files: Sequence[Path]) -> tuple[str, list[Path]] | None:
    for suffix, guess in ((".xml", _xml_format), (".txt", _text_format)):
        chosen = with_suffix(files, suffix)
        if votes := Counter(islice(filter(None, map(guess, chosen)), _VOTERS)):
            return votes.most_common(1)[0][0], chosen
    if chosen:  # All of them are empty.
        return "yolo-obb" if "labels" in chosen[0].parts[-3:] else "dota", chosen
    return None


def _xml_format(file: Path) -> str | None:
    content = read_bytes(file).replace(b"\0", b"")
    return "hrsc2016" if b"<HRSC_Image" in content else "rolabelimg" if b"<annotation" in content else None


def _text_format(file: Path) -> str | None:
    try:
        rows = read_rows(file)
    except SkysiftError:  # The reader reports it, in its turn.
        return None
    votes = Counter(_row_format(row) for _, row in rows[:_VOTERS])
    return votes.most_common(1)[0][0] if votes else None


def _row_format(row: list[str]) -> str:
    if len(row) >= 10 and row[9].lower() == '"person"':
        return "okutama"
    numeric = [number(field) >= -1e9 for field in row]
    if len(row) in (13, 14) and all(numeric[-13:]):
        return "ucas-aod"
    if len(row) >= 5 and all(numeric) and row[0].isdecimal() and "." in "".join(row):
        return "yolo-obb"
    return "yolo-obb" if len(row) in (5, 9) and set(row[1:]) <= {"0", "1"} else "dota"
