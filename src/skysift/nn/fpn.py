"""The feature pyramid."""

from torch import Tensor, nn
from torch.nn import functional

from skysift.nn.config import LayerConfig
from skysift.nn.fusing import fusable
from skysift.nn.layers import LEVELS, conv3x3, norm


class FPN(nn.Module):
    """Backbone maps to five levels.

    C3-C5 give P3-P7: P6 is made from C5, and P7 from P6, with no activation between. C2-C5 give P2-P6, where
    P6 is every second cell of P5.
    """

    def __init__(self, channels: list[int], config: LayerConfig) -> None:
        super().__init__()
        width, light = config.width, config.light

        def block(inputs: int, stride: int) -> nn.Module:
            return nn.Sequential(conv3x3(inputs, width, light, stride), norm(width, light))

        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(c, width, 1, bias=not light), norm(width, light)) for c in channels
        )
        self.outputs = nn.ModuleList(block(width, 1) for _ in channels)
        if len(channels) == LEVELS - 2:
            self.p6, self.p7 = block(channels[-1], 2), block(width, 2)
        for conv in self.modules():
            if isinstance(conv, nn.Conv2d) and conv.bias is not None:
                nn.init.xavier_uniform_(conv.weight)
                nn.init.zeros_(conv.bias)

    @fusable()
    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """The input image's sides must be multiples of 32, so that each map is twice the next."""
        merged = [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]
        for k in reversed(range(len(merged) - 1)):
            merged[k] = merged[k] + functional.interpolate(merged[k + 1], scale_factor=2.0)
        levels = [output(x) for output, x in zip(self.outputs, merged, strict=True)]
        if len(levels) == LEVELS - 1:
            return [*levels, levels[-1][..., ::2, ::2]]
        p6 = self.p6(maps[-1])
        return [*levels, p6, self.p7(p6)]
