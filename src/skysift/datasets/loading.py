"""Reading a dataset in any supported format."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from skysift.datasets.labels import Dataset, labelled
from skysift.datasets.layout import BACKGROUND, find_parts
from skysift.datasets.reading import Part, Report, image_names, refuse
from skysift.datasets.renaming import Rename, check_renamed, renamed
from skysift.errors import SkysiftError

_MODULES = {
    "dota": "dota",
    "yolo-obb": "yolo",
    "coco": "coco",
    "geojson": "vector",
    "hrsc2016": "hrsc",
    "voc": "voc",
    "cvat": "cvat",
    "label-studio": "label_studio",
    "labelme": "labelme",
    "labelme-xml": "labelme_xml",
    "fair1m": "fair1m",
    "visdrone": "visdrone",
    "ucas-aod": "ucas_aod",
    "tt100k": "tt100k",
    "okutama": "okutama",
    "review": "review",
}
"""The module that reads each format. It is imported on first use, with the libraries that it needs."""


def splits(path: Path | str) -> tuple[str, ...]:
    """Which of train, calib, val and test the dataset holds; none if it is itself one split."""
    return tuple(filter(None, find_parts(Path(path))))


def read_dataset(
    path: Path | str, split: str | None = None, *, class_field: str | None = None, rename: Rename = None
) -> Dataset:
    """One split of the dataset at `path`, whose format is recognised from its layout.

    `split` may be left out where there is only one. `class_field` is the attribute that holds the class in
    a GIS layer. Names in `rename` that the split lacks are passed over; `check_renamed` refuses them.
    """
    parts = find_parts(Path(path))
    if split is None and len(parts) > 1:
        raise SkysiftError(f"{path} holds several splits ({', '.join(parts)}); choose one")
    if split is not None and split not in parts:
        held = "it is not divided into splits" if "" in parts else f"it has {', '.join(parts)}"
        raise SkysiftError(f"{path} has no labelled {split} split; {held}")
    return read_part(parts[split or next(iter(parts))], refuse, class_field, rename)


def read_splits(
    path: Path | str, unlabelled: bool = False, *, class_field: str | None = None, rename: Rename = None
) -> dict[str, Dataset]:
    """Every split by name; '' for a dataset that has none.

    With `unlabelled`, a split whose labels are withheld, such as DOTA's test split, comes without classes.
    """
    parts = find_parts(Path(path), unlabelled)
    datasets = {split: read_part(part, refuse, class_field, rename) for split, part in parts.items()}
    check_renamed(rename, datasets.values())
    return datasets


def dataset_files(path: Path | str) -> Iterator[Path]:
    """The images and labels of every split, and the files that describe them."""
    for part in find_parts(Path(path)).values():
        yield from (*part.images, *part.labels)
        yield from filter(None, (part.settings, *map(part.beside, ("classes.txt", "obj.names", "gsd.csv"))))


def format_module(format: str) -> ModuleType:
    return import_module(f"skysift.datasets.formats.{_MODULES[format]}")


def read_part(part: Part, report: Report, class_field: str | None, rename: Rename) -> Dataset:
    if part.format == BACKGROUND:
        images = tuple(labelled(name, image) for image, name in image_names(part.images).items())
        return Dataset(part.folder, images, (), part.notes)
    if class_field and part.format != "geojson":
        part = replace(
            part, notes=(*part.notes, f"--class-field is for GIS layers, and these labels are {part.format}")
        )
    return renamed(format_module(part.format).read(replace(part, class_field=class_field), report), rename)
