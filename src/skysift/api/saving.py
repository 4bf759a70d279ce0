"""Saving detections as a table, a map layer, a picture or a page, and reading them back."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skysift.api.sinks import TaskFormat, check_outputs, choose_outputs, writing
from skysift.detections import Detections, Provenance, Results, aligned
from skysift.errors import SkysiftError
from skysift.files import Guard
from skysift.imagery import Raster, open_raster
from skysift.imagery.references import files_of
from skysift.stream.parts import Picture, Result, Run


def save(
    found: Detections | Iterable[Detections],
    path: str | Path,
    format: TaskFormat | None = None,
    *,
    image: Any = None,
    overwrite: bool = False,
) -> None:
    """Write detections, a row for each box, in the format that the ending of `path` names.

    Args:
        found: The detections of one image, or of several images or frames.
        path: With several images, each one's picture has the image's name added to this one.
        format: DOTA task files, for a folder or a zip.
        image: For a picture or a page of detections that came from an array, that array.
        overwrite: Replace an existing file even if skysift did not write it.
    """
    found = aligned([found] if isinstance(found, Detections) else list(found))
    if image is not None and len(found) > 1:
        raise SkysiftError("image= is one image, and these detections are of several: save each on its own")
    firsts = {(each.scene.name, each.scene.frame is None and k): each.scene for k, each in enumerate(found)}
    run = Run(list(firsts.values()), Provenance.of(found), sightings=True, overwrite=overwrite)
    classes = tuple(dict.fromkeys(name for each in found for name in each.classes))
    outputs = choose_outputs([Path(path)], format, classes)
    check_outputs(outputs, run.scenes, Guard(_files_read(run, image), overwrite))
    with writing(outputs, run) as add:
        for each, best in zip(found, _first_sightings(found), strict=True):
            add(Result(each, Picture(each.scene, partial(_open, each, image)), best))


def read(path: str | Path) -> Results:
    """Read a GeoPackage, GeoJSON, Shapefile or CSV file that skysift wrote: a `Detections` for each image.

    From a CSV file, boxes are in their images' pixels, and what places them is in `columns`. From a map
    format they are on the map: in their images' pixels where the file records the transforms, and otherwise,
    as for drone photos, in metres east and south.
    """
    from skysift.outputs.reading import read_results

    return Results(read_results(Path(path)))


def _first_sightings(found: Sequence[Detections]) -> Iterator[np.ndarray | None]:
    """An object that was seen several times counts once."""
    known: set[tuple[str | None, int]] = set()
    for each in found:
        if not {"id", "seen"} <= set(each.columns):
            yield None
            continue
        video = None if each.scene.frame is None else each.scene.name
        keys = [(video, number) for number in each.columns["id"].tolist()]
        again = np.array([key in known for key in keys], bool) & (each.columns["seen"] > 1)
        known.update(keys)
        yield ~again


def _files_read(run: Run, image: Any) -> Iterator[Path]:
    for path in (*(scene.path for scene in run.scenes), image):
        if isinstance(path, str | Path) and Path(path).is_file():
            yield Path(path)
            if not any(scene.frame is not None for scene in run.scenes):
                yield from files_of(Path(path))


def _open(found: Detections, image: Any) -> Raster:
    if found.scene.frame is not None:
        raise SkysiftError("a video's frames keep no pixels: give detect_video this file as output=")
    if image is None and found.scene.path is None:
        raise SkysiftError("these detections came from no file: pass the image to draw on as image=")
    if image is None and found.open_image:
        return found.open_image()
    bands = found.report.bands if found.report else None
    return open_raster(found.scene.path if image is None else image, bands=bands)
