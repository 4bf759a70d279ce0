"""An Ultralytics ONNX export as a detector, giving the boxes that Ultralytics' `predict` gives by default."""

import ast
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geometry import from_hulls
from skysift.nn.grids import STRIDE
from skysift.runtime.candidates import Candidates
from skysift.runtime.foreign import draft_manifest
from skysift.runtime.model import Prediction
from skysift.runtime.onnx_engine import cpu_workers, open_session

MIN_SCORE = 0.25
NMS_IOU = 0.7
SMALLEST = 256
"""A graph that lists its best boxes needs at least as many anchors as the list is long."""
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Yolo:
    """The output is raw, (B, 4 + K, anchors), or a list of the best boxes, (B, rows, 6). Oriented boxes have
    one more value, the angle, which is last and follows skysift's convention."""

    def __init__(self, path: Path) -> None:
        self._path, self._session = path, open_session(path)
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        facts = self._session.get_modelmeta().custom_metadata_map
        if not {"task", "names", "imgsz"} <= facts.keys():
            raise self._refusal(
                "it lacks the metadata of an Ultralytics export; wrap it in a Python function"
            )
        if facts["task"] not in ("detect", "obb"):
            raise self._refusal(f"its task is {facts['task']!r}, and only detect and obb models give boxes")
        if (
            "detr"
            in (facts.get("head", "") + facts.get("description", "").partition("trained on")[0]).lower()
        ):
            raise self._refusal("it is an RT-DETR model, not a YOLO; wrap it in a Python function")
        shape = inputs[0].shape if len(inputs) == len(outputs) == 1 else []
        if len(shape) != 4 or shape[1] != 3 or inputs[0].type not in _TYPES:
            raise self._refusal("it does not take one batch of float RGB images and give one output")
        self._input, self._type = inputs[0].name, _TYPES[inputs[0].type]
        self.upright, self.threads = facts["task"] == "detect", cpu_workers()
        self.fixed = all(isinstance(side, int) for side in shape[2:])
        self.batch = shape[0] if isinstance(shape[0], int) else 1
        try:
            listing = ast.literal_eval(facts["names"])
            names = [str(listing[k]) for k in range(len(listing))]
            height, width = map(int, shape[2:] if self.fixed else ast.literal_eval(facts["imgsz"]))
            self._stride = max(int(facts.get("stride", STRIDE)), STRIDE)
            embedded = ast.literal_eval(facts.get("args", "{}")).get("nms") is True
        except (ValueError, SyntaxError, TypeError, LookupError, AttributeError) as error:
            raise self._refusal("its metadata cannot be read; export it again") from error
        if not names or min(width, height) < 1 or width % STRIDE or height % STRIDE:
            raise self._refusal(f"it needs class names, and sides that are multiples of {STRIDE}")
        self.tile, self.classes = (width, height), tuple(dict.fromkeys(names))
        self._labels = np.array([self.classes.index(name) for name in names])
        self._listed = embedded or facts.get("end2end") == "True"
        self._listed = self._is_list(outputs[0].shape)
        self.manifest = draft_manifest(
            self.classes,
            MIN_SCORE,
            f"The detector: {facts['license']}." if "license" in facts else "",
            arch="ultralytics",
            task=facts["task"],
            version=facts.get("version", ""),
            tile=list(self.tile),
            input="static" if self.fixed else "dynamic",
            output="NMS in the graph" if embedded else "end to end" if self._listed else "raw",
        )

    def canvas(self, width: int, height: int) -> tuple[int, int]:
        if self.fixed:
            return self.tile
        across, down = (max(side + -side % self._stride, SMALLEST * self._listed) for side in (width, height))
        return across, down

    def __call__(self, canvases: list[np.ndarray], min_score: float) -> list[Prediction]:
        images = np.zeros((self.batch, 3, *canvases[0].shape[:2]), self._type)
        for image, canvas in zip(images, canvases, strict=False):
            np.divide(canvas.transpose(2, 0, 1), np.float32(255), out=image)
        try:
            output = self._session.run(None, {self._input: images})[0]
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise self._refusal(str(error).splitlines()[0]) from error
        decode = self._from_list if self._is_list(output.shape) else self._from_raw
        if np.isnan(output).any():
            raise self._refusal("its output is not a number; export it in float32")
        return [decode(rows.astype(np.float32, copy=False), min_score) for rows in output[: len(canvases)]]

    def _is_list(self, shape: Any) -> bool:
        """Which of the two layouts an output has. A dynamic graph's sizes may be names until it has run."""
        extra = not self.upright
        if len(shape) == 3:
            channels, columns = (size if isinstance(size, int) else None for size in shape[1:])
            if not self._listed and channels == 4 + len(self._labels) + extra:
                return False
            if columns == 6 + extra:
                return True
            if (columns if self._listed else channels) is None:
                return self._listed
        raise self._refusal(f"its output of shape {tuple(shape)} is not that of a YOLO with its classes")

    def _from_list(self, rows: np.ndarray, min_score: float) -> Prediction:
        kept = rows[rows[:, 4] >= min_score].astype(np.float64)
        boxes = from_hulls(kept[:, :4]) if self.upright else kept[:, [0, 1, 2, 3, 6]]
        if not np.isin(kept[:, 5], range(len(self._labels))).all():
            raise self._refusal("it gives classes that its metadata does not name")
        found = Candidates(boxes, kept[:, 4].astype(np.float32), self._labels[kept[:, 5].astype(int)])
        return Prediction(found, full=len(kept) == len(rows) > 0)

    def _from_raw(self, channels: np.ndarray, min_score: float) -> Prediction:
        classes = slice(4, 4 + len(self._labels))
        kept = channels[:, channels[classes].max(0) >= min_score].T
        boxes = np.c_[kept[:, :4], np.zeros(len(kept)) if self.upright else kept[:, -1]].astype(np.float64)
        found = Candidates(boxes, kept[:, classes].max(1), self._labels[kept[:, classes].argmax(1)])
        return Prediction(found.suppressed(NMS_IOU) if self.upright else _fast_nms(found))

    def _refusal(self, reason: str) -> SkysiftError:
        return SkysiftError(f"cannot use {self._path}: {reason}")


def _fast_nms(found: Candidates) -> Candidates:
    """Ultralytics' NMS for oriented boxes: any better box of a class removes its like, kept or not."""
    beaten = found.outranked(lambda i, j: _prob_iou(found.boxes[i], found.boxes[j]) > NMS_IOU, by_class=True)
    return found[~beaten].ranked()


def _prob_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One minus the Hellinger distance between the Gaussians that have each pair's means and covariances."""

    def covariance(boxes: np.ndarray) -> np.ndarray:
        along, across = (boxes[:, 2:4] ** 2 / 12).T
        mean, half, turn = (along + across) / 2, (along - across) / 2, 2 * boxes[:, 4]
        return np.stack([mean + half * np.cos(turn), mean - half * np.cos(turn), half * np.sin(turn)])

    (xx, yy, xy), (x, y) = (covariance(a) + covariance(b)) / 2, (a[:, :2] - b[:, :2]).T
    determinant = np.maximum(xx * yy - xy**2, 1e-12)
    spread = np.sqrt(abs(a[:, 2:4].prod(1) * b[:, 2:4].prod(1)) / 144 / determinant)
    overlap = spread * np.exp(-(yy * x**2 - 2 * xy * x * y + xx * y**2) / (8 * determinant))
    return 1 - np.sqrt(np.maximum(1 - overlap, 0))
