"""Images that are joined by shared ground: gathered as they come, parted by date, and merged."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from skysift.geo.camera import Camera
from skysift.imagery import Raster
from skysift.objects.ground.patches import Patches
from skysift.objects.ground.plane import Plane
from skysift.objects.merging.dates import flights, lay_out, split_images
from skysift.objects.merging.ledger import Ledger
from skysift.objects.merging.photos import merge_photos
from skysift.objects.merging.ties import Tie, Ties, neighbours, photo_features
from skysift.objects.merging.tiles import merge_tiles
from skysift.objects.merging.voting import Merged
from skysift.objects.registration import Features
from skysift.stream.parts import Result, Run


class _Survey(NamedTuple):
    """Pictures of one time, merged."""

    merged: Merged
    outlines: np.ndarray


class Cluster:
    def __init__(self, members: Sequence[int], run: Run, ledger: Ledger) -> None:
        """`members` are places in `run.scenes`, in order."""
        self.members, self._run, self._ledger = members, run, ledger
        self._photos = [k for k in members if isinstance(run.scenes[k].placement, Camera)]
        self._results: dict[int, Result] = {}
        self._features: dict[int, Features] = {}
        self._floor = run.provenance.min_score if run.provenance else 0.0

    @cached_property
    def _plane(self) -> Plane:
        return Plane(self._run.scenes[self.members[0]])

    @cached_property
    def _flights(self) -> list[tuple[list[int], Ties]]:
        scenes = self._run.scenes
        groups = ([self._photos[row] for row in rows] for rows in flights([scenes[k] for k in self._photos]))
        return [(group, Ties(neighbours({k: scenes[k] for k in group}, self._plane))) for group in groups]

    def observe(self, number: int, raster: Raster) -> None:
        """Find a photo's features while the scan has its pixels decoded."""
        if isinstance(raster.scene.placement, Camera):
            self._features[number] = photo_features(raster)

    def add(self, number: int, result: Result) -> None:
        self._results[number], features = (
            result._replace(alone=result.found),
            self._features.pop(number, None),
        )
        for _, ties in self._flights:
            ties.add(number, result.picture, features)

    def finish(self) -> list[Result]:
        """The results that were added, merged, in any order."""
        surveys = []
        for group, ties in self._flights:
            if own := {k: self._results.pop(k) for k in group if k in self._results}:
                rows = {number: row for row, number in enumerate(own)}
                found = [Tie(rows[tie.first], rows[tie.second], tie.points) for tie in ties.completed(own)]
                surveys.append(self._flight(list(own.values()), found))
        reason, images = "their times differ", list(self._results.values())
        self._results.clear()
        self._flights.clear()
        if images:
            more, by_ground = self._images(images)
            if surveys:
                reason = "photos are not matched with map images"
            elif by_ground:
                reason = "the ground that they share looks different"
            surveys += more
        results = [result for survey in surveys for result in survey.merged.results]
        self._ledger.dropped += sum(survey.merged.dropped for survey in surveys)
        if len(surveys) > 1:
            scenes, sizes = [each.found.scene for each in results], [len(each.outlines) for each in surveys]
            members = [rows.tolist() for rows in np.split(np.arange(len(scenes)), np.cumsum(sizes)[:-1])]
            dates = lay_out(members, scenes, np.concatenate([survey.outlines for survey in surveys]))
            if len(dates) > 1:
                self._ledger.part([[scenes[k] for k in date] for date in dates], reason)
        return results

    def _outlines(self, results: Sequence[Result]) -> np.ndarray:
        return np.array([self._plane.outline(result.found.scene) for result in results])

    def _flight(self, results: list[Result], ties: list[Tie]) -> _Survey:
        from skysift.objects.merging.adjustment import adjust

        scenes, ledger = [result.found.scene for result in results], self._ledger
        flight = adjust([s.placement for s in scenes if isinstance(s.placement, Camera)], ties, self._plane)
        for k, (result, camera) in enumerate(zip(results, flight.cameras, strict=True)):
            scene = replace(scenes[k], placement=camera)
            found, picture = replace(result.found, scene=scene), replace(result.picture, scene=scene)
            results[k] = result._replace(found=found, picture=picture)
        outlines = self._outlines(results)
        ledger.turned += [scenes[k].name for k in np.flatnonzero(flight.turned)]
        ledger.loose += [scenes[k].name for k in _loose(outlines, flight.blocks) if len(results[k].found)]
        if len(scenes) > 1:
            timed = any(scene.taken for scene in scenes)
            ledger.grounds["their times agree" if timed else "nothing tells them apart"] = None
        merged = merge_photos(
            results, outlines, self._plane, flight.blocks, flight.terrain, self._floor, self._run.ids
        )
        return _Survey(merged, outlines)

    def _images(self, results: list[Result]) -> tuple[list[_Survey], bool]:
        """A survey for each date, and whether their pixels told any apart."""
        outlines, plane, run, surveys = self._outlines(results), self._plane, self._run, []
        with closing(Patches()) as patches:
            split = split_images(results, outlines, plane, patches)
            for rows in split.surveys:
                own = [results[k] for k in rows]
                merged = merge_tiles(own, outlines[rows], plane, patches, run.rescan, self._floor, run.ids)
                surveys.append(_Survey(merged, outlines[rows]))
        if split.grounds:
            self._ledger.grounds[split.grounds] = None
        return surveys, split.by_ground


def _loose(outlines: np.ndarray, blocks: np.ndarray) -> list[int]:
    """The photos that overlap a larger block of registered photos than their own, or are in none."""
    sizes = np.bincount(blocks)
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    rank = (sizes * len(sizes) + np.arange(len(sizes)))[blocks]
    lesser = (rank[first] < rank[second]) | ((first != second) & (sizes[blocks[first]] == 1))
    return np.unique(first[lesser]).tolist()
