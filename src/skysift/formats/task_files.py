"""DOTA's result files: `Task1_{class}.txt` for quadrilaterals and `Task2_{class}.txt` for upright boxes."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geometry import to_corners

MAX_ZIP_BYTES = 2 * 1024**3
"""The most text that a zip of results may unpack to: some 25 million boxes."""

_FILE_NAME = re.compile(r"Task([12])_(.+)\.txt", re.IGNORECASE)
_COLUMNS = {1: "score x1 y1 x2 y2 x3 y3 x4 y4", 2: "score xmin ymin xmax ymax"}


@dataclass(frozen=True, eq=False)
class Results:
    """Scored quadrilaterals on many images, as one table."""

    corners: np.ndarray
    """(N, 4, 2) in pixels; they need not be rectangles."""
    scores: np.ndarray
    labels: np.ndarray
    """(N,) indices into `classes`."""
    owners: np.ndarray
    """(N,) indices into `images`."""
    classes: tuple[str, ...]
    images: tuple[str, ...]
    upright: bool = False
    """Whether the boxes come from Task 2 files, which hold no angle."""

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> Results:
        fields = ("corners", "scores", "labels", "owners")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})


def pool(found: Sequence[Detections]) -> Results:
    """The detections of several scenes as one table, with classes and images matched by name."""
    classes = _numbered(name for each in found for name in each.classes)
    images = _numbered(each.scene.name for each in found)
    labels = [np.array([classes[name] for name in each.classes], int)[each.labels] for each in found]
    return Results(
        to_corners(np.concatenate([np.zeros((0, 5)), *(each.boxes for each in found)])),
        np.concatenate([np.zeros(0), *(each.scores for each in found)]),
        np.concatenate([np.zeros(0, int), *labels]),
        np.repeat(np.array([images[each.scene.name] for each in found], int), [len(each) for each in found]),
        tuple(classes),
        tuple(images),
    )


def image_id(name: str) -> str:
    """An image's name as a task file holds it: fields are split at spaces, so those become underscores."""
    return re.sub(r"\s", "_", name)


def class_id(name: str) -> str:
    """A class's name as it stands in a task file's name, without characters that file systems refuse."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name)


def read_results(path: Path | str) -> Results:
    """Read a folder or a zip of task files. Where it holds both tasks, Task 1 is read."""
    path = Path(path)
    files = _read_files(path)
    if not files:
        raise SkysiftError(f"{path} holds no Task1_{{class}}.txt or Task2_{{class}}.txt files")
    task = min(number for number, _ in files)
    parsed = {name: _parse(*file, task) for (number, name), file in sorted(files.items()) if number == task}
    names = [name for each, _ in parsed.values() for name in each]
    images = _numbered(names)
    numbers = np.concatenate([each for _, each in parsed.values()])
    corners = numbers[:, 1:] if task == 1 else numbers[:, [1, 2, 3, 2, 3, 4, 1, 4]]
    return Results(
        corners.reshape(-1, 4, 2),
        numbers[:, 0],
        np.repeat(np.arange(len(parsed)), [len(each) for each, _ in parsed.values()]),
        np.array([images[name] for name in names], int),
        tuple(parsed),
        tuple(images),
        upright=task == 2,
    )


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _read_files(path: Path) -> dict[tuple[int, str], tuple[Path, bytes]]:
    """The place and content of each task file, by task and class."""
    try:
        if path.is_dir():
            files = [(file, file.read_bytes()) for file in path.iterdir() if _FILE_NAME.fullmatch(file.name)]
        else:
            with zipfile.ZipFile(path) as archive:
                members = [
                    m for m in archive.infolist() if _FILE_NAME.fullmatch(PurePosixPath(m.filename).name)
                ]
                if sum(member.file_size for member in members) > MAX_ZIP_BYTES:
                    raise SkysiftError(f"{path} unpacks to more than the limit of {MAX_ZIP_BYTES >> 30} GiB")
                files = [(path / member.filename, archive.read(member)) for member in members]
    except OSError as error:
        raise SkysiftError(f"cannot read {error.filename or path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise SkysiftError(f"cannot read {path} as a folder or a zip of task files: {error}") from error
    by_class: dict[tuple[int, str], tuple[Path, bytes]] = {}
    for file, content in files:
        task, name = _FILE_NAME.findall(file.name)[0]
        first, _ = by_class.setdefault((int(task), name), (file, content))
        if first != file:
            raise SkysiftError(f"{first} and {file} both hold results for {name}: keep one")
    return by_class


def _parse(file: Path, content: bytes, task: int) -> tuple[list[str], np.ndarray]:
    """The image names and the numbers of one file's rows."""
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise SkysiftError(f"{file} is not UTF-8 text: save it as UTF-8") from error
    count = len(_COLUMNS[task].split())

    def table(lines: list[str]) -> tuple[list[str], np.ndarray] | None:
        rows = [row for line in lines if (row := line.strip().rsplit(None, count))]
        try:
            numbers = np.array([row[1:] for row in rows], float).reshape(len(rows), count)
        except ValueError:
            return None
        return ([row[0] for row in rows], numbers) if (abs(numbers) < 1e9).all() else None

    if parsed := table(lines):
        return parsed
    number, line = next((number, line) for number, line in enumerate(lines, 1) if not table([line]))
    raise SkysiftError(f"{file}, line {number}: expected 'image {_COLUMNS[task]}', got {line[:80]!r}")
