"""Boxes, windows and heat maps as the compact text that the report's page unpacks (web/data.js)."""

import base64
import io
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from skysift.detections import Detections
from skysift.geo import georef
from skysift.outputs.features import georeferenced

HEAT_CELLS = 2_000_000
"""Of all the heat maps together."""

_BOX_COLUMNS = (
    {"scene": 1, "label": 1, "score": 10**6}
    | dict.fromkeys(("x", "y", "ux", "uy", "vx", "vy"), 20)
    | {"length": 100, "width": 100, "azimuth": 10, "lon": 10**6, "lat": 10**6}
)
"""Each one's steps per unit. The corners are (x, y) - u - v, + u - v, + u + v and - u + v."""
_HEAT_COLOURS = (
    *("00000000", "3050ff30", "3070ff50", "3090ff70", "30b8ff88"),
    *("ffe030a0", "ffb020a8", "ff7818b0", "ff3820b8"),
)
"""RGBA below a sixteenth of the threshold, then for each doubling. Yellow starts at the threshold."""


def text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def table(rows: np.ndarray, columns: Mapping[str, int]) -> dict[str, Any]:
    """Fixed-point int32 columns, deflated with like bytes side by side, where they shrink best."""
    fixed = np.round(rows * list(columns.values())).astype("<i4", order="C")
    planes = fixed.view(np.uint8).T.tobytes()
    return {"length": len(rows), "columns": columns, "data": text(zlib.compress(planes, 1))}


def boxes(found: Sequence[Detections], classes: Sequence[str]) -> tuple[dict[str, Any], np.ndarray]:
    """The table of all boxes, best first, and each row's place among those of `found`."""
    labels = {name: k for k, name in enumerate(classes)}
    rows = np.concatenate([_box_rows(k, each, labels) for k, each in enumerate(found)])
    order = np.argsort(-rows[:, list(_BOX_COLUMNS).index("score")], kind="stable")
    return table(rows[order], _BOX_COLUMNS), order


def windows(found: Sequence[Detections]) -> dict[str, Any]:
    """The table of the ground that was scanned."""
    parts = [
        np.insert(each.report.windows, 0, k, axis=1)
        for k, each in enumerate(found)
        if each.report is not None
    ]
    rows = np.concatenate([np.empty((0, 5)), *parts])
    return table(rows, dict.fromkeys(("scene", "x0", "y0", "x1", "y1"), 1))


def heat_maps(found: Sequence[Detections]) -> list[str | None]:
    """Each scene's heat map as a PNG, or None if nothing scored it."""
    maps = [each.report.heat if each.report else None for each in found]
    maps = [heat if heat is not None and (heat >= 0).any() else None for heat in maps]
    pool = math.ceil(math.sqrt(sum(heat.size for heat in maps if heat is not None) / HEAT_CELLS))
    return [None if heat is None else _heat_png(heat, pool) for heat in maps]


def heat_legend() -> list[str]:
    return [f"#{colour[:6]}" for colour in _HEAT_COLOURS[1:]]


def _box_rows(scene: int, found: Detections, labels: Mapping[str, int]) -> np.ndarray:
    corners, ground = found.corners.astype(np.float64), np.zeros((len(found), 5))
    centres = corners.mean(1)
    if len(found) and georeferenced(found.scene):
        ground[:, :3] = np.transpose(georef.measure(found.scene, corners, found.headed))
        if georef.on_earth(found.scene):
            ground[:, 3:] = georef.to_lonlat(found.scene, centres)
    label = np.array([labels[name] for name in found.classes], int)[found.labels]
    u, v = ((corners[:, k] - corners[:, 0]) / 2 for k in (1, 3))
    return np.column_stack([np.full(len(found), scene), label, found.scores, centres, u, v, ground])


def _heat_png(heat: np.ndarray, pool: int) -> str:
    """`pool` x `pool` cells become one with their highest value, so that no active cell is lost."""
    for axis in (0, 1):
        count = math.ceil(heat.shape[axis] / pool)
        heat = np.maximum.reduceat(heat, np.arange(count) * heat.shape[axis] // count, axis)
    image = Image.fromarray(np.digitize(heat, 2.0 ** np.arange(-4, 4)).astype(np.uint8))
    image.putpalette(bytes.fromhex("".join(_HEAT_COLOURS)), "RGBA")
    image.save(file := io.BytesIO(), "PNG")
    return text(file.getvalue())
