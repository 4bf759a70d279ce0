"""skysift detect, on images."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import typer

from skysift.api.batch import Batch
from skysift.api.saving import check_saveable, write
from skysift.cli import options
from skysift.cli.progress import progress_bar
from skysift.errors import SkysiftError, plural
from skysift.files import write_json
from skysift.report.summary import describe, summarise

INTERRUPTED = 130
CARRY_ON = "the same command carries on from its journal"


class Errors(list[str]):
    """Prints the failure of an image as it happens, and keeps it for the summary."""

    def __call__(self, error: SkysiftError) -> None:
        self.append(str(error))
        print(f"Error: {error}", file=sys.stderr)


def detect(
    images: Sequence[tuple[str, Path | str]],
    batch: Batch,
    errors: Errors,
    outputs: Sequence[Path],
    format: str | None,
    stats: Path | None,
    cluster: str | None,
    device: str,
    started: float,
) -> int:
    """Scan, write and summarise, and return the exit status."""
    if not (scenes := batch.check(images)):
        return 1
    sources = [Path(source) for source in (*(source for _, source in images), batch.aoi) if source]
    formats = _formats(outputs, format)
    for path in outputs:
        check_saveable(path, formats[path], scenes, sources)
    options.check_stats(stats, scenes, sources)

    journal = journal_path(outputs[0])
    try:
        with batch.equipped(journal, cluster, device, lambda line: print(line, flush=True)):
            with (
                progress_bar(len(scenes)) as (stage, advance),
                closing(batch.scan_all(scenes, stage)) as scans,
            ):
                found = [advance(each) for each in scans]
            if not found:
                raise typer.Exit(1)
            for path in outputs:
                write(found, path, formats[path], lambda scene: batch.sources[scene.name])
            summary = summarise(found, errors, time.perf_counter() - started)
            summary["resumed"] = batch.journal.reused if batch.journal else 0
            if stats:
                write_json(summary, stats)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted{f'; {CARRY_ON}' if journal.exists() else ''}", err=True)
        return INTERRUPTED
    except SkysiftError as error:
        if isinstance(error.__cause__, OSError) and journal.is_file():
            raise SkysiftError(f"{error}. Once that is mended, {CARRY_ON}") from error
        raise
    lines = [*describe(summary), f"Wrote {', '.join(map(str, outputs))}"]
    if batch.pool and batch.pool.lost:
        lines.insert(
            0, f"The cluster lost {plural(batch.pool.lost, 'worker')}, whose tasks others took over."
        )
    typer.echo("\n".join(lines))
    return 1 if errors else 0


def journal_path(output: Path) -> Path:
    """Beside the output, or inside a folder that has no place beside it."""
    if output.name in ("", "..") or (output.is_dir() and not os.access(output.parent, os.W_OK)):
        return output / "skysift.journal"
    return output.with_name(f"{output.name}.journal")


def _formats(outputs: Sequence[Path], format: str | None) -> dict[Path, str | None]:
    """`format` is for the folders and zips among the outputs; where there is none, it must fit them all."""
    folders = [path for path in outputs if path.is_dir() or path.suffix.lower() in ("", ".zip")] or outputs
    return {path: format if path in folders else None for path in outputs}
