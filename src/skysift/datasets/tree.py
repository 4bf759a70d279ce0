"""The files under a dataset's folder, and what the folders' names say about them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from skysift.errors import SkysiftError
from skysift.imagery import is_image
from skysift.imagery.marks import is_marked

SPLITS = ("train", "calib", "val", "test")
VECTOR_SUFFIXES = (".geojson", ".gpkg", ".shp")
PROJECT_FILE = "skysift-review.gpkg"
"""In the folder of a project of `skysift review`."""
LABEL_FOLDER = re.compile(r"labeltxt.*|labelxmls?|labels?|annotations?|annfiles", re.IGNORECASE)
IMAGE_FOLDER = re.compile(r"(all|jpeg)?images?|imgs?", re.IGNORECASE)

_SPLIT = re.compile(
    r"(?:obj_|visdrone\d*-(?:det|vid|mot)-(?!test-challenge))?(trainval|train|calib|val|test)"
    r"(ing|ration|id|idation)?([-_ ]?(set|setframes|dev|challenge))?\d{0,4}"
    r"(_data)?"
)
_SKIPPED_FOLDER = re.compile(r"\..*|__macosx|dota.*_hbb|.*task2_gt|segmentation(s|class|object)|landmask")
"""Hidden folders, and those in which DOTA, HRSC2016 and Pascal VOC repeat their labels in another form."""
_SKIPPED_FILE = re.compile(
    r"\..*|(readme|licen[cs]e|copying)\b.*|classes\.txt|gsd\.csv|thumbs\.db|desktop\.ini"
    r"|.*\.(aux\.xml|tiff?\.xml|md|pdf|ovr|msk|prj|wld|tfw|jgw|pgw|j2w|bpw|wpw|(tiff?|jpe?g|png|bmp|jp2|webp)w"
    r"|qgz|qgs|qml|qmd|cache|gpkg-wal|gpkg-shm|dbf|shx|cpg|qix|hdr|rrd|ige|aux|jfw)"
)
"""Files that hold no labels of their own."""


def split_named(name: str) -> str:
    """The split that a name such as `valid` or `train2017` stands for, which may be `trainval`; or ''."""
    match = _SPLIT.fullmatch(name.lower())
    return match[1] if match else ""


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.name.lower().endswith(suffixes)]


def walk(folder: Path) -> dict[Path, list[Path]]:
    """The files that may be images or labels, by folder. Links are followed, except round in a circle.

    The annotated pictures that skysift wrote are neither.
    """

    def stop(error: OSError) -> None:
        raise SkysiftError(f"cannot read {error.filename}: {error.strerror}")

    tree: dict[Path, list[Path]] = {}
    real: dict[Path, Path] = {}
    for place, folders, names in os.walk(folder, onerror=stop, followlinks=True):
        here = Path(place)
        real[here] = here.resolve()
        if any(real.get(above) == real[here] for above in here.parents):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not _SKIPPED_FOLDER.fullmatch(name.lower()))
        if "Oriented Bounding Boxes" in folders:  # DIOR-R comes with DIOR's upright labels.
            folders[:] = [name for name in folders if name != "Horizontal Bounding Boxes"]
        files = (here / name for name in sorted(names) if not _SKIPPED_FILE.fullmatch(name.lower()))
        tree[here] = [file for file in files if not (is_image(file) and is_marked(file))]
    return tree


def files_under(folder: Path) -> list[Path]:
    return [file for files in walk(folder).values() for file in files]


def absolute(path: Path) -> Path:
    """`path` from the root and without `..`, but with its links kept: their names describe the layout."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def top_of(folder: Path) -> Path:
    """The dataset's own folder, given one within it such as `train/images` or `labels/val`."""
    top = absolute(folder)
    while split_named(top.name) or LABEL_FOLDER.fullmatch(top.name) or IMAGE_FOLDER.fullmatch(top.name):
        top = top.parent
    return top


def homes(folder: Path, file: Path) -> list[Path]:
    """The folders from `file` up to the top of the dataset that `folder` belongs to."""
    top = top_of(folder)
    return [above for above in absolute(file).parents if above.is_relative_to(top)]
