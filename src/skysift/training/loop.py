"""The optimisation loop: AdamW, warm-up and cosine decay, and a moving average of the weights."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader

from skysift.errors import SkysiftError
from skysift.nn.network import Network
from skysift.runtime.engine import cores
from skysift.training import checkpoint
from skysift.training.config import Schedule
from skysift.training.sampling import Batches

CHECKPOINT_SECONDS = 60
LOG_SECONDS = 20
AVERAGE_EVERY = 4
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
) -> Network:
    """Train up to `steps`, carrying on from the checkpoint at `path` if there is one. Returns the average."""
    schedule, cuda = batches.schedule, device.type == "cuda"
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    half = (
        torch.bfloat16 if cuda and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    )
    average = copy.deepcopy(network).eval()
    scaler = torch.amp.GradScaler(enabled=cuda and half == torch.float16)
    state = checkpoint.State(network, average, _optimizer(network, schedule), scaler)
    first = checkpoint.restore(path, state) if path.exists() else 0
    if first:
        log(f"Resuming after step {first:,} of {steps:,}")
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=range(first, steps),
        num_workers=min(cores() - 2, 16) if cuda and cores() > 2 else 0,
        pin_memory=cuda,
        worker_init_fn=_one_thread,
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # Its pool of threads does not survive a fork.
    stream = iter(loader)
    cv2.setNumThreads(threads)
    checks = {steps * k // (schedule.validations + 1) for k in range(1, schedule.validations + 1)}
    meter, saved = _Meter(first, steps), time.monotonic()
    parameters, blend = list(network.parameters()), _blender(network, average)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        for step, (images, targets) in enumerate(stream, first + 1):
            torch.manual_seed(schedule.seed * 2**32 + step)  # For backbones with dropout.
            for group in state.optimizer.param_groups:
                group["lr"] = schedule.learning_rate * _rate(step, steps)
            with torch.autocast("cuda", half, enabled=cuda):
                losses = network(images.to(device, non_blocking=True), targets.to(device))
            state.optimizer.zero_grad()
            scaler.scale(torch.stack(list(losses.values())).sum()).backward()
            scaler.unscale_(state.optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT)
            scaler.step(state.optimizer)
            scaler.update()
            if step % AVERAGE_EVERY == 0 or step == steps:
                blend(min(AVERAGE_EVERY / max(min(step, steps / 5) / 10, 1), 1))
            if line := meter.add(step, losses):
                log(line)
            if step == steps or step in checks or time.monotonic() - saved > CHECKPOINT_SECONDS:
                if not all(parameter.isfinite().all() for parameter in parameters):
                    raise SkysiftError(f"training diverged by step {step:,}; lower schedule.learning_rate")
                average.oan.history.copy_(network.oan.history)
                checkpoint.save(path, state, step, run)
                saved = time.monotonic()
            if step in checks:
                with torch.backends.cudnn.flags(enabled=True, benchmark=False):
                    if (held_out := validate(average)) is not None:
                        log(f"step {step:,}: mAP {held_out:.3f} on the held-out images")
    return average


def _optimizer(network: Network, schedule: Schedule) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def _rate(step: int, steps: int) -> float:
    return min(step / min(500, steps / 10), 1) * (0.01 + 0.99 * (1 + math.cos(math.pi * step / steps)) / 2)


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

    def __init__(self, first: int, steps: int) -> None:
        self._steps, self._step, self._time = steps, first, time.monotonic()
        self._losses: dict[str, list[torch.Tensor]] = defaultdict(list)

    def add(self, step: int, losses: dict[str, torch.Tensor]) -> str | None:
        for name, value in losses.items():
            self._losses[name].append(value.detach())
        elapsed = time.monotonic() - self._time
        if elapsed < LOG_SECONDS and step < self._steps:
            return None
        means = "  ".join(f"{name} {torch.stack(values).mean():.3f}" for name, values in self._losses.items())
        pace = elapsed / (step - self._step)
        self._step, self._time, self._losses = step, time.monotonic(), defaultdict(list)
        left = pace * (self._steps - step) / 60
        return f"step {step:,}/{self._steps:,}  {means}  {pace:.4f} s/step, {left:.0f} min left"
