"""A longer third stage, for a GPU: train a large teacher, and teach the second stage's model with it.

Usage: python recipes/dota-light/distil.py SETS MODEL FOLDER

The arguments are those of third.py.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from third import DEVICE, HERE, stages
from torch import Tensor, nn
from torch.nn import functional

from skysift.nn.fusing import fusable
from skysift.nn.network import Network
from skysift.nn.targets import Targets
from skysift.runtime.torch_engine import load_network
from skysift.training.config import TrainConfig, build_config
from skysift.training.gates.scout_fitting import ScoutLoss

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


def new_teacher(config: TrainConfig, classes: Sequence[str]) -> Network:
    torch.manual_seed(config.schedule.seed)
    teacher = Network(config.network, len(classes))
    teacher.backbone = type(teacher.backbone)(config.network.backbone, (32, 8, 16, 32), config.pretrained)
    teacher.scout.requires_grad_(False)
    return teacher


def without_adapters(student: Student) -> Network:
    network = Network(student.config, student.classes)
    network.load_state_dict({k: v for k, v in student.state_dict().items() if not k.startswith("adapters.")})
    return network.eval()


def main(sets: Path, start: Path, folder: Path) -> None:
    files = {name: HERE / "gpu" / f"{name}.toml" for name in ("student", "scout")}
    with stages(sets, start, folder, files) as run:
        run.configs["teacher"] = build_config(HERE / "gpu" / "teacher.toml", {})
        teacher = run.trained("teacher", new_teacher(run.configs["teacher"], run.parent.classes))
        student = Student(run.configs["student"], load_network(start, run.parent), teacher)
        network = without_adapters(run.trained("student", student))
        network.scout = run.trained("scout", ScoutLoss(network.scout)).scout
        run.finish(network, "student")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
