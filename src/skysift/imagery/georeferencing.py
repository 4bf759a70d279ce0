"""Where a GDAL dataset says that it lies."""

from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError

from skysift.errors import SkysiftError
from skysift.geo.placement import Transform
from skysift.imagery.references import placing_files

GCP_TOLERANCE = 0.5
"""Pixels by which a control point may miss the affine transform fitted to them all."""
UNPLACED = "so results are in pixels only."


def placement(dataset: Any, path: Path | None) -> tuple[str | None, Transform | None, tuple[str, ...]]:
    """The CRS as WKT and the transform, both or neither, and a note if the file holds part of them."""
    transform = dataset.transform
    if not transform.is_identity and np.isfinite(transform.determinant) and transform.determinant:
        if crs := dataset.crs or _sidecar_crs(path):
            return crs.to_wkt(), tuple(transform)[:6], ()
        return None, None, (f"It has a map transform but no CRS (a .prj file can give one), {UNPLACED}",)
    points, crs = dataset.gcps
    if points:
        if crs and (fitted := _fit(points)):
            return crs.to_wkt(), fitted, (f"Placed by its {len(points)} ground control points.",)
        return None, None, (f"Its ground control points need gdalwarp to become a map transform, {UNPLACED}",)
    if dataset.tags(ns="RPC"):
        return None, None, (f"It has RPCs but is not orthorectified, {UNPLACED}",)
    if path and any(file.suffix != ".xml" for file in placing_files(path)):
        return None, None, (f"Its world file does not hold six usable numbers, {UNPLACED}",)
    return None, None, ()


def _sidecar_crs(path: Path | None) -> CRS | None:
    for file in (path.with_suffix(".prj"), path.with_suffix(".PRJ")) if path else ():
        if file.is_file():
            try:
                return CRS.from_wkt(file.read_text("utf-8-sig", "replace").strip())
            except (CRSError, OSError) as error:
                raise SkysiftError(f"cannot read a CRS in WKT from {file}") from error
    return None


def _fit(points: list[Any]) -> Transform | None:
    pixels = np.array([(point.col, point.row, 1) for point in points])
    ground = np.array([(point.x, point.y) for point in points])
    matrix, _, rank, _ = np.linalg.lstsq(pixels, ground)
    pixel = abs(np.linalg.det(matrix[:2])) ** 0.5
    fits = rank == 3 and abs(pixels @ matrix - ground).max() < GCP_TOLERANCE * pixel
    return tuple(matrix.T.ravel().tolist()) if fits else None
