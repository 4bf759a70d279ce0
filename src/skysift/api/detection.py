"""Finding objects in images and videos."""

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from skysift.api import inputs as plans
from skysift.api.running import NothingScanned, Pipeline
from skysift.api.settings import Paths, Settings, as_list
from skysift.api.sinks import TaskFormat
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.imagery.inputs import find_inputs, is_url
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.loading import Device, ModelLike
from skysift.scan.coordinator import Progress
from skysift.scan.pipeline import Gate


class Scan(Iterator[Detections]):
    """The detections of a run, picture by picture. Pictures are scanned as they are asked for."""

    def __init__(self, pipeline: Pipeline, every_sighting: bool) -> None:
        self._run, self._found = pipeline.run, _found(pipeline, every_sighting)

    def __next__(self) -> Detections:
        return next(self._found)

    def close(self) -> None:
        """Stop early. No unfinished output is left, and a journal is kept."""
        self._found.close()

    def summary(self) -> dict[str, Any]:
        """What `--stats` writes: counts of distinct objects, notes and failures. It is whole at the end."""
        return self._run.summary()


def detect(
    source: Any,
    *,
    model: ModelLike = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: Gate = "scout",
    device: Device = "auto",
    scales: Sequence[float] | None = None,
    zoom: bool = True,
    model_gsd: float | None = None,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    ground_height: float | None = None,
    crs: Any = None,
    transform: Any = None,
    aoi: Any = None,
    save_model: str | Path | None = None,
    journal: str | Path | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Detections:
    """Find the objects in one image. Bad input raises `SkysiftError`.

    Args:
        source: A path, a URL, an open rasterio dataset, a PIL image or an RGB array.
        model: What `load` takes, or what it returned, which saves loading it again.
        classes: Look for these only, which is faster.
        min_score: The lowest score to report, from 0.01 to 1. By default, the model's own.
        gate: What decides where the detector looks. "off" looks everywhere. For an export or a function,
            "imagenet" learns the gate without anything that was trained on DOTA.
        device: Where the model runs, and in which precision.
        scales: Multiples of the usual size to scan at, such as (0.5, 1, 1.5). Their boxes are pooled.
        zoom: Look at each class at the zoom that suits it, and judge boxes by their size on the ground.
        model_gsd: The metres per pixel that the model was trained at, for one that does not record them.
        bands: The red, green and blue bands, counted from 1.
        gsd: Metres per pixel, in place of what the file says.
        ground_height: For drone imagery, the metres by which the ground lies above the take-off point.
        crs: With `transform`, places an array or a PIL image on the map.
        transform: The affine transform from its pixels to `crs`, as rasterio has it.
        aoi: Polygons to count inside: a vector file, a GeoDataFrame, a GeoSeries or a shapely geometry.
        save_model: A new folder for an export or a function, with the gate that this scan learns for it.
        journal: A file that lets the same call carry on after an interruption. It is deleted at the end.
        cluster: "local", "auto" or a Ray cluster's HOST:PORT.
        progress: Called with the name of a step of the scan, its tasks done, and its number of tasks.
    """
    settings = Settings.among(locals())
    if (journal is not None or cluster is not None) and not isinstance(source, str | PathLike):
        raise SkysiftError("journal= and cluster= need the image's path or URL")
    pipeline = Pipeline(plans.for_images([(None, source)], settings), settings)
    [found] = Scan(pipeline, every_sighting=False)
    return found


def detect_each(
    inputs: Paths,
    *,
    model: ModelLike = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: Gate = "scout",
    device: Device = "auto",
    scales: Sequence[float] | None = None,
    zoom: bool = True,
    model_gsd: float | None = None,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    ground_height: float | None = None,
    aoi: Any = None,
    sightings: bool = False,
    output: Paths = (),
    format: TaskFormat | None = None,
    stats: str | Path | None = None,
    overwrite: bool = False,
    save_model: str | Path | None = None,
    journal: str | Path | None = None,
    cluster: str | None = None,
    on_error: Callable[[SkysiftError], None] | None = None,
) -> Scan:
    """Find the objects in some images and folders, and yield a `Detections` for each image, in order.

    An object that several images show comes once, with the image that shows it best. The settings that are
    not described here are those of `detect`.

    Args:
        inputs: Files, folders, wildcards and URLs.
        sightings: Give every sighting instead. Those of one object share their `id`.
        output: Files to write, as `-o` names them. They appear once the last image has been taken.
        format: DOTA task files, for an output that is a folder or a zip.
        stats: A JSON file for the summary.
        overwrite: Replace existing files even if skysift did not write them.
        on_error: Gets the error of each bad image, and the run carries on. Without it, the error is raised.
    """
    settings = Settings.among(locals())
    plan = plans.only_images(find_inputs(as_list(inputs)), settings, "skysift.detect_video scans those")
    for note in plan.notes:
        warnings.warn(note, stacklevel=2)
    return Scan(Pipeline(plan, settings), sightings)


def detect_video(
    source: Paths,
    *,
    model: ModelLike = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: Gate = "scout",
    device: Device = "auto",
    scales: Sequence[float] | None = None,
    zoom: bool = True,
    model_gsd: float | None = None,
    gsd: float | None = None,
    ground_height: float | None = None,
    aoi: Any = None,
    every: int | None = None,
    track: bool = True,
    lines: Any = None,
    sightings: bool = False,
    marked: str | Path | None = None,
    output: Paths = (),
    stats: str | Path | None = None,
    overwrite: bool = False,
    save_model: str | Path | None = None,
    journal: str | Path | None = None,
    on_error: Callable[[SkysiftError], None] | None = None,
) -> Scan:
    """Find and track the objects in a video, and yield a `Detections` for each frame, empty ones too.

    `scene.frame` and `scene.time` say which frame, and the column `id` which object. A truncated or damaged
    video raises `SkysiftError` after the frames that it has. The settings that are not described here are
    those of `detect_each`.

    Args:
        source: A video file, or several files and folders.
        every: Scan frames 0, `every` and so on in full, and give only those. By default every frame is given,
            but only ground that is new or has changed is scanned, a few times a second.
        track: With tracking, a video's frames come once all of it has been scanned. Without, each comes as
            soon as it is scanned, and every box counts as an object.
        lines: Lines to count crossings of, in any form that `aoi` takes.
        sightings: Give map outputs a row for each frame and box, rather than for each object.
        marked: An .mp4 file to draw the objects in.
    """
    settings = Settings.among(locals())
    if marked is not None:
        if Path(marked).suffix.lower() != ".mp4":
            raise SkysiftError(f"the marked video's name must end in .mp4, unlike {marked}")
        settings = replace(settings, output=[*as_list(output), marked])
    if isinstance(source, str | Path) and (is_url(source) or Path(source).is_file()):
        return Scan(Pipeline(plans.for_videos([(None, source)], settings), settings), True)
    if not (found := find_inputs(as_list(source))).videos:
        raise SkysiftError(f"there is no video in {source}")
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    return Scan(Pipeline(plans.for_videos(found.videos, settings, found.notes), settings), True)


def _found(pipeline: Pipeline, every_sighting: bool) -> Generator[Detections]:
    with suppress(NothingScanned), closing(pipeline.results()) as results:
        for result in results:
            yield result.found if every_sighting else result.objects
