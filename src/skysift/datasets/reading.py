"""What the label readers share: the files of one split, text and numbers, and a way to report faults."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, NoReturn

import numpy as np

from skysift.datasets.labels import LabelledImage
from skysift.errors import SkysiftError, some
from skysift.files import read_text
from skysift.imagery import find_images, image_size

type Report = Callable[[str], None]
"""Takes a fault's message. If it returns, the reader carries on without the faulty row or file."""

LARGEST_NUMBER = 1e9


@dataclass(frozen=True)
class Part:
    """The files of one split."""

    format: str
    folder: Path
    images: Sequence[Path]
    labels: Sequence[Path]
    homes: Sequence[Path] = ()
    """The folders in which files such as classes.txt may lie, nearest first."""
    split: str = ""
    notes: tuple[str, ...] = ()
    settings: Path | None = None
    """YOLO's data.yaml."""
    class_field: str | None = None
    """The attribute of a GIS layer that the user says holds the class."""

    def beside(self, name: str) -> Path | None:
        """The nearest file of the dataset with this name."""
        return next((home / name for home in self.homes if (home / name).is_file()), None)


def refuse(message: str) -> NoReturn:
    """The `Report` that stops at the first fault."""
    raise SkysiftError(message)


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The number and the whitespace-separated fields of each line that is not blank."""
    return [(n, row) for n, line in enumerate(read_text(path).splitlines(), 1) if (row := line.split())]


def number(value: Any) -> float:
    """`value` as a finite number of a size that pixels can have; NaN if it is none."""
    try:
        result = float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan
    return result if abs(result) < LARGEST_NUMBER else math.nan


def numbers(rows: Sequence[Sequence[Any]], count: int) -> np.ndarray:
    """(N, count) numbers, with NaN for each field that is none and throughout a row of another length."""
    try:
        table = np.array(rows, dtype=np.float64)
        if table.shape == (len(rows), count) and (abs(table) < LARGEST_NUMBER).all():
            return table
    except TypeError, ValueError, OverflowError:
        pass
    cells = [[number(cell) for cell in row] if len(row) == count else [math.nan] * count for row in rows]
    return np.array(cells, dtype=np.float64).reshape(-1, count)


def report_rows(
    path: Path, rows: Sequence[tuple[int, list[str]]], good: np.ndarray, expected: str, report: Report
) -> None:
    """Report each of `rows` that is not `good`."""
    for index in np.flatnonzero(~good).tolist():
        line, fields = rows[index]
        report(f"{path}, line {line}: expected {expected}, but found {' '.join(fields)[:120]!r}")


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in files:
        if (first := found.setdefault(file.stem, file)) is not file:
            raise SkysiftError(f"{first} and {file} go by the same name; move or rename one of them")
    return found


def read_pairs(
    images: Sequence[Path],
    labels: Sequence[Path],
    read_file: Callable[[Path, Path | None, Report], LabelledImage],
    report: Report,
) -> Iterator[LabelledImage]:
    """Read a format that has one label file for each image, and names it after the image."""
    pictures, files, names = _grouped(images), _grouped(labels), image_names(images)
    for stem in sorted(pictures.keys() - files.keys()):
        report(f"{pictures[stem][0]} has no label file; add one without objects if nothing is in the image")
    for stem, group in files.items():
        if pictures and stem not in pictures:
            report(f"{group[0]} has no image: expected one named {stem}")
            continue
        for file, image in _paired(group, pictures.get(stem, [])):
            try:
                read = read_file(file, image, report)
                yield replace(read, name=names[image]) if image else read
            except SkysiftError as error:
                report(str(error))


def _grouped(files: Iterable[Path], spelling: Callable[[str], str] = str) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[spelling(file.stem)].append(file)
    return dict(groups)


def _paired(labels: list[Path], images: list[Path]) -> Iterable[tuple[Path, Path | None]]:
    """Files of one stem, paired by the names of their folders where there are several."""
    if len(labels) == len(images) > 1:
        shared = np.array(
            [[len({*file.parent.parts} & {*i.parent.parts}) for i in images] for file in labels]
        )
        best = shared == shared.max(1, keepdims=True)
        if (best.sum(0) == 1).all() and (best.sum(1) == 1).all():
            return zip(labels, (images[k] for k in best.argmax(1)), strict=True)
    pictures = by_stem(images)
    return [(file, pictures.get(stem)) for stem, file in by_stem(labels).items()]


def image_names(images: Sequence[Path]) -> dict[Path, str]:
    """The id of each image: its stem, or where stems clash the name that a scan of them all would give it."""
    names = {image: image.stem for image in images}
    if len(set(names.values())) < len(names):
        names |= {Path(image): name for name, image in find_images(images)}
    return names


def check_size(labels: Path, image: Path | None, width: Any, height: Any) -> None:
    """Labels that state another size than the image's were drawn on a scaled, cut or turned copy."""
    stated = number(width), number(height)
    if image and all(side > 0 for side in stated) and (size := image_size(image)) != stated:
        raise SkysiftError(
            f"{labels} was drawn on a {stated[0]:g}x{stated[1]:g} image, but {image} is {size[0]}x{size[1]}"
        )


class ImageIndex:
    """Finds the image that a label file names, though it may have been moved or saved in another format."""

    def __init__(self, images: Iterable[Path], spelling: Callable[[str], str] = str) -> None:
        """Stems match if their `spelling` does."""
        self._by_stem, self._spelling = _grouped(images, spelling), spelling

    def has(self, name: str) -> bool:
        return bool(self._namesakes(name))

    def find(self, name: str, where: str) -> Path | None:
        """None only if there are no images at all."""
        if not self._by_stem:
            return None
        wanted, found = PureWindowsPath(name), self._namesakes(name)
        found = [image for image in found if image.name == wanted.name] or found
        for depth in range(2, len(wanted.parts) + 1):
            found = [image for image in found if image.parts[-depth:-1] == wanted.parts[-depth:-1]] or found
        if len(found) != 1:
            raise SkysiftError(
                f"{where}: expected one image called {name}, but found {some(found) or 'none'}"
            )
        return found[0]

    def _namesakes(self, name: str) -> list[Path]:
        wanted = PureWindowsPath(name)  # It takes both kinds of slash.
        return self._by_stem.get(self._spelling(wanted.stem)) or self._by_stem.get(wanted.name, [])


def images_near(file: Path, part: Part) -> list[Path]:
    """The images that a label file may mean. Where several exports lie side by side, each has its own."""
    own = [i for i in part.images if i.is_relative_to(file.parent)] if len(part.labels) > 1 else []
    return own or list(part.images)


class Listing[T]:
    """The images that label files name, each with what is drawn on it."""

    def __init__(self) -> None:
        self._entries: dict[Path | str, tuple[T, str]] = {}

    def add(self, name: str, image: Path | None, drawn: T, where: str) -> None:
        if (key := image or name) in self._entries:
            raise SkysiftError(f"{where} labels {key} again, after {self._entries[key][1]}; keep one")
        self._entries[key] = drawn, where

    def named(self) -> Iterator[tuple[str, Path | None, T]]:
        """Each image's id, its file if that is at hand, and what is drawn on it."""
        names = image_names([key for key in self._entries if isinstance(key, Path)])
        for key, (drawn, _) in self._entries.items():
            yield (
                (names[key], key, drawn)
                if isinstance(key, Path)
                else (PureWindowsPath(key).stem, None, drawn)
            )

    def notes(self, images: Iterable[Path]) -> list[str]:
        """A note on those of `images` that no label file names: nothing says that they are empty."""
        unlisted = [image for image in images if image not in self._entries]
        return [f"left out images that the labels do not mention: {some(unlisted)}"] if unlisted else []
