"""The data in the report's page, within a budget of bytes. web/data.js reads it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from skysift.geo import georef
from skysift.outputs.features import colour
from skysift.report import about, collecting, layout, packing, pyramid, shapes
from skysift.report.collecting import Collected
from skysift.stream.parts import Run

_TABLES_SHARE = 0.8
"""Of the budget, the most that everything but the imagery may take."""
_LATE_BYTES = 600_000
"""For the words, and the table of sharp chips."""
_OTHER_DATE = ("_other_image", "_other_x", "_other_y")
"""Columns that say where a comparison's other date shows the same ground."""


def contents(pictures: Sequence[Collected], run: Run, budget: int) -> dict[str, Any]:
    data, order, tolerance = _tables(pictures, run)
    while (size := len(to_json(data))) > _TABLES_SHARE * budget and len(order):
        pictures = collecting.best_boxes(pictures, int(0.95 * len(order) * _TABLES_SHARE * budget / size))
        data, order, tolerance = _tables(pictures, run)
    room = (budget - _LATE_BYTES - size) * 3 // 4  # Before base64.
    pictures = collecting.fewer_chips(pictures, room // 2)
    steps, sharp = _add_imagery(data["scenes"], pictures, run, room)
    data["chips"] = packing.table(sharp[order, None], {"sharp": 1})
    data["about"] = about.words(run, pictures) | {
        "limits": list(about.limits(run, pictures, steps, sharp, tolerance))
    }
    return data


def to_json(data: object) -> str:
    """In ASCII and without a "<", so that no name can end the element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _tables(pictures: Sequence[Collected], run: Run) -> tuple[dict[str, Any], np.ndarray, float]:
    """All but the imagery and the words; the sightings' order in it; and how far its paths may stray."""
    found = [each.found for each in pictures]
    classes = list(dict.fromkeys(name for each in found for name in each.classes))
    order = np.argsort(-collecting.joined(pictures, "found.scores"), kind="stable")
    places = layout.lay_out([each.scene for each in found], [each.open is None for each in pictures])
    areas, area_tolerance = shapes.areas(pictures, run, places.outlines)
    layers, layer_tolerance = shapes.layers(run.layers, places.sites)
    names = dict.fromkeys(name for each in found if len(each) for name in each.columns)
    groups = run.facts.get("dates") or {each["name"]: each["images"] for each in run.facts.get("by_date", ())}
    dates = {name: date for date, images in groups.items() for name in images}
    data = {
        "classes": [{"name": name, "colour": colour(k)} for k, name in enumerate(classes)],
        "sites": [site.name for site in places.sites],
        "scenes": [
            _scene(each, map=place, area=area, date=dates.get(each.found.scene.name))
            for each, place, area in zip(pictures, places.places, areas, strict=True)
        ],
        "boxes": packing.boxes(pictures, classes, order),
        "columns": packing.columns(found, [name for name in names if not name.startswith("_")], order),
        "windows": packing.windows(found),
        "layers": layers,
        "dates": list(groups),
        "heatLegend": packing.heat_legend(),
        "chipSize": {"least": pyramid.MIN_CHIP, "context": pyramid.CONTEXT},
    }
    if _OTHER_DATE[0] in names:
        data["others"] = packing.table(_others(pictures)[order], {"scene": 1, "x": 20, "y": 20, "zoom": 1000})
    return data, order, max(area_tolerance, layer_tolerance)


def _scene(picture: Collected, **more: Any) -> dict[str, Any]:
    """No path or URL goes into the page."""
    found, scene = picture.found, picture.found.scene
    fields = {
        "name": scene.name,
        "width": scene.width,
        "height": scene.height,
        "frame": scene.frame,
        "time": scene.time and round(scene.time, 3),
        "hidden": picture.open is None or None,
        "headed": found.headed or None,
        "grid": None if georef.on_earth(scene) else scene.transform,
        "scanned": found.report.scanned if found.report else None,
        "heat": packing.heat_map(found),
    }
    return {name: value for name, value in (fields | more).items() if value is not None}


def _others(pictures: Sequence[Collected]) -> np.ndarray:
    """(N, 4) for each sighting the other date's picture, or -1; the spot in it; and its pixels per pixel."""
    numbers = {each.found.scene.name: k for k, each in enumerate(pictures) if each.open}
    sizes = np.array([np.prod(georef.pixel_size(each.found.scene) or np.nan) ** 0.5 for each in pictures])
    parts = []
    for k, each in enumerate(pictures):
        part = np.tile([-1.0, 0, 0, 1], (len(each.found), 1))
        if _OTHER_DATE[0] in each.found.columns:
            names, x, y = (each.found.columns[name] for name in _OTHER_DATE)
            other = np.array([numbers.get(name, -1) for name in names.tolist()], int)
            known = (other >= 0) & np.isfinite(x + y)
            part[known] = np.column_stack([other, x, y, np.nan_to_num(sizes[k] / sizes[other], nan=1)])[known]
        parts.append(part)
    return np.concatenate(parts)


def _add_imagery(
    scenes: list[dict[str, Any]], pictures: Sequence[Collected], run: Run, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each of `scenes` its tiles. Returns the overviews' reductions, and which sightings are sharp."""
    tiles = [[chip for chip in each.chips if chip is not None] if each.is_frame else [] for each in pictures]
    budget -= sum(chip.size for chips in tiles for chip in chips)
    shown = [k for k, each in enumerate(pictures) if each.open is not None]
    owners = np.repeat(np.arange(len(pictures)), [len(each.found) for each in pictures])
    corners = collecting.joined(pictures, "found.corners")
    spots = np.column_stack([owners, corners.mean(1), pyramid.chip_sides(corners)])[:, None]
    if any(_OTHER_DATE[0] in each.found.columns for each in pictures):
        others = _others(pictures)
        others[:, 3] *= spots[:, 0, 3]
        spots = np.stack([spots[:, 0], np.where(others[:, :1] < 0, spots[:, 0], others)], 1)
    in_frame = np.array([each.is_frame for each in pictures])[owners]
    rows = collecting.chip_order(pictures)
    rows = rows[~in_frame[rows]]
    wanted = spots[rows].reshape(-1, 4)
    imagery = pyramid.cut(
        [pictures[k].found.scene for k in shown],
        [each.open for each in pictures if each.open is not None],
        pyramid.Spots(np.searchsorted(shown, wanted[:, 0]), wanted[:, 1:3], wanted[:, 3]),
        budget,
    )
    if len(imagery.errors) == len(shown):
        raise imagery.errors[0]
    for k, error in sorted(imagery.errors.items()):
        run.failures.append(f"{pictures[shown[k]].found.scene.name} has no imagery in the report: {error}")
    for k, own in zip(shown, imagery.tiles, strict=True):
        tiles[k] = own + tiles[k]
    for scene, own in zip(scenes, tiles, strict=True):
        scene["tiles"] = [[*tile.rect, tile.step, packing.text(tile.encoded)] for tile in own]
    sharp = np.zeros(len(owners), bool)
    sharp[rows] = imagery.sharp.reshape(-1, spots.shape[1]).all(1)
    sharp[in_frame] = [chip is not None for chip in collecting.joined(pictures, "chips")[in_frame]]
    return imagery.steps, sharp
