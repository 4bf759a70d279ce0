"""A model set up for scans on a GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from skysift.errors import SkysiftError
from skysift.nn.network import Network
from skysift.runtime.batching import BatchingModel
from skysift.runtime.bundle import Manifest
from skysift.runtime.engine import cores
from skysift.runtime.origin import Origin
from skysift.runtime.torch_engine import TorchEngine

BYTES_PER_PIXEL = 2048
"""Allowed for each pixel of a batch: about twice what the tensors of Oriented R-CNN on ResNet-50 come to."""
MAX_PIXELS = 10 * 2**20
"""Eight blocks for the scout, or eight tiles."""


class GpuEngine(TorchEngine):
    """Refuses an overflow. It gives NaN, which passes no threshold, and so would look like empty ground."""

    arithmetic = "gpu"

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__(network, device)
        self.workers, self.batch_size = cores(), 32
        sums = self._sums = list[Tensor]()
        # The head drops what scores NaN before it returns, so its last layers are watched as they run.
        for name, layer in self._network.named_modules():
            if name.endswith(".output") or (name.startswith("head.") and isinstance(layer, nn.Linear)):
                layer.register_forward_hook(
                    lambda _, __, output: sums.append(output.sum(dtype=torch.float32))
                )

    def _launch(self, part: Callable[..., tuple[Tensor, ...]], inputs: list[Tensor]) -> tuple[Tensor, ...]:
        self._sums.clear()
        outputs = super()._launch(part, inputs)
        return *outputs, torch.stack([outputs[0].sum(dtype=torch.float32), *self._sums]).isfinite().all()

    def _run(self, part: Callable[..., tuple[Tensor, ...]], *inputs: Any) -> tuple[Tensor, ...]:
        *outputs, finite = super()._run(part, *inputs)
        if not finite:  # Waits for the card, here on the caller's thread.
            raise SkysiftError("this model overflows in the GPU's half precision; use --device cpu")
        return tuple(outputs)


def gpu_model(
    manifest: Manifest, network: Network, device: torch.device, origin: Origin | None = None
) -> BatchingModel:
    """On the CPU device it batches in the same way, in float32."""
    engine = GpuEngine(network, device)
    pixels = torch.cuda.mem_get_info()[0] // BYTES_PER_PIXEL if device.type == "cuda" else MAX_PIXELS
    return BatchingModel(manifest, engine, min(pixels, MAX_PIXELS), origin)
