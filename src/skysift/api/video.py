"""Finding objects in a video, frame by frame."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from skysift.api.detection import scanner
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.imagery.video import Video
from skysift.outputs.results import check_output
from skysift.report.film import filming
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.model import Model
from skysift.scan.pipeline import Scanner
from skysift.scan.video import scan_frames


def detect_video(
    source: str | Path,
    *,
    every: int = 1,
    marked: str | Path | None = None,
    model: str | Path | Model = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: str = "scout",
    device: str = "auto",
    gsd: float | None = None,
) -> Iterator[Detections]:
    """The objects in frames 0, `every` and so on of a video file. `scene.frame` and `scene.time` say which.

    `marked` is an .mp4 file to draw them in, which appears once the last frame has been taken. The other
    options are those of `detect`. A truncated or damaged video raises `SkysiftError` after the frames that
    it has.
    """
    check_every(every)
    with Video(source) as video:
        scene = video.scene
    if marked is not None:
        if Path(marked).suffix.lower() != ".mp4":
            raise SkysiftError(f"the marked video's name must end in .mp4, unlike {marked}")
        check_output(marked, None, [scene], also=[".mp4"])
    films = [] if marked is None else [Path(marked)]
    return scan_video(scanner(model, classes, min_score, gate, device), source, None, every, gsd, films)


def check_every(every: int) -> None:
    if every < 1 or every % 1:
        raise SkysiftError(f"every must be a whole number of frames from 1, not {every}")


def scan_video(
    scanner: Scanner,
    source: str | Path,
    name: str | None,
    every: int,
    gsd: float | None,
    films: Sequence[Path],
    on_damage: Callable[[SkysiftError], None] | None = None,
) -> Generator[Detections, None, None]:
    """As `detect_video`, with its arguments checked already. Damage is raised only without an `on_damage`."""
    with Video(source, name) as video, ExitStack() as stack:
        writers = [stack.enter_context(filming(path, video.scene, video.rate / every)) for path in films]
        for found, rgb, duration in stack.enter_context(
            closing(scan_frames(scanner, video.frames(every), gsd))
        ):
            for add in writers:
                add(found, rgb.copy() if len(writers) > 1 else rgb, duration * every)
            assert found.report is not None
            yield replace(found, report=replace(found.report, notes=video.notes + found.report.notes))
    if damage := video.damage:
        if on_damage is None:
            raise damage
        on_damage(damage)
