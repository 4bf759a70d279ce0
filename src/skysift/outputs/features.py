"""What every result writer says about a box: its attributes, its outline on the globe, and its colour."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from skysift import rows
from skysift.detections import Detections
from skysift.geo import georef
from skysift.geo.scene import Scene

TEXTS = ("image", "class")
NUMBERS = {"score": 6, "length_m": 3, "width_m": 3, "azimuth": 2}
"""The decimals kept of each."""
DEGREES = "%.8f"
"""About a millimetre on the ground."""

_PALETTE = (
    *("ff4040", "40a0ff", "50ff50", "ff9500", "ffe600", "ff40ff", "00f0ff", "b98cff", "ffd0a0"),
    *("ff9ecb", "ffffff", "b0ffd8", "c0ff00", "ff4d94", "00c896", "a8c8ff", "d0a040", "7878ff"),
)


def chunks(found: Sequence[Detections]) -> Iterator[Detections]:
    """The detections in non-empty pieces, in float64: float32 corners are 2 mm apart at pixel 30,000."""
    for each in found:
        precise = replace(each, boxes=each.boxes.astype(np.float64), scores=each.scores.astype(np.float64))
        for start in range(0, len(each), rows.CHUNK):
            yield precise[start : start + rows.CHUNK]


def georeferenced(scene: Scene) -> bool:
    return scene.placement is not None


def texts(found: Detections, escape: Callable[[str], str] = str, kind: type = bytes) -> list[np.ndarray]:
    """The columns named in `TEXTS`, as UTF-8 `bytes` or as Python's own `object`s.

    Bytes of a file name that are not text become question marks.
    """
    names = [escape(name.encode(errors="replace").decode()) for name in (found.scene.name, *found.classes)]
    table = rows.encoded(names) if kind is bytes else np.array(names, kind)
    return [table[:1].repeat(len(found)), table[1:][found.labels]]


def numbers(found: Detections, lonlat: np.ndarray | None = None) -> list[np.ndarray]:
    """The columns named in `NUMBERS`, for a georeferenced scene. `lonlat` is as for `georef.measure`."""
    measures = georef.measure(found.scene, found.corners, found.headed, lonlat)
    columns = zip((found.scores, *measures), NUMBERS.values(), strict=True)
    score, length, width, azimuth = (column.round(decimals) for column, decimals in columns)
    return [score, length, width, azimuth % (360 if found.headed else 180)]


def rings(points: np.ndarray) -> np.ndarray:
    """(N, 4, 2) map corners as closed, anticlockwise (N, 5, 2) rings that start at the same corner."""
    first, second = points[:, 2] - points[:, 0], points[:, 3] - points[:, 1]
    anticlockwise = first[:, 0] * second[:, 1] >= first[:, 1] * second[:, 0]
    return np.where(anticlockwise[:, None, None], points[:, [0, 1, 2, 3, 0]], points[:, [0, 3, 2, 1, 0]])


def on_globe(
    found: Detections, polygon: Callable[[int], str], several: Callable[[list[str]], str]
) -> list[np.ndarray]:
    """The columns of `numbers`, and then each box's outline in longitude and latitude, as text.

    `polygon` gives the template for a ring of so many points. A box across the antimeridian is cut in two,
    and `several` joins its parts.
    """
    corners = georef.to_lonlat(found.scene, found.corners)
    columns = numbers(found, corners)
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
    return [*columns, text]


def colour(label: int) -> tuple[int, int, int]:
    """Red, green and blue for a class's number, bright enough to stand out on dark ground."""
    red, green, blue = bytes.fromhex(_PALETTE[label % len(_PALETTE)])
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
