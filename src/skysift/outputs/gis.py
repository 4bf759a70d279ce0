"""What GeoPackages and Shapefiles share: boxes as polygons in one CRS, written by GDAL in large batches."""

import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs import features
from skysift.stream.parts import Result, Run

BATCH = 250_000
"""Rows held at once. GDAL indexes a first batch much faster than later ones."""
FIELDS = ("image", "class", "score", "length_m", "width_m", "azimuth")
"""Those of every layer of boxes."""

Batch = tuple[np.ndarray, Mapping[str, np.ndarray]]
"""Shapes in well-known binary, and their fields."""


def common_crs(scenes: Sequence[Scene]) -> str:
    """The CRS that the placed scenes share, or else WGS84."""
    placed = list({scene.crs: scene for scene in scenes if scene.crs}.items())
    if placed and all(georef.same_crs(crs, placed[0][0]) for crs, _ in placed):
        return placed[0][0]
    if local := [scene for _, scene in placed if not georef.on_earth(scene)]:
        raise SkysiftError(
            f"{local[0].name} has a local CRS, which cannot share a map with the other images: "
            "write .csv, or scan it separately"
        )
    return georef.WGS84


def check(path: Path, scenes: Sequence[Scene]) -> None:
    features.check_placed(path, scenes, in_degrees=False)
    common_crs(scenes)


def polygons(found: Detections, crs: str) -> np.ndarray:
    """The boxes in `crs`, in well-known binary; None for one that has no place."""
    if found.scene.placement is None:
        return np.full(len(found), None)
    rings = features.rings(georef.reproject(georef.to_map(found.scene, found.corners), found.scene.crs, crs))
    # Little-endian, type 3, one ring of five points.
    packed = np.empty(len(rings), [("order", "u1"), ("counts", "<u4", 3), ("points", "<f8", (5, 2))])
    packed["order"], packed["counts"], packed["points"] = 1, (3, 1, 5), rings
    shapes = packed.view(f"V{packed.itemsize}").astype(object)
    shapes[~np.isfinite(rings).all((1, 2))] = None
    return shapes


class Rows:
    """A run's rows, which wait on disk until it has ended, so that the output is open only briefly."""

    def __init__(self, run: Run, spool: IO[bytes]) -> None:
        self.crs, self._run, self._spool, self._parts = common_crs(run.scenes), run, spool, 0

    def add(self, result: Result) -> None:
        found = self._run.rows(result)
        for chunk in features.chunks(found) if len(found) or self._parts else [found]:
            pickle.dump((polygons(chunk, self.crs), features.attributes(chunk)), self._spool)
            self._parts += 1

    def batches(self) -> Iterator[Batch]:
        """At least one, which may be empty."""
        if not self._parts:
            yield (
                np.zeros(0, object),
                {name: np.zeros(0, float if k > 1 else object) for k, name in enumerate(FIELDS)},
            )
        self._spool.seek(0)
        shapes, fields, count = [], [], 0
        for left in reversed(range(self._parts)):
            part = pickle.load(self._spool)
            shapes.append(part[0])
            fields.append(part[1])
            if (count := count + len(part[0])) >= BATCH or not left:
                yield (
                    np.concatenate(shapes),
                    {name: np.concatenate([f[name] for f in fields]) for name in fields[0]},
                )
                shapes, fields, count = [], [], 0


@contextmanager
def workshop(path: Path, run: Run) -> Iterator[tuple[Rows, Path]]:
    """Yield the rows to add to, and a folder for GDAL to write `path`'s content in.

    pyogrio reads a path as a URL, and drops whatever comes before a "!" in it, so it never gets the user's.
    """
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as spool:
            yield Rows(run, spool), Path(folder)
    except (DataSourceError, DataLayerError, OSError) as error:
        raise SkysiftError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from error


def write_layer(file: Path, name: str, crs: str, kind: str, batches: Iterator[Batch], **first: Any) -> None:
    """`first` holds pyogrio's options for creating the layer."""
    import pyogrio.raw

    for k, (shapes, fields) in enumerate(batches):
        options = {"append": True} if k else first
        columns = [features.plain(*field) for field in fields.items()]
        pyogrio.raw.write(
            str(file), shapes, columns, list(fields), layer=name, geometry_type=kind, crs=crs, **options
        )
