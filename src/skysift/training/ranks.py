"""The processes of a `torchrun` job, and how they agree. Without `torchrun` there is one."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

from skysift.errors import SkysiftError

PATIENCE = timedelta(days=7)
"""How long the others wait while one process decodes, validates or exports. They notice its death at once."""


@dataclass(frozen=True)
class Ranks:
    """Every process must make the same calls in the same order. An error in one is raised in all."""

    rank: int = 0
    size: int = 1
    local: int = 0
    """The rank on this machine."""
    machine: int = 0
    neighbours: int = 1
    """How many processes this machine has."""
    prompt: Any = None
    patient: Any = None
    tensors: Any = None
    """Process groups: for messages within a step, for long waits, and for tensors on the training device."""

    def share(self, count: int) -> range:
        """This process's part of `count` things."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def each[Result](self, work: Callable[[], Result], *, slow: bool = False) -> list[Result]:
        """Run `work` in every process, and return all of their results."""
        if self.size == 1:
            return [work()]
        outcomes: list[Any] = [None] * self.size
        result, error = _attempt(work)
        with _contact():
            group = self.patient if slow else self.prompt
            distributed.all_gather_object(outcomes, (result, self._told(error)), group)
        _raise(error, [message for _, message in outcomes])
        return [result for result, _ in outcomes]

    def own[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work` in every process, however long it takes, and return this one's result."""
        results = []
        self.each(lambda: results.append(work()), slow=True)
        return results[0]

    def first[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work` in the first process alone, however long it takes, and return its result in all."""
        if self.size == 1:
            return work()
        result, error = _attempt(work) if self.rank == 0 else (None, None)
        outcome: list[Any] = [result, self._told(error)]
        with _contact():
            distributed.broadcast_object_list(outcome, 0, self.patient)
        _raise(error, outcome[1:])
        return outcome[0]

    @torch.no_grad()
    def pool(self, means: Sequence[Tensor], sums: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean, or its sum, over the processes."""
        if self.size > 1:
            parts = [*means, *sums]
            flat = torch.cat([part.flatten() for part in parts])
            with _contact():
                distributed.all_reduce(flat, group=self.tensors)
            flat[: sum(part.numel() for part in means)] /= self.size
            for part, pooled in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
                part.copy_(pooled.view_as(part))

    def _told(self, error: Exception | None) -> str | None:
        if isinstance(error, SkysiftError):
            return f"process {self.rank}: {error}" if self.rank else str(error)
        return None if error is None else f"process {self.rank} failed: {error!r}"[:300]


ALONE = Ranks()


@cache
def join(device: torch.device) -> Ranks:
    """This process's place among those that `torchrun` started. On CUDA it takes its own GPU."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        return ALONE
    names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "GROUP_RANK", "LOCAL_WORLD_SIZE"
    rank, size, local, machine, neighbours = (int(os.environ[name]) for name in names)
    if device.type == "cuda":
        if neighbours > (gpus := torch.cuda.device_count()):
            raise SkysiftError(f"{neighbours} processes need a GPU each, but this machine has {gpus}")
        torch.cuda.set_device(local)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")
        atexit.register(distributed.destroy_process_group)
    prompt, patient = (distributed.new_group(backend="gloo", timeout=wait) for wait in (None, PATIENCE))
    tensors = distributed.new_group(backend="nccl") if device.type == "cuda" else prompt
    return Ranks(rank, size, local, machine, neighbours, prompt, patient, tensors)


def _attempt(work: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return work(), None
    except Exception as error:
        return None, error


def _raise(own: Exception | None, messages: list[str | None]) -> None:
    if own:
        raise own
    if message := next(filter(None, messages), None):
        raise SkysiftError(message)


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise SkysiftError("lost contact with another process; the same command carries on") from error
