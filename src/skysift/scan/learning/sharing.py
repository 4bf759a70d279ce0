"""Carrying what was learnt from one image of a run to the next, whatever order they finish in."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

from skysift.runtime.evidence import Evidence

MOST_AHEAD = 32
"""An image waits for the evidence of three quarters of those before it, and of all but this many."""


class RunEvidence:
    """The images of one run, by number. What evidence an image starts from depends on its number alone."""

    def __init__(self, start: Evidence) -> None:
        self._changed = Condition()
        self._joined = 0
        self._waiting: dict[int, Evidence] = {}
        """The evidence of images that ended before an earlier one."""
        self._sums = {0: start}
        """For some numbers, the sum of the evidence of the images before."""
        self._summed = 0

    def next_image(self) -> ImageEvidence:
        """For the next image. Images must begin their scans in this order, and every scan must end."""
        self._joined += 1
        return ImageEvidence(self, self._joined - 1)

    @property
    def combined(self) -> Evidence:
        """All that has been learnt."""
        with self._changed:
            return self._sums[self._summed]

    def before(self, number: int) -> Evidence:
        with self._changed:
            self._changed.wait_for(lambda: self._summed >= _awaited(number))
            return self._sums[_awaited(number)]

    def submit(self, number: int, evidence: Evidence) -> None:
        with self._changed:
            self._waiting[number] = evidence
            while self._summed in self._waiting:
                self._sums[self._summed + 1] = self._sums[self._summed] + self._waiting.pop(self._summed)
                self._summed += 1
            self._sums = {k: each for k, each in self._sums.items() if k >= _awaited(self._summed)}
            self._changed.notify_all()


class ImageEvidence:
    """One image's share of a run's evidence."""

    def __init__(self, run: RunEvidence, number: int) -> None:
        self._run, self._number, self._own = run, number, Evidence()

    def known(self) -> Evidence:
        """What is known so far. It may wait for earlier images."""
        return self._run.before(self._number) + self._own

    def add(self, evidence: Evidence) -> None:
        self._own += evidence

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Around the image's scan. Its evidence is passed on even if that fails, or others would wait."""
        try:
            yield
        finally:
            self._run.submit(self._number, self._own)


def _awaited(number: int) -> int:
    return number - min(number // 4, MOST_AHEAD)
