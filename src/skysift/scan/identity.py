"""Digests that tell whether two scans, at two times or on two machines, are of the same thing."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from skysift.imagery import Raster
from skysift.imagery.inputs import is_url
from skysift.imagery.references import files_of
from skysift.scan.pipeline import Scanner
from skysift.scan.tasks import Job, Task
from skysift.scan.windows import as_array

if TYPE_CHECKING:
    from skysift.geo.area import Area

PACKAGES = ("geometry", "imagery", "nn", "runtime", "scan")
"""The parts of skysift that a task's result depends on."""
SAMPLES, SAMPLE_BYTES = 32, 4096
TAG = 8
"""The length of a short digest, which serves only to say why a record does not fit."""


class RunKey(NamedTuple):
    """What all scenes of a run share."""

    scanner: Scanner
    arithmetic: str
    model: str
    settings: str


@dataclass(frozen=True, eq=False)
class SceneKey:
    """An image or frame, and how it is read."""

    version: str
    raster: Raster
    area: Area | None
    bands: Sequence[int] | None = None
    frames: tuple[int, int | None] | None = None

    @property
    def name(self) -> str:
        return self.raster.scene.name

    @cached_property
    def digest(self) -> str:
        return digest(self.version, of_reading(self.raster, self.area), self.frames)


class RecordKey(NamedTuple):
    """Four tags, and then the digest that decides whether a record fits."""

    model: str
    settings: str
    name: str
    version: str
    task: str

    @classmethod
    def parse(cls, text: str) -> Self:
        model, settings, name, version = (text[k * TAG : (k + 1) * TAG] for k in range(4))
        return cls(model, settings, name, version, text[4 * TAG :])


def digest(*parts: object) -> str:
    """Of plain values: text, bytes, numbers, and lists of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def tag(text: str) -> str:
    return digest(text)[:TAG]


@cache
def of_code() -> str:
    """The source itself, since one version number can stand for many states of it."""
    root = Path(__file__).parent.parent
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes().replace(b"\r", b"") for file in files)).hexdigest()


def of_scanner(scanner: Scanner, arithmetic: str | None = None) -> RunKey:
    """The model and settings. `arithmetic` is that of the engine that runs it, if not the scanner's own.

    The software has no part in it, so that a journal outlives an upgrade. Nor has a setting that is left at
    its default, so that new ones can be added.
    """
    model = scanner.model
    arithmetic = arithmetic or model.engine.arithmetic
    settings = {f.name: value for f in fields(scanner) if (value := getattr(scanner, f.name)) != f.default}
    settings |= {
        "model": None,
        "classes": model.labels_of(scanner.classes).tolist(),
        "min_score": scanner.floor,
    }
    return RunKey(
        scanner, arithmetic, digest(model.fingerprint, arithmetic), digest(sorted(settings.items()))
    )


def of_image(version: str, raster: Raster, area: Area | None, bands: Sequence[int] | None) -> SceneKey:
    """`version` is from `of_version`, and `bands` are those that the user chose."""
    return SceneKey(version, raster, area, bands)


def of_frame(version: str, raster: Raster, area: Area | None, frame: int, previous: int | None) -> SceneKey:
    """`previous` numbers the frame whose boxes the gate keeps, which the result depends on too."""
    return SceneKey(version, raster, area, frames=(frame, previous))


def of_task(run: RunKey, scene: SceneKey, job: Job, task: Task) -> RecordKey:
    number = getattr(job.key, "number", None)
    key = job.key if number is None else number
    view = json.dumps([key, job.view.extent, job.view.labels.tolist(), float(job.view.min_score)])
    work = as_array(task.windows).tolist(), task.scout, task.oan, task.shrink
    whole = digest(run.model, run.settings, scene.digest, view, work)
    return RecordKey(tag(run.model), tag(run.settings), tag(scene.name), tag(scene.version), whole)


def of_reading(raster: Raster, area: Area | None) -> str:
    """How a scene is read."""
    polygons = area and [polygon.wkb for polygon in area.polygons]
    size = raster.pixel_size and [f"{side:.9g}" for side in raster.pixel_size]
    return digest(raster.width, raster.height, size, raster.reading, polygons)


def of_version(source: Path | str) -> str | None:
    """Changes whenever the image does. None where there is no telling."""
    if is_url(source):
        return _of_url(str(source))
    try:
        return of_files(files_of(Path(source)))
    except OSError:
        return None


def of_files(paths: Iterable[Path]) -> str | None:
    """Changes whenever one of the files does. None if one cannot be found.

    A file's time of last status change moves even when its modification time is put back.
    """
    try:
        statuses = [(str(file.resolve()), file.stat()) for file in paths]
    except OSError:
        return None
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses])


def of_copy(source: Path | str) -> str | None:
    """The same for copies of an image on different disks: its files' sizes, and samples of their bytes."""
    if is_url(source):
        return None
    sampled = hashlib.sha256()
    for path in files_of(Path(source)):
        size = path.stat().st_size
        sampled.update(b"%d" % size)
        count = min(SAMPLES, size // SAMPLE_BYTES + 2)
        with path.open("rb", buffering=0) as file:
            for k in range(count):
                file.seek(max(size - SAMPLE_BYTES, 0) * k // (count - 1))
                sampled.update(file.read(SAMPLE_BYTES))
    return sampled.hexdigest()


def _of_url(url: str) -> str | None:
    from skysift.imagery.remote import version_of

    version = version_of(url)
    return version and digest(url, version)
