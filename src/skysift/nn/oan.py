"""The Objectness Activation Network (arXiv 2212.13136)."""

import torch
from torch import Tensor, nn

from skysift.nn.config import OanConfig
from skysift.nn.grids import OAN_CELL
from skysift.nn.losses import focal
from skysift.nn.targets import Targets

HISTORY = 2000


class OanHead(nn.Module):
    """C5 to one objectness logit per 64 px cell, and the statistics behind its threshold."""

    history: Tensor
    """(HISTORY, 3) per iteration, over windows with objects: sum of maxima, sum of deviations, count."""
    iterations: Tensor

    def __init__(self, channels: int, config: OanConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(
            nn.Conv2d(channels, config.width, 3, stride=2, padding=1),
            nn.Conv2d(config.width, config.hidden, 1),
            nn.GELU(),
            nn.Conv2d(config.hidden, 1, 1),
        )
        self.register_buffer("history", torch.zeros(HISTORY, 3))
        self.register_buffer("iterations", torch.zeros(1, dtype=torch.long))

    def forward(self, c5: Tensor) -> Tensor:
        """(B, rows, columns) logits."""
        return self.layers(c5)[:, 0].float()

    def loss(self, logits: Tensor, targets: Targets) -> Tensor:
        """Lambda times the mean focal loss, a cell being positive when it holds an object's centre."""
        wanted = torch.zeros_like(logits).flatten(1)
        wanted[targets.windows, targets.centre_cells(OAN_CELL, *logits.shape[1:])] = 1
        wanted = wanted.view_as(logits)
        self._record(logits.detach().sigmoid().flatten(1), wanted.amax((1, 2)))
        counted = targets.known_throughout(OAN_CELL).all(1) | (wanted > 0)
        return self.config.weight * (focal(logits, wanted) * counted).mean()

    def threshold(self) -> float:
        """Equation 6: (m + v)^2 / k, from the mean maximum m and mean deviation v of recent maps."""
        maxima, deviations, windows = self.history.sum(0).tolist()
        return ((maxima + deviations) / max(windows, 1)) ** 2 / self.config.k

    def _record(self, maps: Tensor, occupied: Tensor) -> None:
        row = torch.stack([maps.amax(1), maps.std(1), torch.ones_like(occupied)]) * occupied
        self.history[self.iterations % HISTORY] = row.sum(1)
        self.iterations += 1
