"""A Python function from pixels to boxes as a detector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geometry import from_corners, from_hulls
from skysift.nn.grids import STRIDE
from skysift.runtime.candidates import NOTHING, Candidates
from skysift.runtime.foreign import draft_manifest
from skysift.runtime.model import Prediction

TILE = 1024
SIDES = range(2 * STRIDE, 8192 + 1, STRIDE)


class Function:
    """Always given a whole tile, so that a function which resizes its input sees objects at one scale."""

    fixed, batch, upright = True, 1, False

    def __init__(
        self,
        function: Callable[[np.ndarray], Any],
        classes: Sequence[str] | None,
        tile: int | Sequence[int] | None,
        threads: int,
    ) -> None:
        self._function, self.threads = function, threads
        self.classes = ("object",) if classes is None else tuple(classes)
        named = not isinstance(classes, str) and all(isinstance(name, str) and name for name in self.classes)
        if not named or not 0 < len(self.classes) == len(set(self.classes)):
            raise SkysiftError(f"classes must be a list of different names, not {classes!r}")
        sides = np.ravel(TILE if tile is None else tile).tolist()
        if len(sides) not in (1, 2) or any(side not in SIDES for side in sides):
            raise SkysiftError(
                f"tile must be a side or (width, height), in multiples of {STRIDE} from {SIDES[0]} to "
                f"{SIDES[-1]}, not {tile!r}"
            )
        if not isinstance(threads, int) or threads < 1:
            raise SkysiftError(f"threads must be a whole number from 1 up, not {threads!r}")
        self.tile = int(sides[0]), int(sides[-1])
        self.manifest = draft_manifest(self.classes, 0, arch="function", tile=list(self.tile))

    def canvas(self, width: int, height: int) -> tuple[int, int]:
        return self.tile

    def __call__(self, canvases: list[np.ndarray], min_score: float) -> list[Prediction]:
        found = self._checked(self._function(canvases[0]))
        return [Prediction(found[found.scores >= min_score])]

    def _checked(self, result: Any) -> Candidates:
        parts = result if isinstance(result, tuple) else (result,)
        if not 1 <= len(parts) <= 3:
            raise _refusal(f"a tuple of {len(parts)}, not boxes, (boxes, scores) or (boxes, scores, labels)")
        boxes = _boxes(_numbers(parts[0], "boxes"))
        scores = _numbers(parts[1], "scores") if len(parts) > 1 else np.ones(len(boxes))
        if scores.shape != (len(boxes),):
            raise _refusal(f"{len(boxes)} boxes, but scores of shape {scores.shape}")
        if not len(boxes):
            return NOTHING
        if scores.min() < 0 or scores.max() > 1:
            raise _refusal(f"scores from {scores.min():g} to {scores.max():g}; they must lie from 0 to 1")
        if len(parts) < 3 and len(self.classes) > 1:
            raise _refusal(f"no labels, but has {len(self.classes)} classes: return (boxes, scores, labels)")
        labels = self._labels(parts[2]) if len(parts) > 2 else np.zeros(len(boxes), np.int64)
        if labels.shape != (len(boxes),):
            raise _refusal(f"{len(boxes)} boxes, but labels of shape {labels.shape}")
        return Candidates(boxes, scores.astype(np.float32), labels)

    def _labels(self, given: Any) -> np.ndarray:
        known: dict[Any, int] = {key: k for k, name in enumerate(self.classes) for key in (k, name)}
        try:
            values, rows = np.unique(np.asarray(given), return_inverse=True)
            return np.array([known[value] for value in values.tolist()], np.int64)[rows]
        except KeyError as error:
            raise _refusal(
                f"the label {error.args[0]!r}, but its classes are {', '.join(self.classes)}: name them with "
                "skysift.load(function, classes=[...])"
            ) from error
        except (TypeError, ValueError, RuntimeError) as error:
            raise _refusal(f"labels that are neither class numbers nor names: {error}") from error


def _numbers(values: Any, what: str) -> np.ndarray:
    if values is None:
        raise _refusal(f"None for {what}; where there is nothing, return an empty list")
    try:
        array = np.asarray(values).astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise _refusal(f"{what} that are no array of numbers: {str(error).splitlines()[0]}") from error
    if not np.isfinite(array).all():
        raise _refusal(f"{what} that are not finite")
    return array


def _boxes(array: np.ndarray) -> np.ndarray:
    if array.shape[:1] == (0,):
        return NOTHING.boxes
    if array.shape[1:] == (4, 2):
        return from_corners(array)
    if array.shape[1:] not in ((4,), (5,)):
        raise _refusal(
            f"boxes of shape {array.shape}; give (N, 4) x0, y0, x1, y1, or (N, 5) cx, cy, w, h, radians, "
            "or (N, 4, 2) corners"
        )
    boxes = from_hulls(array) if array.shape[1] == 4 else array
    if (boxes[:, 2:4] < 0).any():
        raise _refusal(
            "a box with a negative side; four numbers are x0, y0, x1, y1, and five cx, cy, w, h, angle"
        )
    if (abs(boxes[:, 4]) > 2 * np.pi + 1e-3).any():
        raise _refusal(f"an angle of {abs(boxes[:, 4]).max():g}; angles are in radians")
    return boxes


def _refusal(what: str) -> SkysiftError:
    return SkysiftError(f"the model function returned {what}")
