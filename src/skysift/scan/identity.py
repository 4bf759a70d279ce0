"""Digests that tell whether two scans, at two times or on two machines, are of the same thing."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from skysift.imagery import Raster
from skysift.imagery.formats import driver_of
from skysift.imagery.inputs import is_url
from skysift.imagery.references import referenced
from skysift.scan.pipeline import Scanner

if TYPE_CHECKING:
    from skysift.geo.area import Area

PACKAGES = ("geometry", "imagery", "nn", "runtime", "scan")
"""The parts of skysift that a task's answer depends on."""
SAMPLES, SAMPLE_BYTES = 32, 4096


def digest(*parts: object) -> str:
    """Of plain values: text, bytes, numbers, and lists of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


@cache
def of_code() -> str:
    """The source itself, since one version number can stand for many states of it."""
    root = Path(__file__).parent.parent
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes().replace(b"\r", b"") for file in files)).hexdigest()


def of_scanner(scanner: Scanner, engine: str | None = None) -> str:
    """The model and settings. `engine` names what runs the model, if that is not the scanner's.

    The software has no part in it, so that a journal outlives an upgrade.
    """
    model = scanner.model
    settings = model.labels_of(scanner.classes).tolist(), scanner.floor, scanner.gate, scanner.scales
    engine = engine or type(model.engine).__name__
    return digest(model.fingerprint, engine, settings)


def of_reading(raster: Raster, area: "Area | None") -> str:
    """How a scene is read. The notes state its stretch and any guess at its bands."""
    polygons = area and [polygon.wkb for polygon in area.polygons]
    size = raster.pixel_size and [f"{side:.9g}" for side in raster.pixel_size]
    return digest(raster.width, raster.height, size, raster.notes, polygons)


def of_version(source: Path | str) -> str | None:
    """Changes whenever the image does. None where there is no telling.

    A file's time of last status change moves even when its modification time is put back.
    """
    if is_url(source):
        return _of_url(str(source))
    try:
        statuses = [(str(file.resolve()), file.stat()) for file in _files(Path(source))]
    except OSError:
        return None
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses])


def of_copy(source: Path | str) -> str | None:
    """The same for copies of an image on different disks: its files' sizes, and samples of their bytes."""
    if is_url(source):
        return None
    sampled = hashlib.sha256()
    for path in _files(Path(source)):
        size = path.stat().st_size
        sampled.update(b"%d" % size)
        count = min(SAMPLES, size // SAMPLE_BYTES + 2)
        with path.open("rb", buffering=0) as file:
            for k in range(count):
                file.seek(max(size - SAMPLE_BYTES, 0) * k // (count - 1))
                sampled.update(file.read(SAMPLE_BYTES))
    return sampled.hexdigest()


def _files(path: Path) -> list[Path]:
    """Every file that has a say in the image's pixels."""
    images = [path, *referenced(path, driver_of(path))]
    sidecars = (
        sidecar
        for image in images
        for sidecar in (Path(f"{image}.aux.xml"), Path(f"{image}.aux"), image.with_suffix(".aux"))
    )
    return [*images, *(sidecar for sidecar in sidecars if sidecar.is_file())]


def _of_url(url: str) -> str | None:
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    try:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        # A URL that is signed for GET refuses HEAD.
        request = Request(parts._replace(netloc=host).geturl(), headers={"Range": "bytes=0-0"})
        if login:
            secret = base64.b64encode(unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {secret}")
        with urlopen(request, timeout=20) as reply:
            tag, changed, size = (reply.headers[name] for name in ("ETag", "Last-Modified", "Content-Range"))
    except (OSError, HTTPException, ValueError):
        return None
    return digest(request.full_url, tag, changed, size) if tag or changed else None
