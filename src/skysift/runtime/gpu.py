"""A model set up for scans on a GPU."""

import weakref
from typing import Any

import numpy as np
import torch

from skysift.errors import SkysiftError
from skysift.nn.backbone import Backbone
from skysift.nn.fpn import FPN
from skysift.nn.layers import Branch
from skysift.nn.network import Network
from skysift.runtime.batching import GatheringModel
from skysift.runtime.bundle import Manifest
from skysift.runtime.engine import cores
from skysift.runtime.origin import Origin
from skysift.runtime.replay import CudaRecorder, Recorder, Replayer
from skysift.runtime.torch_engine import TorchEngine

BYTES_PER_PIXEL = 2048
"""Allowed for each pixel of a batch: about twice what the tensors of Oriented R-CNN on ResNet-50 come to."""
MAX_PIXELS = 10 * 2**20
"""Eight blocks for the scout, or eight tiles."""
PLAIN_BACKBONES = ("resnet", "resnext", "mobilenet")
"""Others may wait for the device or make tensors on the host, which a graph cannot hold."""


class GpuEngine(TorchEngine):
    """Replays the backbones, the neck and the heads' towers. What depends on the scores is run as it is."""

    def __init__(self, network: Network, device: torch.device, recorder: Recorder | None) -> None:
        super().__init__(network, device)
        self.workers, self.batch_size = cores(), 32
        self.replayer = recorder and Replayer(recorder)
        if self.replayer:
            # Left to the garbage collector, the graphs could be destroyed during another engine's capture.
            weakref.finalize(self, self.replayer.recordings.clear)
            for module in _static_parts(self._network):
                self.replayer.attach(module)

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        return _checked(super().scout(shrunk))

    def trunk(self, images: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        objectness, maps = super().trunk(images)
        return _checked(objectness), maps


def gpu_model(
    manifest: Manifest, network: Network, device: torch.device, origin: Origin | None = None
) -> GatheringModel:
    """On the CPU device it batches in the same way, in float32 and without graphs."""
    cuda = device.type == "cuda"
    engine = GpuEngine(network, device, CudaRecorder(device) if cuda else None)
    pixels = torch.cuda.mem_get_info()[0] // BYTES_PER_PIXEL if cuda else MAX_PIXELS
    return GatheringModel(manifest, engine, min(pixels, MAX_PIXELS), origin)


def _static_parts(network: Network) -> list[Backbone | FPN | Branch]:
    config = network.config
    backbones = (network.backbone, config.backbone), (network.scout.backbone, config.scout.backbone)
    return [
        *(backbone for backbone, own in backbones if own.name.startswith(PLAIN_BACKBONES)),
        *(module for module in network.modules() if isinstance(module, FPN | Branch)),
    ]


def _checked(scores: np.ndarray) -> np.ndarray:
    """An overflow gives NaN, which passes no threshold, and so would look like empty ground."""
    if np.isnan(scores).any():
        raise SkysiftError("this model overflows in the GPU's half precision; use --device cpu")
    return scores
