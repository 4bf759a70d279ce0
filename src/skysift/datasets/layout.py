"""Working out which splits a dataset holds, and which files make up each."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path, PureWindowsPath

from skysift.datasets.reading import Part, read_rows
from skysift.datasets.recognition import document_format, recognise
from skysift.datasets.tree import (
    PROJECT_FILE,
    SPLITS,
    VECTOR_SUFFIXES,
    absolute,
    files_under,
    homes,
    split_named,
    top_of,
    walk,
    with_suffix,
)
from skysift.errors import SkysiftError, some
from skysift.files import read_bytes, read_text
from skysift.imagery.formats import is_image, raster_tables

BACKGROUND = "background"
_KNOWN = (
    "DOTA, YOLO, COCO, Pascal VOC, CVAT, Label Studio, LabelMe, GeoJSON, GeoPackage, Shapefile, "
    "DIOR-R, FAIR1M, HRSC2016, UCAS-AOD, VisDrone, TT100K or Okutama-Action"
)
_PER_IMAGE = (
    "dota",
    "yolo-obb",
    "hrsc2016",
    "voc",
    "ucas-aod",
    "fair1m",
    "labelme-xml",
    "labelme",
    "visdrone",
)
_WITH_SPLITS = ("tt100k", "cvat")
"""Formats in which one file gives each image's split."""
_COMPANION = re.compile(
    r".*\.ya?ml|labelmap\.txt|obj\.(data|names)|notes\.json|(default|train|val|valid|test)\.txt"
)
"""Files that describe the labels of an export, and hold none."""


def find_parts(path: Path, unlabelled: bool = False) -> dict[str, Part]:
    """The labelled splits at `path`, in the order of SPLITS. What is itself one split has the key ''.

    With `unlabelled`, images whose labels are withheld count too, as if they were empty ground.
    """
    path = path.expanduser()
    if not path.exists():
        raise SkysiftError(f"cannot read {path}: no such file or folder")
    project = path.parent if path.name == PROJECT_FILE else path
    if (project / PROJECT_FILE).is_file():
        return {"": import_module("skysift.datasets.formats.review").find_part(project)}
    if not path.is_dir():
        return _from_file(path)
    parts = _from_folder(path, unlabelled)
    if _is_background(parts) and top_of(path) != absolute(path) and not _declared_empty(path):
        return _from_above(path, unlabelled) or parts
    return parts


def _from_file(file: Path) -> dict[str, Part]:
    if file.suffix.lower() in (".yaml", ".yml"):
        return _from_settings(file) or _from_folder(file.parent)
    if file.suffix.lower() == ".zip":
        raise SkysiftError(f"{file} is an archive; unpack it, and give the folder")
    format, labels = recognise([file], file.parent)
    if format is None:
        raise SkysiftError(f"{file} is not a dataset folder or a label file of {_KNOWN}")
    part = Part(format, file.parent, [], labels, homes(file.parent, file))
    if format in _PER_IMAGE:
        return {"": part}
    near = file.parent if split_named(file.parent.name) else top_of(file.parent)
    part = replace(part, images=list(filter(is_image, files_under(near))))
    if format not in _WITH_SPLITS:
        return {"": part}
    return _in_order(import_module(f"skysift.datasets.formats.{format}").divide(part))


def _from_folder(folder: Path, unlabelled: bool = False) -> dict[str, Part]:
    if (settings := _settings_in(folder)) and (parts := _from_settings(settings)):
        return parts
    tree = walk(folder)
    tables = [file for file in tree[folder] if document_format(file) in _WITH_SPLITS]
    if len(tables) == 1 and not _split_in(tables[0]):
        return _from_file(tables[0])
    # Pascal VOC has lists for several tasks, of which Main is detection.
    places = [place for place in tree if place.relative_to(folder).parts[:1] in (("ImageSets",), ("Main",))]
    places.sort(key=lambda place: place.name == "Main")
    lists = {split_named(file.stem): file for place in places for file in with_suffix(tree[place], ".txt")}
    return (
        _from_lists(folder, tree, _in_order(lists)) if any(lists) else _from_names(folder, tree, unlabelled)
    )


def _from_names(folder: Path, tree: dict[Path, list[Path]], unlabelled: bool) -> dict[str, Part]:
    """A file's split is in the name of a folder above it or, if it labels many images, in its own."""
    groups: dict[str, list[Path]] = defaultdict(list)
    image_roots: dict[str, set[Path]] = defaultdict(set)
    for place, files in tree.items():
        steps = place.relative_to(folder).parts
        depth, split = next(((k, s) for k, step in enumerate(steps, 1) if (s := split_named(step))), (0, ""))
        if split:
            groups[split] += files
            if any(map(is_image, files)):
                image_roots[split].add(Path(*steps[:depth]))
        for file in files if not split else ():
            own = _split_in(file)
            groups[own if own and document_format(file) not in (None, "geojson", "labelme") else ""].append(
                file
            )
    loose = groups.pop("", [])
    chosen = _in_order({split: files for split, files in groups.items() if files})
    parts = {split: _part(folder, files, split, loose) for split, files in chosen.items()}
    labelled = {split: part for split, part in parts.items() if part.labels}
    for split in labelled:
        if len(image_roots[split]) > 1:
            raise SkysiftError(
                f"{folder} has several {split} splits ({some(sorted(image_roots[split]))}); give one"
            )
    whole = _part(folder, loose)
    if not labelled and whole.labels and not whole.images and parts:
        raise SkysiftError(f"{whole.labels[0]} belongs to no split; move the labels into each split's folder")
    if not labelled and not whole.labels:
        _check_empty_ground(folder, [file for files in tree.values() for file in files])
        labelled = parts
    if unlabelled and labelled:
        labelled = {split: part for split, part in parts.items() if part.labels or part.images}
    return _noting_the_rest(labelled or {"": whole}, tree)


def _split_in(file: Path) -> str:
    """The split that a word of a name such as instances_train.json stands for, or ''."""
    return next(filter(None, map(split_named, re.split(r"[\W_]", file.stem))), "")


def _part(folder: Path, files: Sequence[Path], split: str = "", loose: Sequence[Path] = ()) -> Part:
    """`loose` files belong to no split, and stand in where this one has no images or no labels."""
    images: list[Path] = []
    others: list[Path] = []
    for file in files:
        (images if is_image(file) else others).append(file)
    format, labels = recognise([*others, *filter(_holds_vectors, with_suffix(images, ".gpkg"))], folder)
    if format is None and not any(map(is_image, loose)) and (shared := with_suffix(loose, *VECTOR_SUFFIXES)):
        format, labels = "geojson", shared
    if not images:
        stems = {file.stem for file in labels}
        images = [f for f in loose if is_image(f) and (format not in _PER_IMAGE or f.stem in stems)]
    near = homes(folder, next(iter(labels or images), folder / "images"))
    settings = next(filter(None, map(_settings_in, near)), None) if format == "yolo-obb" else None
    return Part(format or BACKGROUND, folder, images, labels, near, split, settings=settings)


def _holds_vectors(file: Path) -> bool:
    """Whether a GeoPackage of imagery has layers too. One that cannot be read is an error."""
    from skysift.geo.layers import read_layers

    raster_tables(file)
    try:
        return bool(read_layers(file))
    except SkysiftError:  # GDAL opens it as vectors only if it has some.
        return False


def _from_lists(folder: Path, tree: dict[Path, list[Path]], lists: dict[str, Path]) -> dict[str, Part]:
    """ImageSets/{split}.txt names each split's images, as in Pascal VOC, DIOR-R and HRSC2016."""
    places = [place for place in tree if place.is_relative_to(folder / "FullDataSet")]
    places = places or [place for place in tree if not place.is_relative_to(folder / "ImageSets")]
    whole = _part(folder, [file for place in places for file in tree[place]])
    if whole.format not in _PER_IMAGE:
        raise SkysiftError(f"{folder} has ImageSets but no label file for each image")
    known, parts = {file.stem for file in whole.labels}, {}
    for split, file in lists.items():
        lines = {_listed_stem(row, known): n for n, row in read_rows(file)}
        if missing := [stem for stem in lines if stem not in known]:
            raise SkysiftError(f"{file}, line {lines[missing[0]]}: {missing[0]} has no label file")
        images, labels = ([f for f in files if f.stem in lines] for files in (whole.images, whole.labels))
        parts[split] = replace(whole, images=images, labels=labels, split=split)
    listed = {file for part in parts.values() for file in part.labels}
    if rest := [file for file in whole.labels if file not in listed]:
        note = f"left out label files that ImageSets puts in no split: {some(rest)}"
        parts = {split: replace(part, notes=(note,)) for split, part in parts.items()}
    return parts


def _listed_stem(row: list[str], known: Collection[str]) -> str:
    """A line may hold folders, spaces, an image's ending or further columns."""
    paths = [PureWindowsPath(text) for text in (" ".join(row), row[0])]
    return next((stem for path in paths for stem in (path.name, path.stem) if stem in known), row[0])


def _from_settings(file: Path) -> dict[str, Part]:
    from skysift.datasets.formats import yolo

    return yolo.listed_parts(file)


def _from_above(folder: Path, unlabelled: bool) -> dict[str, Part] | None:
    """The labels of a folder such as `train/images` lie outside it. None if there are none."""
    top, inside = top_of(folder), absolute(folder)
    way_out = f"give that folder, or put an empty classes.txt in {folder} if it is empty ground"
    try:
        parts = _from_folder(top)
    except SkysiftError as error:
        raise SkysiftError(f"{folder} has no labels, but {top} may hold them; {way_out}") from error
    if _is_background(parts):
        return None
    parts = {s: p for s, p in parts.items() if p.images and all(i.is_relative_to(inside) for i in p.images)}
    if not parts and not unlabelled:
        raise SkysiftError(f"{folder} has no labels, unlike the rest of {top}; {way_out}")
    return {"": next(iter(parts.values()))} if len(parts) == 1 else parts


def _settings_in(folder: Path) -> Path | None:
    """YOLO's data.yaml, under whatever name."""
    if (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    files = [
        file for file in sorted(folder.glob("[!.]*.y*ml")) if re.search(rb"(?m)^names *:", read_bytes(file))
    ]
    if len(files) > 1:
        raise SkysiftError(f"{folder} has several dataset files ({some(f.name for f in files)}); give one")
    return files[0] if files else None


def _in_order[T](splits: dict[str, T]) -> dict[str, T]:
    """`trainval` is the train split where there is no other."""
    if "trainval" in splits:
        splits = {"train": splits["trainval"]} | splits
    return {split: splits[split] for split in SPLITS if split in splits} or splits


def _is_background(parts: dict[str, Part]) -> bool:
    return all(part.format == BACKGROUND for part in parts.values())


def _declared_empty(folder: Path) -> bool:
    return (folder / "classes.txt").is_file() and not read_text(folder / "classes.txt").strip()


def _check_empty_ground(folder: Path, files: Sequence[Path]) -> None:
    """Images are empty ground only if nothing near them could be their labels."""
    if not _declared_empty(folder):
        if others := [file.relative_to(folder) for file in files if not is_image(file)]:
            raise SkysiftError(f"{folder} holds {some(others)}, but no labels of {_KNOWN}")
        if (folder / "classes.txt").is_file():
            raise SkysiftError(f"{folder} has a classes.txt but no label files")
    if not any(map(is_image, files)):
        raise SkysiftError(f"{folder} holds no images and no labels")


def _noting_the_rest(parts: dict[str, Part], tree: dict[Path, list[Path]]) -> dict[str, Part]:
    used = {id(file) for part in parts.values() for file in (*part.images, *part.labels)}
    files = (file for place, files in tree.items() if "ImageSets" not in place.parts[-2:] for file in files)
    rest = [file for file in files if id(file) not in used and not _COMPANION.fullmatch(file.name.lower())]
    if not rest:
        return parts
    note = f"left out, as no part of a labelled split: {some(rest)}"
    return {split: replace(part, notes=(note,)) for split, part in parts.items()}
