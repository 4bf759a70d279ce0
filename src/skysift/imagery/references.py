"""The other files that GDAL would open along with a local one, checked before it can."""

import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from skysift.errors import SkysiftError
from skysift.imagery.decoder import damaged
from skysift.imagery.formats import driver_of

MAX_DEPTH = 16
_PART_FORMATS = ("GTiff", "VRT", "JP2OpenJPEG", "HFA", "PNG", "JPEG", "WEBP", "BMP")
"""GDAL guesses the format of a part, and could take a file in any other for one that leads elsewhere."""
_NAMING = ("sourcefilename", "sourcedataset")


def referenced(path: Path, driver: str) -> dict[Path, str]:
    """The format of each source of a VRT and of each overview and mask file, all of them local images."""
    found: dict[Path, str] = {}
    pending = {path: driver}
    for _ in range(MAX_DEPTH):
        named = {file for parent, kind in pending.items() for file in _named_by(parent, kind)}
        pending = {file: driver_of(file) for file in sorted(named)}
        for file, kind in pending.items():
            if kind not in _PART_FORMATS:
                raise SkysiftError(f"{path} draws on {file}, which as {kind} is read only on its own")
        found |= pending
        if not pending:
            return found
    raise SkysiftError(f"{path} refers to itself, or nests files past the limit of {MAX_DEPTH} deep")


def files_of(path: Path) -> list[Path]:
    """Every file that has a say in an image's pixels, or in its place on the map."""
    images = [path, *referenced(path, driver_of(path))]
    endings = (".aux.xml", ".aux", ".hdr", ".ige")
    beside = (
        image.with_name(base + end)
        for image in images
        for end in endings
        for base in (image.name, image.stem)
    )
    crs = path.with_suffix(".prj"), path.with_suffix(".PRJ")
    return list(dict.fromkeys([*images, *filter(exists, (*beside, *crs)), *placing_files(path)]))


def placing_files(path: Path) -> list[Path]:
    """The world files beside an image, and GDAL's own metadata file."""
    ending = path.suffix[1:]
    endings = (f"{ending[:1]}{ending[-1:]}w", f"{ending}w", "wld")
    names = {f"{path.stem}.{case(ending)}" for ending in endings for case in (str, str.lower, str.upper)}
    return list(filter(exists, map(path.with_name, (*sorted(names), f"{path.name}.aux.xml"))))


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, False for a name that is too long, as a sidecar's may be."""
    return os.path.exists(path)  # noqa: PTH110


def source_path(vrt: Path, name: str, relative: bool) -> Path:
    return (vrt.resolve().parent if relative else Path.cwd()) / name


def _named_by(path: Path, driver: str) -> Iterator[Path]:
    for ending in (".ovr", ".OVR", ".msk", ".MSK"):
        if exists(sidecar := path.with_name(path.name + ending)):
            yield sidecar
    if driver == "VRT":
        for name, relative in _vrt_sources(path):
            if "://" in name or name.startswith(("/vsi", "\\\\", "//")):
                raise SkysiftError(f"{path} draws on a source that is not a local file; give its URL itself")
            source = source_path(path, name, relative)
            if not exists(source):
                raise SkysiftError(f"{path} draws on {name}, which is missing")
            yield source


def _vrt_sources(path: Path) -> Iterator[tuple[str, bool]]:
    """Each source's name, and whether it is relative. GDAL ignores case, and takes attributes too."""
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "<!ENTITY" in text:
        raise SkysiftError(f"{path} declares XML entities; the limit in a VRT is none")
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, UnicodeError) as error:
        raise damaged(str(path), error) from error
    for element in root.iter():
        attributes = {key.lower(): value for key, value in element.items()}
        if element.tag.rpartition("}")[2].lower() in _NAMING:
            yield (element.text or "").strip(), attributes.get("relativetovrt", "0") != "0"
        yield from ((attributes[key], False) for key in _NAMING if key in attributes)
