"""What follows from the user's decisions: what Teach would learn, where to look next, and the estimates."""

import re
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import shapely

from skysift.datasets.formats.review import Decisions
from skysift.datasets.outlines import filled
from skysift.errors import some
from skysift.geo.scene import Scene
from skysift.objects import estimating
from skysift.review import overlaps, teaching
from skysift.review.edits import Conflict
from skysift.review.lessons import Lesson
from skysift.review.session import Session
from skysift.review.suggesting import Patch, suggest

ByImage = Mapping[int, Decisions]

_EDGE = 0.5
"""Pixels of a cell's edge that checked ground need not cover."""


def taught_classes(decisions: ByImage) -> Counter[int]:
    """The accepted boxes of each class that has any."""
    return Counter(label for own in decisions.values() for label in own.labels[own.accepted].tolist())


def lessons(session: Session, decisions: ByImage, unsure: bool = False) -> list[Lesson]:
    """One for each image that can be read. With `unsure`, they name the boxes that await a decision."""
    labels, names, made = list(taught_classes(decisions)), session.project.classes(), []
    for image in (image for image in session.images if not image.problem):
        own, reading = decisions[image.id], image.reading
        checked, waiting = own.checked_for(labels), np.zeros((0, 4, 2))
        if unsure and checked:
            found = session.proposals(image).of_classes(labels).undecided(own)
            waiting = found.corners[found.scores >= session.round.min_score]
            waiting = waiting[shapely.intersects(_ground(own, labels), shapely.polygons(waiting))]
        lesson = Lesson(
            image.location,
            own.corners[own.accepted],
            np.array([names[label] for label in own.labels[own.accepted].tolist()], str),
            # A box that was rejected as some other class may yet hold one of these.
            own.corners[~own.accepted & np.isin(own.labels, labels)],
            [piece.ring for piece in checked],
            waiting,
            bands=reading.bands,
            gsd=reading.gsd,
            ground_height=reading.ground_height,
        )
        made.append(lesson)
    return made


def draw_sample(session: Session, label: int, scenes: Sequence[Scene]) -> None:
    """Start the estimate of a class, or start it again. `scenes` are the images', at their true places."""
    with session.project.transaction():
        classes, round = session.project.classes(), session.round
        missing = [
            image.scene.name for image in session.images if image.problem or image.id not in session.notes
        ]
        found = [session.proposals(image) for image in session.images]
    if label not in classes:
        raise Conflict("that class is gone")
    if missing:
        raise Conflict(f"an estimate needs every image scanned, and {some(missing)} is not")
    detected = [
        each.as_detections(scene, {label: classes[label]}) for each, scene in zip(found, scenes, strict=True)
    ]
    sample = estimating.draw_sample(
        detected, round.min_score, secrets.randbits(32), overlaps.own_ground(scenes)
    )
    session.project.put_sample(label, sample.model_dump_json())


class Guide:
    """Works out what the page shows beside the boxes, once for each state of the project."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: tuple[str, dict[str, Any]] | None = None
        self._patches: tuple[int, list[Patch]] | None = None
        self.samples = 0
        """Grows whenever a sample is drawn."""

    def stamp(self) -> str:
        return f"{self._session.project.revision()}.{self._session.results}.{self.samples}"

    def now(self) -> dict[str, Any]:
        with self._session.project.transaction():
            if self._last is None or self._last[0] != self.stamp():
                self._last = self.stamp(), self._work_out()
            return self._last[1]

    def _work_out(self) -> dict[str, Any]:
        session, project = self._session, self._session.project
        decisions, classes, overruled = project.decisions(), project.classes(), []
        for image, own in decisions.items():
            found = session.proposals(session.images[image])
            overruled += found.keys[found.overruled(own) & ~np.isin(found.keys, own.ids)].tolist()
        taught = lessons(session, decisions)
        return {
            "overruled": overruled,
            "obstacle": teaching.obstacle(taught),
            "patches": self._suggested(decisions, taught),
            "estimates": [
                _estimate(_sample(text), label, classes[label], decisions)
                for label, text in project.samples().items()
            ],
        }

    def _suggested(self, decisions: ByImage, taught: Sequence[Lesson]) -> list[dict[str, Any]]:
        """A taught round's patches are chosen once, when its scan has ended."""
        session, round = self._session, self._session.round
        if not round.taught or session.unscanned():
            return []
        images = [image for image in session.images if not image.problem]
        if self._patches is None or self._patches[0] != round.id:
            classes = {k: name for name, k in round.labels.items()}
            found = [session.proposals(image).as_detections(image.scene, classes) for image in images]
            self._patches = round.id, suggest(found, taught, round.min_score)
        labels, listed = list(taught_classes(decisions)), []
        for patch in self._patches[1]:
            image, shape = images[patch.image].id, shapely.box(patch.x0, patch.y0, patch.x1, patch.y1)
            done = _covers(_ground(decisions[image], labels), shape)
            listed.append(_task(image, shape) | {"reason": patch.reason, "done": done})
        return listed


@lru_cache(8)
def _sample(text: str) -> estimating.Sample:
    return estimating.Sample.model_validate_json(text)


def _estimate(sample: estimating.Sample, label: int, name: str, decisions: ByImage) -> dict[str, Any]:
    """A cell's answer is the accepted boxes in it, once it lies in checked ground. None may be skipped."""
    counts: list[int] = []
    grounds: dict[int, shapely.Geometry] = {}
    cells = []
    for cell in sample.cells:
        own, square = decisions[cell.image], shapely.box(cell.x0, cell.y0, cell.x1, cell.y1)
        shape = square if cell.outline is None else filled(tuple(map(np.array, cell.outline)))
        cells.append(_task(cell.image, shape))
        if cell.image not in grounds:
            grounds[cell.image] = _ground(own, [label])
        if not _covers(grounds[cell.image], shape):
            break
        x, y = own.corners[own.accepted & (own.labels == label)].mean(1).T
        counts.append(int((shapely.intersects_xy(shape, x, y) & (x < cell.x1) & (y < cell.y1)).sum()))
    result = estimating.estimate(sample, counts)
    return asdict(result) | {
        "label": label,
        "detected": sample.detected,
        "sentence": result.sentence(name if result.total == 1 else _plural(name)),
        "next": cells[-1] if len(cells) > len(counts) else None,
    }


def _plural(name: str) -> str:
    """A name that does not end like an English noun in the singular stays as it is."""
    if name.endswith(("craft", "cattle", "deer", "fish", "people", "sheep")):
        return name
    for ending, plural in (
        (r"(s[sh]|ch|x|us)$", r"\1es"),
        (r"([^aeiou])y$", r"\1ies"),
        (r"([a-rt-z])$", r"\1s"),
    ):
        if re.search(ending, name):
            return re.sub(ending, plural, name)
    return name


def _ground(own: Decisions, labels: Sequence[int]) -> shapely.Geometry:
    return shapely.union_all([shapely.Polygon(), *(piece.shape for piece in own.checked_for(labels))])


def _covers(ground: shapely.Geometry, shape: shapely.Geometry) -> bool:
    return ground.intersects(shape) and shape.difference(ground).buffer(-_EDGE).is_empty


def _task(image: int, shape: shapely.Geometry) -> dict[str, Any]:
    """Ground for the user to check, as the outer ring of each of its parts."""
    parts = [part for part in shapely.get_parts(shape) if isinstance(part, shapely.Polygon)]
    return {"image": image, "rings": [list(part.exterior.coords)[:-1] for part in parts]}
