"""Finding objects in images."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from skysift.api.batch import Batch
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.imagery.inputs import find_images, find_videos, is_url
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.loading import ModelLike, check_device, load, on_cpu
from skysift.runtime.model import Model
from skysift.scan.gates import Progress
from skysift.scan.pipeline import Scanner


def detect(
    source: Any,
    *,
    model: ModelLike = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: str = "scout",
    device: str = "auto",
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    aoi: str | Path | None = None,
    scales: Sequence[float] | None = None,
    journal: str | Path | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Detections:
    """The objects in one image: a path, a URL, an open rasterio dataset or an RGB array.

    `model` is what `load` takes, or what it returned, which saves loading it again. `bands` names the red,
    green and blue bands, from 1. `gsd` gives or overrides the metres per pixel. `aoi` is a vector file of
    polygons to scan inside. `scales`, such as (0.5, 1, 1.5), are sizes to scan at, whose boxes are pooled.
    `journal` names a file that lets the same call carry on after an interruption; it is deleted when the
    call returns. `cluster` is "local", "auto" or a Ray cluster's HOST:PORT. Bad input raises `SkysiftError`.
    """
    if (journal is not None or cluster is not None) and not isinstance(source, str | PathLike):
        raise SkysiftError("journal= and cluster= need the image's path or URL")
    batch = Batch(scanner(model, classes, min_score, gate, device, scales, cluster), bands, gsd, aoi)
    _check_journal(journal, batch)
    with batch.equipped(journal, cluster, device):
        return batch.scan(source, None, progress)


def detect_each(
    inputs: str | Path | Sequence[str | Path],
    *,
    model: ModelLike = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: str = "scout",
    device: str = "auto",
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    aoi: str | Path | None = None,
    scales: Sequence[float] | None = None,
    journal: str | Path | None = None,
    cluster: str | None = None,
    on_error: Callable[[SkysiftError], None] | None = None,
) -> Iterator[Detections]:
    """`detect` on each image of some files and folders, in order.

    A bad image raises `SkysiftError`, unless there is an `on_error` to hand it to and carry on. A journal is
    deleted once the iterator is exhausted; a resumed run yields every image again.
    """
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    batch = Batch(
        scanner(model, classes, min_score, gate, device, scales, cluster), bands, gsd, aoi, on_error
    )
    _check_journal(journal, batch)
    if videos := find_videos([item for item in inputs if not is_url(item) and Path(item).is_dir()]):
        message = f"left out {len(videos)} video(s), such as {videos[0][1]}: skysift.detect_video scans those"
        warnings.warn(message, stacklevel=2)
    scenes = batch.check(find_images(inputs))

    def scanned() -> Iterator[Detections]:
        with batch.equipped(journal, cluster, device):
            yield from batch.scan_all(scenes)

    return scanned()


def scanner(
    model: ModelLike,
    classes: str | Sequence[str] | None,
    min_score: float | None,
    gate: str,
    device: str,
    scales: Sequence[float] | None = None,
    cluster: str | None = None,
) -> Scanner:
    """With a `cluster`, `device` is for its workers, and this process leaves the GPU to them."""
    if isinstance(classes, str):
        classes = [name for name in classes.split(",") if name.strip()]
    check_device(device)
    model = model if isinstance(model, Model) else load(model, device if cluster is None else on_cpu(device))
    return Scanner(model, classes, min_score, gate, (1,) if scales is None else scales)


def _check_journal(journal: str | Path | None, batch: Batch) -> None:
    if journal is not None and batch.scanner.model.fingerprint is None:
        raise SkysiftError("journal= needs a model from files: nothing tells whether a function has changed")
