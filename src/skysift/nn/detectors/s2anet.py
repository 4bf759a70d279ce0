"""S2ANet (arXiv 2008.09397): the second stage reads features that are aligned with the first one's boxes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from skysift.nn.bilinear import as_rows, blend, neighbours, points_in
from skysift.nn.config import NetworkConfig
from skysift.nn.detectors.dense import PRIOR, DenseHead
from skysift.nn.layers import Branch
from skysift.nn.winograd import convolve

TURNS = 8
_RING = (0, 1, 2, 5, 8, 7, 6, 3)
"""The outer taps of a 3x3 filter, clockwise."""


class S2ANetHead(DenseHead):
    def __init__(self, config: NetworkConfig, classes: int) -> None:
        super().__init__(config, classes)
        width = config.layers.width
        self.aligns = nn.ModuleList(
            AlignConv(width) for _ in self.strides[: 1 if config.shared_align else None]
        )
        self.turning = ORConv(width)
        self.scores[1] = Branch(config.layers, classes, PRIOR, inputs=width // TURNS)

    def regress(self, pyramid: list[Tensor]) -> tuple[list[list[Tensor]], list[list[Tensor]]]:
        size, (first, second) = self.coders[0].size, self.boxes
        coarse, turned = first.outputs(first(pyramid), size), []
        for k, anchors in enumerate(self.anchors(pyramid)):
            refined = self.coders[0].decode(coarse[k].detach(), anchors)
            turned.append(
                self.turning(self.aligns[k % len(self.aligns)](pyramid[k], refined, self.strides[k]))
            )
        # Rotation-invariant pooling: the class branch sees only each filter's best turn.
        pooled = [x.reshape(x.shape[0], -1, TURNS, *x.shape[2:]).amax(2) for x in turned]
        return [pyramid, pooled], [coarse, second.outputs(second(turned), size)]


class AlignConv(nn.Module):
    """A 3x3 convolution and ReLU whose taps are spread over each cell's box."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.01 * torch.randn(width, width, 3, 3))

    def forward(self, level: Tensor, boxes: Tensor, stride: int) -> Tensor:
        """`boxes` are (B, cells, 5)."""
        batch, _, rows, columns = level.shape
        x, y = (values / stride for values in points_in(boxes, 3))
        starts = torch.arange(batch, device=level.device)[:, None, None] * (rows * columns)
        places, weights = neighbours(x, y, columns, rows, starts)
        taps = blend(as_rows(level), places.flatten(0, 1), weights.flatten(0, 1))
        mixed = functional.linear(taps, self.weight.permute(0, 2, 3, 1).flatten(1)).relu()
        return mixed.reshape(batch, rows, columns, -1).permute(0, 3, 1, 2)


class ORConv(nn.Module):
    """Active rotating filters: each is applied at eight turns, which become eight neighbouring channels."""

    sources: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 / (9 * width)) ** 0.5 * torch.randn(width // TURNS, width, 9))
        self.bias = nn.Parameter(torch.zeros(width))
        sources = torch.full((TURNS, 9), 4)
        for turn in range(TURNS):
            sources[turn, list(_RING)] = torch.tensor(_RING).roll(turn)
        self.register_buffer("sources", sources, persistent=False)

    def forward(self, level: Tensor) -> Tensor:
        width = self.bias.numel()
        filters = self.weight[..., self.sources].transpose(1, 2).reshape(int(width), int(width), 3, 3)
        return convolve(level, filters, self.bias)
