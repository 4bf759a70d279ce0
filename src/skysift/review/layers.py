"""What makes a project's file a GeoPackage: its coordinate system, and its shapes on the map."""

import sqlite3
import struct
from collections.abc import Sequence

import numpy as np
import shapely

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs.gis import common_crs

LAYERS = ("accepted", "rejected", "checked_ground", "detected")
_NO_SYSTEM, _WGS84, _OWN_SYSTEM = -1, 4326, 100_000


def register(database: sqlite3.Connection, scenes: Sequence[Scene]) -> tuple[str | None, int]:
    """List the layers in the scenes' coordinate system. Returns that, or None for pixels, and its number."""
    from pyproj import CRS

    try:
        crs = common_crs(scenes) if any(scene.placement for scene in scenes) else None
    except SkysiftError:  # Those on a local grid then have rows without shapes.
        crs = georef.WGS84
    number, systems = _NO_SYSTEM, {_WGS84: CRS(georef.WGS84)}
    if crs is not None:
        number = CRS(crs).to_epsg(100) or _OWN_SYSTEM
        systems[number] = CRS(crs)
    for code, system in systems.items():
        text = system.to_wkt() if system.is_derived and system.is_geographic else system.to_wkt("WKT1_GDAL")
        row = system.name, code, "NONE" if code == _OWN_SYSTEM else "EPSG", code, text
        database.execute("INSERT INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)", row)
    for name in LAYERS:
        database.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) "
            "VALUES (?, 'features', ?, ?)",
            [name, name, number],
        )
        database.execute(
            "INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', 'POLYGON', ?, 0, 0)", [name, number]
        )
    return crs, number


def geometries(rings: np.ndarray, scene: Scene, crs: str | None, number: int) -> list[bytes | None]:
    """(N, P, 2) pixel rings as GeoPackage polygons; None for one that has no place in `crs`.

    Without a coordinate system, y points up, which is how QGIS shows a plain picture.
    """
    if crs is None:
        points = rings * (1, -1)
    elif scene.crs and (georef.on_earth(scene) or georef.same_crs(scene.crs, crs)):
        points = georef.reproject(georef.to_map(scene, rings), scene.crs, crs)
    else:
        return [None] * len(rings)
    placed = np.isfinite(points).all((1, 2))
    shapes = shapely.to_wkb(shapely.polygons(np.where(placed[:, None, None], points, 0)))
    header = struct.pack("<2sBBi", b"GP", 0, 1, number)  # Version 1, little-endian, with no envelope.
    return [header + shape if has else None for shape, has in zip(shapes, placed.tolist(), strict=True)]
