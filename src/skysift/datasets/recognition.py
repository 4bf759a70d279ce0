"""Telling which of a split's files are its labels, and in which format, by their structure."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from skysift.datasets.reading import number, read_rows
from skysift.datasets.tree import LABEL_FOLDER, VECTOR_SUFFIXES, split_named, with_suffix
from skysift.errors import SkysiftError
from skysift.files import head, read_bytes, read_json
from skysift.imagery import IMAGE_SUFFIXES

BROKEN = "broken"
"""JSON that cannot be parsed, and so may be labels of any format."""
_DOCUMENTS = ("geojson", "tt100k", "coco", "cvat", "label-studio", "labelme")
"""The formats that one file suffices to recognise, in order of preference."""
_VOTERS = 5
"""For the others, how many files or rows have a say, so that a faulty one does not decide the format."""
_OTHER_COCO_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_XML_ROOT = re.compile(rb"(?s)(?:[^<]++|<\?.*?\?>|<!--.*?-->|<![^>]*+>)*+<([\w:.-]+)")
_DOTA_HEADER = re.compile(r"imagesource|gsd|acquisition", re.IGNORECASE)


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
    formats = {file: document_format(file) for file in files}
    for name in _DOCUMENTS:
        if name in formats.values():
            kinds = (name, BROKEN) if name in ("labelme", "label-studio") else (name,)
            return name, [file for file, kind in formats.items() if kind in kinds]
    if found := _per_image(files):
        return found
    broken = [file for file, kind in formats.items() if kind == BROKEN][:1]
    return "coco" if broken else None, broken  # Any reader of JSON says what is wrong with it.


def document_format(file: Path) -> str | None:
    """One of the formats that a single file shows, or BROKEN, or None."""
    suffix = file.suffix.lower()
    if suffix in VECTOR_SUFFIXES:
        return "geojson"
    try:
        if suffix == ".xml":
            return "cvat" if _xml_root(file) == b"annotations" else None
        if suffix == ".json" and not file.name.startswith(_OTHER_COCO_TASKS):
            status = file.stat()
            return _json_format(file.absolute(), status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    except OSError as error:
        raise SkysiftError(f"cannot read {file}: {error.strerror or error}") from error
    return None


@lru_cache(maxsize=2**16)
def _json_format(file: Path, *version: int) -> str | None:
    try:
        content = read_json(file)
    except SkysiftError:
        return BROKEN
    match content:
        case {"type": "Feature" | "FeatureCollection"}:
            return "geojson"
        case {"imgs": dict()}:
            return "tt100k"
        case {"shapes": list()}:
            return "labelme"
        case {"annotations": list()} if content.keys() & {"images", "categories"}:
            return "coco"
    tasks = content[:_VOTERS] if isinstance(content, list) else [content]
    return "label-studio" if any(map(_is_task, tasks)) else None


def _is_task(task: Any) -> bool:
    match task:
        case {"data": dict(), "annotations": list()} | {"data": dict(), "completions": list()}:
            return True
        case {"task": {"data": dict()}, "result": list()} | {"annotation_id": _} | {"annotator": _, "id": _}:
            return True
        case dict():
            regions = (value[0] for value in task.values() if isinstance(value, list) and value)
            return any(isinstance(region, dict) and "original_width" in region for region in regions)
    return False


def _per_image(files: Sequence[Path]) -> tuple[str, list[Path]] | None:
    xml = with_suffix(files, ".xml")
    texts = [file for file in with_suffix(files, ".txt") if not _lists_images(file)]
    for chosen, guess in ((xml, _xml_format), (texts, _text_format)):
        if votes := Counter(islice(filter(None, map(guess, chosen)), _VOTERS)):
            return votes.most_common(1)[0][0], chosen
    # No file has an object that shows the format.
    if any(_xml_root(file) == b"annotation" for file in xml):
        return "voc", xml
    if texts and (
        any(p.lower().startswith("labeltxt") for p in texts[0].parts[-3:]) or not any(map(_has_text, texts))
    ):
        return "yolo-obb" if "labels" in texts[0].parts[-3:] else "dota", texts
    return None


def _xml_root(file: Path) -> bytes | None:
    match = _XML_ROOT.match(head(file, 8192).replace(b"\0", b""))  # The zeros are UTF-16's.
    return match[1] if match else None


def _xml_format(file: Path) -> str | None:
    content, root = read_bytes(file).replace(b"\0", b""), _xml_root(file)
    if root != b"annotation":
        return "hrsc2016" if root == b"HRSC_Image" else None
    marks = {
        b"<possibleresult": "fair1m",
        b"<imagesize": "labelme-xml",
        b"<pt>": "labelme-xml",
        b"<object>": "voc",
    }
    return next((name for tag, name in marks.items() if tag in content), None)


def _lists_images(file: Path) -> bool:
    """Whether it is a list such as YOLO's train.txt."""
    if not split_named(file.stem) and file.stem != "default":
        return False
    return Path(read_bytes(file).decode(errors="replace").strip()).suffix.lower() in IMAGE_SUFFIXES


def _has_text(file: Path) -> bool:
    return bool(read_bytes(file).decode("utf-8-sig", "replace").strip())


def _text_format(file: Path) -> str | None:
    try:
        rows = read_rows(file)
    except SkysiftError:  # The reader reports it, in its turn.
        return None
    votes = Counter(filter(None, (_row_format(row) for _, row in rows[:_VOTERS])))
    return votes.most_common(1)[0][0] if votes else None


def _row_format(row: list[str]) -> str | None:
    if len(row) >= 10 and row[9].lower() == '"person"':
        return "okutama"
    cells = " ".join(row).rstrip(",").split(",")
    if len(cells) in (8, 10) and all(map(_is_number, cells)) and number(cells[-4]) in (0, 1):
        return "visdrone"
    numeric = list(map(_is_number, row))
    shares = len(row) >= 5 and all(numeric) and row[0].isdecimal()
    if shares and all(abs(number(field)) <= 2.5 for field in row[1:-1]):
        return "yolo-obb"
    if len(row) in (13, 14) and all(numeric[-13:]):
        return "ucas-aod"
    if len(row) >= 8 and sum(numeric) >= 4:
        return "yolo-obb" if shares and "." in "".join(row) and len(row) == 9 else "dota"
    return "dota" if _DOTA_HEADER.match(row[0]) else None


def _is_number(text: str) -> bool:
    return not math.isnan(number(text))
