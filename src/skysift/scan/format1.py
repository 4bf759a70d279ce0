"""Reading the records of journal format 1, which releases up to 0.3.0 wrote.

Their keys were digests of whatever the code then held, so the names and texts here are data: leave them be.
"""

import hashlib
import io
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from skysift.scan import records
from skysift.scan.identity import RunKey, SceneKey, digest
from skysift.scan.tasks import Job, Task, TaskResult
from skysift.scan.windows import as_array

KEY_LENGTH = 32
_ENGINES = {
    "float": "OnnxEngine",
    "mixed": "MixedEngine",
    "int8": "Int8Engine",
    "torch": "TorchEngine",
    "gpu": "GpuEngine",
}
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("format", "classes", "bands", "normalisation", "gsd", "sizes", "resize"), True),
    **dict.fromkeys(("headed", "nms", "rivals", "upright", "architecture", "training", "terms"), True),
    "scores": True,
    "thresholds": {"min_score", "oan", "scout", "together", "recall", "unlearnt"},
}
_PLAIN = (0, 1, 2), None, None, None, None
"""The reading of 8-bit RGB, which had no notes."""
_loading = Lock()


class Keys:
    """What 0.3.0 would have called the tasks of this run."""

    def __init__(self, run: RunKey) -> None:
        self._run = run

    def of(self, scene: SceneKey, job: Job, task: Task) -> str | None:
        number = getattr(job.key, "number", job.key)
        if self._model is None or scene.frames is not None or number is None:
            return None
        scanner, view, raster = self._run.scanner, job.view, scene.raster
        settings = view.labels.tolist(), view.min_score, scanner.gate, scanner.scales
        run = digest(self._model, _ENGINES.get(self._run.arithmetic), settings)
        polygons = scene.area and [polygon.wkb for polygon in scene.area.polygons]
        size = raster.pixel_size and [f"{side:.9g}" for side in raster.pixel_size]
        notes = () if raster.reading == _PLAIN else raster.notes
        reading = digest(raster.width, raster.height, size, notes, polygons)
        image = digest(scene.version, scene.bands and [*scene.bands], reading)
        place = f"{image} {number} Window(x0=0, y0=0, x1={view.raster.width}, y1={view.raster.height})"
        return digest(run, place, as_array(task.windows).tolist(), (task.scout, task.oan, task.shrink))

    @cached_property
    def _model(self) -> str | None:
        model = self._run.scanner.model
        if model.origin is None:
            return None
        hashes = (hashlib.sha256(content).digest() for content in model.origin.contents().values())
        files = hashlib.sha256(b"".join(hashes)).hexdigest()
        parts = files, model.manifest.model_dump_json(include=_FIELDS), _ENGINES[model.engine.arithmetic]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def decode(payload: bytes) -> TaskResult:
    """From an .npz file. Threads take turns: see `records.encode`."""
    with _loading, np.load(io.BytesIO(payload), allow_pickle=False) as file:
        arrays = dict(file)
    return records.from_arrays(arrays | {"oan": arrays["heat"], "scout": arrays["interest"]})
