"""The learnt gate: scan the likeliest ground, learn from what is found, and stop when the rule allows.

A few tiles are scanned first, whatever they look like. Then the scene is scouted, and scanned in rounds that
grow: whole tiles while some are likely to hold an object, and then small windows on the places that may not
be skipped. Every choice follows from the pixels and the detector's results alone.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from skysift.detections import Audit
from skysift.runtime.candidates import NOTHING
from skysift.runtime.evidence import Evidence
from skysift.runtime.features import FeatureNet
from skysift.scan import audit
from skysift.scan.coordinator import Coordinator
from skysift.scan.gates import GateResult
from skysift.scan.inference import WindowResult
from skysift.scan.learning import stopping
from skysift.scan.learning.fitting import HeadFitter
from skysift.scan.learning.screening import Screener
from skysift.scan.learning.sharing import ImageEvidence
from skysift.scan.learning.strip import Strip
from skysift.scan.scouting import NO_GROUND
from skysift.scan.skipped import Skipped
from skysift.scan.windows import CELL, blocks

FEWEST = 8
"""The tiles in a first sample, and in any round of whole tiles."""
SAMPLE, ENOUGH, LATER_SAMPLE = 0.1, 128, 0.02
"""For classes that the scout does not know, this share of the tiles is sampled, until there are so many, and
then the smaller share."""
CROWDED = 0.5
"""Where more than this share of the tiles holds objects, scouting would cost about what it saves."""
RICH = 0.5
"""A tile in which so many sites are expected is scanned whole."""
CELLS_PER_CALL = 40
"""About how many scattered cells, with their margins, fill a megapixel."""
SLACK = 1.2
"""A round of small windows takes this much more than it must, since the next fit will ask for some more."""
MOST_BYTES = 2**27
"""Of features at a time. A larger scene is learnt strip by strip, as a folder is image by image."""
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class LearntGate:
    """For the views of one image."""

    name: str
    net: FeatureNet
    evidence: ImageEvidence
    classes: dict[int, str]
    """Those sought, by label."""
    chosen: bool
    """Whether the user named them. Then each that the scout does not know must be met before any skipping."""

    @cached_property
    def unknown(self) -> list[int]:
        return [label for label, name in self.classes.items() if self.net.channel(name) is None]

    def __call__(self, coordinator: Coordinator) -> GateResult:
        screener = Screener(coordinator.job, coordinator.executor, coordinator.progress)
        extent, heat = screener.job.view.extent, np.empty(screener.owners.shape, np.float32)
        for strip in Strip.split(screener, MOST_BYTES // self.net.width):
            heat[strip.window.slices(extent, CELL)] = self._scan(strip).reshape(strip.shape)
        skipped = Skipped([(block, heat[block.slices(extent, CELL)]) for block in blocks(extent)], extent)
        passed, count = screener.results(), len(screener.scanned)
        skipped.remove([WindowResult(window, NOTHING) for window in screener.screened])
        report = audit.run(screener, skipped, passed)[1] if skipped.area() else Audit()
        shown = np.minimum(heat, 1e4).astype(np.float16)
        return GateResult(passed, screener.results(count), report, shown, screener.screened)

    def _scan(self, strip: Strip) -> np.ndarray:
        """Scan what must be, and give each cell's chance over the highest that was skipped."""
        before, tiles = self.evidence.known(), len(strip.tiles_left())
        sampled, crowded = self._sample(strip, before)
        gained, heat = Evidence(), np.full(len(strip.seen), NO_GROUND, np.float32)
        if crowded or not tiles:
            strip.scan_tiles("Scanning", strip.tiles_left())
        else:
            codes = strip.describe(self.name, self.net.width)
            fitter = HeadFitter(strip, codes, bool(self.net.source.classes), before, self.unknown)
            self._pursue(strip, fitter)
            skipped = fitter.chances[strip.wanted & ~strip.seen]
            level = skipped.max() * 1.01 if len(skipped) else stopping.UNLIKELY
            gained, heat = fitter.gained, np.where(strip.wanted, fitter.chances / level, heat)
        self.evidence.add(replace(gained, tiles=tiles, occupied=strip.occupied(), sampled=sampled))
        return heat

    def _sample(self, strip: Strip, before: Evidence) -> tuple[int, bool]:
        """Scan tiles spread evenly over the ground. Gives their number, and whether the ground is crowded."""
        order = strip.tiles_left()
        order = order[np.argsort((np.arange(len(order)) + before.tiles) * GOLDEN % 1, kind="stable")]
        # A model with a few unknown classes among many, as of a later DOTA, needs less of a sample.
        doubt = min(2 * len(self.unknown) / len(self.classes), 1)
        later = np.diff(np.floor(doubt * LATER_SAMPLE * np.array([before.tiles, before.tiles + len(order)])))
        count = max(math.ceil(min(doubt * SAMPLE * len(order), ENOUGH - before.sampled)), int(later[0]))
        if before.occupied < CROWDED * before.tiles:  # The images before were not crowded.
            strip.scan_tiles("Sampling", order[:count])
            return count, False
        done, count = 0, max(count, FEWEST)
        while True:
            strip.scan_tiles("Sampling", order[done:count])
            done, count = min(count, len(order)), 4 * count
            if (crowded := strip.occupied() > CROWDED * done) and count <= len(order) / 4:
                continue
            return done, crowded

    def _pursue(self, strip: Strip, fitter: HeadFitter) -> None:
        if fitter.stale.any():
            strip.scan_tiles("Scanning", strip.owners[fitter.stale])
        fitter.update()
        while len(unseen := np.flatnonzero(strip.wanted & ~strip.seen)):
            unseen, evidence = unseen[np.argsort(fitter.chances[unseen], kind="stable")], fitter.evidence
            untried = self.chosen and any(label not in evidence.sites for label in self.unknown)
            needed = len(unseen) - (not untried) * stopping.skippable(
                fitter.chances[unseen], fitter.gained.cells, evidence, not self.unknown
            )
            if not needed:
                return
            rich = self._next_round(strip, fitter.chances, unseen, needed, bool(evidence.total))
            fitter.update(trial=not rich)

    def _next_round(
        self, strip: Strip, chances: np.ndarray, unseen: np.ndarray, needed: int, informed: bool
    ) -> bool:
        """Scan some of the `needed` last of the `unseen` cells, and say whether that was in rich tiles.

        A round is at most half as large as all before it, so that most ground is chosen by a recent fit.
        """
        scanned = len(strip.tiles) * (strip.seen & strip.wanted).sum() / strip.wanted.sum()
        expected = np.bincount(strip.owners[unseen], chances[unseen])
        best = np.argsort(-expected, kind="stable")[: max(FEWEST, int(scanned) // 2)]
        best = best[expected[best] > 0]
        # One or two rich tiles are not worth a round of their own, once rounds are large.
        if len(rich := best[expected[best] >= RICH]) >= np.clip(scanned // 20, 1, 4):
            strip.scan_tiles("Scanning", rich)
            return True
        reach = cv2.dilate(strip.as_map(unseen[-needed:]).view(np.uint8), np.ones((3, 3), np.uint8))
        if reach.ravel()[unseen].mean() > 0.5 or not informed:  # Windows would cost more than the tiles.
            strip.scan_tiles("Scanning", best)
        else:
            most = CELLS_PER_CALL * max(int(strip.seen.sum()) * CELL**2 // 2**20, FEWEST)
            strip.scan_cells("Scanning", unseen[-min(max(int(SLACK * needed), CELLS_PER_CALL), most) :])
        return False
