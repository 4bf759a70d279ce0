"""The PyTorch engine, for CUDA and for networks that are still in training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file

from skysift.errors import SkysiftError, first_problem
from skysift.nn.config import NetworkConfig
from skysift.nn.network import Network
from skysift.runtime.bundle import MANIFEST, WEIGHTS, Manifest


def pick_device(device: str) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise SkysiftError("PyTorch finds no CUDA device; use --device cpu")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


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
    """On CUDA the convolutions run in half precision; box decoding stays in float32."""

    workers = 1

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network, self._device = network.eval().to(device), device
        self.batch_size = 16 if device.type == "cuda" else 1

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        return self._run(self._network.run_scout, shrunk)[0].cpu().numpy()

    def trunk(self, images: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        objectness, *maps = self._run(self._network.run_trunk, images)
        return objectness.cpu().numpy(), maps

    def head(self, maps: list[Any], min_score: float) -> list[np.ndarray]:
        return [output.cpu().numpy() for output in self._run(self._network.run_head, min_score, *maps)]

    def _run(self, part: Callable[..., tuple[torch.Tensor, ...]], *inputs: Any) -> tuple[torch.Tensor, ...]:
        half = torch.autocast("cuda", torch.float16, enabled=self._device.type == "cuda")
        # cuDNN builds its plans anew for each input shape, and regions come in hundreds of shapes.
        with torch.no_grad(), half, torch.backends.cudnn.flags(enabled=False):
            return part(*(torch.as_tensor(value, device=self._device) for value in inputs))
