"""The stage that makes a video's boxes into numbered objects, and counts them.

It has hindsight: no frame leaves it before its whole video has come. So an object has one number and one
class in all its frames, and a box in those between its sightings.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skysift.errors import plural
from skysift.geo.layers import Layer
from skysift.geo.lines import CountingLines
from skysift.geo.scene import Scene
from skysift.geometry import normalize
from skysift.imagery.telemetry import Telemetry, read_telemetry
from skysift.objects.areas import areas_layer
from skysift.objects.tracking.counting import Crossings, Shapes, Visits
from skysift.objects.tracking.following import FirstPass, Record
from skysift.objects.tracking.linking import link
from skysift.objects.tracking.paths import Stretch, stretches
from skysift.objects.tracking.placing import Placing
from skysift.objects.tracking.planes import Boxes, FirstFrame, MapPlane, on_map
from skysift.objects.tracking.routes import Routes
from skysift.objects.tracking.spool import Spool
from skysift.stream.parts import Overlay, Picture, Result, Run

SUPPORT = 0.5
"""A track is an object if its mean score, with a miss counted as 0, is this share of the lowest score."""


@dataclass(frozen=True)
class Tracking:
    """The stage, with its settings."""

    lines: CountingLines | None = None
    gsd: float | None = None
    ground_height: float = 0

    def __call__(self, results: Iterable[Result], run: Run) -> Iterator[Result]:
        scenes = {scene.name: scene for scene in run.scenes}
        for layers in (shapes.layers for shapes in (self.lines, run.aoi) if shapes):
            for scene in run.scenes:
                on_map(layers, scene)
        placed = any(scene.placement for scene in run.scenes)
        scaled = (
            placed
            or self.gsd
            or any(each and each.has("height") for each in map(self._telemetry, run.scenes))
        )
        totals = _Totals(
            Crossings(self.lines.names) if self.lines else None, Visits(run.aoi.names) if run.aoi else None
        )
        columns = [*["speed_mps"] * bool(scaled), *["error_m"] * placed]
        for name, frames in groupby(results, lambda result: result.found.scene.name):
            telemetry = self._telemetry(scenes[name])
            with closing(FirstPass(scenes[name], telemetry)) as first:
                first.read(frames)
                placing = Placing(first, telemetry, self.gsd)
                yield from _Video(scenes[name], first, placing, self.lines, totals, run).results(columns)
        totals.report(run)

    def _telemetry(self, scene: Scene) -> Telemetry | None:
        return read_telemetry(Path(scene.path or ""), self.ground_height)


@dataclass
class _Totals:
    """What the videos of a run add up to."""

    crossings: Crossings | None
    visits: Visits | None
    routes: Routes = field(default_factory=Routes)
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def report(self, run: Run) -> None:
        counts, notes = self.counts, list(dict.fromkeys(self.notes))
        run.facts["tracking"] = {name: counts[name] for name in ("scanned", "followed", "fleeting")}
        run.layers += self.routes.layers()
        if self.visits and run.aoi:
            visits = run.facts["visits"] = self.visits.facts()
            areas = {
                name: {label: own["objects"] for label, own in each.items()} for name, each in visits.items()
            }
            run.facts |= {"areas": areas, "covered": self.visits.covered}
            run.notes += self.visits.notes()
            if all(on_map(run.aoi.layers, scene) for scene in run.scenes):
                run.layers.append(areas_layer(run, areas, self.visits.covered))
        if self.crossings:
            run.facts["lines"] = self.crossings.facts()
            run.notes += self.crossings.notes()
        if counts["fleeting"]:
            fleeting = plural(counts["fleeting"], "fleeting detection")
            notes.append(f"Left out {fleeting} that the frames before and after did not bear out.")
        if counts["unmeasured"]:
            unmeasured = plural(counts["unmeasured"], "frame")
            notes.append(f"The camera's motion could not be measured in {unmeasured}, and was taken as none.")
        if counts["followed"]:
            scanned = plural(counts["scanned"], "frame")
            notes.append(
                f"Detected in {scanned}, and followed the objects through the other {counts['followed']:,}."
            )
        if len(run.scenes) > 1:
            notes.append("Each video is tracked on its own, so an object that two of them show counts twice.")
        run.notes += notes


class _Rows(NamedTuple):
    """A stretch, with what is known of its rows before it is known which tracks are objects."""

    stretch: Stretch
    start: int
    """How many rows came before."""
    held: np.ndarray
    """(K, 2) sorted pairs of a row and an area that holds it."""


class _Video:
    """The passes after the first: one to judge the tracks, and one to give out the frames."""

    def __init__(
        self,
        scene: Scene,
        first: FirstPass,
        placing: Placing,
        lines: CountingLines | None,
        totals: _Totals,
        run: Run,
    ) -> None:
        self._scene, self._first, self._placing, self._totals, self._run = scene, first, placing, totals, run
        tracklets = first.tracker.finish()
        numbers, self._tracks = np.unique(link(tracklets, first.keyframes), return_inverse=True)
        count = len(numbers)
        votes, self._moved = np.zeros((count, tracklets["votes"].shape[1])), np.zeros(count, bool)
        np.add.at(votes, self._tracks, tracklets["votes"])
        self._labels, self._moved[self._tracks[tracklets["moved"]]] = votes.argmax(1), True
        self._classes = np.array(first.classes, object)[self._labels]
        self._ids, self._seen, self._best, self._last = np.zeros((4, count), np.int64)
        """The last two count rows through the whole video."""
        self._real = np.zeros(count, bool)
        self._so_far = Counter[str]()
        self._shapes: list[Shapes] = []
        totals.routes.begin(MapPlane(placing.origin), self._moved)
        if lines and totals.crossings:
            totals.crossings.begin(self._laid_out(lines.names, lines.layers))
        if run.aoi and totals.visits:
            totals.visits.begin(self._laid_out(run.aoi.names, run.aoi.layers))

    def results(self, columns: Sequence[str]) -> Iterator[Result]:
        with closing(Spool[_Rows]()) as spool:
            self._judge(spool)
            for rows in spool:
                yield from self._frames(rows, columns)
        first, totals = self._first, self._totals
        totals.routes.end(self._scene, self._ids, self._classes)
        if totals.visits:
            totals.visits.end()
        totals.notes += self._placing.notes(self._scene.name)
        totals.counts.update(scanned=first.scanned, followed=first.frames - first.scanned)
        totals.counts.update(
            unmeasured=first.unmeasured, fleeting=int((~self._real & (self._seen > 0)).sum())
        )

    def _laid_out(self, names: Sequence[str], layers: Sequence[Layer]) -> Shapes:
        plane: MapPlane | FirstFrame = MapPlane(self._placing.origin)
        if (
            not on_map(layers, self._scene)
            and not (plane := FirstFrame(self._scene, self._first.keyframes)).whole
        ):
            self._totals.notes.append(
                f"Part of {self._scene.name} cannot be tied to its first frame, as after a cut, "
                f"so {layers[0].path.name} counts nothing there."
            )
        self._shapes.append(Shapes(names, layers, plane, len(self._ids)))
        return self._shapes[-1]

    def _judge(self, spool: Spool[_Rows]) -> None:
        """Find each track's best view, and whether it is an object."""
        first, visits, start = self._first, self._totals.visits, 0
        scores, chances, merits = np.zeros((3, len(self._ids)))
        records = (
            each._replace(found=replace(each.found, scene=self._placing.scene(each)))
            for each in first.records
        )
        for stretch in stretches(records, self._tracks, first.keyframes):
            tracks, detected = stretch.tracks, stretch.rows >= 0
            np.add.at(scores, tracks[detected], stretch.scores[detected])
            np.add.at(chances, stretch.chances, 1)
            np.maximum.at(self._last, tracks, start + np.arange(len(tracks)))
            held, kept = np.zeros((0, 2), int), np.arange(len(tracks))
            for counter in [each for each in (self._totals.crossings, visits) if each]:
                counter.cover(stretch.records[0])
                counter.cover(stretch.records[-1])
            if visits:
                parts = [
                    visits.holding(record, stretch.boxes[own, :2]) + np.array([own.start, 0])
                    for record, own in _by_frame(stretch)
                ]
                held = np.concatenate(parts)
                kept = np.unique(held[:, 0])
            placed = np.array([record.found.scene.placement is not None for record in stretch.records])
            mapped = placed[stretch.frames] & np.isfinite(self._placing.errors(stretch))
            merit = 1 + stretch.scores + 2 * stretch.whole + 4 * detected + 8 * mapped
            kept = kept[np.argsort(-merit[kept], kind="stable")]
            np.add.at(self._seen, tracks[kept], 1)
            best = kept[np.unique(tracks[kept], return_index=True)[1]]
            best = best[merit[best] > merits[tracks[best]]]
            merits[tracks[best]], self._best[tracks[best]] = merit[best], start + best
            spool.append(_Rows(stretch, start, held))
            start += len(tracks)
        floor = self._run.provenance.min_score if self._run.provenance else 0
        self._real = scores >= SUPPORT * floor * chances

    def _frames(self, rows: _Rows, columns: Sequence[str]) -> Iterator[Result]:
        (stretch, start, held), totals = rows, self._totals
        tracks, numbers = stretch.tracks, start + np.arange(len(stretch.tracks))
        real, moved = self._real[tracks], self._moved[tracks]
        seen = Boxes(
            tracks, stretch.boxes, real & (stretch.whole | moved), moved & (self._last[tracks] == numbers)
        )
        values = {"followed": stretch.rows < 0}
        if "speed_mps" in columns:
            values["speed_mps"] = self._placing.speeds(stretch)
        if "error_m" in columns:
            values["error_m"] = self._placing.errors(stretch)
        listed, held = real, held[real[held[:, 0]]]
        if self._run.aoi:
            inside, first = np.unique(held[:, 0], return_index=True)
            names = np.array([*self._shapes[-1].names, ""])
            areas = np.full(len(tracks), -1)
            areas[inside] = held[first, 1]
            listed, values["area"] = areas >= 0, names[areas]
        for record, own in _by_frame(stretch):
            boxes = Boxes(*(each[own] for each in seen))
            if record.found.scene.placement:
                totals.routes.add(record, boxes)
            if totals.crossings:
                totals.crossings.add(record, boxes, self._classes)
            if totals.visits:
                pairs = held[slice(*held[:, 0].searchsorted([own.start, own.stop]))]
                totals.visits.add(record, boxes, np.c_[tracks[pairs[:, 0]], pairs[:, 1]], self._classes)
            shown = own.start + np.flatnonzero(listed[own])
            yield self._result(record, stretch, shown, values)._replace(
                best=self._best[tracks[shown]] == numbers[shown]
            )

    def _result(
        self,
        record: Record,
        stretch: Stretch,
        shown: np.ndarray,
        values: dict[str, np.ndarray],
    ) -> Result:
        """`shown` are the frame's rows of the stretch, and `values` further columns for all of its rows."""
        tracks, rows, found = stretch.tracks[shown], stretch.rows[shown], record.found
        if len(new := tracks[self._ids[tracks] == 0]):
            self._ids[new] = list(islice(self._run.ids, len(new)))
            self._so_far.update(self._classes[new].tolist())
        boxes, detected = stretch.boxes[shown], rows >= 0
        boxes = np.c_[boxes[:, :4], boxes[:, 4] % (2 * np.pi)] if found.headed else normalize(boxes)
        boxes[detected] = found.boxes[rows[detected]]
        columns = {name: np.append(own, np.zeros(1, own.dtype))[rows] for name, own in found.columns.items()}
        columns |= {"id": self._ids[tracks], "seen": self._seen[tracks]}
        columns |= {name: own[shown] for name, own in values.items()}
        found = replace(
            found, boxes=boxes, scores=stretch.scores[shown], labels=self._labels[tracks], columns=columns
        )
        counters = [each for each in (self._totals.crossings, self._totals.visits) if each]
        overlay = Overlay(
            _Lazy(lambda k: stretch.trail(shown[k]), len(shown)),
            [each for shapes in self._shapes for each in shapes.drawn(record)],
            dict(self._so_far.most_common()),
            [caption for counter in counters for caption in counter.captions()],
        )
        return Result(
            found,
            Picture(found.scene, partial(self._first.replay.open, found.scene), record.duration),
            None,
            overlay,
        )


def _by_frame(stretch: Stretch) -> Iterator[tuple[Record, slice]]:
    """Each frame with its rows."""
    edges = stretch.frames.searchsorted(np.arange(len(stretch.records) + 1)).tolist()
    return zip(stretch.records, map(slice, edges[:-1], edges[1:], strict=True), strict=False)


class _Lazy(Sequence[np.ndarray]):
    """Only the marked video asks for trails."""

    def __init__(self, make: Callable[[int], np.ndarray], length: int) -> None:
        self._make, self._length = make, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        return self._make(index)
