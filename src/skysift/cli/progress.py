"""The progress bar, shown on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skysift.detections import Detections
from skysift.scan.gates import Progress


@contextmanager
def progress_bar(images: int) -> Iterator[tuple[Progress, Callable[[Detections], Detections]]]:
    """Yield a callback for the stages of one scan, and one to pass each finished image through."""
    if not sys.stderr.isatty():
        yield (lambda *_: None), (lambda found: found)
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        overall = bar.add_task(f"{images:,} images", total=images, visible=images > 1)
        current = bar.add_task("Reading", total=None, visible=images == 1)

        def stage(name: str, done: int, total: int) -> None:
            if done == 1:
                bar.reset(current, total=total, description=name, visible=True)
            bar.update(current, completed=done)

        def advance(found: Detections) -> Detections:
            bar.update(current, visible=False)
            bar.advance(overall)
            return found

        yield stage, advance
