"""The gates: each decides which windows of a scene the detector runs on."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skysift.detections import Audit
from skysift.runtime.candidates import Candidates
from skysift.runtime.engine import cores
from skysift.scan import audit
from skysift.scan.inference import Look, Looker
from skysift.scan.plan import MAX_MARGIN
from skysift.scan.rounding import grown, rounded
from skysift.scan.scouting import NO_GROUND, interest
from skysift.scan.tasks import Answer, Task
from skysift.scan.windows import LATTICE, Window, blocks, coverage
from skysift.scan.workers import in_order

if TYPE_CHECKING:
    from skysift.geo.area import Area

Progress = Callable[[str, int, int], None]
"""Told the stage's name, and how many of its tasks are done out of how many."""

MAX_READERS = 12


class Crew(NamedTuple):
    """Who performs a scene's tasks, where that is not simply this process: a journal, a cluster, or both."""

    perform: Callable[["Job", Task], Answer]
    threads: int | None = None
    """How many tasks to have under way; by default, enough for this machine."""


@dataclass(frozen=True)
class Job:
    """The scan of one view of a scene. A task's answer depends on the task alone, never on order or crew."""

    looker: Looker
    area: "Area | None"
    view: int = 0
    """Its place among the scene's views, one for each scale."""
    whole: bool = False
    """Whether the model sees the view as one window."""
    progress: Progress = lambda *_: None
    keep: Callable[[], np.ndarray] | None = None
    """Gives the lattice cells of the scene that are active whatever the gate says. It may block."""
    crew: Crew | None = None

    def run(self, stage: str, tasks: Sequence[Task]) -> list[Answer]:
        perform, threads = self.crew or Crew(Job.perform)
        # One thread more than cores, so that the networks have a window waiting while the others read.
        threads = threads or self.looker.model.readers or min(cores() + 1, MAX_READERS)
        answers = []
        with closing(in_order(partial(perform, self), tasks, threads)) as results:
            for answer in results:
                answers.append(answer)
                self.progress(stage, len(answers), len(tasks))
        return answers

    def perform(self, task: Task) -> Answer:
        """Do one task, here and now."""
        if task.scout:
            return _first_visit(self, *task.windows)
        if task.shrink > 1:
            return Answer(self.looker.look_reduced(task.windows[0], task.shrink))
        return Answer(self.looker.look(task.windows, oan=task.oan))

    def look(self, stage: str, windows: Sequence[Window], oan: float | None = None) -> list[Look]:
        return _looks(self.run(stage, [Task(tuple(group), oan=oan) for group in self.looker.groups(windows)]))

    def look_again(self, requests: list[tuple[Window, int]]) -> list[Look]:
        """Detect in each window, reduced by the factor beside it."""
        seen = self.look("Stitching", [window for window, shrink in requests if shrink == 1])
        reduced = [Task((window,), shrink=shrink) for window, shrink in requests if shrink > 1]
        return seen + _looks(self.run("Stitching", reduced))

    def tiles(self) -> list[Window]:
        return [self.looker.scene] if self.whole else self.looker.tiles()

    def wanted(self, window: Window) -> np.ndarray:
        """The cells of `window` that touch the area of interest."""
        return ~coverage([], window) if self.area is None else self.area.cells(*window, LATTICE)

    def kept(self, window: Window) -> np.ndarray:
        """The cells of `window` that no gate may skip."""
        if self.keep is None:
            return coverage([], window)
        return self.keep()[window.slices(self.looker.scene, LATTICE)]


class Outcome(NamedTuple):
    looks: list[Look]
    audit: Audit
    heat: np.ndarray
    """As in `ScanReport`."""


def every_tile(job: Job, oan: float | None = None) -> Outcome:
    """The baseline, or with a threshold the paper's gate."""
    tiles = [tile for tile in job.tiles() if job.wanted(tile).any()]
    kept = [] if oan is None else [tile for tile in tiles if job.kept(tile).any()]
    looks = job.look("Scanning", [tile for tile in tiles if tile not in kept], oan)
    looks += job.look("Scanning", kept)
    heat = _heat_map([(look.window, look.heat) for look in looks if look.heat is not None], job.looker.scene)
    return Outcome(looks, Audit(), heat)


def scouted(job: Job) -> Outcome:
    """Regions around the scout's active cells, then rounds of audit until no real loss shows."""
    looker, scene = job.looker, job.looker.scene
    stage = "Scanning" if looker.plans_by_block else "Scouting"
    visits = job.run(stage, [Task((block,), scout=True) for block in blocks(scene)])
    looks = _looks(visits)
    skipped = [
        audit.Skipped(block, np.array(visit.interest))  # A copy, which the audit may write in.
        for block, visit in zip(blocks(scene), visits, strict=True)
    ]
    del visits
    if not looker.plans_by_block:
        active = [(block, _active(job, block, ratios)) for block, ratios in skipped]
        looks = job.look("Scanning", looker.plan_scene(active))
    report, level, heat = Audit(), 1.0, _heat_map(skipped, scene)
    admitted: list[Look] = []
    earlier = 0  # Objects that earlier rounds found at this level.
    for round_ in count():
        known = Candidates.join(look.found for look in looks)
        _mark_scanned(skipped, looks + admitted, scene)
        sample = audit.draw_sample(skipped, scene, round_)
        near, uniform = job.look("Auditing", sample.near), job.look("Auditing", sample.uniform)
        # What the last lowering let in is evidence too: if that ground was rich, so is the next.
        seen = admitted + near + uniform
        missed, lost = audit.count_new(seen, known), audit.count_lost(seen, known)
        # Uniform hits stand for all the skipped ground, but for the first, which may be a false alarm.
        estimate = earlier + lost + (sample.weight - 1) * max(audit.count_new(uniform, known) - 1, 0)
        looks += seen
        report = Audit(report.windows + len(near + uniform), report.missed + missed, report.lowered)
        if level == 0 or not sample.near:
            break
        if not audit.is_real_loss(estimate, known, heat, level, looker.model.manifest):
            if not audit.is_rich(near, known):
                break
            earlier, admitted = earlier + lost, []
            continue
        earlier = 0
        level, report = audit.lowered(level), Audit(report.windows, report.missed, report.lowered + 1)
        regions = looker.plan_scene([(block, ratios >= level) for block, ratios in skipped])
        admitted = job.look("Widening", [grown(region, looker.model.sides, scene) for region in regions])
    return Outcome(looks, report, heat)


def _first_visit(job: Job, block: Window) -> Answer:
    """Scout a block and detect in its regions, decoding its pixels once."""
    looker, wanted = job.looker, job.wanted(block)
    if not wanted.any():
        return Answer([], np.full(wanted.shape, NO_GROUND, np.float32))
    reach = block.grown(MAX_MARGIN, looker.scene)
    patch = None if looker.raster.has_overviews else looker.read(reach)
    ratios = np.where(wanted, interest(looker, block, patch), NO_GROUND)
    regions = looker.plan(_active(job, block, ratios), block) if looker.plans_by_block else []
    return Answer(looker.look(rounded(regions, looker.model.sides, reach), patch), ratios)


def _active(job: Job, block: Window, ratios: np.ndarray) -> np.ndarray:
    return (ratios >= 1) | (job.kept(block) & (ratios >= 0))


def _looks(answers: Sequence[Answer]) -> list[Look]:
    return [look for answer in answers for look in answer.looks]


def _heat_map(parts: Sequence[tuple[Window, np.ndarray]], scene: Window) -> np.ndarray:
    heat = np.full(coverage([], scene).shape, NO_GROUND, np.float16)
    for window, values in parts:
        cells = heat[window.slices(scene, LATTICE)]
        np.maximum(cells, values, out=cells)
    return heat


def _mark_scanned(skipped: list[audit.Skipped], looks: list[Look], scene: Window) -> None:
    """Take out of `skipped` the cells that a look saw with some context."""
    seen = coverage((look.window.core(LATTICE, scene) for look in looks), scene)
    for block, ratios in skipped:
        ratios[seen[block.slices(scene, LATTICE)]] = NO_GROUND
