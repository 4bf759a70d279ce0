"""The scout: a tiny network that says, per class, which cells of a scene are worth a look."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from skysift.geometry import contains
from skysift.nn.anchors import grid_points
from skysift.nn.backbone import Backbone
from skysift.nn.config import ScoutConfig
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.nn.layers import conv3x3, set_prior
from skysift.nn.targets import Targets

FAR, FAR_WEIGHT = 4, 12
"""A false alarm further than this many cells from any object costs a region of its own, and counts so much
more. A nearer one lies in a region that is scanned anyway."""
CROWD, OBJECT_WEIGHT = 2, 25
"""One active cell keeps an object, so its best cell counts so much again. Objects within this many cells
of each other share that weight, since they keep each other."""


class Scout(nn.Module):
    def __init__(self, config: ScoutConfig, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(config.backbone, (SCOUT_CELL // SCOUT_SHRINK,), pretrained)
        self.hidden = nn.Sequential(
            conv3x3(self.backbone.channels[0], config.width, light=True),
            nn.BatchNorm2d(config.width),
            nn.ReLU(),
        )
        self.output = nn.Conv2d(config.width, classes, 1)
        set_prior(self.output, 0.01)

    def forward(self, shrunk: Tensor) -> Tensor:
        """(B, H / 2, W / 2, 3) RGB to (B, K, H / 32, W / 32) logits."""
        return self.output(self.features(shrunk)).float()

    def features(self, shrunk: Tensor) -> Tensor:
        """(B, C, H / 32, W / 32): what the logits are a linear function of."""
        return self.hidden(self.backbone(shrunk)[0])

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """Cross-entropy against the objects' footprints, on full-resolution windows, weighted by what an
        error costs a scan.

        Not focal loss: thresholds sit far down the score range, where that stops ranking the easy negatives.
        """
        logits = self(
            functional.avg_pool2d(images.permute(0, 3, 1, 2).float(), SCOUT_SHRINK).permute(0, 2, 3, 1)
        )
        batch, classes, rows, columns = logits.shape
        channels, centres = (
            targets.windows * classes + targets.labels,
            targets.centre_cells(SCOUT_CELL, rows, columns),
        )
        grown = targets.boxes.clone()
        grown[:, 2:4] += SCOUT_CELL / 2
        touched = contains(grown[:, None], grid_points(logits, SCOUT_CELL) + SCOUT_CELL / 2)
        touched = touched.scatter(1, centres[:, None], True)
        footprints = logits.new_zeros(batch * classes, rows * columns).index_add(0, channels, touched.float())
        wanted, known = footprints.view(logits.shape) > 0, targets.known_throughout(SCOUT_CELL)
        busy = wanted.any(1, keepdim=True) | ~known.any(1, keepdim=True)
        far = _around(busy.float(), FAR) == 0
        weights = (wanted | known) * torch.where(far, FAR_WEIGHT, 1.0)
        cells = functional.binary_cross_entropy_with_logits(logits, wanted.float(), weights, reduction="sum")

        slots = targets.windows * rows * columns + centres
        counts = logits.new_zeros(busy.numel()).index_add(0, slots, torch.ones_like(grown[:, 0]))
        crowds = _around(counts.view(busy.shape), CROWD).flatten()[slots]
        best = logits.reshape(footprints.shape)[channels].masked_fill(~touched, -torch.inf).amax(1)
        return (cells + OBJECT_WEIGHT * (functional.softplus(-best) / crowds).sum()) / busy.numel()


def _around(cells: Tensor, reach: int) -> Tensor:
    """The sum over the cells within `reach` of each."""
    return functional.avg_pool2d(cells, 2 * reach + 1, 1, reach, divisor_override=1)
