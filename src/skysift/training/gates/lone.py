"""Holding the scout's thresholds to objects that stand alone.

Labelled images are mostly of crowds in their usual settings, where one active cell keeps many objects. So
held-out objects are also pasted one by one on held-out empty ground, in clear and in bad weather.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from skysift.geometry import iou
from skysift.imagery import Pixels
from skysift.nn.grids import SCOUT_CELL
from skysift.runtime.bundle import Thresholds
from skysift.runtime.model import Model
from skysift.scan.scouting import reduced
from skysift.scan.workers import in_order
from skysift.training.data.chips import Chip
from skysift.training.data.colour import dark, hazy
from skysift.training.data.corpus import Corpus
from skysift.training.data.pasting import ROOTED, pasted, patch_side
from skysift.training.data.views import Pose, View, cut_view

SIDE = 256
"""Of the ground around each pasted object."""
BAD_WEATHER = 0.4
ALLOWANCE = 3
"""Pasted objects, some of them barely visible, may lose this many times the share that others may."""
FEWEST = 100
"""Fewer than this say nothing about the worst few in a hundred."""


def held_to_lone(
    thresholds: Thresholds,
    detector: Model,
    scout: Model,
    corpus: Corpus,
    chips: Sequence[Chip],
    most: int = 1000,
) -> Thresholds:
    """`thresholds`, lowered if they would lose too many pasted objects, of which `most` are tried."""
    values = _scores(detector, scout, thresholds.min_score, _views(corpus, chips, most))
    if len(values) < FEWEST:
        return thresholds
    ratios = (values / [thresholds.scout[name] for name in corpus.classes]).max(1)
    factor = float(np.quantile(ratios, min(ALLOWANCE * (1 - thresholds.recall), 0.5)))
    levels = {
        name: float(f"{level * np.clip(factor, 0.01, 1):.3g}") for name, level in thresholds.scout.items()
    }
    together = round(min(thresholds.together, max(factor, 1)), 2)
    return thresholds.model_copy(update={"scout": levels, "together": together})


def _scores(detector: Model, scout: Model, min_score: float, views: Iterator[View]) -> np.ndarray:
    """The scout's (N, K) scores for those of the views' objects that the detector finds.

    An object's scores are each channel's highest in the cell of its centre and in those next to that.
    """

    def scores(view: View) -> np.ndarray | None:
        [prediction] = detector.detect([view.rgb], min_score)
        assert prediction is not None
        found = prediction.found[prediction.found.labels == view.labels[0]]
        if not (iou(view.boxes, found.boxes) > 0.5).any():
            return None
        left, top = (view.boxes[0, :2] // SCOUT_CELL).astype(int) - 1
        cells = scout.scout(reduced(Pixels(view.rgb)).rgb)
        return np.asarray(cells[:, max(top, 0) : top + 3, max(left, 0) : left + 3].max((1, 2)))

    return np.array([row for row in in_order(scores, views, scout.engine.workers) if row is not None])


def _views(corpus: Corpus, chips: Sequence[Chip], most: int) -> Iterator[View]:
    """Each holds one object. Every chip is as likely to give it as any other, however crowded."""
    rng, rooted = np.random.default_rng(0), np.isin(corpus.classes, ROOTED)
    donors = []
    for chip in chips:
        small = np.array([patch_side(box, 1) <= SIDE // 2 for box in chip.boxes], bool)
        if len(rows := np.flatnonzero(chip.uncut & small & ~chip.difficult & ~rooted[chip.labels])):
            donors.append((chip, rows))
    grounds = [chip for chip in chips if not chip.occupied] or chips

    def cut(chip: Chip, centre: np.ndarray, side: int) -> View:
        return cut_view(corpus.pixels(chip), chip, Pose(centre), (side, side), np.zeros_like(rooted))

    for _ in range(min(most, sum(len(rows) for _, rows in donors))):
        (chip, rows), ground = donors[rng.integers(len(donors))], grounds[rng.integers(len(grounds))]
        box, room = (
            chip.boxes[rng.choice(rows)],
            np.maximum(np.array([ground.width, ground.height]) - SIDE, 0),
        )
        view, side = cut(ground, SIDE / 2 + rng.random(2) * room, SIDE), patch_side(box, 1)
        if not len(view.boxes):
            view = pasted(view, cut(chip, box[:2], side), np.r_[side / 2, side / 2, box[2:]], rng)
            if rng.random() < BAD_WEATHER:
                view = view._replace(rgb=(hazy if rng.random() < 0.5 else dark)(view.rgb, rng))
            if len(view.boxes) == 1:
                yield view
