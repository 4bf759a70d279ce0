"""Images that are joined by shared ground: gathered as they come, parted by date, and merged."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geo.camera import Camera
from skysift.geo.scene import Scene
from skysift.objects.dates import flights, lay_out, split_images
from skysift.objects.ground import Plane
from skysift.objects.patches import Patches
from skysift.objects.survey import Merged, merge_photos, merge_tiles
from skysift.objects.ties import Tie, Ties
from skysift.stream.parts import Result, Run


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)
    dates: list[list[Scene]] = field(default_factory=list)
    reason: str = "their times differ"
    """Why there are several dates, if there are."""
    assumed: bool = False
    """Whether images without times were merged."""
    dropped: int = 0
    turned: list[str] = field(default_factory=list)
    """Photos whose yaw was set aside."""
    loose: list[str] = field(default_factory=list)
    """Photos that overlap others with which they could not be registered."""


class Cluster:
    def __init__(self, members: Sequence[int], run: Run) -> None:
        """`members` are places in `run.scenes`, in order."""
        self.members, self._run = members, run
        self._results: dict[int, Result] = {}
        self._floor = run.provenance.min_score if run.provenance else 0.0

    @cached_property
    def _plane(self) -> Plane:
        return Plane(self._run.scenes[self.members[0]])

    @cached_property
    def _flights(self) -> list[tuple[dict[int, Scene], Ties]]:
        scenes = self._run.scenes
        photos = [k for k in self.members if isinstance(scenes[k].placement, Camera)]
        groups = (
            {photos[row]: scenes[photos[row]] for row in rows}
            for rows in flights([scenes[k] for k in photos])
        )
        return [(group, Ties(group, self._plane)) for group in groups]

    def add(self, number: int, result: Result) -> None:
        self._results[number] = result
        for _, ties in self._flights:
            ties.add(number, result.picture)

    def finish(self) -> Outcome:
        outcome, surveys, outlines = Outcome(), [], []
        for group, ties in self._flights:
            if numbers := [k for k in group if k in self._results]:
                rows = {number: row for row, number in enumerate(numbers)}
                found = [Tie(rows[tie.first], rows[tie.second], tie.points) for tie in ties.found]
                surveys.append(self._flight([self._results.pop(k) for k in numbers], found, outcome))
        photos, images = bool(surveys), list(self._results.values())
        self._results.clear()
        self._flights.clear()
        if images:
            surveys += self._images(images, outcome)
            if photos:
                outcome.reason = "photos cannot be matched with map images"
        members = []
        for merged, shapes in surveys:
            members.append(range(len(outcome.results), len(outcome.results) + len(merged.results)))
            outcome.results += merged.results
            outcome.dropped += merged.dropped
            outcome.assumed |= len(shapes) > 1 and any(
                each.found.scene.taken is None for each in merged.results
            )
            outlines += list(shapes)
        if len(surveys) > 1:
            scenes = [result.found.scene for result in outcome.results]
            outcome.dates = [
                [scenes[k] for k in date] for date in lay_out(members, scenes, np.array(outlines))
            ]
        return outcome

    def _outlines(self, results: Sequence[Result]) -> np.ndarray:
        return np.array([self._plane.outline(result.found.scene) for result in results])

    def _flight(self, results: list[Result], ties: list[Tie], outcome: Outcome) -> tuple[Merged, np.ndarray]:
        from skysift.objects.adjustment import adjust

        scenes = [result.found.scene for result in results]
        flight = adjust([s.placement for s in scenes if isinstance(s.placement, Camera)], ties, self._plane)
        for k, (result, camera) in enumerate(zip(results, flight.cameras, strict=True)):
            scene = replace(scenes[k], placement=camera)
            found, picture = replace(result.found, scene=scene), replace(result.picture, scene=scene)
            results[k] = result._replace(found=found, picture=picture)
        outlines, sizes = self._outlines(results), np.bincount(flight.blocks)
        outcome.turned += [scenes[k].name for k in np.flatnonzero(flight.turned)]
        if len(sizes) > 1:
            first, second = shapely.STRtree(outlines).query(outlines, "intersects")
            rank = (sizes * len(sizes) + np.arange(len(sizes)))[flight.blocks]
            lesser = (rank[first] < rank[second]) | ((first != second) & (sizes[flight.blocks[first]] == 1))
            outcome.loose += [scenes[k].name for k in np.unique(first[lesser])]
        merged = merge_photos(
            results, outlines, self._plane, flight.blocks, flight.terrain, self._floor, self._run.ids
        )
        return merged, outlines

    def _images(self, results: list[Result], outcome: Outcome) -> list[tuple[Merged, np.ndarray]]:
        outlines, plane, surveys = self._outlines(results), self._plane, []
        with closing(Patches()) as patches:
            split = split_images(results, outlines, plane, patches)
            if split.by_ground:
                outcome.reason = "the ground that they share looks different"
            for rows in split.surveys:
                own, rescan = [results[k] for k in rows], self._rescan if self._run.rescan else None
                merged = merge_tiles(own, outlines[rows], plane, patches, rescan, self._floor, self._run.ids)
                surveys.append((merged, outlines[rows]))
        return surveys

    def _rescan(self, rgb: np.ndarray, like: Detections) -> Detections:
        assert self._run.rescan is not None
        return self._run.rescan(rgb, like, self._floor)
