"""The progress bar, shown on a terminal only."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class ProgressBar:
    """One bar for the pictures of a run, and one for the steps of a large image's scan."""

    _bar: Any = None

    @contextmanager
    def shown(self, pictures: int | None) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich import console, progress

        with progress.Progress(console=console.Console(stderr=True), transient=True) as self._bar:
            self._overall = self._bar.add_task("Scanning", total=pictures, visible=pictures != 1)
            self._current = self._bar.add_task("Reading", total=None, visible=pictures == 1)
            yield

    def step(self, name: str, done: int, total: int) -> None:
        if self._bar:
            if done == 1:
                self._bar.reset(self._current, total=total, description=name, visible=True)
            self._bar.update(self._current, completed=done)

    def advance(self) -> None:
        if self._bar:
            self._bar.update(self._current, visible=False)
            self._bar.advance(self._overall)
