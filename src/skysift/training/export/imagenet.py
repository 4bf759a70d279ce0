"""Makes the shipped feature graph that has seen nothing but ImageNet, for `--gate imagenet`:

python -m skysift.training.export.imagenet src/skysift/models/imagenet
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skysift.nn.backbone import Backbone
from skysift.nn.config import ScoutConfig
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.runtime.features import GRAPH
from skysift.training.export.graphs import export_features

STRIDE = SCOUT_CELL // SCOUT_SHRINK
SIDE, PICTURES, DISCS = 256, 48, 1500


class Features(nn.Module):
    """What lies around each cell, and how much cells there stand out from their neighbours.

    A linear head cannot work out the second from the first, and it is what tells an object from its ground.
    """

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(ScoutConfig().backbone, (STRIDE // 2, STRIDE), pretrained=True)
        width = sum(self.backbone.channels)
        self.before, self.after = (nn.BatchNorm2d(n, affine=False, momentum=None) for n in (width, 2 * width))

    def forward(self, shrunk: Tensor) -> Tensor:
        fine, coarse = self.backbone(shrunk)
        cells = self.before(torch.cat([functional.max_pool2d(fine, 2), coarse], 1))
        around = _blurred(cells)
        return self.after(torch.cat([around, (_blurred((cells - around).abs()) + 0.05).log()], 1))


def _blurred(cells: Tensor) -> Tensor:
    return functional.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Discs of all sizes on top of each other, which have about the statistics of a photograph."""
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    image[:] = ground = rng.uniform(60, 160) + rng.normal(0, 15, 3)
    contrast, smallest = rng.uniform(5, 50), rng.uniform(1, 6)
    for _ in range(DISCS):
        colour = ground + contrast * (rng.normal() + rng.normal(0, 0.25, 3))
        centre, radius = rng.integers(SIDE, size=2).tolist(), int(min(smallest / rng.random() ** 0.5, SIDE))
        cv2.circle(image, centre, radius, colour.tolist(), -1, cv2.LINE_AA)
    return image


def main(folder: Path) -> None:
    """The features are brought to one scale on drawn pictures, so that no dataset has a part in it."""
    network, rng = Features().train(), np.random.default_rng(0)
    network.backbone.eval()
    with torch.no_grad():
        network(torch.from_numpy(np.stack([_dead_leaves(rng) for _ in range(PICTURES)])))
    export_features(network, folder / GRAPH)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
