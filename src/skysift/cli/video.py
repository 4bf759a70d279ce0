"""skysift detect, on videos."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import typer

from skysift.api.saving import picture_paths
from skysift.cli import options
from skysift.errors import SkysiftError, plural
from skysift.files import write_json
from skysift.imagery.inputs import IMAGE_SUFFIXES, expand, find_videos, is_video, shown
from skysift.outputs.results import check_output
from skysift.outputs.table import open_csv
from skysift.report.tally import Tally, describe_videos
from skysift.scan.pipeline import Scanner

Videos = Sequence[tuple[str, Path | str]]
"""Names and sources."""


def videos_among(inputs: Sequence[str], outputs: Sequence[Path], every: int | None) -> Videos:
    """The videos to scan; none in a run on images, which is one with an image and no video given by name."""
    videos = find_videos(inputs)
    named = [item for item in inputs if is_video(item) and not Path(item).is_dir()]
    for_video = (
        "--every" if every is not None else next((str(path) for path in outputs if is_video(path)), None)
    )
    if not videos:
        if for_video:
            raise SkysiftError(f"{for_video} is for videos, and there is none among the inputs")
        return []
    images = [source for item in inputs if item not in named for source in expand(item, IMAGE_SUFFIXES)]
    if not images:
        return videos
    if named or for_video:
        raise SkysiftError(
            f"{shown(videos[0][1])} is a video and {shown(images[0])} is not: "
            "give videos and images runs of their own"
        )
    which = f"{videos[0][1]}{' and others' if len(videos) > 1 else ''}"
    typer.echo(
        f"Left out {plural(len(videos), 'video')} ({which}): name videos in a run of their own", err=True
    )
    return []


def refuse(**given: object) -> None:
    """Refuse the first of these options for images that has a value."""
    for name, value in given.items():
        if value is not None:
            raise SkysiftError(f"--{name.replace('_', '-')} is for images, not for videos")


def detect(
    videos: Videos,
    outputs: Sequence[Path],
    stats: Path | None,
    scanner: Scanner,
    gsd: float | None,
    every: int | None,
    started: float,
) -> int:
    """Scan, write and summarise, and return the exit status."""
    from skysift.api.video import check_every, scan_video
    from skysift.imagery.video import Video

    failures: list[str] = []

    def report(error: SkysiftError) -> None:
        failures.append(str(error))
        typer.echo(f"Error: {error}", err=True)

    check_every(every := 1 if every is None else every)
    for path in outputs:
        if path.suffix.lower() not in (".csv", ".mp4"):
            raise SkysiftError(f"the results of a video go in .csv or .mp4 files, unlike {path}")
    lengths = {}
    for name, source in videos:
        try:
            with Video(source, name) as video:
                lengths[video.scene] = video.length and -(-video.length // every)
        except SkysiftError as error:
            report(error)
    if not (scenes := list(lengths)):
        return 1
    tables = [path for path in outputs if path.suffix.lower() == ".csv"]
    films = [picture_paths(path, scenes) for path in outputs if path not in tables]
    sources = [Path(source) for _, source in videos]
    for path in (*tables, *(path for paths in films for path in paths)):
        check_output(path, None, scenes, inputs=sources, also=[".mp4"])
    options.check_stats(stats, scenes, sources)

    tally = Tally()
    with ExitStack() as stack:
        writers = [
            stack.enter_context(open_csv(path, scenes, scanner.model.manifest.headed)) for path in tables
        ]
        for scene, *marked in zip(scenes, *films, strict=True):
            frames = scan_video(scanner, str(scene.path), scene.name, every, gsd, marked, report)
            with closing(frames), _progress(scene.name, lengths[scene]) as advance:
                for found in frames:
                    for add in (*writers, tally.add):
                        add(found)
                    advance()
    summary = tally.summary(failures, time.perf_counter() - started)
    if stats:
        write_json(summary, stats)
    written = [*tables, *(path for paths in films for path in paths)]
    typer.echo("\n".join([*describe_videos(summary), f"Wrote {', '.join(map(str, written))}"]))
    return 1 if failures else 0


@contextmanager
def _progress(name: str, frames: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each frame. The bar shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(markup.escape(name), total=frames)
        yield lambda: bar.advance(task)
