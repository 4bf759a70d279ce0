"""skysift eval"""

import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import skysift
from skysift.cli import label_options, options
from skysift.errors import SkysiftError
from skysift.files import Guard, head, write_json

if TYPE_CHECKING:
    from skysift.evaluation.gating import TradeOff
    from skysift.evaluation.scoring import Scores


def evaluate(
    data: Annotated[
        Path, typer.Argument(help="A dataset; with --results, a folder of label files is enough.")
    ],
    model: options.Model = None,
    results: Annotated[
        Path | None, typer.Option(help="Score this folder or zip of DOTA task files instead.")
    ] = None,
    metric: Annotated[str, typer.Option(metavar="voc07|voc12|coco")] = "voc07",
    json: Annotated[Path | None, typer.Option(help="Also write the scores here.")] = None,
    split: Annotated[str | None, typer.Option(show_default="val")] = None,
    gate: options.Gate = "scout",
    scales: options.Scales = None,
    zoom: options.Zoom = True,
    model_gsd: options.ModelGsd = None,
    classes: Annotated[str | None, typer.Option(metavar="a,b", help="Score only these classes.")] = None,
    device: options.Device = "auto",
    upright: Annotated[
        bool, typer.Option("--upright", help="Compare the upright boxes around objects.")
    ] = False,
    difficult: Annotated[bool, typer.Option(help="Honour difficult flags; DOTA-v1.5 does not.")] = True,
    cap: Annotated[int, typer.Option(help="COCO's limit on detections per image and class.")] = 100,
    plot: Annotated[Path | None, typer.Option(help="Draw precision-recall curves here.")] = None,
    trade_off: Annotated[
        Path | None, typer.Option(help="Sweep the OAN gate, and draw its trade-off here.")
    ] = None,
    class_field: label_options.ClassField = None,
    rename: label_options.Rename = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model, or result files, against labels."""
    if trade_off and results:
        raise SkysiftError("--trade-off runs a model's gate, so it cannot go with --results")
    if trade_off and scales:
        raise SkysiftError("--trade-off sweeps the gate at one scale, so it cannot go with --scales")
    names = None if classes is None else [name.strip() for name in classes.split(",") if name.strip()]
    outputs = [path for path in (json, plot, trade_off) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise SkysiftError("--json, --plot and --trade-off each need a file of their own")
    if json:
        Guard(_inputs(data, results, model), overwrite).check(json, _is_scores)
    for path in filter(None, (plot, trade_off)):
        from skysift.report import charts

        charts.check_plot(path)
        Guard(_inputs(data, results, model), overwrite).check(path, charts.is_plot)
    rows = []
    if trade_off:  # First, since it refuses a model without an OAN head.
        rows = skysift.evaluate_gate(
            data,
            model=model,
            metric=options.choice(metric),
            split=split,
            device=options.choice(device),
            classes=names,
            class_field=class_field,
            rename=rename,
        )
    scores = skysift.evaluate(
        data,
        model=model,
        results=results,
        metric=options.choice(metric),
        split=split,
        gate=options.choice(gate),
        device=options.choice(device),
        upright=upright,
        difficult=difficult,
        cap=cap,
        scales=None if scales is None else options.numbers(scales, float, "--scales", "0.5,1,1.5"),
        zoom=zoom,
        model_gsd=model_gsd,
        classes=names,
        class_field=class_field,
        rename=rename,
    )
    _print_scores(scores)
    fields = scores.as_json()
    if plot:
        charts.plot_precision_recall(scores, plot)
    if trade_off:
        _print_trade_off(rows)
        charts.plot_trade_off(rows, trade_off)
        fields["trade_off"] = [asdict(row) for row in rows]
    if json:
        write_json(fields, json)


def _inputs(data: Path, results: Path | None, model: str | None) -> Iterator[Path]:
    from skysift.datasets.formats.task_files import files_of
    from skysift.datasets.loading import dataset_files
    from skysift.runtime.bundle import DEFAULT_MODEL, find_model
    from skysift.runtime.loading import is_graph
    from skysift.runtime.origin import Origin

    yield from dataset_files(data)
    if results:
        yield from files_of(results)
    else:
        model = model or DEFAULT_MODEL
        yield from Origin.of(Path(model) if is_graph(model) else find_model(model)).stamps


def _is_scores(path: Path) -> bool:
    return bool(re.match(rb'\{\s*"metric": "\w+",\s*"upright": \w+,\s*"map": ', head(path)))


def _print_scores(scores: Scores) -> None:
    columns = {"AP": scores.ap} | ({"AP50": scores.ap50, "AP75": scores.ap75} if scores.ap50 else {})
    mean = f"mAP ({scores.metric})"
    width = max(map(len, [*scores.ap, mean]))
    typer.echo(f"{'class':<{width}}  objects" + "".join(f"{title:>8}" for title in columns))
    for name, curve in scores.curves.items():
        typer.echo(
            f"{name:<{width}}{curve.objects:>9,}" + "".join(f"{ap[name]:>8.4f}" for ap in columns.values())
        )
    typer.echo(
        f"{mean:<{width}}{scores.objects:>9,}"
        + "".join(f"{sum(ap.values()) / len(ap):>8.4f}" for ap in columns.values())
    )
    if scores.heading:
        typer.echo(str(scores.heading).capitalize())
    for note in scores.notes:
        typer.echo(note)


def _print_trade_off(rows: list[TradeOff]) -> None:
    typer.echo("\nthreshold  skipped  gate precision  gate recall     mAP  tiles/s")
    for row in rows:
        precision = "-" if row.gate_precision is None else f"{row.gate_precision:.1%}"
        typer.echo(
            f"{row.threshold:>9.4f}{row.skipped:>9.1%}{precision:>16}{row.gate_recall:>13.2%}"
            f"{row.map:>8.4f}{row.tiles_per_second:>9.1f}"
        )
