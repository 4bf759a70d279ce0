"""The audit: does the detector find objects on ground that the scout skipped?

There is one rule. The objects in samples of skipped ground, less the false alarms that the detector gives on
any ground, estimate what the gate missed. While a lower bound on that is more than the recall target allows,
the thresholds are lowered. While it only seems to be more, the sample grows, unless
lowering them is cheaper.

Objects come in crowds, and so do false alarms. So what is counted is sites: squares of a sample's size that
hold a box. Those are nearly independent, and a full car park does not outweigh objects that stand alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skysift.detections import Audit
from skysift.geometry import hulls, nms, overlapping_pairs, paired_iou
from skysift.runtime.bundle import Thresholds
from skysift.runtime.candidates import NMS_IOU, Candidates
from skysift.scan.coordinator import Coordinator
from skysift.scan.false_alarms import expected_rate, poisson_bound
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.skipped import SAMPLE_SIDE, Skipped
from skysift.scan.stitch import covers, stitch
from skysift.scan.windows import Window

SHARE, SHARE_IF_NONE = 0.01, 0.05
"""Of the ground, in a first sample. It is larger if the gate found nothing, as a blind one would."""
FEWEST, MOST = 4, 128
DOUBLINGS = 3
"""How often a sample that leaves the question open is followed by one twice its size. Then it is a loss."""
SURE, LIKELY = 0.999, 0.8
"""The confidence of the bound that lowers the thresholds, and of the one that calls for another sample."""
STEP = 3
"""What a loss divides the thresholds by."""
LOWEST_LEVEL = 1e-3
"""Thresholds lowered further than this give way to scanning everything."""


class Checked(NamedTuple):
    """A window of skipped ground that the detector has now seen."""

    area: int
    sites: list[float]
    """The best score at each site with a new box."""
    heat: float
    """It is evidence only while the gate still skips ground of this heat."""
    uniform: bool = False
    """Whether it was drawn by lot, and so stands for all skipped ground."""


def run(
    coordinator: Coordinator, skipped: Skipped, passed: Sequence[WindowResult]
) -> tuple[list[WindowResult], Audit]:
    """Sample the ground beyond the windows that the gate `passed`, and scan more while that shows a loss."""
    view, ground = coordinator.job.view, skipped.area()

    def counted(results: Sequence[WindowResult]) -> list[WindowResult]:
        return [r._replace(found=r.found[r.found.scores >= coordinator.job.hints_below]) for r in results]

    limits, known = view.model.manifest.thresholds, boxes_of(counted(passed))
    repeat = coordinator.job.repeat
    doubt = SURE if repeat else LIKELY
    sizes = _sample_sizes(ground // 4 if repeat else ground, found_any=bool(len(known)))
    skipped.remove(passed)
    results: list[WindowResult] = []
    evidence: list[Checked] = []
    report, level = Audit(), 1.0
    tries = hits = 0  # The samples taken at this level, and the sites that they held.

    def step_cost() -> int:
        return sum(window.area for window in view.policy.regions(skipped.above(level / STEP), view.extent))

    while level and skipped.area():
        allowed = (1 - limits.recall) * _count_sites(known)
        # Each further sample needs a further site, so that one confident false alarm cannot keep it going.
        if tries and (hits < tries or _missed(evidence, skipped, level, limits, doubt) <= allowed):
            break
        uniform: dict[Window, float] = {}
        still_open = tries > DOUBLINGS or (tries > 1 and 0 < step_cost() < sizes[tries] * SAMPLE_SIDE**2)
        if still_open or _missed(evidence, skipped, level, limits, SURE) > max(allowed, 1):
            # Once half the ground has been paid for, further steps would cost more than all the rest.
            cheap = sum(result.window.area for result in results) < ground / 2
            level = level / STEP if cheap and level / STEP >= LOWEST_LEVEL else 0
            # What this step lets in joins the evidence: if that ground is rich, so is what follows.
            evidence, heats, tries, hits = [each for each in evidence if each.heat < level], {}, 0, 0
            seen = coordinator.detect("Widening", view.policy.regions(skipped.above(level), view.extent))
            report = replace(report, lowered=report.lowered + 1)
        else:
            count, seed = sizes[tries], report.windows
            uniform = skipped.draw(count // 4, seed, uniform=True)
            heats = skipped.draw(count - count // 4, seed, uniform=False) | uniform
            seen = coordinator.detect("Auditing", sorted(heats, key=lambda window: (window.y0, window.x0)))
            report, tries = replace(report, windows=report.windows + len(seen)), tries + 1
        seen = _confirmed(coordinator, seen, known)
        sites, new = _new_sites(counted(seen), known, skipped, coordinator.job.elsewhere)
        for (window, *_), scores in zip(seen, sites, strict=True):
            evidence.append(Checked(window.area, scores, heats.get(window, level), window in uniform))
        report = replace(report, missed=report.missed + new)
        known = Candidates.join([known, boxes_of(counted(seen))])
        results, hits = results + seen, hits + (sum(map(len, sites)) if tries else 0)
        skipped.remove(seen)
    return results, report


def is_new(found: Candidates, known: Candidates) -> np.ndarray:
    """(N,) which boxes `known` has no trace of."""
    i, j = overlapping_pairs(hulls(found.boxes), hulls(known.boxes), found.labels, known.labels)
    return ~np.isin(np.arange(len(found)), i[paired_iou(found.boxes[i], known.boxes[j]) > NMS_IOU])


def _confirmed(
    coordinator: Coordinator, seen: Sequence[WindowResult], known: Candidates
) -> list[WindowResult]:
    """Without the new boxes at a window's edge that a second look, as at a seam, finds nothing under.

    Small windows give many of those, which would pass for losses.
    """
    view, extent = coordinator.job.view, coordinator.job.view.extent

    def redetect(requests: list[tuple[Window, int]]) -> list[WindowResult]:
        grown = [(view.policy.grown(w, extent) if k == 1 else w, k) for w, k in requests]
        return coordinator.detect_reduced("Auditing", grown)

    def only(rows: np.ndarray) -> list[WindowResult]:
        parts = np.split(rows, np.cumsum([len(result.found) for result in seen])[:-1])
        return [result._replace(found=result.found[part]) for result, part in zip(seen, parts, strict=True)]

    if not len(found := boxes_of(seen)):
        return list(seen)
    new = is_new(found, known) & (found.scores >= coordinator.job.hints_below)
    whole = stitch(only(new), extent, redetect, view.policy.largest).found
    return only(~new | np.isin(np.arange(len(found)), covers(found, whole, 0.3, same_class=False)[0]))


def _new_sites(
    results: Sequence[WindowResult], known: Candidates, skipped: Skipped, elsewhere: Candidates
) -> tuple[list[list[float]], int]:
    """For each window, the best score at each site that holds a new object; and how many objects are new.

    A window may reach over ground that was scanned. A new box there is one at the threshold, which another
    window tipped over it, and says nothing of the gate.
    """
    found, sites = boxes_of(results), [dict[tuple[int, ...], float]() for _ in results]
    if not len(found):
        return [[] for _ in results], 0
    owners = np.repeat(np.arange(len(results)), [len(result.found) for result in results])
    rows = nms(found.boxes, found.scores, NMS_IOU, found.labels)
    rows = rows[is_new(found[rows], known)]
    # Another view may have the same object under another class, or the whole of which this is a part.
    new = found[rows]
    i, j = covers(new, elsewhere, 0.3, same_class=False)
    same = (new.labels[i] == elsewhere.labels[j]) | (paired_iou(new.boxes[i], elsewhere.boxes[j]) > NMS_IOU)
    rows = np.delete(rows, i[same])
    for row in rows[skipped.holds(found.boxes[rows, :2])]:
        site = (found.boxes[row, :2] - results[owners[row]].window[:2]) // SAMPLE_SIDE
        sites[owners[row]].setdefault(tuple(site), float(found.scores[row]))
    return [list(each.values()) for each in sites], len(rows)


def _count_sites(found: Candidates) -> int:
    return len(np.unique(found.boxes[:, :2] // SAMPLE_SIDE @ (1, 2**24)))


def _sample_sizes(ground: int, found_any: bool) -> list[int]:
    """How many windows the first sample of so many pixels has, and each later one."""

    def windows(share: float) -> int:
        return int(np.clip(share * ground / SAMPLE_SIDE**2, FEWEST, MOST))

    return [
        max(windows(SHARE) << k, 0 if found_any else windows(SHARE_IF_NONE)) for k in range(DOUBLINGS + 1)
    ]


def _missed(
    evidence: Sequence[Checked], skipped: Skipped, level: float, limits: Thresholds, confidence: float
) -> float:
    """A lower bound on the sites that the gate missed, with its thresholds multiplied by `level`.

    Windows drawn by lot stand for all skipped ground, and the hottest for what one more step would let in.
    """
    step = level / STEP
    strata = [
        (evidence, 0),
        ([each for each in evidence if each.uniform], skipped.area()),
        ([each for each in evidence if each.heat >= step], skipped.area(step)),
    ]
    return max(_excess(windows, unseen, limits, confidence) for windows, unseen in strata)


def _excess(evidence: Sequence[Checked], unseen: int, limits: Thresholds, confidence: float) -> float:
    """Sites beyond the false alarms, on these windows and `unseen` pixels like them.

    They are counted from whichever score shows most.
    """
    scores = np.sort([score for each in evidence for score in each.sites])[::-1]
    if not len(scores):
        return 0
    area = sum(each.area for each in evidence)
    least = poisson_bound(np.arange(1, len(scores) + 1), confidence)
    return float((least - expected_rate(scores, limits) * area / 1e6).max(initial=0)) * (1 + unseen / area)
