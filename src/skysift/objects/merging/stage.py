"""The stage that gives one row for each object, however many images show it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from skysift.detections import Detections
from skysift.geo.camera import Camera
from skysift.imagery import Raster
from skysift.objects.merging.ledger import Ledger
from skysift.stream.parts import Result, Run

if TYPE_CHECKING:
    from skysift.objects.merging.cluster import Cluster


def merge_sightings(results: Iterable[Result], run: Run) -> Iterator[Result]:
    """Number the objects in images that overlap or abut, and say in `seen` how many show each.

    Photos get adjusted placements, and `error_m`. A result is held back only until the last image that it is
    joined to by shared ground has come. Any other passes straight through, without a number.
    """
    places, ledger = {scene.name: k for k, scene in enumerate(run.scenes)}, Ledger(run)
    photos = any(isinstance(scene.placement, Camera) for scene in run.scenes)
    unfinished = deque(sorted(_clusters(run, ledger), key=lambda cluster: cluster.members[-1]))
    cluster_of = {k: cluster for cluster in unfinished for k in cluster.members}
    order: deque[str] = deque()
    ready: dict[str, Result] = {}

    def observe(raster: Raster) -> None:
        if cluster := cluster_of.get(place := places.get(raster.scene.name, -1)):
            cluster.observe(place, raster)

    def released(reached: int) -> Iterator[Result]:
        while unfinished and unfinished[0].members[-1] <= reached:  # A last member may have failed.
            for result in unfinished.popleft().finish():
                scene = result.found.scene
                ready[scene.name], run.scenes[places[scene.name]] = result, scene
        while order and order[0] in ready:
            result = ready.pop(order.popleft())
            result = result._replace(found=_with_errors(result)) if photos else result
            ledger.count(result)
            yield result

    def merged() -> Iterator[Result]:
        for result in results:
            order.append(name := result.found.scene.name)
            if cluster := cluster_of.get(places[name]):
                cluster.add(places[name], result)
            else:
                ready[name] = result
            yield from released(places[name])
        yield from released(len(places))
        ledger.close()

    run.observers.append(observe)  # At once, since the scan runs ahead of its results.
    return merged()


def _clusters(run: Run, ledger: Ledger) -> list[Cluster]:
    """Their libraries load only for a run that has any."""
    if sum(scene.placement is not None for scene in run.scenes) < 2:
        return []
    from skysift.objects.merging.overlaps import overlapping

    if not (groups := overlapping(run.scenes)):
        return []
    from skysift.objects.merging.cluster import Cluster

    return [Cluster(members, run, ledger) for members in groups]


def _with_errors(result: Result) -> Detections:
    found, camera = result.found, result.found.scene.placement
    if not isinstance(camera, Camera):
        return found.with_columns(error_m=np.nan)
    placed = np.isfinite(camera.to_ground(found.corners)).all((1, 2))
    return found.with_columns(error_m=np.where(placed, camera.error(found.boxes[:, :2]).round(1), np.nan))
