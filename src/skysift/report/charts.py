"""Plots of precision against recall, of a gate's accuracy against its speed, and of a training run."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skysift.errors import SkysiftError
from skysift.evaluation.gating import TradeOff
from skysift.evaluation.scoring import Scores
from skysift.files import atomic, check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENDINGS = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
_DASHES = ("-", "--", ":", "-.")
_LEGEND_ROWS = 24
_CREATOR = "skysift plot"


def check_plot(path: Path | str) -> None:
    """Refuse a plot that could not be written, before any work is spent on it."""
    path = Path(path)
    if path.suffix.lower() not in ENDINGS:
        raise SkysiftError(f"cannot tell the format of {path} from its ending: use {', '.join(ENDINGS)}")
    check_writable(path)


def is_plot(path: Path) -> bool:
    """Whether skysift drew it."""
    return path.stat().st_size < 50_000_000 and _CREATOR.encode() in path.read_bytes()


def plot_precision_recall(scores: Scores, path: Path | str) -> None:
    """One curve per class at IoU 0.5, with its AP there in the legend, best first."""
    aps = scores.ap50 or scores.ap
    columns = -(-len(aps) // _LEGEND_ROWS)
    figure = _figure(6.5 + 2.5 * columns, 5.5)
    axes = figure.subplots()
    names = sorted(aps, key=lambda name: -aps[name])
    curves = [
        axes.plot(scores.curves[name].recall, scores.curves[name].precision, _DASHES[k // 10 % 4], lw=1.3)[0]
        for k, name in enumerate(names)
    ]
    title = f"{scores.metric.upper()} at IoU 0.5: mAP {sum(aps.values()) / len(aps):.3f}"
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision", title=title)
    axes.grid(alpha=0.3)
    labels = [f"{aps[name]:.3f}  {name}" for name in names]
    legend = figure.legend(
        curves, labels, loc="outside right upper", ncols=columns, fontsize=9, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    _save(figure, Path(path))


def plot_trade_off(rows: Sequence[TradeOff], path: Path | str) -> None:
    """Accuracy and speed against the share of tiles that the gate skips."""
    figure = _figure(10, 4.2)
    accuracy, speed = figure.subplots(1, 2, sharex=True)
    skipped = [100 * row.skipped for row in rows]
    for field, label in (
        ("map", "mAP"),
        ("gate_recall", "Gate recall"),
        ("gate_precision", "Gate precision"),
    ):
        accuracy.plot(skipped, [getattr(row, field) for row in rows], "o-", label=label)
    accuracy.set(ylim=(0, 1.03), title="Accuracy")
    accuracy.legend()
    speed.plot(skipped, [row.tiles_per_second for row in rows], "o-", color="black")
    speed.set(ylim=(0, None), ylabel="Tiles per second", title="Speed")
    for axes in (accuracy, speed):
        axes.set_xlabel("Tiles skipped (%)")
        axes.grid(alpha=0.3)
    _save(figure, Path(path))


def plot_curves(
    losses: Mapping[str, Mapping[int, float]],
    rates: Mapping[int, float],
    scores: Mapping[int, float],
    path: Path | str,
) -> None:
    """A training run: each loss, the learning rate and any held-out mAP, all by step."""
    panels = {"Losses": losses, "Learning rate": {"": rates}, "Held-out mAP": {"": scores}}
    panels = {title: lines for title, lines in panels.items() if any(lines.values())}
    figure = _figure(1.5 + 3.8 * len(panels), 4)
    row = figure.subplots(1, len(panels), sharex=True, squeeze=False)[0]
    for axes, (title, lines) in zip(row, panels.items(), strict=True):
        for name, values in lines.items():
            style = "o-" if len(values) < 12 else "-"
            axes.plot(*zip(*values.items(), strict=True), style, label=name, lw=1.2, ms=4, clip_on=False)
        axes.set(title=title, xlabel="Step")
        axes.locator_params("x", integer=True, nbins=6)
        axes.grid(alpha=0.3)
        if lines is losses:
            if any(value > 0 for values in losses.values() for value in values.values()):
                axes.set_yscale("log", nonpositive="mask")
            figure.legend(loc="outside left upper", fontsize=9, frameon=False)
        else:
            axes.set_ylim(0, 1 if lines[""] is scores else None)
    row[0].set_xlim(left=0)
    _save(figure, Path(path))


def _figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=130, layout="constrained")


def _save(figure: Figure, path: Path) -> None:
    check_plot(path)
    with atomic(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader sees that in the plot.
        if path.suffix.lower() in (".jpg", ".jpeg"):
            figure.savefig(scratch, pil_kwargs={"comment": _CREATOR})
        else:
            figure.savefig(scratch, metadata={"Creator": _CREATOR})
