"""A round is one model's scan of the project. Its boxes are proposals, which decisions overrule."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict

from skysift.datasets.formats.review import Decisions, boxes_of, corners_of
from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.geometry import from_corners, from_headed_corners, hulls, overlapping_pairs, paired_iou

SAME_BOX, SAME_OBJECT = 0.5, 0.25
"""The IoU from which any decision answers a proposal, and from which an accepted box of its class does."""


class StoredRound(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: int
    kept: bool = True
    """The last round that is kept is the one shown."""
    model: list[str]
    """A shipped model's name, or a folder's `Project.places`. Empty for a model that came from no file."""
    name: str
    terms: str
    options: dict[str, Any]
    """The scan's `classes`, `min_score`, `gate` and `scales`, where the user gave them."""
    labels: dict[str, int]
    """The project's class for each of the model's, whatever the user has renamed it to."""
    min_score: float
    floor: float
    """Weaker boxes are kept too, down to this score. It is 0 for a function, whose boxes all count."""
    headed: bool = False
    teachable: bool = True
    """Whether Teach can start from this model."""
    taught: dict[str, Any] | None = None
    """For a round of Teach: its `summary`, the fields of `teaching.Round`, and the name of its `start`."""


@dataclass(frozen=True, eq=False)
class Proposals:
    """One image's boxes."""

    rows: np.ndarray
    """(N, 9) a key, a class's id, a score and a stored box."""

    @staticmethod
    def of_rows(rows: Any = ()) -> Proposals:
        return Proposals(np.array(rows, np.float64).reshape(-1, 9))

    @staticmethod
    def of(image: int, corners: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> Proposals:
        """A key depends on the box alone, so a decision made during the scan still names it afterwards."""
        boxes = boxes_of(corners).round(3)
        keys = np.full(len(boxes), image + 1, np.uint64)
        for part in (labels, *(4 * boxes[:, :2]).round().T):
            keys = (keys ^ part.astype(np.int64).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            keys ^= keys >> np.uint64(29)
        rows = np.column_stack([keys >> np.uint64(12), labels, scores.astype(np.float64), boxes])
        rows = rows[boxes[:, 2] * boxes[:, 5] != boxes[:, 3] * boxes[:, 4]]
        return Proposals(rows[np.sort(np.unique(rows[:, 0], return_index=True)[1])])

    def __getitem__(self, rows: np.ndarray) -> Proposals:
        return Proposals(self.rows[rows])

    @property
    def keys(self) -> np.ndarray:
        return self.rows[:, 0].astype(np.int64)

    @property
    def labels(self) -> np.ndarray:
        return self.rows[:, 1].astype(np.int64)

    @property
    def scores(self) -> np.ndarray:
        return self.rows[:, 2]

    @cached_property
    def corners(self) -> np.ndarray:
        return corners_of(self.rows[:, 3:])

    @cached_property
    def _boxes(self) -> np.ndarray:
        return from_corners(self.corners)

    def overruled(self, decisions: Decisions) -> np.ndarray:
        """(N,) which lie on a decided box, or on ground that was checked for their class."""
        overruled, labels = np.zeros(len(self.rows), bool), self.labels
        if len(decisions.ids):
            decided = from_corners(decisions.corners)
            i, j = overlapping_pairs(hulls(self._boxes), hulls(decided))
            least = np.where(
                decisions.accepted[j] & (decisions.labels[j] == labels[i]), SAME_OBJECT, SAME_BOX
            )
            overruled[i[paired_iou(self._boxes[i], decided[j]) >= least]] = True
        for checked in {piece.labels for piece in decisions.ground}:
            ground = shapely.union_all([piece.shape for piece in decisions.ground if piece.labels == checked])
            shapely.prepare(ground)
            overruled |= np.isin(labels, list(checked)) & shapely.intersects_xy(ground, *self.rows[:, 3:5].T)
        return overruled

    def undecided(self, decisions: Decisions) -> Proposals:
        return self[~(self.overruled(decisions) | np.isin(self.keys, decisions.ids))]

    def of_classes(self, labels: Iterable[int]) -> Proposals:
        return self[np.isin(self.labels, list(labels))]

    def as_detections(self, scene: Scene, classes: Mapping[int, str], headed: bool = False) -> Detections:
        """Those of `classes`, which are names by id."""
        own, ids = self.of_classes(classes), sorted(classes)
        boxes = (from_headed_corners if headed else from_corners)(own.corners)
        names, labels = tuple(classes[k] for k in ids), np.searchsorted(ids, own.labels)
        return Detections(boxes, own.scores, labels, names, scene, sheared=own.corners, headed=headed)
