"""Fitting an OAN head to a frozen backbone, whose maps are computed once."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from skysift.nn.config import OanConfig
from skysift.nn.network import Network
from skysift.nn.oan import OanHead
from skysift.nn.targets import Targets
from skysift.training.config import Schedule
from skysift.training.data.chips import Chip
from skysift.training.data.corpus import Corpus
from skysift.training.data.sampling import RandomWindows
from skysift.training.gates.scout_fitting import MILD
from skysift.training.loop import fit

SIDE = 512
MOST_BYTES, MOST_BATCHES = 2**30, 400
"""Limits on the maps that are kept."""


class _OanLoss(nn.Module):
    def __init__(self, oan: OanHead) -> None:
        super().__init__()
        self.oan = oan

    def forward(self, maps: Tensor, targets: Targets) -> dict[str, Tensor]:
        return {"oan": self.oan.loss(self.oan(maps.float()), targets)}


@dataclass(frozen=True)
class _Replay:
    schedule: Schedule
    batches: list[tuple[Tensor, Targets]]

    def __getitem__(self, step: int) -> tuple[Tensor, Targets]:
        epoch, k = divmod(step, len(self.batches))
        return self.batches[np.random.default_rng(epoch).permutation(len(self.batches))[k]]


def fit_oan(
    network: Network,
    corpus: Corpus,
    steps: int,
    minutes: float,
    device: torch.device,
    log: Callable[[str], None],
) -> OanHead:
    """A new head for `network`, trained on the corpus's train chips.

    The statistics of Equation 6 come from its calib chips: on maps that it has seen many times, a head is
    surer of itself than it will be in use, and its threshold would be too high.
    """
    config, backbone = network.config.oan, network.backbone.to(device).eval()
    config = config.model_copy(update={"weight": config.weight or OanConfig().weight})
    side = max(SIDE, config.cell)
    schedule = Schedule(minutes=0.3 * minutes, batch=4, windows=(side,), learning_rate=5e-4, validations=0)

    @torch.no_grad()
    def maps(chips: list[Chip], share: float) -> list[tuple[Tensor, Targets]]:
        sampler, kept = RandomWindows(replace(corpus, train=chips), schedule, MILD), []
        end = time.monotonic() + 60 * 0.7 * minutes * share
        for step in range(max(round(min(MOST_BATCHES, steps) * share), 1)):
            images, targets = sampler[step]
            kept.append((backbone(images.to(device))[0].bfloat16().cpu(), targets))
            if time.monotonic() > end or len(kept) * kept[0][0].nbytes > MOST_BYTES * share:
                break
        return kept

    head = _OanLoss(OanHead(backbone.channels[0], config))
    head = fit(head, _Replay(schedule, maps(corpus.train, 0.85)), steps, device, log).network
    head.oan.history.zero_()
    with torch.no_grad():
        for held_out, targets in maps(corpus.calib, 0.15):
            head(held_out.to(device), targets.to(device))
    return head.oan
