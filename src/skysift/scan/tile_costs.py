"""What each tile of an ungated scan finds and costs, from which any threshold of OAN can be judged."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skysift.detections import Detections
from skysift.evaluation.gating import TimedTile
from skysift.imagery import open_raster
from skysift.runtime.model import Model
from skysift.scan.pipeline import SCORING_FLOOR, Scanner


def timed_tiles(model: Model, name: str, path: Path) -> Iterator[TimedTile]:
    """The model must have an OAN head. One that sees whole images has a single tile for each."""
    scanner = Scanner(model, min_score=SCORING_FLOOR, gate="off", zoom=False)
    with open_raster(path, name=name) as raster:
        [[spec]] = scanner.plan(raster, scanner.resolution(raster)).scales
        job = scanner.jobs(raster, None)(spec)
        shrink = raster.width / job.view.extent.width
        for tile in job.tiles():
            patch, started = job.view.read(tile), time.perf_counter()
            job.view.detect([tile], patch, oan=math.inf)  # No tile passes, so this times the trunk.
            trunk = time.perf_counter() - started
            for result in job.view.detect([tile], patch):
                head = max(time.perf_counter() - started - 2 * trunk, 0)
                own = model.trimmed(result.found.placed(-tile.x0, -tile.y0), tile.width, tile.height)
                found = model.settled(own, SCORING_FLOOR).placed(tile.x0, tile.y0)
                boxes = found.boxes * (shrink, shrink, shrink, shrink, 1)
                detections = Detections(boxes, found.scores, found.labels, model.classes, raster.scene)
                objectness = float(np.asarray(result.heat).max()) * (model.manifest.thresholds.oan or 0)
                x0, y0, x1, y1 = (edge * shrink for edge in tile)
                yield TimedTile((x0, y0, x1, y1), objectness, detections, trunk, head)
