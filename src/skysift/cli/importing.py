"""skysift import"""

from pathlib import Path
from typing import Annotated

import typer

import skysift
from skysift.cli import options


def import_checkpoint(
    checkpoint: Annotated[Path, typer.Argument(help="A .pth file of mmrotate 0.x.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the model.")],
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Class names in order.", show_default="the checkpoint's")
    ] = None,
    angles: Annotated[
        str | None, typer.Option(metavar="le90|le135|oc", help="For a checkpoint that holds no config.")
    ] = None,
) -> None:
    """Turn an mmrotate checkpoint into a model."""
    manifest = skysift.import_checkpoint(
        checkpoint, output, classes=classes, angles=options.choice(angles), log=typer.echo
    )
    typer.echo(f"Wrote {manifest.architecture['arch']} for {', '.join(manifest.classes)} to {output}")
    typer.echo(f"To fit its gates: skysift calibrate IMAGES --model {output} -o FOLDER")
