"""Choosing the engine that runs a model on this machine."""

import os
import shutil
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from skysift.errors import SkysiftError
from skysift.runtime.bundle import DEFAULT_MODEL, DETECTOR, Manifest, find_model, read_manifest
from skysift.runtime.engine import fallback_note, first_line
from skysift.runtime.foreign import Detector, ForeignModel
from skysift.runtime.model import Model
from skysift.runtime.origin import Origin

Device = Literal["auto", "cpu", "cpu-float", "cpu-int8", "cuda"]
DEVICES = get_args(Device)
ModelLike = str | Path | Model | Callable[[np.ndarray], Any]


def load(
    model: ModelLike = DEFAULT_MODEL,
    device: str = "auto",
    *,
    classes: Sequence[str] | None = None,
    tile: int | Sequence[int] | None = None,
    threads: int | None = None,
    scout: str | Path | None = None,
) -> Model:
    """Load a shipped model by name, a model folder, an Ultralytics ONNX export, or a function.

    `auto` means CUDA where the model is skysift's own and the card agrees with the CPU on a sample window.
    `cpu` uses 8-bit integers where it can, `cpu-float` never, and `cpu-int8` throughout or not at all.

    A function takes (H, W, 3) uint8 RGB pixels, always of the size `tile` (a side, or width and height; 1024
    by default), and returns `boxes`, `(boxes, scores)` or `(boxes, scores, labels)`. Boxes are (N, 4) x0, y0,
    x1, y1, or (N, 5) cx, cy, w, h, radians, or (N, 4, 2) corners. Labels are names in `classes` or indices
    into it. It is called on one thread, or on `threads` at once. `scout` is the folder that `calibrate`
    or `save_model` wrote for it.
    """
    check_device(device)
    if callable(model):
        return _load_function(model, classes, tile, 1 if threads is None else threads, scout, device)
    if any(option is not None for option in (classes, tile, threads, scout)):
        raise SkysiftError("classes, tile, threads and scout describe a model that is a function")
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | Path):
        raise SkysiftError(f"a model is a name, a path or a function, not a {type(model).__name__}")
    if is_graph(model):
        return _load_graph(Path(model), None, device)
    folder = find_model(model)
    origin, manifest = Origin.of(folder), read_manifest(folder)
    if manifest.architecture.get("arch") == "function":
        raise SkysiftError(f"{model} holds a function's scout: use skysift.load(function, scout=that folder)")
    if manifest.foreign:
        return _load_graph(folder / DETECTOR, manifest, device)
    return _load_own(folder, manifest, origin, device)


def _load_own(folder: Path, manifest: Manifest, origin: Origin, device: str) -> Model:
    from skysift.runtime.onnx_engine import cpu_engine

    notes: tuple[str, ...] = ()
    if device == "cuda" or (device == "auto" and _may_have_cuda()):
        try:
            return _load_on_gpu(folder, manifest, origin, proven=device == "auto")
        except Exception as error:  # A broken installation or driver may raise anything.
            if device == "auto":
                notes = (fallback_note(error),)
            elif isinstance(error, SkysiftError):
                raise
            else:
                raise SkysiftError(f"cannot use the GPU ({first_line(error)}); use --device cpu") from error
    model = Model(manifest, cpu_engine(folder, device), origin)
    model.notes = notes
    return model


def _may_have_cuda() -> bool:
    """Importing PyTorch takes seconds, so it is asked about CUDA only where there is a driver."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return bool(not hidden and shutil.which("nvidia-smi") and (find_spec("torch") or find_spec("timm")))


def _load_on_gpu(folder: Path, manifest: Manifest, origin: Origin, proven: bool) -> Model:
    require_torch("CUDA")
    from skysift.runtime import gpu, proving, torch_engine
    from skysift.runtime.onnx_engine import cpu_engine

    device = torch_engine.pick_device("cuda")
    model = gpu.gpu_model(manifest, torch_engine.load_network(folder, manifest), device, origin)
    if proven:
        proving.prove(cast(gpu.GpuEngine, model.engine), cpu_engine(folder, "cpu-float"))
    return model


def is_graph(model: str | Path) -> bool:
    return Path(model).suffix.lower() == ".onnx" and not Path(model).is_dir()


def _load_graph(path: Path, fitted: Manifest | None, device: str) -> Model:
    from skysift.runtime.yolo import Yolo

    if device == "cuda":
        raise SkysiftError(
            "an ONNX export runs on the CPU; for a GPU, give skysift.detect a function as model="
        )
    origin, detector = Origin.of(path.parent if fitted else path), Yolo(path)
    return _around(detector, fitted or detector.manifest, path.parent, origin, device)


def _load_function(
    function: Callable[[np.ndarray], Any],
    classes: Sequence[str] | None,
    tile: int | Sequence[int] | None,
    threads: int,
    scout: str | Path | None,
    device: str,
) -> Model:
    from skysift.runtime.function import Function

    if scout is None:
        detector = Function(function, classes, tile, threads)
        model = _around(detector, detector.manifest, Path(), None, device)
    else:
        folder = find_model(scout)
        origin, manifest = Origin.of(folder), read_manifest(folder)
        if manifest.architecture.get("arch") != "function":
            raise SkysiftError(
                f"the scout in {scout} was not fitted to a function; skysift.calibrate fits one"
            )
        tile = manifest.architecture.get("tile") if tile is None else tile
        detector = Function(function, manifest.classes if classes is None else classes, tile, threads)
        model = _around(detector, manifest, folder, origin, device)
    model.function = {
        "model": function,
        "classes": detector.classes,
        "tile": detector.tile,
        "threads": threads,
    }
    return model


def _around(
    detector: Detector, manifest: Manifest, folder: Path, origin: Origin | None, device: str
) -> Model:
    from skysift.runtime.onnx_engine import cpu_engine

    if detector.classes != manifest.classes:
        raise SkysiftError(
            f"the scout in {folder} was fitted to other classes: {', '.join(manifest.classes)}"
        )
    engine = cpu_engine(folder, device, ["scout"] if manifest.thresholds.scout else [])
    return ForeignModel(manifest, detector, engine, origin, device)


def on_cpu(device: str) -> str:
    """The device itself if it is a CPU, and otherwise the plain one."""
    return device if device.startswith("cpu") else "cpu"


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise SkysiftError(f"unknown device {device!r}; choose from {', '.join(DEVICES)}")


def require_torch(purpose: str) -> None:
    if not all(map(find_spec, ("torch", "timm", "safetensors", "onnx"))):
        raise SkysiftError(
            f"{purpose} needs the torch extra: in skysift's folder, run pip install '.[torch]'"
        )
