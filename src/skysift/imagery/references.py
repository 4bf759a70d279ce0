"""The other files that GDAL would open along with a local one, checked before it can."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from skysift.errors import SkysiftError
from skysift.imagery.decoder import damaged
from skysift.imagery.formats import driver_of

MAX_DEPTH = 16
_NAMING = ("sourcefilename", "sourcedataset")


def referenced(path: Path, driver: str) -> dict[Path, str]:
    """The format of each source of a VRT and of each overview and mask file, all of them local images."""
    found: dict[Path, str] = {}
    pending = {path: driver}
    for _ in range(MAX_DEPTH):
        named = {file for parent, kind in pending.items() for file in _named_by(parent, kind)}
        pending = {file: driver_of(file) for file in sorted(named)}
        found |= pending
        if not pending:
            return found
    raise SkysiftError(f"{path} refers to itself, or nests files past the limit of {MAX_DEPTH} deep")


def source_path(vrt: Path, name: str, relative: bool) -> Path:
    return (vrt.resolve().parent if relative else Path.cwd()) / name


def _named_by(path: Path, driver: str) -> Iterator[Path]:
    for ending in (".ovr", ".OVR", ".msk", ".MSK"):
        if (sidecar := path.with_name(path.name + ending)).exists():
            yield sidecar
    if driver == "VRT":
        for name, relative in _vrt_sources(path):
            if "://" in name or name.startswith(("/vsi", "\\\\", "//")):
                raise SkysiftError(f"{path} draws on a source that is not a local file; give its URL itself")
            source = source_path(path, name, relative)
            if not source.exists():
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
