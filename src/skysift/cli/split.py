"""skysift split"""

from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import options


def split(
    data: Annotated[Path, typer.Argument(help="A dataset in any supported format.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")],
    size: Annotated[int, typer.Option(help="The side of a patch.")] = 1024,
    overlap: int = 200,
    rates: Annotated[str, typer.Option(metavar="A,B", help="Scale each image by each of these first.")] = "1",
) -> None:
    """Cut a dataset into patches, named as the DOTA devkit names them."""
    from skysift.datasets.patches import split_dataset

    notes = split_dataset(data, output, size, overlap, options.numbers(rates, float, "--rates", "0.5,1,1.5"))
    typer.echo("\n".join([*notes, f"Wrote {output}"]))
