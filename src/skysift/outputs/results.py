"""Writing detections in the format that a path's ending asks for, and checking that beforehand."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from skysift.datasets.formats import task_files
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.files import check_writable
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs import gis
from skysift.outputs.features import georeferenced
from skysift.outputs.geojson import write_geojson
from skysift.outputs.kml import write_kml
from skysift.outputs.table import write_csv

FORMATS = {"dota": 1, "dota-task2": 2}
"""The formats that no ending picks, with their DOTA task."""

_WRITERS: dict[str, Callable[[Sequence[Detections], Path], None]] = {
    ".geojson": write_geojson,
    ".gpkg": gis.write_gis,
    ".shp": gis.write_gis,
    ".kml": write_kml,
    ".csv": write_csv,
}
_IN_OWN_CRS = (".gpkg", ".shp")
_IN_DEGREES = (".geojson", ".kml")


def write_results(found: Sequence[Detections], path: Path | str, format: str | None = None) -> None:
    """Write the detections of any number of scenes to one place. A failure leaves no partial file.

    The ending picks the format, in any letter case. With a `format` from `FORMATS`, `path` is a folder of
    task files or a `.zip` of them; a `.zip` without a `format` holds Task 1.
    """
    path = Path(path)
    check_output(path, format, [each.scene for each in found])
    if task := _task(path, format):
        task_files.write_task_files(task_files.pool(found), path, task)
    else:
        _WRITERS[path.suffix.lower()](found, path)


def check_output(
    path: Path | str,
    format: str | None,
    scenes: Sequence[Scene],
    *,
    inputs: Sequence[Path | str] = (),
    also: Sequence[str] = (),
) -> None:
    """Refuse, before a scan of `scenes`, an output that could not be written after it or would do harm.

    `inputs` are further files that the run reads. `also` lists endings, such as ".png", that the caller
    writes by other means: they are accepted, and checked like the rest.
    """
    path = Path(path)
    ending, task = path.suffix.lower(), _task(path, format)
    if task and ending in (*_WRITERS, *also):
        raise SkysiftError(f"--format {format} writes a folder or a .zip, not a {ending} file such as {path}")
    if not task and ending not in (*_WRITERS, *also):
        raise SkysiftError(
            f"cannot tell the format of {path} from its ending: use {', '.join([*_WRITERS, '.zip', *also])}, "
            "or --format dota for a folder"
        )
    check_writable(path, folder=bool(task) and not task_files.is_zip(path))
    sources = [Path(source) for source in (*(scene.path for scene in scenes), *inputs) if source is not None]
    for target in [path, *gis.sidecars(path)] if ending in _IN_OWN_CRS else [path]:
        if target.is_file() and any(source.exists() and source.samefile(target) for source in sources):
            raise SkysiftError(
                f"{target} is an input, which an output must not overwrite: choose another name"
            )
    if task:
        task_files.check_ids((scene.name for scene in scenes), task_files.image_id)
    elif ending in _WRITERS:
        for scene in scenes:
            _check_place(scene, ending)
        if ending in _IN_OWN_CRS:
            gis.check_gis(path, scenes)


def _task(path: Path, format: str | None) -> int | None:
    if format is None:
        return 1 if task_files.is_zip(path) else None
    if format.lower() not in FORMATS:
        raise SkysiftError(
            f"unknown format {format!r}: choose from {', '.join(FORMATS)}, or let the ending pick one"
        )
    return FORMATS[format.lower()]


def _check_place(scene: Scene, ending: str) -> None:
    if ending != ".csv" and not georeferenced(scene):
        raise SkysiftError(
            f"{scene.name} is not georeferenced, so it has no place in a {ending} file: "
            "write .csv for pixel coordinates"
        )
    if georef.on_earth(scene):  # Coordinates that do not fit their CRS fail here rather than after the scan.
        georef.to_lonlat(scene, np.array([scene.width, scene.height]) / 2)
    elif ending in _IN_DEGREES:
        raise SkysiftError(
            f"{scene.name} has a local CRS, without longitude and latitude: write .gpkg or .csv"
        )
