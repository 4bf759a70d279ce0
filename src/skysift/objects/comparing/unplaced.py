"""Laying pictures without georeferencing over those of another date, by their pixels alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from skysift.geo.scene import Scene
from skysift.geometry import iou
from skysift.geometry.homography import project
from skysift.objects.ground.patches import Patches
from skysift.objects.registration import Features, features, match
from skysift.stream.parts import Result

_SHEET = 'LOCAL_CS["pixels",UNIT["metre",1]]'
_OVERVIEW, _FEATURES = 1024, 4000


@dataclass(frozen=True)
class _OnSheet:
    """Places a picture that has no georeferencing, by a homography, on a sheet that both dates share."""

    matrix: tuple[float, ...]
    crs: str = _SHEET

    def to_map(self, points: np.ndarray) -> np.ndarray:
        return project(np.reshape(self.matrix, (3, 3)), points).reshape(points.shape)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return project(np.linalg.inv(np.reshape(self.matrix, (3, 3))), points).reshape(points.shape)


def on_one_sheet(before: Sequence[Result], after: Sequence[Result], patches: Patches) -> list[Scene]:
    """The scenes of both dates, placed by their pixels alone. One that matches none has no placement.

    Each earlier picture is tried against the later one of the same name, or else against all that are left.
    """
    overviews = [_overview(result, patches) for result in (*before, *after)]
    scenes = [replace(result.found.scene, placement=None) for result in (*before, *after)]
    stems = [scene.name.rpartition("/")[2] for scene in scenes]
    free, left = list(range(len(before), len(scenes))), 0.0
    for a in range(len(before)):
        tried = [b for b in free if stems[b] == stems[a]] or free
        fits = [
            (b, points)
            for b in tried
            if (points := match(overviews[a], overviews[b], 3 * _shrink(scenes[b])))
        ]
        if fits:
            b, points = max(fits, key=lambda fit: len(fit[1][0]))
            matrix = _fitted(*points)
        elif len(tried) == 1 and _coincide(before[a], after[tried[0] - len(before)]):
            b, matrix = tried[0], np.eye(3)
        else:
            continue
        free.remove(b)
        aside = np.array([[1, 0, left], [0, 1, 0], [0, 0, 1]])
        left += 100 * max(scenes[b].width, scenes[b].height)
        for k, own in ((a, aside @ matrix), (b, aside)):
            scenes[k] = replace(scenes[k], placement=_OnSheet(tuple(own.ravel().tolist())))
    return scenes


def _shrink(scene: Scene) -> int:
    return max(round((scene.width * scene.height) ** 0.5 / _OVERVIEW), 1)


def _overview(result: Result, patches: Patches) -> Features:
    scene = result.found.scene
    shrink = _shrink(scene)
    width, height = (max(side // shrink, 1) * shrink for side in (scene.width, scene.height))
    patch = patches.read(result.picture, (0, 0, width, height), shrink)
    grey = cv2.createCLAHE(3).apply(cv2.cvtColor(patch.rgb, cv2.COLOR_RGB2GRAY))
    found = features(grey, _FEATURES, patch.valid)
    return found._replace(points=found.points * shrink)


def _fitted(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(3, 3). A homography needs many points, or it goes wild away from them."""
    if len(source) >= 100:
        return cv2.findHomography(source, target)[0]
    return np.r_[np.linalg.lstsq(np.c_[source, np.ones(len(source))], target)[0].T, [(0, 0, 1)]]


def _coincide(a: Result, b: Result) -> bool:
    """Whether two pictures of one size have several boxes in the same places, as on featureless water."""
    first, second = a.found, b.found
    same_size = (first.scene.width, first.scene.height) == (second.scene.width, second.scene.height)
    return same_size and (iou(first.boxes, second.boxes) > 0.5).sum() >= max(
        min(len(first), len(second)) / 4, 2
    )
