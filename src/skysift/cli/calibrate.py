"""skysift calibrate"""

from pathlib import Path
from typing import Annotated

import typer

import skysift
from skysift.cli import options
from skysift.cli.train import announce


def calibrate(
    data: Annotated[list[Path], typer.Argument(help="Labelled images that the model was not trained on.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the calibrated copy.")],
    model: options.Model = None,
    recall: Annotated[
        float, typer.Option(help="The share of found objects that the scout must keep.")
    ] = 0.995,
) -> None:
    """Choose a model's default score and scout thresholds afresh."""
    from skysift.runtime.bundle import DEFAULT_MODEL

    announce(
        skysift.calibrate(data, output, model=model or DEFAULT_MODEL, recall=recall, log=typer.echo), output
    )
