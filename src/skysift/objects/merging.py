"""The stage that gives one row for each object, however many images show it."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from skysift.detections import Detections
from skysift.errors import plural, some
from skysift.geo.camera import Camera
from skysift.stream.parts import Result, Run

if TYPE_CHECKING:
    from skysift.objects.cluster import Cluster, Outcome


def merge_sightings(results: Iterable[Result], run: Run) -> Iterator[Result]:
    """Number the objects in images that overlap or abut, and say in `seen` how many show each.

    Photos get adjusted placements, and `error_m`. A result is held back only until the last image that it is
    joined to by shared ground has come. Any other passes straight through, without a number.
    """
    places = {scene.name: k for k, scene in enumerate(run.scenes)}
    photos = any(isinstance(scene.placement, Camera) for scene in run.scenes)
    clusters, ledger = _clusters(run), _Ledger(run)
    cluster_of = {k: cluster for cluster in clusters for k in cluster.members}
    unfinished = deque(sorted(clusters, key=lambda cluster: cluster.members[-1]))
    order: deque[str] = deque()
    ready: dict[str, Result] = {}

    def released(reached: int) -> Iterator[Result]:
        while unfinished and unfinished[0].members[-1] <= reached:  # A last member may have failed.
            outcome = unfinished.popleft().finish()
            ledger.enter(outcome)
            ready.update((result.found.scene.name, result) for result in outcome.results)
            for result in outcome.results:
                run.scenes[places[result.found.scene.name]] = result.found.scene
        while order and order[0] in ready:
            result = ready.pop(order.popleft())
            result = result._replace(found=_with_errors(result)) if photos else result
            ledger.count(result)
            yield result

    for result in results:
        name = result.found.scene.name
        order.append(name)
        if cluster := cluster_of.get(places.get(name, -1)):
            cluster.add(places[name], result)
        else:
            ready[name] = result
        yield from released(places.get(name, -1))
    yield from released(len(places))
    run.notes.extend(ledger.notes())


def _clusters(run: Run) -> "list[Cluster]":
    if sum(scene.placement is not None for scene in run.scenes) < 2:
        return []
    from skysift.objects.cluster import Cluster
    from skysift.objects.ground import clusters

    return [Cluster(members, run) for members in clusters(run.scenes)]


def _with_errors(result: Result) -> Detections:
    found, camera = result.found, result.found.scene.placement
    if not isinstance(camera, Camera):
        return found.with_columns(error_m=np.nan)
    placed = np.isfinite(camera.to_ground(found.corners)).all((1, 2))
    return found.with_columns(error_m=np.where(placed, camera.error(found.boxes[:, :2]).round(1), np.nan))


@dataclass
class _Ledger:
    """What the summary must say about the merging."""

    run: Run
    dates: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The entry in `by_date` of each image that overlaps one of another date."""
    rest: dict[str, Any] = field(default_factory=lambda: _entry("the other images"))
    reasons: dict[str, None] = field(default_factory=dict)
    turned: list[str] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)
    assumed: bool = False
    dropped: int = 0
    horizon: int = 0

    def enter(self, outcome: "Outcome") -> None:
        self.turned += outcome.turned
        self.loose += outcome.loose
        self.dropped += outcome.dropped
        self.assumed |= outcome.assumed
        if len(outcome.dates) > 1:
            self.reasons[outcome.reason] = None
            starts = [
                min((scene.taken for scene in date if scene.taken), default=None) for date in outcome.dates
            ]
            times = [f"{start:%Y-%m-%d %H:%M}" for start in starts if start]
            for k, date in enumerate(outcome.dates):
                names = [scene.name for scene in date]
                entry = _entry(times[k] if len(set(times)) == len(starts) else some(names, 1), names)
                self.run.facts.setdefault("by_date", []).append(entry)
                self.dates |= dict.fromkeys(names, entry)

    def count(self, result: Result) -> None:
        scene, objects = result.found.scene, result.objects
        entry = self.dates.get(scene.name, self.rest)
        entry["objects"] += len(objects)
        entry["counts"] = dict((Counter(entry["counts"]) + Counter(objects.counts())).most_common())
        if entry is self.rest:
            entry["images"].append(scene.name)
        if (
            self.dates
            and self.rest["images"]
            and not any(each is self.rest for each in self.run.facts["by_date"])
        ):
            self.run.facts["by_date"].append(self.rest)
        if isinstance(scene.placement, Camera):
            self.horizon += int(np.isnan(objects.columns["error_m"]).sum())

    def notes(self) -> Iterator[str]:
        scenes = self.run.scenes
        if self.dates:
            yield (
                f"Overlapping images are taken to be of different dates, as {' or '.join(self.reasons)}. "
                "Each date is counted alone; skysift compare shows what changed."
            )
        if self.assumed:
            yield "Images that share ground and have no times are taken to be of one date, unless they differ."
        unplaced = [scene.name for scene in scenes if scene.placement is None]
        if unplaced and len(unplaced) < len(scenes):
            yield f"Not on the map, so not matched with the other images: {some(unplaced)}."
        if self.turned:
            yield f"The recorded heading was wrong, and the pixels gave another, in {some(self.turned)}."
        if self.loose:
            yield f"Placed by GPS alone, so objects may be counted twice or missed: {some(self.loose)}."
        if self.dropped:
            yield f"Dropped {plural(self.dropped, 'object')} that other views of the ground did not confirm."
        if self.horizon:
            yield f"Too near the horizon to be placed or matched: {plural(self.horizon, 'object')}."


def _entry(name: str, images: Sequence[str] = ()) -> dict[str, Any]:
    return {"name": name, "images": list(images), "objects": 0, "counts": {}}
