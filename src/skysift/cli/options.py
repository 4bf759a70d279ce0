"""Options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from skysift.errors import SkysiftError

Device = Annotated[
    str,
    typer.Option(
        metavar="auto|cpu|cpu-float|cpu-int8|cuda",
        help="auto takes CUDA where PyTorch has it. cpu uses 8 bits where it can, and cpu-float never.",
    ),
]
Gate = Annotated[
    str,
    typer.Option(
        metavar="scout|imagenet|oan|off",
        help="What decides where the detector looks. For an ONNX export, imagenet has nothing of DOTA in it.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|PATH",
        help="A model folder, a shipped model, or an Ultralytics ONNX export.",
        show_default="dota-light",
    ),
]
Outputs = Annotated[
    list[Path],
    typer.Option(
        "--output",
        "-o",
        help="Ends in .geojson, .gpkg, .shp, .kml, .csv, .zip, .html, .png, .jpg or .mp4. May repeat.",
    ),
]
Classes = Annotated[str | None, typer.Option(metavar="A,B", help="Look for these only, which is faster.")]
MinScore = Annotated[float | None, typer.Option(help="From 0.01 to 1.", show_default="the model's")]
TaskFormat = Annotated[
    str | None, typer.Option(metavar="dota|dota-task2", help="Write a folder or zip of DOTA task files.")
]
Stats = Annotated[Path | None, typer.Option(help="Also write the summary as JSON.")]
Bands = Annotated[str | None, typer.Option(metavar="R,G,B", help="The bands to read, counted from 1.")]
Gsd = Annotated[float | None, typer.Option(help="Metres per pixel, in place of the file's.")]
GroundHeight = Annotated[
    float | None,
    typer.Option(metavar="METRES", help="How far the ground lies above the drone's take-off point."),
]
Aoi = Annotated[Path | None, typer.Option(help="Scan and count inside this file's polygons only.")]
Sightings = Annotated[
    bool, typer.Option("--sightings", help="Write a row for each view of an object, not only its best.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="local|auto|HOST:PORT", help="Share the work out on a Ray cluster.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace existing files even if skysift did not write them.")
]
Scales = Annotated[
    str | None, typer.Option(metavar="0.5,1,1.5", help="Scan at each of these sizes, and pool the boxes.")
]
Zoom = Annotated[bool, typer.Option(help="Look at each class at the zoom that suits it, and check its size.")]
ModelGsd = Annotated[
    float | None, typer.Option(help="The metres per pixel that the model was trained at, if it records none.")
]


def parsed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that were given, with their lists of numbers read."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if "scales" in given:
        given["scales"] = numbers(given["scales"], float, "--scales", "0.5,1,1.5")
    if "bands" in given:
        given["bands"] = numbers(given["bands"], int, "--bands", "3,2,1")
    return given


def choice(value: str | None) -> Any:
    """A word from the command line, for a parameter of a `Literal` type. The function checks it."""
    return value


def numbers(text: str, kind: type, option: str, example: str) -> tuple:
    """The values of a comma-separated option."""
    try:
        return tuple(kind(word) for word in text.split(","))
    except ValueError as error:
        raise SkysiftError(f"{option} takes numbers such as {example}, not {text!r}") from error
