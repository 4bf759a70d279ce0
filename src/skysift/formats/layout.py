"""Working out, from a folder's files, which splits it holds and in which format."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from skysift.errors import SkysiftError
from skysift.formats.reading import Part, number, read_bytes, read_text, some
from skysift.imagery import IMAGE_SUFFIXES

SPLITS = ("train", "calib", "val", "test")
VECTOR_SUFFIXES = (".geojson", ".gpkg", ".shp")
BACKGROUND = "background"

_SPLIT = re.compile(
    r"(trainval|train|calib|val|test)(?:ing|ration|id|idation)?(?:[-_ ]?set(?:frames)?|[-_]dev|[-_]challenge)?\d{0,4}"
)
_IMAGE_FOLDERS = {"images", "allimages", "jpegimages"}
_LABEL_FOLDER = re.compile(r"labeltxt.*|labels?|annotations?|annfiles")
_COPY_FOLDER = re.compile(r"\..*|__macosx|.*_hbb|.*task2.*|segmentations|landmask")
"""Folders of hidden files, and those in which DOTA and HRSC2016 repeat their labels in another form."""
_HARMLESS = re.compile(
    r"(readme|licen[cs]e|copying)\b.*|classes\.txt|gsd\.csv|thumbs\.db|desktop\.ini"
    r"|.*\.(aux\.xml|tiff?\.xml|md|pdf|ovr|msk|prj|wld|tfw|jgw|pgw|j2w|bpw|\w{3,4}w|qgz|qgs|qml|qmd|cache"
    r"|gpkg-wal|gpkg-shm|dbf|shx|cpg|qix)"
)
"""Files that hold no labels of their own."""


def split_named(name: str) -> str | None:
    """The split that a folder such as `valid` or `train2017` stands for; it may be `trainval`."""
    match = _SPLIT.fullmatch(name.lower())
    return match[1] if match else None


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def walk(folder: Path) -> dict[Path, list[Path]]:
    """The files that may be images or labels, by folder. Links are followed, to each folder once."""

    def stop(error: OSError) -> None:
        raise SkysiftError(f"cannot read {error.filename}: {error.strerror}")

    tree, seen = {}, set()
    for place, folders, names in os.walk(folder, onerror=stop, followlinks=True):
        here = Path(place)
        if (real := here.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _COPY_FOLDER.fullmatch(name.lower()))
        tree[here] = [here / n for n in sorted(names) if n[0] != "." and not _HARMLESS.fullmatch(n.lower())]
    return tree


def find_parts(path: Path) -> dict[str, Part]:
    """The labelled splits at `path`, in the order of SPLITS. A folder that is one split has the key ''."""
    if not path.exists():
        raise SkysiftError(f"cannot read {path}: no such file or folder")
    tree = walk(path)
    parts = _from_folders(path, tree)
    return parts


def _from_folders(root: Path, tree: dict[Path, list[Path]]) -> dict[str, Part]:
    """Each file belongs to the split that a folder above it is named after."""
    groups: dict[str, list[Path]] = defaultdict(list)
    for folder, files in tree.items():
        split = next(filter(None, map(split_named, folder.relative_to(root).parts)), "")
        groups[split] += files
    loose = groups.pop("", [])
    if not any(groups.values()):
        return {"": _part(root, loose)}
    return {split: _part(root, groups[split], split) for split in SPLITS if groups[split]}


def _part(root: Path, files: Sequence[Path], split: str = "") -> Part:
    images = [file for file in files if is_image(file)]
    others = [file for file in files if not is_image(file)]
    if not files or any(file.suffix.lower() != ".txt" for file in others):
        raise SkysiftError(f"{root} holds no dataset in a known format")
    return Part("dota" if others else BACKGROUND, root, images, others, homes(root, others), split)


def homes(root: Path, labels: Sequence[Path]) -> list[Path]:
    """The folders from the first label file up to the top of the dataset, which may lie above `root`."""
    top = Path(os.path.abspath(root))  # noqa: PTH100
    while split_named(top.name) or _LABEL_FOLDER.fullmatch(top.name.lower()):
        top = top.parent
    start = Path(os.path.abspath(labels[0] if labels else root / "_"))  # noqa: PTH100
    return [folder for folder in start.parents if folder.is_relative_to(top)]
