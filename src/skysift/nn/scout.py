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

CENTRE_WEIGHT = 4
"""How much more a cell counts when it holds a centre, so that a car weighs something beside a stadium."""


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
        return self.output(self.hidden(self.backbone(shrunk)[0])).float()

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """Cross-entropy against the objects' footprints, on full-resolution windows.

        Not focal loss: thresholds sit far down the score range, where that stops ranking the easy negatives.
        """
        logits = self(
            functional.avg_pool2d(images.permute(0, 3, 1, 2).float(), SCOUT_SHRINK).permute(0, 2, 3, 1)
        )
        batch, classes, rows, columns = logits.shape
        channels = targets.windows * classes + targets.labels
        grown = targets.boxes.clone()
        grown[:, 2:4] += SCOUT_CELL / 2
        touched = contains(grown[:, None], grid_points(logits, SCOUT_CELL) + SCOUT_CELL / 2)
        footprints = logits.new_zeros(batch * classes, rows * columns).index_add(0, channels, touched.float())
        centres = torch.zeros_like(footprints)
        centres[channels, targets.centre_cells(SCOUT_CELL, rows, columns)] = 1
        wanted, centres = (footprints + centres > 0).view(logits.shape), centres.view(logits.shape)
        weights = (wanted | targets.known_throughout(SCOUT_CELL)) + (CENTRE_WEIGHT - 1) * centres
        return classes * functional.binary_cross_entropy_with_logits(logits, wanted.float(), weights)
