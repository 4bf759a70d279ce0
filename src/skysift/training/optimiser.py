"""The optimiser, its rate along the way, and the moving average of the weights."""

import math
from itertools import groupby

import torch
from torch import nn

from skysift.training.config import Schedule

AVERAGE_EVERY = 4
AVERAGE_SPAN = 0.05
"""The average remembers about this share of the steps so far."""


def make_optimiser(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Frozen parameters get no gradient, so neither optimiser moves or decays them."""
    sgd = schedule.optimiser == "sgd"

    def kind(entry: tuple[str, nn.Parameter]) -> tuple[float, float]:
        decay = schedule.weight_decay if sgd or entry[1].ndim > 1 else 0
        return decay, schedule.backbone_rate if entry[0].startswith("backbone.") else 1

    # Checkpoints number the parameters in this order.
    ordered = sorted(network.named_parameters(), key=lambda entry: not sgd and entry[1].ndim <= 1)
    groups = [
        {"params": [parameter for _, parameter in entries], "weight_decay": decay, "factor": factor}
        for (decay, factor), entries in groupby(ordered, kind)
    ]
    if sgd:
        return torch.optim.SGD(groups, momentum=schedule.momentum)
    return torch.optim.AdamW(groups, betas=(schedule.momentum, 0.99), fused=True)


def rate(schedule: Schedule, step: int, done: float) -> float:
    """The learning rate of step `step`, from 1, with which the share `done` of the run is complete."""
    ramp = min(max(step / schedule.warm_up, 10 * done), 1)
    warm = schedule.warm_up_from + (1 - schedule.warm_up_from) * ramp
    if schedule.decay == "steps":
        return schedule.learning_rate * warm * 0.1 ** sum(done > share for share in schedule.decay_at)
    return schedule.learning_rate * (warm * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2))


class Average:
    """Keeps `average` at the moving average of `network`, batch-norm statistics included."""

    def __init__(self, network: nn.Module, average: nn.Module, schedule: Schedule) -> None:
        self._moving, theirs = schedule.average, average.state_dict()
        pairs = {key: (theirs[key], t) for key, t in network.state_dict().items() if t.is_floating_point()}
        # OAN's history is a record of steps, which has no average.
        self._copied = [pairs.pop(key) for key in list(pairs) if not self._moving or key.endswith("history")]
        self._old, self._new = ([pair[k] for pair in pairs.values()] for k in (0, 1))

    def follow(self, step: int, last: bool) -> None:
        if self._moving and (step % AVERAGE_EVERY == 0 or last):
            share = min(AVERAGE_EVERY / (AVERAGE_SPAN * step), 1)
            torch.optim.swa_utils.get_ema_multi_avg_fn(1 - share)(self._old, self._new, None)

    def complete(self) -> None:
        """Bring what is not averaged up to date, before the average is used."""
        for old, new in self._copied:
            old.copy_(new)
