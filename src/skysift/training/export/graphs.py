"""Writing a network's weights and its three ONNX graphs."""

import copy
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from skysift.nn.network import Network
from skysift.nn.scout import Scout
from skysift.runtime.bundle import WEIGHTS

OPSET = 18
PROBE = (1, 256, 384, 3)


class _Part(nn.Module):
    def __init__(self, owner: nn.Module, run: Callable[..., Tensor | tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.owner, self.run = owner, run

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return self.run(*inputs)


def export(network: Network, folder: Path) -> None:
    """Every graph takes any image size that the network does, one image at a time."""
    network, images = _plain(network), torch.zeros(PROBE, dtype=torch.uint8)
    (folder / WEIGHTS).write_bytes(
        save({key: value.contiguous() for key, value in network.state_dict().items()})
    )
    export_scout(network.scout, folder)
    with torch.no_grad():
        maps = {f"map{k}": level for k, level in enumerate(network.run_trunk(images)[1:])}
    _write(
        _Part(network, network.run_trunk), {"images": images}, ["objectness", *maps], folder / "trunk.onnx"
    )
    inputs, outputs = {"min_score": torch.tensor(0.0), **maps}, ["boxes", "scores", "labels", "windows"]
    _write(_Part(network, network.run_head), inputs, outputs, folder / "head.onnx")


def export_scout(scout: Scout, folder: Path) -> None:
    """Beside its scores it gives its features, on which a gate for another detector can be learnt."""
    scout = _plain(scout)

    def run(shrunk: Tensor) -> tuple[Tensor, Tensor]:
        features = scout.features(shrunk)
        return scout.output(features).sigmoid(), features

    images = {"images": torch.zeros(PROBE, dtype=torch.uint8)}
    _write(_Part(scout, run), images, ["scores", "features"], folder / "scout.onnx")


def export_features(network: nn.Module, path: Path) -> None:
    """For a network that gives a scout's features, and no scores."""
    network = _plain(network)
    _write(_Part(network, network), {"images": torch.zeros(PROBE, dtype=torch.uint8)}, ["features"], path)


def _plain[Module: nn.Module](module: Module) -> Module:
    return copy.deepcopy(module).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _write(part: _Part, inputs: dict[str, Tensor], outputs: list[str], path: Path) -> None:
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
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
