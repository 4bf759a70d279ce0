"""The CPU engine, on ONNX Runtime."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from skysift.errors import SkysiftError
from skysift.runtime.engine import cores

# ONNX Runtime's official builds report usage over the network unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()

MAX_WORKERS = 16
"""Each worker holds a window's activations, so memory follows this number."""
PARTS = ("scout", "trunk", "head")
INT8 = "-int8.onnx"
PROBE = f"probe{INT8}"
"""Beside a model's 8-bit graphs: one that gives back its input, unless the processor's sums overflow."""


class OnnxEngine:
    """One window per core, each on a single thread: small networks lose much of their time to sharing one."""

    batch_size = 1
    arithmetic = "float"
    files: ClassVar[dict[str, str]] = {}
    """Graphs that take a part's place, where the model has them."""

    def __init__(self, folder: Path, parts: Sequence[str] = PARTS) -> None:
        self.workers = cpu_workers()
        _share_one_arena()
        present = {part: name for part, name in self.files.items() if (folder / name).exists()}
        paths = [folder / present.get(part, f"{part}.onnx") for part in parts]
        with ThreadPoolExecutor(3) as pool:
            self._graphs = dict(zip(parts, pool.map(open_session, paths), strict=True))

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        return self._graphs["scout"].run(["scores"], {"images": shrunk})[0]

    def trunk(self, images: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        objectness, *maps = self._graphs["trunk"].run(None, {"images": images})
        return objectness, maps

    def head(self, maps: list[Any], min_score: float) -> list[np.ndarray]:
        head, inputs = self._graphs["head"], [np.array(min_score, np.float32), *maps]
        return head.run(None, dict(zip((node.name for node in head.get_inputs()), inputs, strict=True)))


class MixedEngine(OnnxEngine):
    """With the scout in 8-bit integers, and the trunk's first layers in a model that 0.3.0 made."""

    arithmetic = "mixed"
    files: ClassVar = {"scout": f"scout{INT8}", "trunk": f"trunk-mixed{INT8}"}


class Int8Engine(OnnxEngine):
    """Wholly in 8-bit integers. Rounding then changes with the window, and moves borderline boxes."""

    arithmetic = "int8"
    files: ClassVar = {part: part + INT8 for part in PARTS}


def cpu_engine(folder: Path, device: str = "cpu", parts: Sequence[str] = PARTS) -> OnnxEngine:
    """Unless `device` asks for one precision, as much in 8 bits as the model and the processor allow.

    A model with a mixed trunk keeps to that by default, since its journals hold that arithmetic.
    """
    complete = (folder / Int8Engine.files["head"]).exists()
    if device == "cpu-int8":
        if not complete:
            raise SkysiftError("this model's detector has no 8-bit graphs; use --device cpu")
        if not runs_int8(folder):
            raise SkysiftError("this model's 8-bit graphs need a processor with VNNI; use --device cpu")
        return Int8Engine(folder, parts)
    if device == "cpu-float" or not runs_int8(folder):
        return OnnxEngine(folder, parts)
    mixed = not complete or (folder / MixedEngine.files["trunk"]).exists()
    return (MixedEngine if mixed else Int8Engine)(folder, parts)


def runs_int8(folder: Path) -> bool:
    """Whether the model has 8-bit graphs, and this processor runs them rightly.

    On x86 without VNNI, ONNX Runtime adds pairs of products in 16 bits. The weights are rounded so that those
    sums fit, except in a model that 0.3.0 made.
    """
    if not (folder / PROBE).exists():
        return False
    white = np.full((1, 32, 1, 1), 255, np.uint8)
    return np.array_equal(open_session(folder / PROBE).run(None, {"x": white})[0], white)


def cpu_workers() -> int:
    return min(cores(), MAX_WORKERS)


@cache
def _share_one_arena() -> None:
    """A thread runs one graph at a time, so the three can reuse each other's memory."""
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    with suppress(RuntimeError):  # The calling program has registered its own, which serves as well.
        onnxruntime.create_and_register_allocator(memory, None)


def open_session(graph: Path | bytes, keep: Path | None = None) -> Any:
    """`keep` gets the graph as ONNX Runtime has optimised it."""
    _share_one_arena()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It keeps a plan per input shape, and regions come in hundreds.
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.log_severity_level = 4
    options.optimized_model_filepath = str(keep or "")
    try:
        content = graph.read_bytes() if isinstance(graph, Path) else graph
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        name = graph if isinstance(graph, Path) else "the graph"
        raise SkysiftError(f"cannot load {name}: {str(error).splitlines()[0]}") from error
