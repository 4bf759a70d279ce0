"""Training a model. PyTorch loads only when it is asked for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from skysift.datasets.renaming import Rename
from skysift.errors import SkysiftError
from skysift.nn.architectures import Arch
from skysift.runtime.bundle import Manifest
from skysift.runtime.loading import Device, check_device, require_torch


def train(
    data: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: str | Path | None = None,
    arch: Arch | None = None,
    backbone: str | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    batch: int | None = None,
    heading: bool = False,
    config: str | Path | None = None,
    class_field: str | None = None,
    rename: Rename = None,
    device: Device = "auto",
    log: Callable[[str], None] = print,
) -> Manifest:
    """Train on one or more datasets, and leave a calibrated model in `output`. Called again, it carries on.

    `model` is a model to fine-tune; without it, training starts from ImageNet weights. `config` is a TOML
    file or the name of a recipe, which the other arguments override. With `heading`, the model also learns
    which way objects face. `class_field` is the attribute of a GIS layer that holds the class, and `rename`
    maps the labels' class names to others. Under `torchrun`, call this in every process.
    """
    if epochs is not None and steps is not None:
        raise SkysiftError("give epochs or steps, not both")
    check_device(device)
    require_torch("training")
    from skysift.training import run
    from skysift.training.data.chips import Naming

    overrides = {
        "network": _given(arch=arch, heading=heading or None, backbone=backbone and {"name": backbone}),
        "schedule": _given(epochs=epochs, steps=steps, minutes=minutes, batch=batch),
    }
    return run.train(
        _paths(data), Path(output), config, overrides, model, device, log, Naming(class_field, rename)
    )


def _paths(data: str | Path | Sequence[str | Path]) -> list[Path]:
    return [Path(path) for path in ([data] if isinstance(data, str | Path) else data)]


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
