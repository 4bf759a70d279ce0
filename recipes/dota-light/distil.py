"""The third stage: train a large teacher, teach the second stage's model with it, and finish the scout.

Usage: python recipes/dota-light/distil.py SETS MODEL FOLDER

SETS is what prepare.py and draw.py wrote, and MODEL is the second stage's. FOLDER gets the calibrated model.
Run again, it carries on.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skysift.nn.fusing import fusable
from skysift.nn.network import Network
from skysift.nn.targets import Targets
from skysift.runtime.bundle import Manifest, read_manifest
from skysift.runtime.torch_engine import load_network, pick_device
from skysift.training.config import TrainConfig, build_config
from skysift.training.data.corpus import Corpus, load_corpus, scratch_spool
from skysift.training.export.graphs import export
from skysift.training.gates.calibration import calibrate_folder
from skysift.training.gates.scout_fitting import ScoutLoss
from skysift.training.loop import Fitted, fit
from skysift.training.ranks import ALONE
from skysift.training.run import intake, sampler

HERE, DEVICE = Path(__file__).parent, pick_device("auto")
IMITATED, IMITATION = 3, 4
"""How many of the pyramid's levels imitate the teacher's, from the finest, and the weight of that loss."""
Lesson = tuple[list[Tensor], Tensor]
"""The teacher's pyramid, and its (B, anchors, K) scores."""


class Student(Network):
    """Beside the labels, it learns the teacher's scores, and its pyramid through a 1x1 convolution."""

    def __init__(self, config: TrainConfig, start: Network, teacher: Network) -> None:
        super().__init__(config.network, start.classes)
        self.load_state_dict(start.state_dict() | {"oan.history": torch.zeros_like(start.oan.history)})
        widths = config.network.layers.width, teacher.config.layers.width
        self.adapters = nn.ModuleList(nn.Conv2d(*widths, 1) for _ in range(IMITATED))
        teacher.requires_grad_(False).eval().to(DEVICE, memory_format=torch.channels_last)
        # Held by a function, the teacher is neither trained, copied nor saved.
        self.ask: Callable[[Tensor], Lesson] = lambda images: lesson(teacher, images)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        with beside():
            theirs, scores = self.ask(images)
        with outputs_of(self.neck, self.head.scores[-1]) as seen:
            losses = super().forward(images, targets)
        if DEVICE.type == "cuda":
            torch.cuda.current_stream().wait_stream(second_stream())
        pyramid, features = seen
        logits = torch.cat(self.head.scores[-1].outputs(features, self.classes), 1)
        ours = [adapter(level) for adapter, level in zip(self.adapters, pyramid, strict=False)]
        losses["class_taught"], losses["imitation"] = taught(ours, logits, theirs[:IMITATED], scores)
        return losses


@torch.no_grad()
def lesson(teacher: Network, images: Tensor) -> Lesson:
    pyramid, branch = teacher.neck(teacher.backbone(images)[1:]), teacher.head.scores[-1]
    features = branch(teacher.head.regress(pyramid)[0][-1])
    return pyramid, torch.cat(branch.outputs(features, teacher.classes), 1).sigmoid()


@fusable()
def taught(ours: list[Tensor], logits: Tensor, theirs: list[Tensor], scores: Tensor) -> tuple[Tensor, Tensor]:
    """Half of the imitation is of every cell alike, and half of the cells where the teacher sees objects."""
    interest = scores.amax(2).square()
    entropy = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    classes = (entropy * (logits.sigmoid() - scores).square()).sum() / interest.sum().clamp(min=len(scores))
    gaps = [
        (standard(a) - standard(b)).square().mean(1).flatten(1) for a, b in zip(ours, theirs, strict=True)
    ]
    cells = torch.cat(gaps, 1)
    weights, everywhere = interest[:, : cells.shape[1]], torch.stack([gap.mean() for gap in gaps]).mean()
    return classes, IMITATION * (everywhere + (cells * weights).sum() / weights.sum().clamp(min=1)) / 2


def standard(level: Tensor) -> Tensor:
    variance, mean = torch.var_mean(level.float(), (0, 2, 3), keepdim=True)
    return (level - mean) * (variance + 1e-6).rsqrt()


@cache
def second_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def beside() -> Iterator[None]:
    """On a second stream, whose work fills the card while the assigners wait for the host."""
    if DEVICE.type != "cuda":
        yield
        return
    second_stream().wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(second_stream()):
        yield


@contextmanager
def outputs_of(*modules: nn.Module) -> Iterator[list]:
    seen: list = []
    hooks = [module.register_forward_hook(lambda _, __, output: seen.append(output)) for module in modules]
    yield seen
    for hook in hooks:
        hook.remove()


def settings(parent: Manifest) -> dict[str, TrainConfig]:
    own = {name: build_config(HERE / f"{name}.toml", {}, parent.architecture) for name in ("third", "scout")}
    return {"teacher": build_config(HERE / "teacher.toml", {})} | own


def new_teacher(config: TrainConfig, classes: Sequence[str]) -> Network:
    torch.manual_seed(config.schedule.seed)
    teacher = Network(config.network, len(classes))
    teacher.backbone = type(teacher.backbone)(config.network.backbone, (32, 8, 16, 32), config.pretrained)
    teacher.scout.requires_grad_(False)
    return teacher


def trained(network: nn.Module, config: TrainConfig, corpus: Corpus, checkpoint: Path) -> Fitted:
    batches = sampler(corpus, config, ALONE)
    return fit(network, batches, batches.steps, DEVICE, partial(print, flush=True), path=checkpoint)


def without_adapters(student: Student) -> Network:
    network = Network(student.config, student.classes)
    network.load_state_dict({k: v for k, v in student.state_dict().items() if not k.startswith("adapters.")})
    return network.eval()


def described(
    network: Network, parent: Manifest, configs: dict[str, TrainConfig], corpus: Corpus, steps: dict[str, int]
) -> Manifest:
    def record(name: str) -> dict:
        kept = configs[name].model_dump(mode="json", include={"schedule", "augmentation", "datasets"})
        return kept | {"steps": steps[name]}

    config, teacher = configs["third"], {"backbone": configs["teacher"].network.backbone.name}
    training = record("third") | {"data": corpus.datasets, "fine_tuned_from": parent.training}
    gsds = np.quantile([chip.gsd for chip in corpus.train if chip.gsd], [0.05, 0.95])
    changes = {
        "architecture": config.network.model_dump(mode="json"),
        "gsd": tuple(float(f"{gsd:.3g}") for gsd in gsds / config.augmentation.scale[::-1]),
        "thresholds": parent.thresholds.model_copy(update={"oan": network.oan.threshold()}),
        "training": training | {"teacher": teacher | record("teacher"), "scout": record("scout")},
        "terms": f"{parent.terms} {config.terms}",
        "scores": {},
    }
    return parent.model_copy(update=changes)


def fully_labelled(corpus: Corpus) -> Corpus:
    """The sets to calibrate on. The others leave objects unlabelled, or give no resolution."""
    names = "dota-tiles", "background", "background-wild"
    train, calib = ([c for c in chips if c.dataset in names] for chips in (corpus.train, corpus.calib))
    return replace(corpus, train=train, calib=calib)


def main(sets: Path, start: Path, folder: Path) -> None:
    parent = read_manifest(start)
    configs, steps = settings(parent), {}
    with scratch_spool(folder) as spool:
        corpus = load_corpus(sorted(sets.iterdir()), spool, parent.classes, intake=intake(configs["third"]))

        def stage(name: str, network: nn.Module) -> nn.Module:
            (folder / name).mkdir(exist_ok=True)
            fitted = trained(network, configs[name], corpus, folder / name / "checkpoint.safetensors")
            steps[name] = fitted.steps
            return fitted.network

        teacher = stage("teacher", new_teacher(configs["teacher"], parent.classes))
        student = Student(configs["third"], load_network(start, parent), teacher)
        network = without_adapters(stage("third", student))
        network.scout = stage("scout", ScoutLoss(network.scout)).scout
        export(network, folder)
        manifest = described(network, parent, configs, corpus, steps)
        calibrate_folder(manifest, folder, fully_labelled(corpus), manifest.thresholds.recall)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
