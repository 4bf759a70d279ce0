"""Showing each batch several times, a quarter turn further each time.

Cutting windows takes the CPU longer than learning from them takes a large card. A turned batch is new to a
convolutional network, and costs next to nothing (data echoing, arXiv 1907.05550).
"""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from skysift.nn.targets import Targets
from skysift.training.config import Schedule

Batch = tuple[Tensor, Targets]
LAG = 4
"""About so many new batches of each window size come between two showings of one."""


def echoed(
    cut: Callable[[Sequence[int]], Iterator[Batch]], steps: range, schedule: Schedule
) -> Iterator[Batch]:
    """The batches of `steps`, from those that `cut` gives for a list of indices. Each is cut once."""
    if schedule.echo == 1:
        return cut(steps)
    plan = [_source(step, schedule) for step in steps]
    last = {index: k for k, (index, _) in enumerate(plan)}

    def replayed(fresh: Iterator[Batch]) -> Iterator[Batch]:
        kept: dict[int, Batch] = {}
        for k, (index, turns) in enumerate(plan):
            batch = kept.pop(index, None) or next(fresh)
            if k < last[index]:
                kept[index] = batch
            yield turned(*batch, turns)

    return replayed(cut(list(last)))


def turned(images: Tensor, targets: Targets, turns: int) -> Batch:
    """Square windows turned clockwise by quarter turns."""
    if not turns:
        return images, targets
    x, y, width, height, angle = targets.boxes.unbind(1)
    for _ in range(turns):
        x, y = images.shape[1] - y, x
    boxes = torch.stack([x, y, width, height, (angle + turns * math.pi / 2) % math.tau], 1)
    known = targets.known.rot90(-turns, (2, 3)).contiguous()
    return images.rot90(-turns, (1, 2)).contiguous(), targets._replace(boxes=boxes, known=known)


def _source(step: int, schedule: Schedule) -> tuple[int, int]:
    """The index of the batch that a step shows, and by how many quarter turns. Its window size is kept."""
    cycle, place = divmod(step, len(schedule.windows))
    newest, turns = divmod(cycle, schedule.echo)
    return (newest + LAG * (schedule.echo - 1 - turns)) * len(schedule.windows) + place, turns
