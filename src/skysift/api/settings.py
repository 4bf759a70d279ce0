"""The settings of a run, which the command and the Python functions share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from skysift.api.sinks import TaskFormat
from skysift.errors import SkysiftError
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.loading import Device, ModelLike, check_device, load, on_cpu
from skysift.runtime.model import Model
from skysift.scan.coordinator import Progress
from skysift.scan.pipeline import Gate, Scanner
from skysift.stream.sources import Reading

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Settings:
    """`skysift.detect`, `detect_each` and `detect_video` describe them."""

    model: ModelLike = DEFAULT_MODEL
    classes: str | Sequence[str] | None = None
    min_score: float | None = None
    gate: Gate = "scout"
    device: Device = "auto"
    scales: Sequence[float] | None = None
    zoom: bool = True
    model_gsd: float | None = None
    bands: Sequence[int] | None = None
    gsd: float | None = None
    ground_height: float | None = None
    crs: Any = None
    transform: Any = None
    aoi: Any = None
    every: int | None = None
    track: bool = True
    lines: Any = None
    sightings: bool = False
    output: Paths = ()
    format: TaskFormat | None = None
    stats: str | Path | None = None
    overwrite: bool = False
    save_model: str | Path | None = None
    journal: str | Path | None = None
    cluster: str | None = None
    progress: Progress | None = None
    on_error: Callable[[SkysiftError], None] | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From those of a function's `arguments` that are settings."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    @property
    def reading(self) -> Reading:
        return Reading(self.bands, self.gsd, self.ground_height, self.crs, self.transform)

    def scanner(self) -> Scanner:
        """With a cluster, `device` is for its workers, and this process leaves the GPU to them."""
        classes, model = self.classes, self.model
        if isinstance(classes, str):
            classes = [name for name in classes.split(",") if name.strip()]
        check_device(self.device)
        if not isinstance(model, Model):
            model = load(model, self.device if self.cluster is None else on_cpu(self.device))
        scales = (1,) if self.scales is None else self.scales
        return Scanner(model, classes, self.min_score, self.gate, scales, self.zoom, self.model_gsd)

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """Refuse the first of these settings that has a value."""
        for name in names:
            if getattr(self, name) is not None:
                raise SkysiftError(f"--{name.replace('_', '-')} is {reason}")


def as_list(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)
