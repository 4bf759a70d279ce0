"""skysift calibrate"""

from pathlib import Path
from typing import Annotated, Literal

import typer

import skysift
from skysift.cli import label_options, options
from skysift.cli.train import announce


def calibrate(
    data: Annotated[
        list[str], typer.Argument(help="Images, folders or datasets like those that you will scan.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the calibrated copy.")],
    model: options.Model = None,
    recall: Annotated[
        float, typer.Option(help="The share of found objects that the scout must keep.")
    ] = 0.995,
    refit: Annotated[
        bool, typer.Option("--refit", help="With labels too, fit the scout and not just its thresholds.")
    ] = False,
    start: Annotated[
        Literal["dota", "imagenet"],
        typer.Option(help="What the scout starts from. imagenet has nothing of DOTA in it."),
    ] = "dota",
    minutes: Annotated[
        float | None, typer.Option(help="About how long to fit for.", show_default="5")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The most steps to fit for.", show_default="1500")] = None,
    bands: Annotated[
        str | None, typer.Option(metavar="R,G,B", help="The bands of unlabelled images, from 1.")
    ] = None,
    gsd: Annotated[float | None, typer.Option(help="The metres per pixel of unlabelled images.")] = None,
    class_field: label_options.ClassField = None,
    rename: label_options.Rename = None,
    device: options.Device = "auto",
) -> None:
    """Fit a scout to any model from unlabelled images, or choose a model's thresholds afresh from labels."""
    from skysift.runtime.bundle import DEFAULT_MODEL

    manifest = skysift.calibrate(
        data,
        output,
        model=model or DEFAULT_MODEL,
        recall=recall,
        refit=refit,
        start=start,
        minutes=minutes,
        steps=steps,
        bands=options.numbers(bands, int, "--bands", "3,2,1") if bands else None,
        gsd=gsd,
        class_field=class_field,
        rename=rename,
        device=options.choice(device),
        log=typer.echo,
    )
    if "gates" in manifest.scores:
        typer.echo(f"Wrote a gated model; use it with --model {output}")
        if manifest.terms:
            typer.echo(f"Its terms: {manifest.terms}")
    else:
        announce(manifest, output)
