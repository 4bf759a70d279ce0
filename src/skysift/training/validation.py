"""Running a model on held-out plots."""

from collections.abc import Sequence

import numpy as np

from skysift.detections import Detections
from skysift.imagery import open_raster
from skysift.runtime.model import Model
from skysift.scan.pipeline import SCORING_FLOOR, Scanner
from skysift.scan.workers import in_order
from skysift.training.data.chips import Plot
from skysift.training.data.corpus import Corpus


def detect_plots(model: Model, corpus: Corpus, plots: Sequence[Plot]) -> list[Detections]:
    """Ungated detections on each plot, of the classes that its dataset labels."""
    scanner = Scanner(model, min_score=SCORING_FLOOR, gate="off")

    def detect(plot: Plot) -> Detections:
        with open_raster(np.asarray(corpus.pixels(plot)), name=plot.name) as raster:
            found = scanner.scan(raster)
        return found[plot.labelled[found.labels]]

    return list(in_order(detect, plots, model.engine.workers + 1))
