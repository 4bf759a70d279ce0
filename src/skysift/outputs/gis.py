"""Detections as a GeoPackage or a Shapefile, in the scene's own CRS."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.files import atomic
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs import features

LAYER = "detections"


def write_gis(found: Sequence[Detections], path: Path) -> None:
    """Write one polygon per box. The scenes share one CRS: see `check_gis`."""
    import pyogrio.errors
    import pyogrio.raw

    empty = [np.zeros(0, object)] * (1 + len(features.TEXTS)) + [np.zeros(0)] * len(features.NUMBERS)
    parts = [empty]
    for chunk in features.chunks(found):
        polygons = _wkb(features.rings(georef.to_map(chunk.scene, chunk.corners)))
        parts.append([polygons, *features.texts(chunk, kind=object), *features.numbers(chunk)])
    geometry, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    with atomic(path) as scratch, tempfile.TemporaryDirectory() as plain:
        # pyogrio reads a path as a URL, and so drops whatever comes before a "!" in it.
        written = Path(plain, LAYER + path.suffix.lower())
        try:
            pyogrio.raw.write(
                str(written),
                geometry,
                columns,
                [*features.TEXTS, *features.NUMBERS],
                layer=LAYER,
                geometry_type="Polygon",
                crs=found[0].scene.crs if found else georef.WGS84,
                # Older readers warn about later versions, which add nothing that is used here.
                dataset_options=None if _is_shapefile(path) else {"VERSION": "1.2"},
            )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise SkysiftError(f"cannot write {path}: {error}") from error
        for file in list(written.parent.iterdir()):
            shutil.move(file, scratch if file == written else scratch.with_suffix(file.suffix))
        for sidecar in sidecars(path):  # An earlier file's index or journal would corrupt this one.
            sidecar.unlink(missing_ok=True)


def sidecars(path: Path) -> list[Path]:
    """The files beside `path` that writing it replaces or removes."""
    if _is_shapefile(path):
        return [
            path.with_suffix(f".{ending}") for ending in ("shx", "dbf", "prj", "cpg", "qix", "sbn", "sbx")
        ]
    return [path.with_name(f"{path.name}-{ending}") for ending in ("wal", "shm", "journal")]


def check_gis(path: Path, scenes: Sequence[Scene]) -> None:
    """Refuse georeferenced scenes in different CRSs, and a file whose writing would destroy other data."""
    from pyproj import CRS

    by_text = {scene.crs: scene for scene in scenes}
    systems = [(CRS.from_user_input(text), scene.name) for text, scene in by_text.items()]
    for crs, name in systems[1:]:
        if not crs.equals(systems[0][0], ignore_axis_order=True):
            raise SkysiftError(
                f"{path} can hold one CRS, but {systems[0][1]} is in {systems[0][0].name} and {name} in "
                f"{crs.name}: write .geojson, or scan them separately"
            )
    if _is_shapefile(path):
        if not path.exists() and (taken := [file for file in sidecars(path) if file.exists()]):
            raise SkysiftError(f"writing {path} would overwrite {taken[0]}: choose another name")
    elif others := _other_layers(path):
        raise SkysiftError(f"writing {path} would destroy its layer {others[0]!r}: choose another name")


def _wkb(rings: np.ndarray) -> np.ndarray:
    """(N, 5, 2) rings as polygons in well-known binary: little-endian, type 3, one ring of five points."""
    polygons = np.empty(len(rings), [("order", "u1"), ("counts", "<u4", 3), ("points", "<f8", (5, 2))])
    polygons["order"], polygons["counts"], polygons["points"] = 1, (3, 1, 5), rings
    return polygons.view(f"V{polygons.itemsize}").astype(object)


def _is_shapefile(path: Path) -> bool:
    return path.suffix.lower() == ".shp"


def _other_layers(path: Path) -> list[str]:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            layers = [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
    except sqlite3.DatabaseError:  # Absent, or not a GeoPackage.
        return []
    return [name for name in layers if name != LAYER]
