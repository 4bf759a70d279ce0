"""skysift merge"""

from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import options


def merge(
    results: Annotated[Path, typer.Argument(help="A folder or zip of DOTA task files, on patches.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder or a .zip.")],
    iou: Annotated[float, typer.Option(help="Boxes that overlap more than this are one object.")] = 0.1,
    overwrite: options.Overwrite = False,
) -> None:
    """Join results on patches into results on whole images."""
    from skysift.api import datasets

    counts = datasets.merge(results, output, iou=iou, overwrite=overwrite)
    for name, count in counts.items():
        typer.echo(f"  {name:<{max(map(len, counts))}} {count:>9,}")
    typer.echo(f"Wrote {sum(counts.values()):,} boxes to {output}")
