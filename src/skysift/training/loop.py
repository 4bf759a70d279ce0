"""The optimisation loop, for any module that turns images and targets into a dict of losses."""

import copy
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from skysift.errors import SkysiftError
from skysift.evaluation.scoring import Scores
from skysift.nn.fusing import fusing
from skysift.nn.oan import OanHead
from skysift.nn.targets import Targets
from skysift.runtime.engine import cores
from skysift.scan.workers import in_order
from skysift.training import checkpoint, curves
from skysift.training.checkpoint import Progress, State
from skysift.training.config import Schedule
from skysift.training.data.echoing import Batch, echoed
from skysift.training.optimiser import Average, make_optimiser, rate
from skysift.training.ranks import ALONE, Ranks

CHECKPOINT_SECONDS = 60
MAX_GRADIENT = 35


class Steps(Protocol):
    """What to train on: this process's inputs and targets for each step, from 0."""

    @property
    def schedule(self) -> Schedule: ...

    def __getitem__(self, step: int) -> tuple[Tensor, Targets]: ...


class Fitted[Module: nn.Module](NamedTuple):
    network: Module
    """A copy, in evaluation mode: the moving average, or else the last weights."""
    steps: int
    curves: list[curves.Point]


def fit[Module: nn.Module](
    network: Module,
    batches: Steps,
    steps: int,
    device: torch.device,
    log: Callable[[str], None],
    *,
    path: Path | None = None,
    run: dict[str, Any] | None = None,
    validate: Callable[[Module], Scores | None] = lambda _: None,
    ranks: Ranks = ALONE,
) -> Fitted[Module]:
    """Train for `steps`, or until the schedule's minutes are up. `network(images, targets)` gives the losses.

    With a `path`, a checkpoint of `run` is kept there and carried on from, and the curves go beside it. Of
    several processes, the first alone supplies the starting weights, validates and writes.
    """
    schedule, cuda = batches.schedule, device.type == "cuda"
    torch.set_num_threads(min(torch.get_num_threads(), cores()))  # PyTorch ignores a container's quota.
    # Channels-last is the fast layout on both devices. cuDNN's autotuner stays off: it takes half a minute
    # for each window size.
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    half = half_type(device) if schedule.half else None
    result = copy.deepcopy(network).eval()
    scaler = torch.amp.GradScaler(enabled=half == torch.float16)
    state = State(network, result, make_optimiser(network, schedule), scaler)
    step, spent, points = _start(state, path, ranks)
    if step:
        log(f"Resuming after step {step:,} of {steps:,}")
    losses: dict[str, Tensor] = {}

    def share_done() -> float:
        return min(max(step / steps, spent / 60 / (schedule.minutes or math.inf)), 1)

    def gradients() -> tuple[int, float]:
        """Returns the size of this process's share, and the seconds spent."""
        images, targets = next(stream)
        torch.manual_seed((schedule.seed * 2**32 + step + ranks.rank * 0x9E3779B9) % 2**64)
        with torch.autocast(device.type, half, enabled=half is not None), fusing(schedule.compile):
            terms = network(images, targets)
        values = torch.stack(list(terms.values()))
        weighted = [t * schedule.class_weight if name.startswith("class") else t for name, t in terms.items()]
        scaler.scale(torch.stack(weighted).sum()).backward()
        losses.update(zip(terms, values.detach(), strict=True))
        return len(images), time.monotonic() - started

    def keep() -> float:
        """Returns the seconds spent once it has ended."""
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise SkysiftError(f"training diverged by step {step:,}; lower schedule.learning_rate")
        held_out = validate(result) if check else None
        if held_out is not None:
            points.append(curves.point(step, {curves.HELD_OUT: held_out.map}))
        if path:
            checkpoint.save(path, state, Progress(step, time.monotonic() - started, points), run or {})
            curves.write_curves(points, path.parent)
        if held_out is not None:
            facing = f"; {held_out.heading}" if held_out.heading else ""
            basis = f"{held_out.objects:,} objects in the held-out images"
            log(f"step {step:,}: mAP {held_out.map:.3f} on {basis}{facing}")
        return time.monotonic() - started

    done, average = share_done(), Average(network, result, schedule)

    def uploaded(indices: Sequence[int]) -> Iterator[Batch]:
        cut = _stream(batches, indices, cuda, ranks)
        return ((images.to(device, non_blocking=True), targets.to(device)) for images, targets in cut)

    stream = echoed(uploaded, range(step, steps if done < 1 else step), schedule)
    meter, means, kept = curves.Meter(step, done), curves.Means(), spent
    started, every = time.monotonic() - spent, min(max(steps // 200, 1), 50)
    while done < 1:
        step, before = step + 1, done
        shares, clocks = zip(*ranks.each(gradients), strict=True)
        if ranks.size > 1:
            _pool(network, losses, shares[ranks.rank] * ranks.size / sum(shares), ranks)
        spent = clocks[0]
        done = share_done()
        learning_rate = rate(schedule, step, done)
        _descend(state, learning_rate)
        average.follow(step, done == 1)
        if line := meter.add(step, done, losses):
            log(line)
        check = done < 1 and int(done * (schedule.validations + 1)) > int(before * (schedule.validations + 1))
        due = done == 1 or check or spent - kept > CHECKPOINT_SECONDS
        means.add(losses)
        if due or step % every == 0:
            values = {f"loss/{name}": value for name, value in means.take().items()}
            points.append(curves.point(step, values | {curves.RATE: learning_rate}))
        if due:
            average.complete()
            kept = ranks.first(keep)
    return Fitted(result, step, points)


def half_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that is faster than float32 on that device, if there is one."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def _start(state: State, path: Path | None, ranks: Ranks) -> Progress:
    """Give every process the first one's state. No other machine needs to see the checkpoint."""

    def first() -> checkpoint.Contents:
        return checkpoint.read(path) if path and path.exists() else checkpoint.pack(state, Progress(0, 0, []))

    return checkpoint.unpack(ranks.first(first), state)


def _pool(network: nn.Module, losses: dict[str, Tensor], weight: float, ranks: Ranks) -> None:
    """Average the gradients, losses and running batch norms, and add up this step's row of OAN's history.

    `weight` is this process's share of the batch over the mean share.
    """
    weighted = list(losses.values())
    for parameter in network.parameters():
        if parameter.requires_grad:
            if parameter.grad is None:  # A share without objects can leave a layer unused.
                parameter.grad = torch.zeros_like(parameter)
            weighted.append(parameter.grad)
    for tensor in weighted if weight != 1 else ():
        tensor.mul_(weight)
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d) and m.training]
    running = [t for norm in norms for t in (norm.running_mean, norm.running_var) if t is not None]
    heads = [module for module in network.modules() if isinstance(module, OanHead)]
    rows = [head.history[(int(head.iterations) - 1) % len(head.history)] for head in heads]
    ranks.pool([*weighted, *running], rows)


def _descend(state: State, learning_rate: float) -> None:
    network, _, optimiser, scaler = state
    for group in optimiser.param_groups:
        group["lr"] = learning_rate * group["factor"]
    scaler.unscale_(optimiser)
    for scout in (False, True):  # Apart, so that the scout's gradients never hold the detector back.
        part = [weight for name, weight in network.named_parameters() if name.startswith("scout.") == scout]
        nn.utils.clip_grad_norm_(part, MAX_GRADIENT)
    scaler.step(optimiser)
    scaler.update()
    optimiser.zero_grad()


def _stream(batches: Any, steps: Sequence[int], cuda: bool, ranks: Ranks) -> Iterator[Batch]:
    """On a CPU the network needs every core, so batches are cut between its steps.

    A GPU is fed by forked processes, or by threads where there is no safe fork: a process that is started
    afresh would run the user's script again.
    """
    workers = min(max(cores() // ranks.neighbours - 2, 0), 16) if cuda else 0
    if workers and sys.platform != "linux":
        return in_order(batches.__getitem__, steps, workers)
    loader = DataLoader(
        batches,
        None,
        sampler=steps,
        num_workers=workers,
        pin_memory=cuda,
        worker_init_fn=_one_thread,
        multiprocessing_context="fork" if workers else None,
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # Its pool of threads does not survive a fork.
    stream = iter(loader)
    cv2.setNumThreads(threads)
    return stream


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)
