"""A run's losses, rate and held-out mAP: as lines of the log, as a plot and for TensorBoard."""

import time
from collections import defaultdict
from pathlib import Path

import torch

from skysift.errors import SkysiftError
from skysift.files import atomic
from skysift.imagery.marks import marked_picture
from skysift.training.folders import EVENTS, PLOT

RATE, HELD_OUT = "learning rate", "held-out mAP"
LOG_SECONDS = 20

Point = dict[str, float]
"""A `step`, a `time` since 1970, and the values then. Losses are named `loss/...`."""


def point(step: int, values: dict[str, float]) -> Point:
    return {"step": step, "time": round(time.time(), 2), **values}


def write_curves(points: list[Point], folder: Path) -> None:
    """Both files are made whole from `points`, which the checkpoint holds, so a resumed run repeats none."""
    from tensorboardX import RecordWriter
    from tensorboardX.proto import event_pb2

    from skysift.report.charts import plot_curves

    events = [event_pb2.Event(file_version="brain.Event:2", wall_time=points[0]["time"])]
    series: dict[str, dict[int, float]] = defaultdict(dict)
    for each in points:
        events.append(event_pb2.Event(step=each["step"], wall_time=each["time"]))
        for name in (name for name in each if name not in ("step", "time")):
            events[-1].summary.value.add(tag=name, simple_value=each[name])
            series[name][int(each["step"])] = each[name]
    # In place rather than atomically: a running TensorBoard holds the file open, and sees it only grow.
    path = folder.absolute() / EVENTS
    try:
        path.parent.mkdir(exist_ok=True)
        file = RecordWriter(str(path))
        for event in events:
            file.write(event.SerializeToString())
        file.close()
    except OSError as error:
        raise SkysiftError(f"cannot write {path}: {error.strerror or error}") from error
    rates, scores = series.pop(RATE, {}), series.pop(HELD_OUT, {})
    losses = {name.removeprefix("loss/"): values for name, values in series.items()}
    with atomic(folder / PLOT) as scratch:  # Marked, or a run inside its dataset would read it as an image.
        plot_curves(losses, rates, scores, scratch)
        scratch.write_bytes(marked_picture(scratch.read_bytes()))


class Means:
    """Losses since they were last taken. They stay on their device until then."""

    def __init__(self) -> None:
        self._losses: dict[str, list[torch.Tensor]] = defaultdict(list)

    def add(self, losses: dict[str, torch.Tensor]) -> None:
        for name, value in losses.items():
            self._losses[name].append(value)

    def take(self) -> dict[str, float]:
        losses, self._losses = self._losses, defaultdict(list)
        return {name: torch.stack(values).mean().item() for name, values in losses.items()}


class Meter:
    """Mean losses and pace since the last line of the log."""

    def __init__(self, step: int, done: float) -> None:
        self._last, self._means = (step, done, time.monotonic()), Means()

    def add(self, step: int, done: float, losses: dict[str, torch.Tensor]) -> str | None:
        self._means.add(losses)
        now = step, done, time.monotonic()
        steps, share, seconds = (new - old for new, old in zip(now, self._last, strict=True))
        if seconds < LOG_SECONDS and done < 1:
            return None
        self._last, left = now, seconds / share * (1 - done) / 60
        means = "  ".join(f"{name} {value:.3f}" for name, value in self._means.take().items())
        return f"step {step:,} ({done:.0%})  {means}  {seconds / steps:.3f} s/step, {left:.0f} min left"
