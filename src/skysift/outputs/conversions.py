"""Detections as the types of neighbouring libraries, which skysift itself does not need."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from skysift.detections import Detections, aligned
from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.outputs import features, geojson, gis


def to_geodataframe(found: Sequence[Detections]) -> Any:
    """In the scenes' CRS, or WGS84 if theirs differ. Where no scene is placed, in pixels, with no CRS."""
    import shapely

    geopandas, scenes = _library("geopandas"), [each.scene for each in found]
    crs = gis.common_crs(scenes) if any(scene.placement for scene in scenes) else None
    shapes = [
        shapely.from_wkb(gis.polygons(each, crs)) if crs else shapely.polygons(each.corners) for each in found
    ]
    frames = [import_module("pandas").DataFrame(features.attributes(each)) for each in aligned(found)]
    table = import_module("pandas").concat(frames, ignore_index=True) if frames else None
    return geopandas.GeoDataFrame(table, geometry=np.concatenate([np.zeros(0, object), *shapes]), crs=crs)


def to_feature_collection(found: Sequence[Detections]) -> dict[str, Any]:
    """As a GeoJSON file would hold them."""
    if not any(map(georef.on_earth, (each.scene for each in found))) and found:
        raise SkysiftError(f"{found[0].scene.name} has no longitude and latitude, which GeoJSON needs")
    return {
        "type": "FeatureCollection",
        "features": [row for each in found for row in geojson.as_mappings(each)],
    }


def to_supervision(found: Detections) -> Any:
    """With the oriented corners and the class names in `data`, where supervision's annotators look."""
    corners = found.corners
    return _library("supervision").Detections(
        xyxy=np.c_[corners.min(1), corners.max(1)],
        confidence=found.scores,
        class_id=found.labels,
        tracker_id=found.columns.get("id"),
        data={"xyxyxyxy": corners, "class_name": found.names, **found.public_columns},
    )


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise SkysiftError(f"this needs {name}: run pip install {name}") from error
