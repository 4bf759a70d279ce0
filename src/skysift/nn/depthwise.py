"""Depthwise convolutions whose bfloat16 gradients are quick on a CPU.

oneDNN has fast ones only for kernels up to 3 wide at stride 1. The few wider or strided layers of a
MobileNet would otherwise take half of a training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

FAST_WIDTH = 3


class Depthwise(nn.Conv2d):
    """With a square kernel, padded by half of it, and no bias."""

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and x.dtype == torch.bfloat16):
            return super().forward(x)
        return _Convolve.apply(x, self.weight.to(x.dtype), self.stride[0])

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        side, stride = conv.kernel_size[0], conv.stride[0]
        shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.padding_mode
        return (
            conv.groups == conv.in_channels == conv.out_channels
            and shape == ((side, side), (stride, stride), ((side - 1) / 2,) * 2, (1, 1), "zeros")
            and conv.bias is None
            and (side > FAST_WIDTH or stride > 1)
        )


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), stride = ctx.saved_tensors, ctx.stride
        channels, side = len(weight), weight.shape[-1]
        spread = gradient
        if stride > 1:
            spread = torch.zeros_like(x)
            spread[..., ::stride, ::stride] = gradient
        to_x = functional.conv2d(spread, weight.flip(2, 3), None, 1, side // 2, groups=channels)
        padded, to_weight = functional.pad(x, [side // 2] * 4), torch.empty_like(weight)
        width = min(side, FAST_WIDTH)
        for start in {*range(0, side - width, width), side - width}:
            columns = padded[..., start : start + x.shape[-1] + width - 1]
            to_weight[..., start : start + width] = conv2d_weight(
                columns, (channels, 1, side, width), gradient, stride, groups=channels
            )
        return to_x, to_weight, None
