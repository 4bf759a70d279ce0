"""Running a model on held-out chips."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skysift.detections import Detections
from skysift.evaluation.scoring import Scores
from skysift.imagery import open_raster
from skysift.runtime.model import Model
from skysift.scan.pipeline import SCORING_FLOOR, Scanner
from skysift.scan.workers import in_order
from skysift.training.data.chips import Chip
from skysift.training.data.corpus import Corpus


def detect_chips(model: Model, corpus: Corpus, chips: Sequence[Chip]) -> list[Detections]:
    """Ungated detections on each chip, of the classes that its dataset labels."""
    scanner = Scanner(model, min_score=SCORING_FLOOR, gate="off")

    def detect(chip: Chip) -> Detections:
        with open_raster(np.asarray(corpus.pixels(chip)), name=chip.name) as raster:
            found = scanner.scan(raster)
        return found[chip.labelled[found.labels]]

    return list(in_order(detect, chips, model.engine.workers + 1))


def held_out_report(scores: Scores) -> dict[str, Any]:
    """What a manifest records of them."""
    ap = {name: round(value, 4) for name, value in scores.ap.items()}
    return {"metric": scores.metric, "map": round(scores.map, 4), "objects": scores.objects, "ap": ap}
