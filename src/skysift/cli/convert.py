"""skysift convert"""

from pathlib import Path
from typing import Annotated

import typer


def convert(
    data: Annotated[Path, typer.Argument(help="A dataset in any supported format.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")],
    format: Annotated[str, typer.Option("--format", "--to", metavar="dota|yolo-obb|coco|geojson")],
) -> None:
    """Write a dataset in another label format."""
    from skysift.datasets import conversion

    typer.echo("\n".join([*conversion.convert(data, output, format), f"Wrote {output}"]))
