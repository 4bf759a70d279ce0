"""Datasets decoded once into a scratch file, as chips from which any window can be cut quickly."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.labels import Dataset, LabelledImage, only_classes, upright_corners
from skysift.datasets.loading import read_dataset, splits
from skysift.datasets.renaming import check_renamed
from skysift.datasets.synonyms import class_hint
from skysift.errors import SkysiftError, suggestion
from skysift.geometry import hulls, to_corners
from skysift.training.data.chips import Chip, Intake, Naming, decode, in_parts

PLAIN = Intake()


@dataclass(frozen=True, eq=False)
class Corpus:
    classes: tuple[str, ...]
    train: list[Chip]
    calib: list[Chip]
    datasets: list[dict[str, Any]]
    """What each dataset gave, for the record."""
    notes: list[str]
    spool: Path
    digest: str
    """Changes whenever a pixel or a label does."""
    upright: bool = False

    def pixels(self, chip: Chip, whole: np.ndarray | None = None) -> np.ndarray:
        """(H, W, 3), mapped rather than read: memory follows the windows cut, not the dataset.

        With a lasting map of the `whole` scratch file, its pages are not faulted in anew at each call.
        """
        row = 3 * (chip.pitch or chip.width)
        size = (chip.height - 1) * row + 3 * chip.width
        mapped = (
            np.memmap(self.spool, np.uint8, "r", chip.offset, size) if whole is None else whole[chip.offset :]
        )
        return np.ndarray((chip.height, chip.width, 3), np.uint8, mapped, strides=(row, 3, 1))

    def labels_of(self, chips: Sequence[Chip]) -> Dataset:
        names = np.array(self.classes)

        def image(p: Chip) -> LabelledImage:
            corners = upright_corners(hulls(p.boxes)) if self.upright else to_corners(p.boxes)
            headings = p.boxes[:, 4] if p.headed else None
            return LabelledImage(p.name, None, corners, names[p.labels], p.difficult, p.gsd, p.area, headings)

        return Dataset(Path("the held-out images"), tuple(map(image, chips)), self.classes)


def load_corpus(
    data: Sequence[Path | Dataset],
    spool: Path,
    classes: Sequence[str] | None = None,
    *,
    training: bool = True,
    intake: Intake = PLAIN,
) -> Corpus:
    """Decode the train and calib splits of `data` into `spool`. Val and test splits are never read.

    Without `training`, only images to calibrate on are wanted: the calib split, or else all that is given.
    """
    paths = [each.path if isinstance(each, Dataset) else each for each in data]
    sets = [_read_splits(each, training, intake.naming) for each in data]
    check_renamed(intake.naming.rename, (part for parts in sets for part in parts.values()))
    # A dataset that labels none of the wanted classes says nothing about them; empty ground does.
    grounds = [not any(part.classes for part in parts.values()) for parts in sets]
    sets = _wanted(sets, intake.only) if intake.only else sets
    if intake.headed:
        sets = [{split: _with_headings(part) for split, part in parts.items()} for parts in sets]
    named = tuple(dict.fromkeys(name for parts in sets for part in parts.values() for name in part.classes))
    classes = tuple(classes or named)
    if not named:
        raise SkysiftError(f"there are no labelled objects in {', '.join(map(str, paths))}")
    if strangers := [name for name in named if name not in classes]:
        raise SkysiftError(
            f"the model has no class {strangers[0]!r}{class_hint(strangers[0], classes)}; it has "
            f"{', '.join(classes)}. --rename reads a class under another name"
        )
    corpus, digest = Corpus(classes, [], [], [], [], spool, "", intake.upright), hashlib.sha256()
    with spool.open("wb") as file:
        for path, parts, ground in zip(paths, sets, grounds, strict=True):
            declared = {name for part in parts.values() for name in part.classes}
            labelled = np.array([name in declared or ground for name in classes])
            chips: dict[str, list[Chip]] = {split: [] for split in parts}
            for split, part in parts.items():
                corpus.notes.extend(note for note in part.notes if note not in corpus.notes)
                own = replace(intake, learn_difficult=intake.learn_difficult and split == "train")
                for chip, rgb in decode(part, classes, labelled, own):
                    start = file.tell()
                    file.write(rgb.data)
                    digest.update(rgb[::7, ::7].tobytes())
                    if chip:
                        name = f"{chip.name}@{start}"
                        chips[split].append(
                            replace(chip, name=name, offset=start, dataset=path.resolve().name)
                        )
                        for array in (chip.boxes.round(2), chip.labels, chip.difficult, labelled):
                            digest.update(array.tobytes())
            if "calib" in chips:
                train, calib = chips.get("train", []), chips["calib"]
            else:
                train, calib = _hold_out(chips["train"], intake.hold_out)
            corpus.train.extend(train)
            corpus.calib.extend(in_parts(calib) if intake.whole else calib)
            corpus.datasets.append(
                {
                    "name": path.resolve().name,
                    "classes": [name for name in classes if name in declared],
                    "chips": len(train),
                    "objects": sum(int((~chip.difficult).sum()) for chip in train),
                    "held_out_chips": len(calib),
                }
            )
    if not any(chip.occupied for chip in (corpus.train if training else corpus.calib)):
        raise SkysiftError(f"there are no labelled objects to use in {', '.join(map(str, paths))}")
    return replace(corpus, digest=digest.hexdigest())


@contextmanager
def scratch_spool(folder: Path, machine: int = 0) -> Iterator[Path]:
    """A path in `folder` for `load_corpus` to decode into. A rerun clears a killed run's."""
    path, existed = folder / f".decoded-images{f'-{machine}' if machine else ''}", folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield path
    except OSError as error:
        raise SkysiftError(f"cannot keep the decoded images in {folder}: {error}") from error
    finally:
        with suppress(OSError):
            path.unlink(missing_ok=True)
            if not existed:
                folder.rmdir()  # Only if the run left nothing in it.


def _read_splits(path: Path | Dataset, training: bool, naming: Naming) -> dict[str, Dataset]:
    if isinstance(path, Dataset):
        return {"train" if training else "calib": path}
    held, read = (
        splits(path),
        partial(read_dataset, path, class_field=naming.class_field, rename=naming.rename),
    )
    if not training:
        return {"calib": read("calib" if len(held) > 1 else None)}
    return {"train": read("train" if held else None)} | ({"calib": read("calib")} if "calib" in held else {})


def _wanted(sets: list[dict[str, Dataset]], only: tuple[str, ...]) -> list[dict[str, Dataset]]:
    named = {name for parts in sets for part in parts.values() for name in part.classes}
    if absent := [name for name in only if name not in named]:
        raise SkysiftError(f"no dataset labels the class {absent[0]!r}{suggestion(absent[0], named)}")
    return [{split: only_classes(part, only) for split, part in parts.items()} for parts in sets]


def _with_headings(dataset: Dataset) -> Dataset:
    objects = sum(len(image.names) for image in dataset.images)
    known = sum(
        int(np.isfinite(image.headings).sum()) for image in dataset.images if image.headings is not None
    )
    if objects and not known:
        raise SkysiftError(
            f"the labels of {dataset.path} have no headings; roLabelImg and HRSC2016 labels can"
        )
    note = f"{objects - known:,} objects have no heading, and count as neither object nor background"
    return replace(dataset, notes=(*dataset.notes, note)) if known < objects else dataset


def _hold_out(chips: list[Chip], share: float) -> tuple[list[Chip], list[Chip]]:
    """A seeded share of the occupied chips and of the empty ones, but never the only one."""
    held = set()
    for occupied in (True, False):
        rows = np.random.default_rng(0).permutation(
            [k for k, chip in enumerate(chips) if chip.occupied == occupied]
        )
        held.update(rows[: max(round(share * len(rows)), int(share > 0 and len(rows) > 2))].tolist())
    return [chip for k, chip in enumerate(chips) if k not in held], [chips[k] for k in sorted(held)]
