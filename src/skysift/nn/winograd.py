"""A 3x3 convolution with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (arXiv 1509.09308).

cuDNN has it built in. PyTorch's and ONNX Runtime's CPU kernels do not, so here it is a gather and three
matrix products, which both can differentiate or run.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

OUT, IN = 4, 6
"""The sides of a block of outputs, and of the inputs that it reads."""
FEWEST_CHANNELS, FEWEST_CELLS = 128, 1024
"""With fewer, the copies and the transform of the weights cost more than the products save."""
POINTS = (0, 1, -1, 2, -0.5)
"""Where the polynomials are evaluated, beside infinity. With -0.5 for the usual -2, they round less."""


def _evaluation(terms: int) -> np.ndarray:
    return np.r_[np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1:]]


def _both_ways(matrix: np.ndarray) -> Tensor:
    return torch.tensor(np.kron(matrix, matrix), dtype=torch.float32)


_INPUTS = _both_ways(np.linalg.inv(_evaluation(IN)).T)
_WEIGHTS = _both_ways(_evaluation(3))
_OUTPUTS = _both_ways(_evaluation(OUT).T)


class Conv3x3(nn.Conv2d):
    """With stride 1 and padding 1."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.bias)

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        plain = (conv.kernel_size, conv.groups, conv.padding_mode) == ((3, 3), 1, "zeros")
        return plain and conv.stride == conv.padding == conv.dilation == (1, 1)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As `conv2d` with a padding of 1, by whichever way is faster."""
    outputs, inputs = map(int, weight.shape[:2])
    # An exported graph serves every size, and transforms its weights once.
    large = torch.onnx.is_in_onnx_export() or x.numel() >= FEWEST_CELLS * inputs
    exact = not torch.is_autocast_enabled("cpu")  # The transforms would magnify bfloat16's rounding.
    if not (x.is_cpu and exact and large and min(inputs, outputs) >= FEWEST_CHANNELS):
        return functional.conv2d(x, weight, bias, padding=1)
    batch, _, rows, columns = x.shape
    down, across = (rows + OUT - 1) // OUT, (columns + OUT - 1) // OUT
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, OUT, 1, OUT))
    steps, pitch = torch.arange(IN), columns + OUT + 1
    starts = torch.arange(batch)[:, None] * (rows + OUT + 1) + torch.arange(down) * OUT
    starts = starts.reshape(-1, 1) * pitch + torch.arange(across) * OUT
    places = (steps[:, None] * pitch + steps).reshape(-1, 1) + starts.flatten()
    blocks = padded.reshape(-1, inputs).index_select(0, places.flatten()).reshape(IN * IN, -1)
    weights = _WEIGHTS @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    products = (_INPUTS @ blocks).reshape(IN * IN, -1, inputs) @ weights.reshape(-1, inputs, outputs)
    y = (_OUTPUTS @ products.reshape(IN * IN, -1)).reshape(OUT, OUT, -1, across, outputs)
    y = y.permute(2, 0, 3, 1, 4).reshape(batch, down * OUT, across * OUT, outputs)[:, :rows, :columns]
    return (y if bias is None else y + bias).permute(0, 3, 1, 2)
