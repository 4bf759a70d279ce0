"""The optimisation loop: AdamW, warm-up and cosine decay, and a moving average of the weights."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader

from skysift.errors import SkysiftError
from skysift.nn.network import Network
from skysift.nn.targets import Targets
from skysift.runtime.engine import cores
from skysift.training import checkpoint
from skysift.training.config import Schedule
from skysift.training.sampling import Batches

CHECKPOINT_SECONDS = 60
LOG_SECONDS = 20
AVERAGE_EVERY = 4
AVERAGE_SPAN = 0.05
"""The average remembers about this share of the steps so far."""
MAX_GRADIENT = 35


def fit(
    network: Network,
    batches: Batches,
    steps: int,
    device: torch.device,
    path: Path,
    run: dict[str, Any],
    validate: Callable[[Network], float | None],
    log: Callable[[str], None],
) -> tuple[Network, int]:
    """Train for `steps`, or until the schedule's minutes are up, carrying on from a checkpoint at `path`.

    Returns the averaged network and the number of steps taken.
    """
    schedule, cuda = batches.schedule, device.type == "cuda"
    # Channels-last is the fast layout on both devices. cuDNN's autotuner stays off: it takes half a minute
    # for each window size.
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    half = (
        torch.bfloat16 if cuda and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    )
    average = copy.deepcopy(network).eval()
    scaler = torch.amp.GradScaler(enabled=cuda and half == torch.float16)
    state = checkpoint.State(network, average, _optimizer(network, schedule), scaler)
    step, spent = checkpoint.restore(path, state) if path.exists() else (0, 0.0)
    if step:
        log(f"Resuming after step {step:,} of {steps:,}")

    def share_done(step: int, seconds: float) -> float:
        return min(max(step / steps, seconds / 60 / (schedule.minutes or math.inf)), 1)

    done, parameters, blend = share_done(step, spent), list(network.parameters()), _blender(network, average)
    stream = _stream(batches, range(step, steps if done < 1 else step), cuda)
    meter, saved = _Meter(step, done), time.monotonic()
    started = saved - spent
    while done < 1:
        (images, targets), step, before = next(stream), step + 1, done
        spent = time.monotonic() - started
        done = share_done(step, spent)
        torch.manual_seed(schedule.seed * 2**32 + step)  # For backbones with dropout.
        for group in state.optimizer.param_groups:
            group["lr"] = schedule.learning_rate * _rate(step, done)
        with torch.autocast("cuda", half, enabled=cuda):
            losses = network(images.to(device, non_blocking=True), targets.to(device))
        state.optimizer.zero_grad()
        scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        scaler.unscale_(state.optimizer)
        torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT)
        scaler.step(state.optimizer)
        scaler.update()
        if step % AVERAGE_EVERY == 0 or done == 1:
            blend(min(AVERAGE_EVERY / (AVERAGE_SPAN * step), 1))
        if line := meter.add(step, done, losses):
            log(line)
        check = done < 1 and int(done * (schedule.validations + 1)) > int(before * (schedule.validations + 1))
        if done == 1 or check or time.monotonic() - saved > CHECKPOINT_SECONDS:
            if not all(parameter.isfinite().all() for parameter in parameters):
                raise SkysiftError(f"training diverged by step {step:,}; lower schedule.learning_rate")
            average.oan.history.copy_(network.oan.history)
            checkpoint.save(path, state, step, spent, run)
            saved = time.monotonic()
        if check and (held_out := validate(average)) is not None:
            log(f"step {step:,}: mAP {held_out:.3f} on the held-out images")
    return average, step


def _stream(batches: Batches, steps: range, cuda: bool) -> Iterator[tuple[torch.Tensor, Targets]]:
    """On a CPU the network needs every core, so batches are cut between its steps."""
    workers = min(cores() - 2, 16) if cuda and cores() > 2 else 0
    loader = DataLoader(
        batches, None, sampler=steps, num_workers=workers, pin_memory=cuda, worker_init_fn=_one_thread
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # Its pool of threads does not survive a fork.
    stream = iter(loader)
    cv2.setNumThreads(threads)
    return stream


def _optimizer(network: Network, schedule: Schedule) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def _rate(step: int, done: float) -> float:
    """Up for 500 steps or a tenth of the run, whichever is shorter, and down along a cosine to 1%."""
    return min(max(step / 500, 10 * done), 1) * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2)


def _blender(network: Network, average: Network) -> Callable[[float], None]:
    """A function that moves the average, batch-norm statistics included, a share of the way to `network`."""
    new, old = (
        [t for key, t in net.state_dict().items() if t.is_floating_point() and key != "oan.history"]
        for net in (network, average)
    )
    return lambda share: torch.optim.swa_utils.get_ema_multi_avg_fn(1 - share)(old, new, None)


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)


class _Meter:
    """Mean losses and pace since the last line of the log."""

    def __init__(self, step: int, done: float) -> None:
        self._last = step, done, time.monotonic()
        self._losses: dict[str, list[torch.Tensor]] = defaultdict(list)

    def add(self, step: int, done: float, losses: dict[str, torch.Tensor]) -> str | None:
        for name, value in losses.items():
            self._losses[name].append(value.detach())
        now = step, done, time.monotonic()
        steps, share, seconds = (new - old for new, old in zip(now, self._last, strict=True))
        if seconds < LOG_SECONDS and done < 1:
            return None
        means = "  ".join(f"{name} {torch.stack(values).mean():.3f}" for name, values in self._losses.items())
        self._last, self._losses = now, defaultdict(list)
        left = seconds / share * (1 - done) / 60
        return f"step {step:,} ({done:.0%})  {means}  {seconds / steps:.3f} s/step, {left:.0f} min left"
