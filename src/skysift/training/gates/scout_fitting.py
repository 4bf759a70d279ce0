"""Fitting a scout to a detector that stays as it is."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from skysift.imagery import Pixels
from skysift.nn.config import NetworkConfig, ScoutConfig
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.nn.scout import Scout
from skysift.nn.targets import Targets
from skysift.runtime.bundle import DEFAULT_MODEL, SHIPPED, Manifest, read_manifest
from skysift.runtime.model import padded, plain
from skysift.runtime.torch_engine import load_network
from skysift.scan.scouting import reduced
from skysift.scan.windows import Window
from skysift.training.config import Augmentation, Schedule
from skysift.training.data.chips import Chip
from skysift.training.data.corpus import Corpus
from skysift.training.data.sampling import RandomWindows
from skysift.training.data.views import painted
from skysift.training.gates.pseudo_labels import spooled
from skysift.training.loop import fit

MILD = Augmentation(rotate=0.5, scale=(0.8, 1.25), colour=0.4, empty=0.45, transplant=0.2, round_classes=())
"""The labels say what the detector made of the pixels as they were."""
ANYWHERE = MILD.model_copy(update={"empty": 0.35, "transplant": 0.35, "paste": 0.15, "weather": 0.15})
"""A scout that sees objects only in their usual settings learns the settings, and misses those that stray."""
SCHEDULE = Schedule(batch=18, windows=(256, 256, 384), learning_rate=5e-4, validations=0)
ROUNDS = (0.35, 0.65)
"""Shares of the steps. Before each round, the scout's own false alarms are collected."""
ALARM_SIDE, ALARMS_PER_CHIP, MOST_ALARMS = 256, 3, 400


class ScoutLoss(nn.Module):
    def __init__(self, scout: Scout) -> None:
        super().__init__()
        self.scout = scout

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        return {"scout": self.scout.loss(images, targets)}


@torch.no_grad()
def shipped_scout(classes: Sequence[str]) -> tuple[Scout, ScoutConfig, Manifest]:
    """The shipped model's scout, with a channel for each of `classes`: its own where it has that name."""
    manifest = read_manifest(SHIPPED / DEFAULT_MODEL)
    config = NetworkConfig.model_validate(manifest.architecture).scout
    parent, scout = load_network(SHIPPED / DEFAULT_MODEL, manifest).scout, Scout(config, len(classes))
    weights = parent.state_dict()
    for key, own in scout.output.state_dict().items():
        for k, name in enumerate(map(plain, classes)):
            if name in manifest.classes:
                own[k] = weights[f"output.{key}"][manifest.classes.index(name)]
        weights[f"output.{key}"] = own
    scout.load_state_dict(weights)
    return scout, config, manifest


def fit_scout(
    scout: Scout, corpus: Corpus, steps: int, minutes: float, device: torch.device, log: Callable[[str], None]
) -> tuple[Scout, int]:
    """The scout after `steps` on the corpus's train chips, or after `minutes`; and the steps taken."""
    taken = 0
    for share in ROUNDS:
        chips = [*corpus.train, *_false_alarms(scout.to(device).eval(), corpus, device)]
        schedule = SCHEDULE.model_copy(update={"minutes": share * minutes, "seed": taken})
        batches = RandomWindows(replace(corpus, train=chips), schedule, ANYWHERE)
        fitted = fit(ScoutLoss(scout), batches, max(round(share * steps), 1), device, log)
        scout, taken = fitted.network.scout, taken + fitted.steps
    return scout, taken


@torch.no_grad()
def _false_alarms(scout: Scout, corpus: Corpus, device: torch.device) -> list[Chip]:
    """Small chips around the highest scores far from any box, repeated to weigh as much as empty ground.

    Where there are empty chips, only those are searched: elsewhere, many peaks are unlabelled objects.
    """
    alarms, empty = [], [k for k, chip in enumerate(corpus.train) if not chip.occupied]
    for k in np.random.default_rng(0).permutation(empty or len(corpus.train))[: 4 * MOST_ALARMS]:
        chip = corpus.train[k]
        if chip.area is None and chip.labelled.all():
            shrunk = padded(reduced(Pixels(np.asarray(corpus.pixels(chip)))).rgb, SCOUT_CELL // SCOUT_SHRINK)
            logits = scout(torch.from_numpy(shrunk)[None].to(device))[0].amax(0).cpu().numpy()
            alarms += [(score, int(k), window) for score, window in _peaks(logits, chip)]
    chips = [_ground(corpus, corpus.train[k], window) for _, k, window in sorted(alarms)[-MOST_ALARMS:]]
    ground = sum(corpus.train[k].width * corpus.train[k].height for k in empty)
    return chips * max(round(ground / max(len(chips), 1) / ALARM_SIDE**2), 1)


def _peaks(logits: np.ndarray, chip: Chip) -> list[tuple[float, Window]]:
    near = cv2.dilate(painted(chip.boxes, logits.shape, SCOUT_CELL, SCOUT_CELL), np.ones((3, 3), np.uint8))
    logits, whole = np.where(near, -np.inf, logits), Window(0, 0, chip.width, chip.height)
    peaks: list[tuple[float, Window]] = []
    extent = np.array([chip.width, chip.height])
    while len(peaks) < ALARMS_PER_CHIP and logits.max() > -np.inf:
        centre = (np.array(np.unravel_index(logits.argmax(), logits.shape))[::-1] + 0.5) * SCOUT_CELL
        x, y = (centre - ALARM_SIDE / 2).clip(0, np.maximum(extent - ALARM_SIDE, 0)).astype(int).tolist()
        window = Window(x, y, x + ALARM_SIDE, y + ALARM_SIDE).grown(0, whole)
        peaks.append((float(logits.max()), window))
        logits[window.slices(whole, SCOUT_CELL)] = -np.inf
    return peaks


def _ground(corpus: Corpus, chip: Chip, window: Window) -> Chip:
    """A part of `chip` as empty ground, on which any objects count for nothing."""
    part = spooled(corpus, chip.name, corpus.pixels(chip)[window.y0 : window.y1, window.x0 : window.x1])
    boxes = chip.boxes - (window.x0, window.y0, 0, 0, 0)
    return replace(part, boxes=boxes, labels=chip.labels, difficult=np.ones(len(boxes), bool))
