"""Choosing the default minimum score, the scout's thresholds and each class's zoom, on held-out chips."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skysift.detections import Detections
from skysift.evaluation.gating import found, lone
from skysift.evaluation.scoring import Scores, score
from skysift.files import staging
from skysift.geometry import contains
from skysift.imagery import Pixels
from skysift.nn.grids import SCOUT_CELL
from skysift.runtime.bundle import (
    WEIGHTS,
    Manifest,
    Thresholds,
    read_manifest,
    write_manifest,
)
from skysift.runtime.model import Model
from skysift.runtime.onnx_engine import cpu_engine
from skysift.scan.false_alarms import measure_rate
from skysift.scan.scouting import reduced
from skysift.scan.workers import in_order
from skysift.training.data.chips import AS_LABELLED, Chip, Intake, Naming
from skysift.training.data.corpus import Corpus, load_corpus, scratch_spool
from skysift.training.export.int8 import add_int8
from skysift.training.gates.lone import held_to_lone
from skysift.training.gates.zooms import measure_zoom, merged
from skysift.training.validation import detect_chips

LOWEST = 1e-3
CLASS_ALLOWANCE = 4
"""One class may lose this many times the pooled share. Holding each to the pooled share would let its single
worst example set its threshold."""
FEWEST_LONE = 30
"""With this many lone objects, they are held to that allowance too. Crowds would hide their loss."""
NEAR_BEST, MOST_RAISE = 0.995, 5
"""The default score rises by up to this many hundredths while F1 stays this near its best, because users'
scenes hold more empty ground than labelled images do."""
SAFETY = 0.4
"""Thresholds are this share of what the held-out images allow, since users' scenes are less like the training
data than those are."""


def recalibrate(
    data: Sequence[Path],
    source: Path,
    output: Path,
    recall: float,
    log: Callable[[str], None],
    naming: Naming = AS_LABELLED,
) -> Manifest:
    """Copy a model to `output` with its minimum score and scout thresholds chosen afresh on `data`."""
    manifest = read_manifest(source)
    intake = Intake(resize=manifest.resize, upright=manifest.upright, naming=naming)
    with scratch_spool(output) as spool:
        corpus = load_corpus(data, spool, manifest.classes, training=False, intake=intake)
        log(f"Calibrating on {len(corpus.calib):,} images")
        with staging(output) as folder:
            for file in (*source.glob("*.onnx"), *source.glob(WEIGHTS)):
                shutil.copyfile(file, folder / file.name)
            return calibrate_folder(manifest, folder, corpus, recall)


def calibrate_folder(manifest: Manifest, folder: Path, corpus: Corpus, recall: float) -> Manifest:
    """Write `manifest` beside the graphs in `folder`, with thresholds and scores from the held-out chips."""
    add_int8(manifest, folder, corpus)
    # The chips are scanned at their own size, whatever an earlier calibration recorded.
    model = Model(manifest.model_copy(update={"zoom": None}), cpu_engine(folder))
    held_out = any(chip.occupied for chip in corpus.calib)
    chips = corpus.calib if held_out else corpus.train
    labels, detections = corpus.labels_of(chips), detect_chips(model, corpus, chips)
    scores = score(labels, detections)
    min_score = best_min_score(scores)
    thresholds = manifest.thresholds.model_copy(update={"min_score": min_score, "recall": recall})
    empty = (boxes for chip, boxes in zip(chips, detections, strict=True) if held_out and not len(chip.boxes))
    if (rate := measure_rate(empty, min_score)) is not None:
        thresholds = thresholds.model_copy(update={"false_alarms": rate})
    if thresholds.scout:
        sure = [boxes[boxes.scores >= min_score] for boxes in detections]
        thresholds = _for_scout(thresholds, model, corpus, chips, sure)
        thresholds = held_to_lone(thresholds, model, model, corpus, chips)
    report: dict[str, Any] = {"metric": "voc07", "map": round(scores.map, 4), "objects": scores.objects}
    report["ap"] = {name: round(ap, 4) for name, ap in scores.ap.items()}
    manifest = manifest.model_copy(
        update={
            "thresholds": thresholds,
            "sizes": manifest.sizes | class_sizes(chips, model.classes),
            "scores": {"calib": report} if held_out else {},
        }
    )
    if not (manifest.resize or manifest.working_scale):  # Such a model sees every image at one size.
        labelled, tuned = [*corpus.calib, *corpus.train], Model(manifest, model.engine)
        zoom = measure_zoom(tuned, labelled, len(corpus.calib), corpus.pixels)
        manifest = manifest.model_copy(update={"zoom": merged(manifest.zoom, zoom)})
    write_manifest(manifest, folder)
    return manifest


def _for_scout(
    thresholds: Thresholds, model: Model, corpus: Corpus, chips: Sequence[Chip], sure: Sequence[Detections]
) -> Thresholds:
    """With the scout's thresholds set on the labelled objects that the `sure` detections find."""
    labels = corpus.labels_of(chips)
    finds = np.concatenate(list(map(found, labels.images, sure, strict=True)))
    seen = in_order(lambda chip: object_scores(model, corpus, chip), chips, model.engine.workers)
    values, classes = (
        np.concatenate(list(seen))[finds],
        np.concatenate([chip.labels for chip in chips])[finds],
    )
    earlier = [thresholds.scout[name] for name in model.classes]
    alone, whole = lone(labels)[finds], np.concatenate([chip.uncut for chip in chips])[finds]
    scout, together = scout_thresholds(values, classes, thresholds.recall, earlier, alone=alone, whole=whole)
    unlearnt = tuple(name for name in thresholds.unlearnt if model.classes.index(name) not in classes)
    levels = dict(zip(model.classes, scout, strict=True))
    return thresholds.model_copy(update={"scout": levels, "together": together, "unlearnt": unlearnt})


def best_min_score(scores: Scores) -> float:
    """The score, to the nearest 0.01, above which detections have about the best F1 over all classes."""
    levels = np.arange(10, 71) / 100
    right, reported = np.zeros(len(levels)), np.zeros(len(levels))
    for curve in scores.curves.values():
        above = np.searchsorted(-curve.scores, -levels, side="right")
        right += np.append(0, curve.recall)[above] * curve.objects
        reported += above
    f1 = right / (reported + sum(curve.objects for curve in scores.curves.values()))
    best = int(f1.argmax())
    return float(levels[best + np.flatnonzero(f1[best : best + MOST_RAISE + 1] >= NEAR_BEST * f1[best])[-1]])


def scout_thresholds(
    values: np.ndarray,
    labels: np.ndarray,
    recall: float,
    earlier: Sequence[float] | None,
    fewest: int = 1,
    safety: float = SAFETY,
    alone: np.ndarray | None = None,
    whole: np.ndarray | bool = True,
) -> tuple[list[float], float]:
    """A threshold per class, and the factor on them all when every class is sought.

    `values` are (N, K) scout scores on objects that the detector finds. With every class sought, any channel
    keeps an object: a helicopter that the scout takes for a plane is no loss. A class with under `fewest`
    examples keeps its `earlier` threshold, or without one gets the pooled threshold. A class that its
    `whole` examples, those that no image's edge cuts, show to be easy does not pay for the hard ones.
    """
    own = values[np.arange(len(labels)), labels]
    pooled = safety * passing_score(own, 1 - recall)
    thresholds = []
    for k in range(values.shape[1]):
        known = (labels == k).sum() >= fewest
        floor = passing_score(own[labels == k], CLASS_ALLOWANCE * (1 - recall)) if known else pooled
        easy = safety * passing_score(own[(labels == k) & whole], 1 - recall)
        level = max(min(pooled, floor), easy, LOWEST)
        thresholds.append(earlier[k] if earlier and not known else float(f"{level:.3g}"))
    ratios = (values / thresholds).max(1)
    together = safety * passing_score(ratios, 1 - recall)
    if alone is not None and alone.sum() >= FEWEST_LONE:
        together = min(together, passing_score(ratios[alone], CLASS_ALLOWANCE * (1 - recall)))
    return thresholds, round(max(together, 1), 2)


def passing_score(values: np.ndarray, loss: float) -> float:
    """The score that a new object falls below with probability `loss`.

    That is the k-th lowest of n scores, for k = loss * (n + 1). With too few examples for k to reach 1, it is
    at most the lowest score, and at most the median times k.
    """
    if not len(values):
        return 0
    rank = min(loss, 0.5) * (len(values) + 1)
    return float(min(np.sort(values)[max(int(rank), 1) - 1], np.median(values) * rank))


def class_sizes(chips: Sequence[Chip], classes: Sequence[str]) -> dict[str, float]:
    sides = np.concatenate([np.sqrt(chip.boxes[:, 2] * chip.boxes[:, 3]) for chip in chips])
    labels = np.concatenate([chip.labels for chip in chips])
    return {classes[k]: round(float(np.median(sides[labels == k])), 1) for k in np.unique(labels)}


def object_scores(model: Model, corpus: Corpus, chip: Chip) -> np.ndarray:
    """(N, K) each channel's highest score among the cells that an object reaches into."""
    if not len(chip.boxes):
        return np.zeros((0, len(model.classes)))
    cells = model.scout(reduced(Pixels(np.asarray(corpus.pixels(chip)))).rgb)
    centres = (np.indices(cells.shape[1:])[::-1].reshape(2, -1).T + 0.5) * SCOUT_CELL
    reach = contains((chip.boxes + np.array([0, 0, 1.5, 1.5, 0]) * SCOUT_CELL)[:, None], centres)
    return np.array([cells.reshape(len(cells), -1)[:, row].max(1, initial=0) for row in reach])
