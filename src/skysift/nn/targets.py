"""What a batch of training windows is known to hold."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from skysift.geometry.boxes import upright
from skysift.nn.grids import KNOWN_STRIDE


class Targets(NamedTuple):
    """The objects of all B windows in one flat list, so that no loss loops over windows."""

    boxes: Tensor
    """(G, 5)"""
    labels: Tensor
    """(G,) class indices."""
    windows: Tensor
    """(G,) the window that each box is in."""
    known: Tensor
    """(B, K, H / 8, W / 8) bool: where the lack of a label means that class k is absent."""

    def to(self, device: torch.device) -> Targets:
        return Targets(*(field.to(device, non_blocking=True) for field in self))

    def upright(self) -> Targets:
        """With each box replaced by its hull."""
        return self._replace(boxes=upright(self.boxes))

    def known_at(self, windows: Tensor, boxes: Tensor) -> Tensor:
        """(..., K) `known` at the centres of (..., 5) boxes in the given windows; the shapes broadcast."""
        column, row = (boxes[..., :2] / KNOWN_STRIDE).long().unbind(-1)
        rows, columns = self.known.shape[2:]
        return self.known.permute(0, 2, 3, 1)[windows, row.clamp(0, rows - 1), column.clamp(0, columns - 1)]

    def known_throughout(self, cell: int) -> Tensor:
        """Whether `known` holds all over each cell."""
        return functional.max_pool2d((~self.known).float(), cell // KNOWN_STRIDE, ceil_mode=True) == 0

    def centre_cells(self, cell: int, rows: int, columns: int) -> Tensor:
        """(G,) the flat index of the cell that holds each box's centre."""
        column, row = (self.boxes[:, :2] // cell).long().unbind(1)
        return row.clamp(0, rows - 1) * columns + column.clamp(0, columns - 1)
