"""YOLO's labels: rows of a class number and a box, four corners or a polygon, as shares of the image."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from skysift.datasets.classes import assemble, listed_classes
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.reading import Part, Report, by_stem, image_names, numbers, read_rows, report_rows
from skysift.datasets.tree import SPLITS, absolute, files_under, split_named, with_suffix
from skysift.datasets.writing import place_image, size_of, write_text
from skysift.errors import SkysiftError, some
from skysift.files import read_text
from skysift.imagery import image_size, is_image

_ROW = "a class number and corner coordinates (or centre, width and height) from 0 to 1"
_REACH = 2
"""How many image sizes from its middle a corner may lie. Larger numbers are likelier to be pixels."""


class _Style(NamedTuple):
    """What follows the box in a row."""

    keypoints: bool
    tracks: bool


def listed_parts(file: Path) -> dict[str, Part]:
    """The labelled splits that a data.yaml lists."""
    settings, parts, notes = _settings(file), {}, []
    entries = {
        split_named(key): value for key, value in settings.items() if value not in ("", "null", "~", [])
    }
    if others := [key for key, value in settings.items() if not split_named(key) and _is_list(value)]:
        notes.append(f"left out subsets that are not train, calib, val or test: {some(others)}")
    for split in (split for split in SPLITS if split in entries):
        images: list[Path] = []
        labels: list[Path] = []
        for entry in entries[split] if isinstance(entries[split], list) else [entries[split]]:
            if (place := _locate(file, settings.get("path", ""), entry)) is None:
                if split != "test":
                    raise SkysiftError(f"{file}: cannot find {entry}, which it gives for {split}")
            elif place.is_dir():
                images += filter(is_image, files_under(place))
                labels += with_suffix(files_under(_mirror(place)), ".txt") if _mirror(place).is_dir() else []
            else:
                lines = filter(None, map(str.strip, read_text(place).splitlines()))
                listed = [_listed_image(place.parent, line) for line in lines]
                images += listed
                labels += filter(Path.is_file, map(_label_of, listed))
        if labels:
            parts[split] = (images, labels)
        elif images and (images[0].parent.parent / "labelTxt").is_dir():
            return {}  # Roboflow's "YOLOv5 Oriented" export has a data.yaml, but its labels are DOTA's.
        elif split == "test":
            notes.append("left out the test split, which has no labels")
        else:
            raise SkysiftError(f"{file}: the {split} split has no label files in labels/, beside images/")
    return {
        split: Part("yolo-obb", file.parent, *files, [file.parent], split, tuple(notes), file)
        for split, files in parts.items()
    }


def read(part: Part, report: Report) -> Dataset:
    if not part.images:
        raise SkysiftError(f"{part.labels[0]} is in YOLO's format, which needs its images for their sizes")
    listed = listed_classes(part)
    classes = (
        _class_names(part.settings) if part.settings else None if listed is None else dict(enumerate(listed))
    )
    settings = _settings(part.settings) if part.settings else {}
    # Only CVAT, which lists its images in text files, is known to end a row with a track's number.
    style = _Style("kpt_shape" in settings, any(map(_is_list, settings.values())))
    images, notes = [], ["left out the keypoints, and read their boxes"] if style.keypoints else []
    for (image, name), file in zip(image_names(part.images).items(), _pair(part, report), strict=True):
        try:
            images.append(
                _read_file(file, name, image, classes, style, report) if file else labelled(name, image)
            )
        except SkysiftError as error:
            report(str(error))
    if classes is None:
        notes.append("classes go by number: no data.yaml or classes.txt names them")
    return assemble(part, images, report, None if classes is None else list(classes.values()), notes)


def write(splits: Mapping[str, Dataset], folder: Path) -> list[str]:
    classes = next(iter(splits.values())).classes
    index = {name: k for k, name in enumerate(classes)}
    hard = outside = 0
    for split, dataset in splits.items():
        for image in dataset.images:
            shares = (image.corners / size_of(image, "YOLO-OBB")).reshape(-1, 8)
            if (abs(shares - 0.5) > _REACH).any():
                raise SkysiftError(f"{image.name} has an object too far outside the image for YOLO-OBB")
            place_image(image, folder / "images" / split)
            rows = zip(image.names.tolist(), shares.round(8).tolist(), strict=True)
            text = "".join(f"{index[name]} {' '.join(map(str, row))}\n" for name, row in rows)
            write_text(folder / "labels" / split / f"{image.name}.txt", text)
            hard += int(image.difficult.sum())
            outside += int((abs(shares - 0.5) > 0.5).any(1).sum())
    settings = {split: f"images/{split}" for split in splits if split} | {"names": dict(enumerate(classes))}
    write_text(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
    notes = {
        f"YOLO-OBB has no difficult flag: wrote {hard} difficult objects as ordinary ones": hard,
        f"{outside} objects reach outside their images, so have coordinates outside 0 to 1": outside,
        "data.yaml lists no train or val folder, since the dataset has no splits": "" in splits,
    }
    return [note for note, applies in notes.items() if applies]


def _settings(file: Path) -> dict[str, Any]:
    try:
        # BaseLoader leaves every value as text, so that a class called `no` or `007` keeps its name.
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SkysiftError(f"{file}: not valid YAML ({' '.join(str(error).split())[:200]})") from error
    if not isinstance(settings, dict):
        raise SkysiftError(f"{file}: expected `train:`, `val:` and `names:`")
    return settings


def _class_names(file: Path) -> dict[int, str]:
    names = _settings(file).get("names")
    if isinstance(names, list):
        names = {str(k): name for k, name in enumerate(names)}
    if not isinstance(names, dict) or not all(k.isdecimal() and isinstance(n, str) for k, n in names.items()):
        raise SkysiftError(f"{file}: expected `names:` with a list of classes, or rows such as `0: plane`")
    return dict(sorted((int(k), name) for k, name in names.items()))


def _locate(file: Path, root: Any, entry: Any) -> Path | None:
    """Where a split's entry points. A moved dataset keeps its old `path`, and Roboflow adds a `../`."""
    if not isinstance(root, str) or not isinstance(entry, str):
        raise SkysiftError(f"{file}: expected folders or lists of images for `path`, `train` and `val`")
    root, entry = (text.replace("\\", "/") for text in (root, entry))
    places = file.parent / entry.removeprefix("../"), file.parent / root / entry
    return next((absolute(place) for place in (places[::-1] if root else places) if place.exists()), None)


def _is_list(entry: Any) -> bool:
    return isinstance(entry, str) and entry.endswith(".txt")


def _listed_image(folder: Path, line: str) -> Path:
    """A list may name folders that the dataset has left, or, as CVAT's does, a `data/` that never was."""
    listed = Path(line.replace("\\", "/"))
    places = (folder.joinpath(*listed.parts[start:]) for start in range(len(listed.parts)))
    return absolute(next(filter(os.path.isfile, places), folder / listed))


def _mirror(folder: Path) -> Path:
    """The folder with its last `images` changed to `labels`."""
    last = max((k for k, step in enumerate(folder.parts) if step == "images"), default=None)
    return folder if last is None else Path(*folder.parts[:last], "labels", *folder.parts[last + 1 :])


def _label_of(image: Path) -> Path:
    return _mirror(image.parent) / f"{image.stem}.txt"


def _pair(part: Part, report: Report) -> Sequence[Path | None]:
    """Each image's label file. One without is empty, so a label file without an image must be a fault."""
    mirrored, files = {image: _label_of(image) for image in part.images}, set(part.labels)
    spare = by_stem(sorted(files.difference(mirrored.values())))
    paired = [file if file in files else spare.pop(file.stem, None) for file in mirrored.values()]
    for file in spare.values():
        report(f"{file} has no image: expected one named {file.stem}")
    return paired


def _read_file(
    path: Path, name: str, image: Path, classes: Mapping[int, str] | None, style: _Style, report: Report
) -> LabelledImage:
    rows = read_rows(path)
    size = np.array(image_size(image))
    table = numbers([_as_corners(row, style, size) for _, row in rows], 9)
    index = table[:, 0]
    good = (index >= 0) & (index == index.round()) & (abs(table[:, 1:] - 0.5) <= _REACH).all(1)
    report_rows(path, rows, good, _ROW, report)
    if classes is not None:
        known = np.isin(index, list(classes))
        report_rows(
            path, rows, known | ~good, f"the number of one of the {len(classes)} classes, from 0", report
        )
        good &= known
    names = [str(k) if classes is None else classes[k] for k in index[good].astype(int).tolist()]
    return labelled(name, image, table[good, 1:].reshape(-1, 4, 2) * size, names)


def _as_corners(row: list[str], style: _Style, size: np.ndarray) -> Sequence[Any]:
    """The row as a class number and eight coordinates, or with another length if it cannot be read."""
    if style.keypoints:
        row = row[:5]
    elif style.tracks and len(row) % 2 == 0 and row[-1].isdecimal():
        row = row[:-1]
    if len(row) % 2 == 0 or len(row) in (1, 3, 9):
        return row
    if len(row) > 5:
        points = numbers([row[1:]], len(row) - 1).reshape(-1, 2)
        if not (abs(points - 0.5) <= _REACH).all():
            return ()
        from skysift.datasets.outlines import enclosing

        return [row[0], *(enclosing([points * size]) / size).ravel()]
    index, x, y, w, h = numbers([row], 5)[0]
    return [index, x - w / 2, y - h / 2, x + w / 2, y - h / 2, x + w / 2, y + h / 2, x - w / 2, y + h / 2]
