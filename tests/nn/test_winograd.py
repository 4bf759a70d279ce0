import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from skysift.nn import winograd
from skysift.nn.layers import hasten
from skysift.runtime.onnx_engine import open_session


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(winograd, "FEWEST_CHANNELS", 1)
    monkeypatch.setattr(winograd, "FEWEST_CELLS", 1)
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [(1, 1), (4, 8), (5, 3), (14, 7)])
def test_values_and_gradients_equal_a_direct_convolutions(size):
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, 6, *size), (5, 6, 3, 3), (5,))]
    ours, theirs = winograd.convolve(*inputs), functional.conv2d(*inputs, padding=1)
    assert "Convolution" not in ours.grad_fn.name()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    weights = torch.randn_like(theirs)
    gradients = (torch.autograd.grad(y, inputs, weights) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=3e-4, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_an_exported_graph_takes_any_size(tmp_path):
    conv, graph = winograd.Conv3x3(6, 5), tmp_path / "conv.onnx"
    axes = {"x": {0: "batch", 2: "rows", 3: "columns"}}
    torch.onnx.export(
        conv, (torch.zeros(1, 6, 8, 8),), graph, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    x = torch.randn(3, 6, 5, 14)
    [y] = open_session(graph).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(y, functional.conv2d(x, conv.weight, conv.bias, padding=1).detach(), atol=1e-5)


def test_only_plain_convolutions_of_another_library_are_replaced():
    others = [{"stride": 2}, {"groups": 2}, {"dilation": 2}, {"padding": 0}, {"padding_mode": "reflect"}]
    network = nn.Sequential(*(nn.Conv2d(4, 4, 3, **{"padding": 1} | o) for o in [{"bias": False}, *others]))
    x = torch.randn(1, 4, 20, 20)
    before = network(x)
    hasten(network)
    assert [type(conv) for conv in network] == [winograd.Conv3x3, *[nn.Conv2d] * 5]
    torch.testing.assert_close(network(x), before)
