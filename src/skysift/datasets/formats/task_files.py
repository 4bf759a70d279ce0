"""DOTA's result files: `Task1_{class}.txt` for quadrilaterals and `Task2_{class}.txt` for upright boxes."""

from __future__ import annotations

import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from skysift.datasets import reading
from skysift.datasets.patches import parse_patch_name
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.files import atomic, check_writable, staging
from skysift.geometry import quads
from skysift.rows import CHUNK, encoded, joined

MAX_ZIP_BYTES = 2 * 1024**3
"""The most text that a zip of results may unpack to: some 25 million boxes."""

_LEAST_PATCH_SIZE = 32
"""mmrotate's patch names hold the patch's size where the devkit's hold the rate of resizing."""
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

    @property
    def groups(self) -> np.ndarray:
        """(N,) one number for each image and class."""
        return self.owners * len(self.classes) + self.labels


def pool(found: Sequence[Detections]) -> Results:
    """The detections of several scenes as one table, with classes and images matched by name."""
    classes = _numbered(name for each in found for name in each.classes)
    images = _numbered(each.scene.name for each in found)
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


def write_task_files(results: Results, path: Path, task: int = 1) -> None:
    """Write one file for every class, found or not, into a folder or, for a `.zip` ending, a zip.

    In a folder, earlier results of other classes would pass for part of these, so they are renamed `*.old`.
    """
    check_ids(results.images, image_id)
    check_ids(results.classes, class_key)
    names = [f"Task{task}_{class_id(name)}.txt" for name in results.classes]
    ids = encoded([image_id(name) for name in results.images])
    texts = (_text(results[results.labels == label], ids, task) for label in range(len(names)))
    if is_zip(path):
        with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, text in zip(names, texts, strict=True):
                # A ZipInfo has no date of its own, so the same results give the same bytes.
                archive.writestr(zipfile.ZipInfo(name), b"".join(text), zipfile.ZIP_DEFLATED, 1)
        return
    with staging(path) as scratch:
        for name, text in zip(names, texts, strict=True):
            with (scratch / name).open("wb") as file:
                file.writelines(text)
        for earlier in list(path.iterdir()):
            if earlier.name not in names and _holds_results(earlier, task):
                spares = (earlier.with_name(f"{earlier.name}.old{k or ''}") for k in itertools.count())
                earlier.rename(next(spare for spare in spares if not spare.exists()))


def merge_results(patch_folder: Path | str, out_folder: Path | str, threshold: float = 0.1) -> dict[str, int]:
    """Move results on patches back onto their whole images, as the DOTA devkit does, and count them by class.

    A box removes the lower-scoring boxes of its class and image whose IoU with it is above `threshold`.
    Either place may be a zip.
    """
    source, target = Path(patch_folder), Path(out_folder)
    if not 0 <= threshold <= 1:
        raise SkysiftError(f"the IoU threshold must be from 0 to 1, not {threshold}")
    check_writable(target, folder=not is_zip(target))
    if source.exists() and target.exists() and source.samefile(target):
        raise SkysiftError(f"{target} holds the results to merge: choose another place for the output")
    results = read_results(source)
    patches = []
    for name in results.images:
        if (patch := parse_patch_name(name)) is None or not patch[1]:
            raise SkysiftError(f"{source}: {name!r} is not a patch name such as 'P0001__1__824___0'")
        patches.append(patch)
    images = _numbered(patch[0] for patch in patches)
    places = np.array([patch[1:] for patch in patches], float).reshape(-1, 1, 3)[results.owners]
    rates = np.where(places[..., :1] < _LEAST_PATCH_SIZE, places[..., :1], 1)
    merged = suppress(
        replace(
            results,
            corners=(results.corners + places[..., 1:]) / rates,
            owners=np.array([images[patch[0]] for patch in patches], int)[results.owners],
            images=tuple(images),
        ),
        threshold,
    )
    write_task_files(merged, target, 2 if merged.upright else 1)
    counts = np.bincount(merged.labels, minlength=len(merged.classes))
    return dict(zip(merged.classes, counts.tolist(), strict=True))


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
    columns = [ids[results.owners], results.scores, *points.T]
    template = "%s %.9g" + " %.2f" * points.shape[1] + "\n"
    for start in range(0, len(results), CHUNK):
        yield joined(template, [column[start : start + CHUNK] for column in columns])


def _holds_results(file: Path, task: int) -> bool:
    match = _FILE_NAME.fullmatch(file.name)
    if not match or int(match[1]) != task or not file.is_file():
        return False
    try:
        _parse(file, task)
    except SkysiftError:
        return False
    return True


def _numbered(names: Iterable[str]) -> dict[str, int]:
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
