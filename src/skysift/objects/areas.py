"""The stage that keeps the objects of images to the area of interest, and counts them in its polygons."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skysift.detections import Detections
from skysift.geo import georef
from skysift.stream.parts import MapLayer, Result, Run

if TYPE_CHECKING:
    from skysift.geo.aoi import AreaOfInterest

Counts = dict[str, dict[str, int]]
"""Objects by polygon and class."""


def count_in_areas(results: Iterable[Result], run: Run) -> Iterator[Result]:
    """Adds the column `area`. An object counts in every polygon that holds the centre of its best view."""
    if run.aoi is None:
        yield from results
        return
    from skysift.geo.coverage import Coverage

    coverage, by_image = Coverage(run.aoi), dict[str, Counts]()
    for result in results:
        found, area = result.found, run.aoi.on(result.found.scene)
        inside = area.contains(found.boxes[:, :2])
        found = found[inside]
        if found.report:
            counts = area.counts(found.boxes[:, :2], found.labels, found.classes)
            found = replace(found, report=replace(found.report, areas=counts))
        found = found.with_columns(area=area.names_at(found.boxes[:, :2]))
        result = result._replace(found=found, best=None if result.best is None else result.best[inside])
        if result.alone is not None:
            result = result._replace(alone=result.alone[area.contains(result.alone.boxes[:, :2])])
        objects = result.objects
        counts = area.counts(objects.boxes[:, :2], objects.labels, objects.classes)
        by_image[found.scene.name] = {name: classes for name, classes in counts.items() if classes}
        coverage.add(found.scene, _cells_with_data(found))
        yield result
    run.facts["areas"], run.facts["covered"] = {}, {}
    layers = []
    # Counts of different dates are never summed.
    for date in run.facts.get("by_date") or [{"name": "", "images": list(by_image)}]:
        counts = _summed(run.aoi, (by_image.get(name, {}) for name in date["images"]))
        shares = coverage.shares(date["images"])
        titles = {name: f"{name}, {date['name']}" if date["name"] else name for name in counts}
        run.facts["areas"] |= {titles[name]: counts[name] for name in counts}
        run.facts["covered"] |= {titles[name]: shares[name] for name in counts}
        layers.append(areas_layer(run, counts, shares, date["name"]))
    fields = {name: np.concatenate([layer.fields[name] for layer in layers]) for name in layers[0].fields}
    run.layers.append(
        layers[0]._replace(shapes=np.concatenate([each.shapes for each in layers]), fields=fields)
    )


def areas_layer(run: Run, counts: Counts, shares: Mapping[str, float], date: str = "") -> MapLayer:
    """The polygons of the run's area of interest, one for each name, with their counts and share covered."""
    assert run.aoi and run.provenance
    own = next((scene.crs for scene in run.scenes if scene.crs), georef.WGS84)
    crs, shapes = run.aoi.by_name(own)
    rows = [counts.get(name, {}) for name in shapes]
    covered = np.array([shares.get(name, np.nan) for name in shapes])
    fields = {"name": np.array(list(shapes), str)} | ({"date": np.full(len(rows), date)} if date else {})
    fields |= {"covered": covered, "objects": np.array([sum(row.values()) for row in rows])}
    fields |= {
        f"count_{name}": np.array([row.get(name, 0) for row in rows]) for name in run.provenance.classes
    }
    return MapLayer("areas", crs, np.array(list(shapes.values()), object), fields, with_boxes=False)


def _summed(aoi: AreaOfInterest, parts: Iterable[Counts]) -> Counts:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        for name, counts in part.items():
            totals[name].update(counts)
    return {name: dict(totals[name].most_common()) for name in aoi.names}


def _cells_with_data(found: Detections) -> np.ndarray | None:
    """Cells laid evenly over the scene, true where the scan met data, or near it; None if it cannot tell.

    The scout scores all the data, and an ungated scan has windows on all of it.
    """
    report, scene = found.report, found.scene
    if report is None or report.heat is None or report.gate == "oan":
        return None
    cells = (report.heat >= 0).astype(np.uint8)
    scale = np.tile(np.array(cells.shape[::-1]) / (scene.width, scene.height), 2)
    for x0, y0, x1, y1 in (report.windows * scale).round().astype(int).tolist():
        cells[y0:y1, x0:x1] = 1
    return cv2.dilate(cells, np.ones((3, 3), np.uint8)).astype(bool)
