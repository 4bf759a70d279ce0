"""skysift train"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import skysift
from skysift.cli import label_options, options
from skysift.errors import plural
from skysift.nn.architectures import ARCHITECTURES

if TYPE_CHECKING:
    from skysift.runtime.bundle import Manifest


def train(
    data: Annotated[
        list[Path], typer.Argument(help="Datasets. A folder of images without labels is empty ground.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the checkpoint and the model.")
    ],
    model: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="Fine-tune this model, such as dota-light.")
    ] = None,
    arch: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(ARCHITECTURES)}.", show_default="ts4net")
    ] = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="A timm name.")] = None,
    epochs: Annotated[float | None, typer.Option(show_default="50")] = None,
    steps: Annotated[
        int | None, typer.Option(help="In place of --epochs.", show_default="500 with --model")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Fit the schedule into this much training time.")
    ] = None,
    batch: Annotated[int | None, typer.Option(help="Windows per step, in all processes together.")] = None,
    heading: Annotated[bool, typer.Option("--heading", help="Also learn which way objects face.")] = False,
    config: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="A recipe, such as oan-dota-v1.0, or a TOML file of settings."
        ),
    ] = None,
    class_field: label_options.ClassField = None,
    rename: label_options.Rename = None,
    device: options.Device = "auto",
) -> None:
    """Train a model. After an interruption, the same command carries on."""
    manifest = skysift.train(
        data,
        output,
        model=model,
        arch=options.choice(arch),
        backbone=backbone,
        epochs=epochs,
        steps=steps,
        minutes=minutes,
        batch=batch,
        heading=heading,
        config=config,
        class_field=class_field,
        rename=rename,
        device=options.choice(device),
        log=typer.echo,
    )
    if os.environ.get("RANK", "0") == "0" or "TORCHELASTIC_RUN_ID" not in os.environ:
        announce(manifest, output)


def announce(manifest: Manifest, folder: Path) -> None:
    if held_out := manifest.scores.get("calib"):
        from skysift.evaluation.scoring import FEW_OBJECTS

        count = held_out["objects"]
        doubt = ", which is too few to trust it" if count < FEW_OBJECTS else ""
        typer.echo(f"mAP {held_out['map']:.3f} on {plural(count, 'object')} in the held-out images{doubt}")
    typer.echo(
        f"Wrote a model with a default score of {manifest.thresholds.min_score}; use it with --model {folder}"
    )
