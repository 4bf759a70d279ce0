"""skysift detect"""

import time
from pathlib import Path
from typing import Annotated

import typer

from skysift.cli import options
from skysift.errors import SkysiftError


def detect(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Images, folders of them, or URLs of COGs.")
    ],
    output: Annotated[
        list[Path],
        typer.Option(
            "--output",
            "-o",
            help="Ends in .geojson, .gpkg, .shp, .kml, .csv, .zip, .png or .jpg. May repeat.",
        ),
    ],
    model: options.Model = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Look for these only, which is faster.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(help="From 0.01 to 1.", show_default="the model's")
    ] = None,
    gate: options.Gate = "scout",
    device: options.Device = "auto",
    format: Annotated[
        str | None, typer.Option(metavar="dota|dota-task2", help="Write a folder or zip of DOTA task files.")
    ] = None,
    stats: Annotated[Path | None, typer.Option(help="Also write the summary as JSON.")] = None,
    bands: Annotated[
        str | None, typer.Option(metavar="R,G,B", help="The bands to read, counted from 1.")
    ] = None,
    gsd: Annotated[float | None, typer.Option(help="Metres per pixel, in place of the file's.")] = None,
    aoi: Annotated[Path | None, typer.Option(help="Scan and count inside this file's polygons only.")] = None,
) -> None:
    """Find objects in images."""
    started = time.perf_counter()
    from skysift.api.detection import Batch, check_saveable, save, scanner
    from skysift.cli.progress import progress_bar
    from skysift.files import write_json
    from skysift.formats.results import check_output
    from skysift.imagery import find_images
    from skysift.report.summary import describe, summarise
    from skysift.runtime.bundle import DEFAULT_MODEL

    failures: list[str] = []

    def report(error: SkysiftError) -> None:
        failures.append(str(error))
        typer.echo(f"Error: {error}", err=True)

    images = find_images(inputs)
    chosen = options.numbers(bands, int, "--bands", "3,2,1") if bands else None
    batch = Batch(scanner(model or DEFAULT_MODEL, classes, min_score, gate, device), chosen, gsd, aoi, report)
    if not (scenes := batch.check(images)):
        raise typer.Exit(1)
    sources = [Path(source) for source in (*(source for _, source in images), aoi) if source]
    formats = _formats(output, format)
    for path in output:
        check_saveable(path, formats[path], scenes, sources)
    if stats:
        if stats.suffix.lower() != ".json":
            raise SkysiftError(f"--stats writes JSON, so its name must end in .json, unlike {stats}")
        check_output(stats, None, scenes, inputs=sources, also=[".json"])

    with progress_bar(len(scenes)) as (stage, advance):
        found = [advance(each) for each in batch.scan_all(scenes, stage)]
    if not found:
        raise typer.Exit(1)
    for path in output:
        save(found, path, formats[path])
    summary = summarise(found, failures, time.perf_counter() - started)
    if stats:
        write_json(summary, stats)
    typer.echo("\n".join([*describe(summary), f"Wrote {', '.join(map(str, output))}"]))
    raise typer.Exit(1 if failures else 0)


def _formats(outputs: list[Path], format: str | None) -> dict[Path, str | None]:
    """`format` is for the folders and zips among the outputs; where there is none, it must fit them all."""
    folders = [path for path in outputs if path.is_dir() or path.suffix.lower() in ("", ".zip")] or outputs
    return {path: format if path in folders else None for path in outputs}
