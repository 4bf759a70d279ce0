"""skysift convert"""

from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import label_options, options


def convert(
    data: Annotated[Path, typer.Argument(help="A dataset in any supported format.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")],
    format: Annotated[str, typer.Option("--format", "--to", metavar="dota|yolo-obb|coco|geojson")],
    class_field: label_options.ClassField = None,
    rename: label_options.Rename = None,
) -> None:
    """Write a dataset in another label format."""
    from skysift.api import datasets

    notes = datasets.convert(data, output, options.choice(format), class_field=class_field, rename=rename)
    typer.echo("\n".join([*notes, f"Wrote {output}"]))
