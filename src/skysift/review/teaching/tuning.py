"""One round: fine-tune, export, set the thresholds, and score. This runs in the child process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from skysift.evaluation.scoring import Scores, score
from skysift.files import scratch_folder
from skysift.geometry import iou
from skysift.nn.config import NetworkConfig
from skysift.nn.network import Network
from skysift.nn.scout import Scout
from skysift.nn.targets import Targets
from skysift.review.lessons import Lesson
from skysift.review.teaching.material import prepare
from skysift.review.teaching.pieces import SIDE
from skysift.review.teaching.rounds import Assignment, History, Round
from skysift.runtime.bundle import (
    DEFAULT_MODEL,
    Manifest,
    WorkingScale,
    find_model,
    read_manifest,
    write_manifest,
)
from skysift.runtime.engine import cores
from skysift.runtime.loading import is_graph
from skysift.runtime.model import Model
from skysift.runtime.onnx_engine import cpu_engine
from skysift.runtime.origin import Origin
from skysift.runtime.torch_engine import load_network, pick_device
from skysift.training import run
from skysift.training.config import Schedule, TrainConfig, build_config
from skysift.training.data.corpus import Corpus
from skysift.training.data.sampling import Sampler
from skysift.training.export.graphs import export
from skysift.training.gates.calibration import calibrate_folder
from skysift.training.loop import fit
from skysift.training.ranks import ALONE
from skysift.training.validation import detect_chips, held_out_report

FINE_TUNING = {"learning_rate": 1e-3, "backbone_rate": 0.2, "class_weight": 2}
FROM_IMAGENET = {"learning_rate": 3e-3, "backbone_rate": 0.1, "class_weight": 4}
FEWEST_STEPS, MOST_STEPS = 120, 300
"""A round takes a step more for each object. Longer training on a few objects only learns them by heart."""
NEW_HEAD = 4
"""A head that starts from nothing needs so many times the steps."""
AUGMENTATION = {
    "scale": (0.6, 1.6),
    "rotate": 0.8,
    "colour": 0.5,
    "mosaic": False,
    "paste": 0.2,
    "transplant": 0.2,
}
MOST_CHIPS = 48
"""To set thresholds on, and to compare classes on."""
AS_CUT = WorkingScale(zoom=1, gsd=None)
"""Chips are at the working scale already."""
IMAGENET_TERMS = (
    "Started from ImageNet weights alone. Their terms apply, and those of the images it was taught on."
)


class Parent(NamedTuple):
    folder: Path
    manifest: Manifest

    @classmethod
    def at(cls, model: str | Path) -> Parent:
        return cls(find_model(model), read_manifest(find_model(model)))

    def at_scale(self, scale: WorkingScale) -> Model:
        manifest = self.manifest.model_copy(update={"working_scale": scale, "zoom": None})
        return Model(manifest, cpu_engine(self.folder, "cpu-float"))


def tune(assignment: Assignment, progress: Callable[[float, str], None]) -> Round:
    notes: list[str] = []
    torch.set_num_threads(min(torch.get_num_threads(), cores()))
    device, start = pick_device(assignment.device, notes.append), _start(assignment.start, notes)
    previous = assignment.previous and Parent.at(assignment.previous)
    history = History.read(previous.folder) if previous else History()
    lineage = start and Origin.of(start.folder).digest()
    parent = previous if previous and history.start == lineage else start
    progress(0.08, "Reading the checked ground")
    with scratch_folder(assignment.output.parent) as scratch:
        corpus, scale, history = prepare(assignment.lessons, history, scratch / "pixels")
        config = _settings(assignment.lessons, corpus, parent, assignment.steps)
        batches = _Reported(run.sampler(corpus, config, ALONE), progress)
        fitted = fit(_network(config, corpus, parent), batches, batches.sampler.steps, device, lambda _: None)
        progress(0.9, "Setting the thresholds")
        manifest = _write(
            fitted.network,
            run.draft_manifest(config, corpus, parent and parent.manifest),
            corpus,
            assignment.output,
        )
        progress(0.96, "Scoring")
        scores = _score(Parent(assignment.output, manifest).at_scale(AS_CUT), corpus)
        earlier = previous and _score(previous.at_scale(_seen_from(scale, previous.manifest)), corpus)
    report = {"calib": held_out_report(scores)} if scores else {}
    write_manifest(manifest.model_copy(update={"working_scale": scale, "scores": report}), assignment.output)
    history.model_copy(update={"start": lineage}).write(assignment.output)
    return Round(
        objects=corpus.datasets[0]["objects"],
        score=scores.map if scores else None,
        scored=scores.objects if scores else 0,
        previous_score=earlier.map if earlier else None,
        terms=manifest.terms,
        notes=(*notes, *corpus.notes),
    )


def _start(model: str | Path | None, notes: list[str]) -> Parent | None:
    if model is None:
        return None
    if is_graph(model) or Parent.at(model).manifest.foreign:
        notes.append(f"Another tool's detector cannot be fine-tuned, so this starts from {DEFAULT_MODEL}.")
        return Parent.at(DEFAULT_MODEL)
    return Parent.at(model)


def _settings(
    lessons: Sequence[Lesson], corpus: Corpus, parent: Parent | None, steps: int | None
) -> TrainConfig:
    usual = min(FEWEST_STEPS + corpus.datasets[0]["objects"], MOST_STEPS) * (1 if parent else NEW_HEAD)
    schedule = (FINE_TUNING if parent else FROM_IMAGENET) | {"steps": steps or usual}
    # An upright box around a slanting object is no longer that object's box once both are turned.
    turning = {"rotate": 0} if _upright(np.concatenate([each.corners for each in lessons])) else {}
    overrides: dict[str, Any] = {
        "network": {"heading": False},
        "schedule": {"batch": 4, "windows": [SIDE], "validations": 0, **schedule},
        "augmentation": AUGMENTATION | turning,
        **({} if parent else {"nms": 0.3, "terms": IMAGENET_TERMS}),
    }
    config = build_config(None, overrides, parent and parent.manifest.architecture)
    return config.model_copy(update={"network": run.with_lengths(config, corpus, None)})


def _upright(corners: np.ndarray) -> bool:
    """Whether nearly all of the boxes are."""
    sides = abs(corners[:, 1] - corners[:, 0])
    return bool((sides.min(1) <= 0.1 * sides.max(1)).mean() > 0.8)


class _FixedNorms(Network):
    """Its batch norms keep their statistics, which small batches of a few images would spoil."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.eval()
        return self


def _network(config: TrainConfig, corpus: Corpus, parent: Parent | None) -> Network:
    """The detector's first layers and the scout's backbone are frozen, which makes a step quicker."""
    torch.manual_seed(config.schedule.seed)
    fields = config.network.model_dump()
    fields["backbone"]["frozen"] = fields["scout"]["backbone"]["frozen"] = True
    settings, count = NetworkConfig.model_validate(fields), len(corpus.classes)
    network = (_FixedNorms if parent else Network)(settings, count, pretrained=not parent)
    if parent:
        weights, known = load_network(parent.folder, parent.manifest), parent.manifest.classes
        network.inherit(weights, _nearest_classes(parent, corpus), known)
        if not parent.manifest.thresholds.scout:
            network.scout = Scout(settings.scout, count, pretrained=True)
    network.scout.backbone.requires_grad_(False)
    return network


def _nearest_classes(parent: Parent, corpus: Corpus) -> list[str]:
    """For each class, the parent's of the same name, or else the one that it most takes those objects for."""
    known = parent.manifest.classes
    if set(corpus.classes) <= set(known):
        return list(corpus.classes)
    chips = [chip for chip in corpus.train if chip.occupied][:MOST_CHIPS]
    predictions = parent.at_scale(AS_CUT).detect([np.array(corpus.pixels(chip)) for chip in chips], 0.02)
    likeness = np.zeros((len(corpus.classes), len(known)))
    for chip, prediction in zip(chips, predictions, strict=True):
        assert prediction is not None
        found = prediction.found
        np.add.at(likeness, (chip.labels[:, None], found.labels), iou(chip.boxes, found.boxes) * found.scores)
    return [
        name if name in known else known[row.argmax()]
        for name, row in zip(corpus.classes, likeness, strict=True)
    ]


@dataclass(frozen=True)
class _Reported:
    """Batches that tell how far training has come."""

    sampler: Sampler
    progress: Callable[[float, str], None]

    @property
    def schedule(self) -> Schedule:
        return self.sampler.schedule

    def __getitem__(self, step: int) -> tuple[torch.Tensor, Targets]:
        self.progress(0.1 + 0.8 * step / self.sampler.steps, "Learning")
        return self.sampler[step]


def _write(network: Network, draft: Manifest, corpus: Corpus, folder: Path) -> Manifest:
    """Held-out objects are often too few to set thresholds on, so chips that were trained on join them."""
    folder.mkdir()
    export(network, folder)
    thresholds = draft.thresholds.model_copy(update={"oan": network.oan.threshold()})
    draft = draft.model_copy(update={"thresholds": thresholds, "working_scale": AS_CUT})
    sample = [*corpus.calib[: MOST_CHIPS // 2], *corpus.train][:MOST_CHIPS]
    return calibrate_folder(draft, folder, replace(corpus, train=sample, calib=[]), thresholds.recall)


def _seen_from(scale: WorkingScale, earlier: Manifest) -> WorkingScale:
    """What brings chips at `scale` to an earlier round's."""
    own = earlier.working_scale or scale
    return WorkingScale(
        zoom=scale.gsd / own.gsd if scale.gsd and own.gsd else own.zoom / scale.zoom, gsd=None
    )


def _score(model: Model, corpus: Corpus) -> Scores | None:
    """On the held-out ground. A class that the model lacks scores 0."""
    if not any(chip.occupied for chip in corpus.calib):
        return None
    labelled = np.ones(len(model.classes), bool)
    found = detect_chips(model, corpus, [replace(chip, labelled=labelled) for chip in corpus.calib])
    lacking = tuple(name for name in corpus.classes if name not in model.classes)
    found = [replace(each, classes=each.classes + lacking) for each in found]
    return score(corpus.labels_of(corpus.calib), found, "voc12")
