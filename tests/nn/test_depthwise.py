import pytest
import torch
from torch import nn

from skysift.nn.depthwise import Depthwise
from skysift.nn.layers import hasten


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1), (7, 3)])
@pytest.mark.parametrize("size", [(8, 12), (7, 5), (1, 1)])
def test_gradients_equal_pytorchs_own(side, stride, size):
    torch.manual_seed(0)
    conv = nn.Conv2d(6, 6, side, stride, side // 2, groups=6, bias=False)
    conv.weight.data = torch.randint(-2, 3, conv.weight.shape).float()  # Small integers add up exactly.
    x = torch.randint(-1, 2, (2, 6, *size)).float().requires_grad_()
    theirs = conv(x)
    hasten(conv)
    ours, weights = conv(x.bfloat16()), torch.randint_like(theirs, -1, 2)
    assert "Convolve" in ours.grad_fn.name() and torch.equal(ours.float(), theirs)
    gradients = (torch.autograd.grad(y.float(), (x, conv.weight), weights) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


@pytest.mark.parametrize("other", [{"groups": 2}, {"padding": 0}, {"bias": True}, {"dilation": 2}])
def test_other_convolutions_are_left_alone(other):
    plain = {"kernel_size": 5, "padding": 2, "groups": 4, "bias": False}
    assert Depthwise.suits(nn.Conv2d(4, 4, **plain)) and not Depthwise.suits(nn.Conv2d(4, 4, **plain | other))
