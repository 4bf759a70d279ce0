"""skysift detect"""

import time
from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import options


def detect(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Images or videos, folders of them, or URLs of COGs."),
    ],
    output: options.Outputs,
    model: options.Model = None,
    classes: options.Classes = None,
    min_score: options.MinScore = None,
    gate: options.Gate = "scout",
    device: options.Device = "auto",
    format: options.TaskFormat = None,
    stats: options.Stats = None,
    bands: options.Bands = None,
    gsd: options.Gsd = None,
    ground_height: options.GroundHeight = None,
    aoi: options.Aoi = None,
    scales: options.Scales = None,
    zoom: options.Zoom = True,
    model_gsd: options.ModelGsd = None,
    sightings: options.Sightings = False,
    every: Annotated[
        int | None,
        typer.Option(metavar="N", help="In a video, scan one frame in N in full, and leave out the others."),
    ] = None,
    lines: Annotated[
        Path | None, typer.Option(help="In a video, count crossings of this file's lines.")
    ] = None,
    save_model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save an ONNX export with the gate that it has learnt.")
    ] = None,
    cluster: options.Cluster = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find objects in images or videos."""
    arguments, started = dict(locals()), time.perf_counter()
    from skysift.api.inputs import for_command
    from skysift.cli.running import run

    raise typer.Exit(run(arguments, lambda settings: for_command(inputs, settings), started))
