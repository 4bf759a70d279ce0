"""Fitting the heads to one strip of ground, again and again as more of it is scanned."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from skysift.runtime.evidence import ALL, Evidence
from skysift.scan.learning import heads
from skysift.scan.learning.stopping import UNLIKELY
from skysift.scan.learning.strip import Strip

EXAMPLES, EXAMPLE_SHARE = 2000, 1 / 32
"""Beside the cells with objects, a fit takes this share of the scanned cells at random, up to so many, and as
many again of those that the heads rate highest."""


class HeadFitter:
    """One head learns from all classes. Each class that the scout does not know has its own too."""

    def __init__(
        self, strip: Strip, codes: np.ndarray, scored: bool, before: Evidence, unknown: Collection[int]
    ) -> None:
        self._strip, self._codes, self._before, self._unknown = strip, codes, before, unknown
        self._first = heads.initial_prior(codes.shape[1], scored)
        self._weights = {label: heads.mean_of(self._prior(label)) for label in sorted({ALL, *before.heads})}
        self._lots = np.random.default_rng(before.tiles).random(len(codes), np.float32)
        self.stale = strip.screener.job.kept(strip.window).ravel() & strip.wanted
        """In a video, where the frame before held objects. Finding them again is no new evidence."""
        self.chances = self._rated()
        self.gained = Evidence(cells=int(strip.wanted.sum()))
        """What this ground adds to the evidence."""
        self._counted = np.zeros(len(codes), bool)

    @property
    def evidence(self) -> Evidence:
        """All that is known, but for the heads."""
        return replace(self._before, heads={}) + replace(self.gained, heads={})

    def update(self, trial: bool = False) -> None:
        """Learn from what has been scanned. A `trial` also compares the new ground with its prediction."""
        strip, gained = self._strip, self.gained
        cells, labels, shares = strip.sites(self.stale)
        seen = strip.seen & strip.wanted & ~self.stale
        if trial:
            tried = seen & ~self._counted & (self.chances < UNLIKELY)
            expected, observed = self.chances[tried].sum(dtype=np.float64), shares[tried[cells]].sum()
            gained = replace(gained, expected=gained.expected + expected, observed=gained.observed + observed)
        self._counted = seen
        sites = {int(label): float(shares[labels == label].sum()) for label in np.unique(labels)}
        self.gained = replace(gained, sites=sites)
        if not seen.any():
            return
        rows, examples = self._examples(np.flatnonzero(seen), cells)
        places, gains = np.searchsorted(rows, cells), {}
        for label in sorted({*self._weights, *(label for label in sites if label in self._unknown)}):
            targets = np.bincount(places, shares * ((labels == label) | (label == ALL)), len(rows))
            start = self._weights.get(label, self._weights[ALL])
            self._weights[label], gains[label] = heads.fitted(examples, targets, self._prior(label), start)
        self.gained = replace(self.gained, heads=gains)
        self.chances = self._rated()

    def _rated(self) -> np.ndarray:
        return heads.chances(self._codes, [self._weights[label] for label in sorted(self._weights)])

    def _prior(self, label: int) -> np.ndarray:
        return self._first + self._before.heads.get(label, 0)

    def _examples(self, seen: np.ndarray, occupied: np.ndarray) -> tuple[np.ndarray, heads.Examples]:
        count, chances = min(EXAMPLE_SHARE * len(seen) + 100, EXAMPLES), self.chances[seen].astype(np.float64)
        odds = np.minimum(count / len(seen) + count * chances / chances.sum(), 1)
        odds[np.searchsorted(seen, occupied)] = 1
        drawn = self._lots[seen] < odds
        return seen[drawn], heads.Examples.of(self._codes[seen[drawn]], 1 / odds[drawn])
