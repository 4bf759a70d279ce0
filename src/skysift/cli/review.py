"""skysift review"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import skysift
from skysift.cli import options


def review(
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PROJECT", help="The project's folder: new, or one to reopen."
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...", help="Images, folders of them, or URLs. A project keeps its earlier ones."
        ),
    ] = None,
    model: options.Model = None,
    classes: options.Classes = None,
    min_score: options.MinScore = None,
    gate: options.Gate = "scout",
    device: options.Device = "auto",
    bands: options.Bands = None,
    gsd: options.Gsd = None,
    ground_height: options.GroundHeight = None,
    scales: options.Scales = None,
    zoom: options.Zoom = True,
    model_gsd: options.ModelGsd = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="On loopback.", show_default="any that is free")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Correct results in a browser, teach a model your own objects, and estimate a true count."""
    given = {name: value for name, value in locals().items() if name not in ("inputs", "output")}
    with (
        skysift.open_review(inputs or [], output, **options.parsed(given)) as app,
        suppress(KeyboardInterrupt),
    ):
        for note in app.notes:
            typer.echo(note, err=True)
        typer.echo(f"Review {output} at {app.url}\nEach edit is saved as you make it. Press Ctrl-C to stop.")
        app.wait()
