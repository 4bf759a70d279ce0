"""Writing a network's weights and its three ONNX graphs."""

import copy
import warnings
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from skysift.nn.network import Network
from skysift.runtime.bundle import WEIGHTS

OPSET = 18


class _Part(nn.Module):
    def __init__(self, network: Network, name: str) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = getattr(self.network, f"run_{self.name}")(*inputs)
        return outputs


def export(network: Network, folder: Path) -> None:
    """Every graph takes any batch size, and any image size that the network does."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    (folder / WEIGHTS).write_bytes(
        save({key: value.contiguous() for key, value in network.state_dict().items()})
    )
    images = torch.zeros(2, 256, 384, 3, dtype=torch.uint8)
    with torch.no_grad():
        maps = {f"map{k}": level for k, level in enumerate(network.run_trunk(images)[1:])}
    _write(_Part(network, "scout"), {"images": images}, ["scores"], folder)
    _write(_Part(network, "trunk"), {"images": images}, ["objectness", *maps], folder)
    inputs = {"min_score": torch.tensor(0.0), **maps}
    _write(_Part(network, "head"), inputs, ["boxes", "scores", "labels", "windows"], folder)


def _write(part: _Part, inputs: dict[str, Tensor], outputs: list[str], folder: Path) -> None:
    axes = {
        name: {axis: f"{name}_{axis}" for axis in ((0, 1, 2) if name == "images" else (0, 2, 3))}
        for name, value in inputs.items()
        if value.ndim
    }
    # The tracing exporter stores no source paths in the graph, and follows the data-dependent selection.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            part.eval(),
            tuple(inputs.values()),
            folder / f"{part.name}.onnx",
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
