"""The PyTorch engine, for CUDA and for networks that are still in training."""

import copy
import os
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from skysift.errors import SkysiftError, first_problem
from skysift.nn.config import NetworkConfig
from skysift.nn.network import Network
from skysift.runtime.bundle import MANIFEST, WEIGHTS, Manifest
from skysift.runtime.engine import fallback_note, first_line

CUDNN_AT = 16
"""cuDNN takes as long as many calls to plan for a new shape, so it is used from this call of a shape on."""

_LAUNCHER = ThreadPoolExecutor(1, "skysift-device")
"""Runs every engine's networks: cuDNN's switch is the whole process's, and its plans are one thread's."""


def pick_device(device: str, log: Callable[[str], object] = warnings.warn) -> torch.device:
    """The device to train on. `auto` takes a card that convolves correctly, or tells `log` why not."""
    if device == "cuda" and not torch.cuda.is_available():
        raise SkysiftError("PyTorch finds no CUDA device; use --device cpu")
    if device not in ("auto", "cuda") or not torch.cuda.is_available():
        return torch.device("cpu")
    # The ranks of one run must all choose alike, so under torchrun none may fall back alone.
    if device == "auto" and "LOCAL_RANK" not in os.environ:
        try:
            if not torch.allclose(_convolved("cuda"), _convolved("cpu"), atol=0.05):
                raise SkysiftError("its results on a sample differ from the CPU's")
        except (RuntimeError, SkysiftError) as error:
            log(fallback_note(error))
            return torch.device("cpu")
    return torch.device("cuda")


def _convolved(device: str) -> Tensor:
    values = torch.linspace(-1, 1, 8 * 8 * 3 * 3).reshape(8, 8, 3, 3).to(device)
    return (nn.functional.conv2d(values, values, padding=1) / 8).cpu()


def load_network(folder: Path, manifest: Manifest) -> Network:
    try:
        network = Network(NetworkConfig.model_validate(manifest.architecture), len(manifest.classes))
        network.load_state_dict(load_file(folder / WEIGHTS))
    except ValidationError as error:
        raise SkysiftError(f"{folder / MANIFEST}: architecture.{first_problem(error)}") from error
    except (OSError, RuntimeError, SafetensorError) as error:
        raise SkysiftError(f"cannot load {folder / WEIGHTS}: {' '.join(str(error).split())[:200]}") from error
    return network.eval()


class TorchEngine:
    """Runs a copy of `network`. On CUDA the convolutions are in half precision, and the boxes in float32."""

    workers = 1
    arithmetic = "torch"

    def __init__(self, network: Network, device: torch.device) -> None:
        self._cuda = device.type == "cuda"
        if self._cuda and device.index is None:  # The current device is each thread's own.
            device = torch.device("cuda", torch.cuda.current_device())
        self._network, self._device = copy.deepcopy(network).requires_grad_(False).eval().to(device), device
        self._calls: Counter[Hashable] = Counter()
        self._cudnn: bool | None = None
        self.batch_size = 16 if self._cuda else 1
        if self._cuda:
            self._uploads = torch.cuda.Stream(device, priority=-1)
            for layer in self._network.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):  # Autocast would convert them at each call.
                    layer.to(torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        return self._run(self._network.run_scout, shrunk)[0].cpu().numpy()

    def trunk(self, images: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        objectness, *maps = self._run(self._network.run_trunk, images)
        return objectness.cpu().numpy(), maps

    def head(self, maps: list[Any], min_score: float) -> list[np.ndarray]:
        outputs = self._run(self._network.run_head, np.array(min_score, np.float32), *maps)
        return [output.cpu().numpy() for output in outputs]

    @contextmanager
    def forcing_cudnn(self, enabled: bool) -> Iterator[None]:
        """Run with or without cuDNN in this block, however often a shape has come."""
        self._cudnn = enabled
        try:
            yield
        finally:
            self._cudnn = None

    def _run(self, part: Callable[..., tuple[Tensor, ...]], *inputs: Any) -> tuple[Tensor, ...]:
        try:
            return _LAUNCHER.submit(self._launch, part, [self._upload(value) for value in inputs]).result()
        except torch.OutOfMemoryError as error:
            raise SkysiftError("the GPU is out of memory; free some, or use --device cpu") from error
        except RuntimeError as error:
            if not self._cuda:
                raise
            raise SkysiftError(f"the GPU failed ({first_line(error)}); use --device cpu") from error

    def _upload(self, value: np.ndarray | Tensor) -> Tensor:
        """On the caller's thread and a stream of its own, so that it overlaps another batch's kernels."""
        if isinstance(value, Tensor) or not self._cuda:
            return torch.as_tensor(value)
        with torch.cuda.stream(self._uploads):
            tensor = torch.as_tensor(value).pin_memory().to(self._device)  # Returns once it has arrived.
        tensor.record_stream(torch.cuda.default_stream(self._device))
        return tensor

    def _launch(self, part: Callable[..., tuple[Tensor, ...]], inputs: list[Tensor]) -> tuple[Tensor, ...]:
        key = part.__name__, inputs[-1].shape
        self._calls[key] += 1
        with (
            torch.no_grad(),
            torch.cuda.device(self._device.index if self._cuda else -1),
            torch.autocast("cuda", torch.float16, enabled=self._cuda, cache_enabled=False),
            _cudnn_switched(self._calls[key] >= CUDNN_AT if self._cudnn is None else self._cudnn),
        ):
            return part(*inputs)


@contextmanager
def _cudnn_switched(enabled: bool) -> Iterator[None]:
    """Without autotuning. `cudnn.flags` would raise once the host program has set `fp32_precision`."""
    cudnn = torch.backends.cudnn
    before = cudnn.enabled, cudnn.benchmark
    cudnn.enabled, cudnn.benchmark = enabled, False
    try:
        yield
    finally:
        cudnn.enabled, cudnn.benchmark = before
