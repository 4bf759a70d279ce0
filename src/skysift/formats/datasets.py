"""Reading a dataset in any supported format."""

from importlib import import_module
from pathlib import Path

from skysift.errors import SkysiftError
from skysift.formats.labels import Dataset, labelled
from skysift.formats.layout import BACKGROUND, find_parts
from skysift.formats.reading import Part, Report, refuse

_MODULES = {"dota": "dota"}
"""The module that reads each format. It is imported on first use, with the libraries that it needs."""


def splits(path: Path | str) -> tuple[str, ...]:
    """Which of train, calib, val and test the dataset holds; none if it is itself one split."""
    return tuple(filter(None, find_parts(Path(path))))


def read_dataset(path: Path | str, split: str | None = None) -> Dataset:
    """One split of the dataset at `path`, whose format is recognised from its layout.

    `split` may be left out where there is only one.
    """
    parts = find_parts(Path(path))
    if split is None and len(parts) > 1:
        raise SkysiftError(f"{path} holds several splits ({', '.join(parts)}); choose one")
    if split is not None and split not in parts:
        held = "it is not divided into splits" if "" in parts else f"it has {', '.join(parts)}"
        raise SkysiftError(f"{path} has no labelled {split} split; {held}")
    return read_part(parts[split or next(iter(parts))])


def read_part(part: Part, report: Report = refuse) -> Dataset:
    if part.format == BACKGROUND:
        return Dataset(part.folder, tuple(labelled(i.stem, i) for i in part.images), (), part.notes)
    dataset: Dataset = import_module(f"skysift.formats.{_MODULES[part.format]}").read(part, report)
    return dataset
