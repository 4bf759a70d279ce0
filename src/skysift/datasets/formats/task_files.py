"""DOTA's result files: `Task1_{class}.txt` for quadrilaterals and `Task2_{class}.txt` for upright boxes."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from skysift.datasets import reading
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.files import atomic, scratch_folder, staging
from skysift.geometry import quads
from skysift.rows import CHUNK, encoded, joined

MAX_ZIP_BYTES = 2 * 1024**3
"""The most text that a zip of results may unpack to: some 25 million boxes."""

_FILE_NAME = re.compile(r"Task([12])_(.+)\.txt", re.IGNORECASE)
_OWN_ROW = re.compile(rb"\S+ -?(?:0\.0*[1-9]\d{8}|\d\.\d{8}(?:e-\d+)?)(?: -?\d+\.\d\d){4,8}\n")
"""A task file has no place for a mark, so ours are known by their scores of exactly nine digits."""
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

    @property
    def groups(self) -> np.ndarray:
        """(N,) one number for each image and class."""
        return self.owners * len(self.classes) + self.labels


def pool(found: Sequence[Detections]) -> Results:
    """The detections of several scenes as one table, with classes and images matched by name."""
    classes = numbered(name for each in found for name in each.classes)
    images = numbered(each.scene.name for each in found)
    labels = [np.array([classes[name] for name in each.classes], int)[each.labels] for each in found]
    return Results(
        np.concatenate([np.zeros((0, 4, 2)), *(each.corners for each in found)]),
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


def class_key(name: str) -> str:
    """What is left of a class's name on a file system that ignores letter case."""
    return class_id(name).casefold()


def read_results(path: Path | str) -> Results:
    """Read a folder or a zip of task files. Where it holds both tasks, Task 1 is read."""
    path = Path(path)
    try:
        with ExitStack() as stack:
            files = _find(path, stack)
            if not files:
                raise SkysiftError(f"{path} holds no Task1_{{class}}.txt or Task2_{{class}}.txt files")
            task = min(number for number, _ in files)
            parsed = {
                name: _parse(files[task, name], task) for number, name in sorted(files) if number == task
            }
    except OSError as error:
        raise SkysiftError(f"cannot read {path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise SkysiftError(f"cannot read {path} as a folder or a zip of task files: {error}") from error
    names = [name for each, _ in parsed.values() for name in each]
    images = numbered(names)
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


def files_of(path: Path) -> list[Path]:
    """The files that `read_results` may read."""
    return [file for file in path.iterdir() if _FILE_NAME.fullmatch(file.name)] if path.is_dir() else [path]


def write_task_files(results: Results, path: Path, task: int = 1) -> None:
    check_ids(results.images, image_id)
    with open_task_files(path, results.classes, task) as add:
        add(results)


@contextmanager
def open_task_files(path: Path, classes: Sequence[str], task: int) -> Iterator[Callable[[Results], None]]:
    """Write one file for every class, found or not, into a folder or, for a `.zip` ending, a zip.

    In a folder, earlier results of other classes would pass for part of these, so they are renamed `*.old`.
    """
    check_ids(classes, class_key)
    with scratch_folder(path.parent) if is_zip(path) else staging(path) as scratch:
        files = {name: scratch / _file_name(name, task) for name in classes}
        for file in files.values():
            file.touch()

        def add(results: Results) -> None:
            ids = encoded([image_id(name) for name in results.images])
            for label in np.unique(results.labels):
                with files[results.classes[label]].open("ab") as file:
                    file.writelines(_text(results[results.labels == label], ids, task))

        yield add
        if is_zip(path):
            _pack(files.values(), path)
        else:
            _set_aside(path, {file.name for file in files.values()}, task)


def task_paths(path: Path, classes: Sequence[str], task: int) -> list[Path]:
    """The files that `open_task_files` would write."""
    return [path] if is_zip(path) else [path / _file_name(name, task) for name in classes]


def is_task_file(path: Path) -> bool:
    """Whether skysift wrote this task file, or this zip of them. Another detector's results are not ours."""
    try:
        with ExitStack() as stack:
            files = [path]
            if is_zip(path):
                archive = stack.enter_context(zipfile.ZipFile(path))
                files = [cast(Path, zipfile.Path(archive, name)) for name in archive.namelist()]
            return all(_FILE_NAME.fullmatch(file.name) and _has_own_rows(file) for file in files)
    except zipfile.BadZipFile, zlib.error, RuntimeError:
        return False


def _has_own_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return all(map(_OWN_ROW.fullmatch, itertools.islice(iter(lambda: file.readline(1024), b""), 1000)))


def _file_name(name: str, task: int) -> str:
    return f"Task{task}_{class_id(name)}.txt"


def _pack(files: Iterable[Path], path: Path) -> None:
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for file in files:
            # A ZipInfo has no date of its own, so the same results give the same bytes.
            archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes(), zipfile.ZIP_DEFLATED, 1)


def _set_aside(folder: Path, names: Collection[str], task: int) -> None:
    for earlier in list(folder.iterdir()):
        if earlier.name not in names and _holds_results(earlier, task):
            spares = (earlier.with_name(f"{earlier.name}.old{k or ''}") for k in itertools.count())
            earlier.rename(next(spare for spare in spares if not spare.exists()))


def suppress(results: Results, threshold: float) -> Results:
    """What greedy suppression within each image and class leaves, best first."""
    results = results[np.argsort(-results.scores, kind="stable")]
    return results[quads.survivors(results.corners, results.groups, threshold)]


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def check_ids(names: Iterable[str], spelling: Callable[[str], str]) -> None:
    """Refuse names that task files could not tell apart."""
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(spelling(name), name)) != name:
            raise SkysiftError(f"{first!r} and {name!r} would have the same name in task files: rename one")


def _text(results: Results, ids: np.ndarray, task: int) -> Iterator[bytes]:
    points = results.corners.reshape(-1, 8) if task == 1 else quads.bounds(results.corners)
    template = "%s %s" + " %.2f" * points.shape[1] + "\n"
    for start in range(0, len(results), CHUNK):
        rows = slice(start, start + CHUNK)
        scores = np.array([b"%#.9g" % score for score in results.scores[rows].tolist()], bytes)
        yield joined(template, [ids[results.owners[rows]], scores, *points[rows].T])


def _holds_results(file: Path, task: int) -> bool:
    match = _FILE_NAME.fullmatch(file.name)
    if not match or int(match[1]) != task or not file.is_file():
        return False
    try:
        _parse(file, task)
    except SkysiftError:
        return False
    return True


def numbered(names: Iterable[str]) -> dict[str, int]:
    """Each distinct name's number, in order of first appearance."""
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _find(path: Path, stack: ExitStack) -> dict[tuple[int, str], Path]:
    """The task files in a folder or anywhere in a zip, by task and class. `stack` holds a zip open."""
    if path.is_dir():
        files = list(path.iterdir())
    else:
        archive = stack.enter_context(zipfile.ZipFile(path))
        if sum(member.file_size for member in archive.infolist()) > MAX_ZIP_BYTES:
            raise SkysiftError(f"{path} unpacks to more than the limit of {MAX_ZIP_BYTES >> 30} GiB")
        files = [cast(Path, zipfile.Path(archive, name)) for name in archive.namelist()]
    found: dict[tuple[int, str], Path] = {}
    for file in files:
        match = _FILE_NAME.fullmatch(file.name)
        if match and (first := found.setdefault((int(match[1]), match[2]), file)) is not file:
            raise SkysiftError(f"{first} and {file} both hold results for {match[2]}: keep one")
    return found


def _parse(file: Path, task: int) -> tuple[list[str], np.ndarray]:
    """The image names, which may hold spaces, and the numbers of one file's rows."""
    count = len(_COLUMNS[task].split())
    text = enumerate(reading.read_text(file).splitlines(), 1)
    rows = [(number, row) for number, line in text if (row := line.strip().rsplit(None, count))]
    table = reading.numbers([row[1:] for _, row in rows], count)
    reading.report_rows(file, rows, np.isfinite(table).all(1), f"'image {_COLUMNS[task]}'", reading.refuse)
    return [row[0] for _, row in rows], table
