"""skysift compare"""

import time
from typing import Annotated

import typer

from skysift.cli import options


def compare(
    before: Annotated[str, typer.Argument(help="The earlier date: an image, a folder, or the URL of a COG.")],
    after: Annotated[str, typer.Argument(help="The later date.")],
    output: options.Outputs,
    model: options.Model = None,
    classes: options.Classes = None,
    min_score: options.MinScore = None,
    gate: options.Gate = "scout",
    device: options.Device = "auto",
    stats: options.Stats = None,
    bands: options.Bands = None,
    gsd: options.Gsd = None,
    ground_height: options.GroundHeight = None,
    aoi: options.Aoi = None,
    scales: options.Scales = None,
    zoom: options.Zoom = True,
    model_gsd: options.ModelGsd = None,
    sightings: options.Sightings = False,
    cluster: options.Cluster = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find what stayed, arrived and left between two dates."""
    arguments, started = dict(locals()), time.perf_counter()
    from skysift.api.comparison import for_dates
    from skysift.cli.running import run

    raise typer.Exit(run(arguments, lambda settings: for_dates(before, after, settings), started))
