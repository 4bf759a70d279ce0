"""Running a scan from the command line: its progress, its journal, its summary and its exit status."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from skysift.api.inputs import Plan
from skysift.api.running import NothingScanned, Pipeline
from skysift.api.settings import Settings
from skysift.cli import options
from skysift.cli.progress import ProgressBar
from skysift.errors import SkysiftError, some
from skysift.files import beside
from skysift.stream.summary import describe

INTERRUPTED = 130
CARRY_ON = "the same command carries on from its journal"


def run(arguments: Mapping[str, Any], plan: Callable[[Settings], Plan], started: float) -> int:
    """Scan, write and summarise, as a command's `arguments` say, and return the exit status."""
    bar, journal = ProgressBar(), journal_path(arguments["output"][0])
    settings = replace(settings_of(arguments), journal=journal, progress=bar.step, on_error=_report)
    pipeline = Pipeline(plan(settings), settings, started)
    lengths = [source.length or 0 for source in pipeline.sources]
    try:
        with (
            bar.shown(sum(lengths) if all(lengths) else None),
            closing(pipeline.results(lambda line: print(line, flush=True), bar.advance)) as results,
        ):
            for _ in results:
                pass
    except NothingScanned:
        return 1
    except KeyboardInterrupt as interruption:
        typer.echo(f"Interrupted{f'; {CARRY_ON}' if journal.exists() else ''}", err=True)
        return getattr(interruption, "status", INTERRUPTED)
    except SkysiftError as error:
        if isinstance(error.__cause__, OSError) and journal.is_file():
            raise SkysiftError(f"{error}. Once that is mended, {CARRY_ON}") from error
        raise
    written = [path for output in pipeline.outputs for path in output.written(pipeline.run.scenes)]
    typer.echo("\n".join([*describe(pipeline.run.summary()), f"Wrote {some(written, 8)}"]))
    return 1 if pipeline.run.failures else 0


def settings_of(arguments: Mapping[str, Any]) -> Settings:
    """From a command's arguments, in which lists of numbers are still text."""
    return Settings.among(options.parsed(arguments))


def journal_path(output: Path) -> Path:
    """Beside the output, or inside a folder that has no place beside it."""
    if output.name in ("", "..") or (os.path.isdir(output) and not os.access(output.parent, os.W_OK)):  # noqa: PTH112
        return output / "skysift.journal"
    return beside(output, output.name, ".journal")


def _report(error: SkysiftError) -> None:
    typer.echo(f"Error: {error}", err=True)
