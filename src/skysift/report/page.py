"""The HTML report: one page that holds its data, its imagery and its code, and fetches nothing."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from skysift.detections import Detections
from skysift.errors import SkysiftError, plural
from skysift.files import atomic
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs.features import colour, georeferenced
from skysift.report import mosaic, packing
from skysift.stream.parts import Add, Picture, Result, Run
from skysift.stream.summary import describe

MAX_BYTES = 30_000_000
MAX_SCENES = 1_000
MAX_BOXES = 500_000

_SPARE_BYTES = 1_500_000
"""For the code, and for what is said of each tile and chip."""
_SCRIPTS = ("data", "selection", "imagery", "outlines", "facts", "map", "gallery", "panel", "main")
"""In web/. They are joined into one module, in this order."""


def check(path: Path, scenes: Sequence[Scene]) -> None:
    if any(scene.frame is not None for scene in scenes):
        raise SkysiftError("the HTML report shows still images: for a video, write .mp4 or .csv")
    if not scenes:
        raise SkysiftError("the HTML report needs at least one image")


def is_ours(path: Path) -> bool:
    """Every release has given its page this title, near its start."""
    try:
        with path.open("rb") as file:
            return b"<title>skysift report</title>" in file.read(1024)
    except OSError:
        return False


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    held: list[Detections] = []
    pictures: dict[str, Picture] = {}

    def add(result: Result) -> None:
        held.append(result.objects)
        pictures[result.found.scene.name] = result.picture
        if len(held) > 2 * MAX_SCENES or sum(map(len, held)) > 2 * MAX_BOXES:
            held[:] = _within_limits(held)
            for name in pictures.keys() - {each.scene.name for each in held}:
                del pictures[name]

    yield add
    if held:
        _write(_within_limits(held), run.summary(), path, lambda each: pictures[each.scene.name].open())


def check_scenes(scenes: Sequence[Scene]) -> None:
    check(Path(), scenes)


def write_page(found: Sequence[Detections], path: Path, opener: mosaic.Opener) -> None:
    run = Run([each.scene for each in found])
    check(path, run.scenes)
    with open_sink(path, run) as add:
        for each in found:
            add(result := Result(each, Picture(each.scene, partial(opener, each))))
            run.tally.add(result)


def _write(shown: Sequence[Detections], summary: dict[str, Any], path: Path, opener: mosaic.Opener) -> None:
    classes = list(dict.fromkeys(name for each in shown for name in each.classes))
    boxes, order = packing.boxes(shown, classes)
    scenes = [_scene(*pair) for pair in zip(shown, packing.heat_maps(shown), strict=True)]
    data = {
        "classes": [{"name": name, "colour": colour(k)} for k, name in enumerate(classes)],
        "scenes": scenes,
        "boxes": boxes,
        "windows": packing.windows(shown),
        "heatLegend": packing.heat_legend(),
        "summary": list(describe(summary | {"counts": {}})),
    }
    plans = mosaic.plan(shown, (MAX_BYTES - _SPARE_BYTES - len(_json(data))) * 3 // 4)
    for scene, tiles in zip(scenes, mosaic.read(shown, plans, opener), strict=True):
        scene["tiles"] = [[*tile.window, tile.step, packing.text(tile.jpeg)] for tile in tiles]
    chips = np.concatenate([plan.chips for plan in plans])[order]
    data |= {
        "chips": packing.table(chips[:, None], {"side": 1}),
        "limits": list(_limits(summary, shown, plans)),
    }
    page = _assemble(data)
    if len(page) >= MAX_BYTES:
        raise SkysiftError(f"{path} would pass the limit of {MAX_BYTES // 10**6} MB: report on fewer images")
    with atomic(path) as scratch:
        scratch.write_bytes(page)


def _within_limits(found: Sequence[Detections]) -> list[Detections]:
    """The scenes with the most objects, in their order, and of their boxes the best."""
    fullest = np.argsort([-len(each) for each in found], kind="stable")[:MAX_SCENES]
    shown = [found[k] for k in np.sort(fullest)]
    scores = np.concatenate([each.scores for each in shown])
    keep = np.zeros(len(scores), bool)
    keep[np.argsort(-scores, kind="stable")[:MAX_BOXES]] = True
    masks = np.split(keep, np.cumsum([len(each) for each in shown])[:-1])
    return [each[mask] for each, mask in zip(shown, masks, strict=True)]


def _scene(found: Detections, heat: str | None) -> dict[str, Any]:
    """No path or URL goes into the page."""
    scene = found.scene
    return {
        "name": scene.name,
        "width": scene.width,
        "height": scene.height,
        "transform": scene.transform if georeferenced(scene) else None,
        "onEarth": georef.on_earth(scene),
        "headed": found.headed,
        "scanned": found.report.scanned if found.report else None,
        "heat": heat,
    }


def _limits(
    summary: dict[str, Any], shown: Sequence[Detections], plans: Sequence[mosaic.Plan]
) -> Iterator[str]:
    """What the page leaves out."""
    total, held, images = summary["objects"], sum(map(len, shown)), len(summary["images"])
    if len(shown) < images:
        yield f"Of {images:,} images, this page holds the {len(shown):,} with the most objects."
    if held < total:
        best = ", the best by score," if held == MAX_BOXES else ""
        yield f"Of {total:,} objects, it holds {held:,}{best} and counts only those."
    steps = Counter(plan.step for plan in plans)
    if max(steps) > 1:
        by = f"by {'up to ' * (len(steps) > 1)}{max(steps)}x"
        yield f"The imagery is reduced {by}{', except around the objects that have a chip' * bool(held)}."
    chips = np.concatenate([plan.chips for plan in plans])
    if (count := np.count_nonzero(chips)) < held:
        yield (
            f"There was room for {plural(int(count), 'chip')}: from each class in turn its best objects "
            "and a random draw, and any others on the same ground."
        )
    if (chips > mosaic.MAX_CHIP).any():
        yield f"Chips are at full resolution, but those over {mosaic.MAX_CHIP} px a side may be reduced."


def _json(data: object) -> str:
    """In ASCII and without a "<", so that no name can end the element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _assemble(data: object) -> bytes:
    def source(name: str) -> str:
        return files(__package__).joinpath("web", name).read_text("utf-8")

    parts = {
        "style": source("leaflet/leaflet.css") + source("page.css"),
        "library": source("leaflet/leaflet.js").partition("//# sourceMappingURL")[0],
        "script": "\n".join(source(f"{name}.js") for name in _SCRIPTS),
    }
    hashes = {
        f"{name}_hash": packing.text(hashlib.sha256(part.encode()).digest()) for name, part in parts.items()
    }
    page = Template(source("page.html"))
    return page.substitute(parts | hashes, licence=source("leaflet/LICENSE"), data=_json(data)).encode()
