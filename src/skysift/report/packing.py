"""Boxes, windows and heat maps as the compact text that the report's page unpacks (web/data.js)."""

import base64
import io
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from skysift.detections import Detections
from skysift.geo import georef
from skysift.report.collecting import Collected

_MISSING = -(2**31)
_BOX_COLUMNS = (
    {"scene": 1, "label": 1, "score": 10**6, "repeat": 1}
    | dict.fromkeys(("x", "y", "ux", "uy", "vx", "vy"), 20)
    | {"long": 1, "short": 1, "length": 10, "width": 10, "azimuth": 10, "lon": 10**6, "lat": 10**6}
)
"""Each one's steps per unit. The corners are (x, y) - u - v, + u - v, + u + v and - u + v.

What the page shows as a figure has just the decimals that it shows, so that it is rounded once.
"""
_HEAT_COLOURS = (
    *("00000000", "3050ff30", "3070ff50", "3090ff70", "30b8ff88"),
    *("ffe030a0", "ffb020a8", "ff7818b0", "ff3820b8"),
)
"""RGBA below a sixteenth of the threshold, then for each doubling. Yellow starts at the threshold."""


def text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def table(rows: np.ndarray, columns: Mapping[str, int]) -> dict[str, Any]:
    """Fixed-point int32 columns, deflated with like bytes side by side, where they shrink best."""
    scaled = np.round(rows * list(columns.values()))
    missing = ~(abs(scaled) < -_MISSING)
    planes = np.where(missing, _MISSING, scaled).astype("<i4", order="C").view(np.uint8).T.tobytes()
    whole = [steps == 1 and not gaps for steps, gaps in zip(columns.values(), missing.any(0), strict=True)]
    return {
        "length": len(rows),
        "columns": list(zip(columns, columns.values(), whole, strict=True)),
        "data": text(zlib.compress(planes, 1)),
    }


def boxes(pictures: Sequence[Collected], classes: Sequence[str], order: np.ndarray) -> dict[str, Any]:
    """The table of all sightings, in `order`."""
    labels = {name: k for k, name in enumerate(classes)}
    rows = np.concatenate([_box_rows(k, each, labels) for k, each in enumerate(pictures)])
    return table(rows[order], _BOX_COLUMNS)


def columns(found: Sequence[Detections], names: Sequence[str], order: np.ndarray) -> dict[str, Any]:
    """The table of the named further columns. One of text holds indices into its list in `texts`."""
    rows, steps, texts = np.full((len(order), len(names)), np.nan), {}, {}
    for k, name in enumerate(names):
        parts = [each.columns.get(name) for each in found if len(each)]
        has = np.concatenate([np.full(len(each), name in each.columns) for each in found])
        values = np.concatenate([part for part in parts if part is not None])
        steps[name] = 1
        if values.dtype.kind == "f":
            largest = abs(values[np.isfinite(values)]).max(initial=0)
            steps[name] = 10 if name.endswith("_mps") else 100 if largest >= 1 else 1000
        if values.dtype.kind not in "biuf" or (abs(values * float(steps[name])) >= -_MISSING).any():
            distinct, values = np.unique(values.astype(str), return_inverse=True)
            texts[name], steps[name] = distinct.tolist(), 1
        elif values.dtype.kind == "b":
            texts[name] = ["", "yes"]
        rows[has, k] = values
    return table(rows[order], steps) | {"texts": texts}


def windows(found: Sequence[Detections]) -> dict[str, Any]:
    """The table of the ground that was scanned."""
    parts = [
        np.insert(each.report.windows, 0, k, axis=1)
        for k, each in enumerate(found)
        if each.report is not None
    ]
    rows = np.concatenate([np.empty((0, 5)), *parts])
    return table(rows, dict.fromkeys(("scene", "x0", "y0", "x1", "y1"), 1))


def heat_map(found: Detections) -> str | None:
    """As a PNG, or None if nothing scored the scene."""
    heat = found.report.heat if found.report else None
    if heat is None or not (heat >= 0).any():
        return None
    image = Image.fromarray(np.digitize(heat, 2.0 ** np.arange(-4, 4)).astype(np.uint8))
    image.putpalette(bytes.fromhex("".join(_HEAT_COLOURS)), "RGBA")
    image.save(file := io.BytesIO(), "PNG")
    return text(file.getvalue())


def heat_legend() -> list[str]:
    return [f"#{colour[:6]}" for colour in _HEAT_COLOURS[1:]]


def _box_rows(scene: int, picture: Collected, labels: Mapping[str, int]) -> np.ndarray:
    found = picture.found
    corners, ground = found.corners.astype(np.float64), np.full((len(found), 5), np.nan)
    centres = corners.mean(1)
    if len(found) and found.scene.placement is not None:
        ground[:, :3] = np.transpose(georef.measure(found.scene, corners, found.headed))
        ground[:, 2] = ground[:, 2].round(1) % (360 if found.headed else 180)
        if georef.on_earth(found.scene):
            ground[:, 3:] = georef.to_lonlat(found.scene, centres)
    label = np.array([labels[name] for name in found.classes], int)[found.labels]
    u, v = ((corners[:, k] - corners[:, 0]) / 2 for k in (1, 3))
    w, h = 2 * np.hypot(*u.T), 2 * np.hypot(*v.T)
    sides = np.maximum(w, h), np.minimum(w, h)
    return np.column_stack(
        [np.full(len(found), scene), label, found.scores, ~picture.best, centres, u, v, *sides, ground]
    )
