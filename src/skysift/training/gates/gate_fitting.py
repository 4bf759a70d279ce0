"""From a detector and some images to a model folder with gates: label, fit, set thresholds, try."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skysift.errors import SkysiftError
from skysift.files import staging
from skysift.nn.config import ScoutConfig
from skysift.nn.scout import Scout
from skysift.runtime.bundle import DETECTOR, MANIFEST, Manifest, write_manifest
from skysift.runtime.foreign import LEARNT, detector_terms
from skysift.runtime.loading import load
from skysift.runtime.model import Model
from skysift.runtime.onnx_engine import INT8, cpu_engine
from skysift.runtime.torch_engine import load_network, pick_device
from skysift.training.data.chips import AS_LABELLED, Chip, Intake, Naming
from skysift.training.data.corpus import Corpus, load_corpus, scratch_spool
from skysift.training.export.graphs import export, export_scout
from skysift.training.export.int8 import add_int8
from skysift.training.gates.calibration import class_sizes, object_scores, scout_thresholds
from skysift.training.gates.holdout import describe, try_gates
from skysift.training.gates.lone import held_to_lone
from skysift.training.gates.oan_fitting import fit_oan
from skysift.training.gates.pseudo_labels import (
    MOST_PIXELS,
    Images,
    PseudoLabelled,
    affordable_pixels,
    findable,
    pseudo_label,
    self_labelled,
)
from skysift.training.gates.scout_fitting import fit_scout, shipped_scout

TRAIN, THRESHOLDS, HOLDOUT = range(3)
DEAL = (TRAIN, THRESHOLDS, HOLDOUT, TRAIN, TRAIN, TRAIN, TRAIN)
FEWEST_IMAGES = 14
"""With boxes on fewer images than this, chips are held back rather than whole images."""
FEWEST_BOXES = 10
"""A class needs this many held-back boxes for a threshold of its own."""
FEWEST_SURE = 50
"""With this many confident boxes, they alone set the thresholds. A detector's weak false alarms lie anywhere,
and a gate that must keep them skips little."""
SAFETY = 0.8
"""The share of what the held-back chips allow. It is milder than in training: these are the user's images."""
MOST_PASTED = 300
"""Each costs a call of a detector that may be slow."""
LABELLING = 0.3
"""The share of the time in which the detector labels chips. The holdout takes up to a tenth."""

Log = Callable[[str], None]


@dataclass(frozen=True)
class Effort:
    minutes: float
    steps: int
    device: str
    imagenet: bool = False
    """Whether the scout starts from ImageNet weights alone."""


def fit_gates(
    model: Model,
    datasets: Sequence[Path],
    images: Images,
    output: Path,
    recall: float,
    effort: Effort,
    log: Log,
    naming: Naming = AS_LABELLED,
) -> Manifest:
    """Leave `model` in `output` with a new scout, and with an OAN head if it can have one and has none.

    They learn from the labels of `datasets`, and from the model's own detections on `images`.
    """
    pick_device(effort.device, lambda _: None)  # So that a missing card is refused before the work.
    with scratch_spool(output) as spool:
        corpus, holdout, notes = _gather(model, datasets, images, spool, effort.minutes, log, naming)
        with staging(output) as folder:
            manifest = _trained(model, corpus, folder, effort, log)
            manifest = _calibrated(manifest, model, folder, corpus, recall)
            # The mosaic is a scene, which no model should scale as if it were one of its own pictures.
            write_manifest(manifest.model_copy(update={"resize": None, "scores": {"gates": {}}}), folder)
            gated = load(**model.function, scout=folder) if model.function else load(folder, effort.device)
            log("Trying the gates")
            fresh_oan = manifest.thresholds.oan != model.manifest.thresholds.oan
            report = try_gates(gated, corpus, holdout, ["scout", *["oan"] * fresh_oan])
            if unlearnt := manifest.thresholds.unlearnt:
                notes.append(
                    f"Too few boxes of {', '.join(unlearnt)} to rely on: the scout may skip those, unless "
                    "--classes names them, which then scans everything."
                )
            manifest = manifest.model_copy(
                update={"scores": manifest.scores | {"gates": report | {"notes": notes}}}
            )
            write_manifest(manifest, folder)
    for line in (*describe(report), *notes):
        log(line)
    return manifest


def _gather(
    model: Model,
    datasets: Sequence[Path],
    images: Images,
    spool: Path,
    minutes: float,
    log: Log,
    naming: Naming,
) -> tuple[Corpus, list[Chip], list[str]]:
    """A corpus whose calib chips set the thresholds, the chips for the holdout, and notes on them."""
    pixels, notes = affordable_pixels(model, 60 * LABELLING * minutes), []
    hands: list[list[Chip]] = [[], [], []]
    if datasets:
        intake = Intake(resize=model.manifest.resize, hold_out=0.3, naming=naming)
        corpus = load_corpus(datasets, spool, model.classes, intake=intake)
        held, _ = _drawn(corpus.calib, 0.3 * pixels)
        checked, rest = _drawn(corpus.train, 0.7 * pixels)
        log(f"Learning from the labels of {len(corpus.train):,} chips; detecting on {len(held):,} more")
        held = self_labelled(held, model, corpus, vetted=True)
        hands = _dealt([[chip] for chip in held], (THRESHOLDS, HOLDOUT))
        hands[TRAIN] = findable(checked, model, corpus) + rest
    else:
        spool.write_bytes(b"")
        corpus = Corpus(model.classes, [], [], [], [], spool, "")
    if images.sources:
        pixels = min(pixels, MOST_PIXELS)
        log(f"Detecting on up to {pixels / 1e6:.0f} megapixels of {len(images.sources):,} images")
        chips, by_image = pseudo_label(images, model, corpus, pixels), defaultdict(list)
        for chip in chips:
            by_image[chip.name].append(chip)
        log(f"{_boxes(chips):,} boxes on {sum(chip.occupied for chip in chips):,} of {len(chips):,} chips")
        lots = list(by_image.values())
        # Whole images are held back unless one of them would be most of its hand.
        if sum(map(bool, map(_boxes, lots))) < FEWEST_IMAGES or max(map(len, lots)) > len(chips) / len(DEAL):
            lots = [[chip] for chip in chips]
            if len(lots) > len(by_image):
                notes.append(
                    "The held-back chips are from the same images as the rest: others may fare worse."
                )
        hands = [a + b for a, b in zip(hands, _dealt(lots, DEAL), strict=True)]
    if not all(map(_boxes, hands)):
        raise SkysiftError(
            "the model finds too few objects on these images to fit a gate and hold some back; "
            "give more images that hold objects"
        )
    return replace(corpus, train=hands[TRAIN], calib=hands[THRESHOLDS]), hands[HOLDOUT], corpus.notes + notes


def _drawn(chips: Sequence[Chip], pixels: float) -> tuple[list[Chip], list[Chip]]:
    """A seeded draw of about that many `pixels`, and the other chips."""
    shuffled = [chips[k] for k in np.random.default_rng(0).permutation(len(chips))]
    count = int(np.searchsorted(np.cumsum([chip.width * chip.height for chip in shuffled]), pixels)) + 1
    return shuffled[:count], shuffled[count:]


def _boxes(chips: Sequence[Chip]) -> int:
    return sum(int((~chip.difficult).sum()) for chip in chips)


def _dealt(lots: Sequence[list[Chip]], deal: Sequence[int]) -> list[list[Chip]]:
    """Shuffled lots dealt into three hands, those with objects first, so that each hand has its share."""
    shuffled = [lots[k] for k in np.random.default_rng(0).permutation(len(lots))]
    hands: list[list[Chip]] = [[], [], []]
    for lot, hand in zip(sorted(shuffled, key=lambda lot: not _boxes(lot)), cycle(deal)):
        hands[hand if _boxes(lot) or hand != THRESHOLDS else deal[0]] += (
            lot  # Empty ground sets no threshold.
        )
    return hands


def _trained(model: Model, corpus: Corpus, folder: Path, effort: Effort, log: Log) -> Manifest:
    """Write the detector and its new gates into `folder`. The scout's thresholds are still to be set."""
    manifest, device = model.manifest, pick_device(effort.device, log)
    architecture, oan, terms = (
        dict(manifest.architecture),
        manifest.thresholds.oan,
        [detector_terms(manifest)],
    )
    files = model.origin.contents() if model.origin else {}
    torch.manual_seed(0)
    network = None
    if not manifest.foreign:
        for name, content in files.items():
            if not name.endswith(INT8):
                (folder / name).write_bytes(content)
        network = load_network(folder, manifest)
    elif not model.function:
        (folder / DETECTOR).write_bytes(files[DETECTOR] if MANIFEST in files else next(iter(files.values())))

    architecture.pop(LEARNT, None)
    if effort.imagenet:
        scout, architecture["scout"] = (
            Scout(ScoutConfig(), len(manifest.classes), True),
            ScoutConfig().model_dump(mode="json"),
        )
        terms.append("The scout started from timm's MobileNetV4 (Apache-2.0), trained on ImageNet alone.")
    elif network and manifest.thresholds.scout:
        terms = [manifest.terms]
        scout = network.scout
    else:
        scout, config, parent = shipped_scout(manifest.classes)
        architecture["scout"] = config.model_dump(mode="json")
        if parent.terms not in terms[0]:
            terms.append(f"The scout started from dota-light's. {parent.terms}")
    minutes = (0.9 - LABELLING) * effort.minutes
    if network and oan is None:
        log("Fitting an OAN head")
        minutes /= 2
        network.oan = fit_oan(network, corpus, effort.steps, minutes, device, log)
        oan, architecture["oan"] = network.oan.threshold(), network.oan.config.model_dump(mode="json")
    log(f"Fitting the scout to {_boxes(corpus.train):,} boxes on {len(corpus.train):,} chips")
    scout, steps = fit_scout(scout, corpus, effort.steps, minutes, device, log)
    if network:
        network.scout = scout
        export(network, folder)
    else:
        export_scout(scout, folder)
    record = {"chips": len(corpus.train), "boxes": _boxes(corpus.train), "steps": steps}
    changes: dict[str, Any] = {
        "architecture": architecture,
        "thresholds": manifest.thresholds.model_copy(update={"oan": oan}),
        "training": manifest.training | {"gates": record},
        "terms": " ".join(filter(None, terms)),
    }
    return manifest.model_copy(update=changes)


def _calibrated(manifest: Manifest, detector: Model, folder: Path, corpus: Corpus, recall: float) -> Manifest:
    add_int8(manifest, folder, corpus)
    scout, classes = Model(manifest, cpu_engine(folder, parts=["scout"])), manifest.classes
    values = np.concatenate([object_scores(scout, corpus, chip) for chip in corpus.calib])
    labels = np.concatenate([chip.labels for chip in corpus.calib])
    rows = np.concatenate([chip.sure for chip in corpus.calib if isinstance(chip, PseudoLabelled)])
    if rows.sum() < FEWEST_SURE:
        rows = np.concatenate([~chip.difficult for chip in corpus.calib])
    values, labels = values[rows], labels[rows]
    levels, together = scout_thresholds(values, labels, recall, None, FEWEST_BOXES, SAFETY)
    counts = np.bincount(labels, minlength=len(classes))
    thresholds = manifest.thresholds.model_copy(
        update={
            "scout": dict(zip(classes, levels, strict=True)),
            "together": together,
            "recall": recall,
            "unlearnt": tuple(
                name for name, count in zip(classes, counts, strict=True) if count < FEWEST_BOXES
            ),
        }
    )
    thresholds = held_to_lone(thresholds, detector, scout, corpus, corpus.calib, MOST_PASTED)
    sizes = manifest.sizes | class_sizes(corpus.train, classes)
    return manifest.model_copy(update={"thresholds": thresholds, "sizes": sizes})
