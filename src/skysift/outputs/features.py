"""What every result format says about a box: its attributes, its outline on the globe, and its colour."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skysift import rows
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.scene import Scene

if TYPE_CHECKING:
    from skysift.stream.parts import MapLayer, Run

DECIMALS = {"score": 6, "time": 6, "length_m": 3, "width_m": 3, "azimuth": 2, "speed_mps": 2, "error_m": 2}
"""Any other column of floats gets nine significant digits."""
DEGREES = "%.8f"
"""About a millimetre on the ground."""

PALETTE = (
    *("ff4040", "40a0ff", "50ff50", "ff9500", "ffe600", "ff40ff", "00f0ff", "b98cff", "ffd0a0"),
    *("ff9ecb", "ffffff", "b0ffd8", "c0ff00", "ff4d94", "00c896", "a8c8ff", "d0a040", "7878ff"),
)


class Cells(NamedTuple):
    """A column as `skysift.rows` takes it."""

    conversion: str
    values: np.ndarray


def chunks(found: Detections) -> Iterator[Detections]:
    """The detections in non-empty pieces, in float64: float32 corners are 2 mm apart at pixel 30,000."""
    precise = replace(found, boxes=found.boxes.astype(np.float64), scores=found.scores.astype(np.float64))
    for start in range(0, len(found), rows.CHUNK):
        yield precise[start : start + rows.CHUNK]


def georeferenced(scene: Scene) -> bool:
    return scene.placement is not None


def check_placed(path: Path, scenes: Sequence[Scene], in_degrees: bool) -> None:
    """Refuse a map output for scenes of which none has a place on it. Among others, such a one has rows
    without shapes."""
    placed = [scene for scene in scenes if scene.placement]
    if scenes and not placed:
        raise SkysiftError(
            f"{scenes[0].name} is not georeferenced, so it has no place in a {path.suffix.lower()} file: "
            "write .csv for pixel coordinates"
        )
    check_on_earth(placed)
    if in_degrees and (local := [scene for scene in placed if not georef.on_earth(scene)]):
        raise SkysiftError(
            f"{local[0].name} has a local CRS, without longitude and latitude: write .gpkg or .csv"
        )


def check_on_earth(scenes: Sequence[Scene]) -> None:
    """Coordinates that do not fit their CRS fail here rather than after the scan."""
    for scene in filter(georef.on_earth, scenes):
        georef.to_lonlat(scene, np.array([scene.width, scene.height]) / 2)


def attributes(found: Detections, lonlat: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Every field of a row but its shape, by name. Text is in arrays of objects, and NaN stands for none.

    `lonlat` is as for `georef.measure`.
    """
    scene, count = found.scene, len(found)
    names = np.array([_printable(name) for name in (scene.name, *found.classes)], object)
    fields = {"image": names[:1].repeat(count)}
    if scene.frame is not None:
        fields |= {"frame": np.full(count, scene.frame), "time": np.full(count, scene.time, float)}
    fields |= {"class": names[1:][found.labels], "score": found.scores}
    length, width, azimuth = np.full((3, count), np.nan)
    if scene.placement and count:
        length, width, azimuth = georef.measure(scene, found.corners, found.headed, lonlat)
    elif found.headed:
        right, down = (found.corners[:, 1] - found.corners[:, 0]).T
        azimuth = np.degrees(np.arctan2(right, -down))
    azimuth = azimuth.round(DECIMALS["azimuth"]) % (360 if found.headed else 180)
    fields |= {"length_m": length, "width_m": width, "azimuth": azimuth} | found.public_columns
    return {name: plain(name, column) for name, column in fields.items()}


def plain(name: str, column: np.ndarray) -> np.ndarray:
    """A column as it is stored: text as objects, and floats to their decimals."""
    if column.dtype.kind == "U":
        return np.array([_printable(text) for text in column.tolist()], object)
    return column.astype(np.float64).round(DECIMALS[name]) if name in DECIMALS else column


def cells(
    name: str, column: np.ndarray, escape: Callable[[str], str], none: str, conversion: str | None = None
) -> Cells:
    """A column of `attributes` for a text format, which spells text by `escape` and NaN as `none`."""
    if column.dtype.kind in "iub":
        return Cells("%d", column.astype(np.int64))
    if column.dtype.kind != "f":
        numbers: dict[str, int] = {}
        places = [numbers.setdefault(text, len(numbers)) for text in column.tolist()]
        return Cells(
            "%s", rows.encoded([none if text is None else escape(str(text)) for text in numbers])[places]
        )
    conversion = conversion or (f"%.{DECIMALS[name]}f" if name in DECIMALS else "%.9g")
    if (known := np.isfinite(column)).all():
        return Cells(conversion, column)
    return Cells("%s", np.where(known, rows.filled(conversion, [np.where(known, column, 0)]), none.encode()))


def origin(run: Run) -> dict[str, Any]:
    """What a map output records of its run. With the scenes' sizes and transforms, it can be read back."""
    systems = list(dict.fromkeys(scene.crs for scene in run.scenes if scene.transform))
    scenes = [
        {"name": _printable(scene.name), "width": scene.width, "height": scene.height}
        | ({"crs": systems.index(scene.crs), "transform": scene.transform} if scene.transform else {})
        for scene in run.scenes
    ]
    return (asdict(run.provenance) if run.provenance else {}) | {"systems": systems, "scenes": scenes}


def _printable(text: str) -> str:
    """Bytes of a file name that are not text become question marks."""
    return text.encode(errors="replace").decode()


def rings(points: np.ndarray) -> np.ndarray:
    """(N, 4, 2) map corners as closed, anticlockwise (N, 5, 2) rings that start at the same corner."""
    first, second = points[:, 2] - points[:, 0], points[:, 3] - points[:, 1]
    anticlockwise = first[:, 0] * second[:, 1] >= first[:, 1] * second[:, 0]
    return np.where(anticlockwise[:, None, None], points[:, [0, 1, 2, 3, 0]], points[:, [0, 3, 2, 1, 0]])


def corners_on_globe(found: Detections) -> np.ndarray:
    """(N, 4, 2) longitudes and latitudes; NaN for a box that has no place."""
    if not georef.on_earth(found.scene):
        return np.full((len(found), 4, 2), np.nan)
    return georef.to_lonlat(found.scene, found.corners)


def outlines(
    lonlat: np.ndarray, polygon: Callable[[int], str], several: Callable[[list[str]], str], none: str
) -> np.ndarray:
    """The text of each outline of `corners_on_globe`, or `none` for a box that has no place.

    `polygon` gives the template for a ring of so many points. A box across the antimeridian is cut in two,
    and `several` joins its parts.
    """
    placed = np.isfinite(lonlat).all((1, 2))
    corners = np.where(placed[:, None, None], lonlat, 0)
    crossing = np.flatnonzero(np.ptp(corners[..., 0], axis=1) > 180)
    corners[crossing, :, 0] %= 360
    closed = rings(corners)
    text = rows.filled(polygon(5), list(closed.reshape(-1, 10).T))
    if len(crossing):
        cut = rows.encoded(
            [
                several([polygon(len(part)) % tuple(part.flat) for part in _cut(ring)])
                for ring in closed[crossing]
            ]
        )
        text = text.astype(np.result_type(text, cut))
        text[crossing] = cut
    return text if placed.all() else np.where(placed, text, none.encode())


def shapes_on_globe(layer: MapLayer) -> np.ndarray:
    import shapely

    return shapely.transform(layer.shapes, lambda xy: georef.reproject(xy, layer.crs, georef.WGS84).round(8))


def colour(label: int) -> tuple[int, int, int]:
    """Red, green and blue for a class's number, bright enough to stand out on dark ground."""
    red, green, blue = bytes.fromhex(PALETTE[label % len(PALETTE)])
    return red, green, blue


def _cut(ring: np.ndarray) -> list[np.ndarray]:
    """The anticlockwise rings of the parts of `ring`, in longitudes from 0 to 360, on each side of 180."""
    import shapely

    parts = []
    for west in (0, 180):
        part = shapely.convex_hull(shapely.clip_by_rect(shapely.Polygon(ring), west, -90, west + 180, 90))
        if part.area:
            parts.append(np.array(shapely.geometry.polygon.orient(part).exterior.coords) - [2 * west, 0])
    return parts
