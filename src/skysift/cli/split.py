"""skysift split"""

from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import label_options, options


def split(
    data: Annotated[Path, typer.Argument(help="A dataset in any supported format.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")],
    size: Annotated[int, typer.Option(help="The side of a patch.")] = 1024,
    overlap: Annotated[int, typer.Option(help="How many pixels neighbouring patches share.")] = 200,
    rates: Annotated[str, typer.Option(metavar="A,B", help="Scale each image by each of these first.")] = "1",
    class_field: label_options.ClassField = None,
    rename: label_options.Rename = None,
) -> None:
    """Cut a dataset into patches, named as the DOTA devkit names them."""
    from skysift.api import datasets

    factors = options.numbers(rates, float, "--rates", "0.5,1,1.5")
    notes = datasets.split(
        data, output, size=size, overlap=overlap, rates=factors, class_field=class_field, rename=rename
    )
    typer.echo("\n".join([*notes, f"Wrote {output}"]))
