"""The papers' batches: a fixed grid of tiles, or whole images, each shown once an epoch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import torch

from skysift.errors import SkysiftError
from skysift.geometry import hulls, intersection
from skysift.geometry.tiling import window_starts
from skysift.nn.grids import OAN_CELL
from skysift.nn.targets import Targets
from skysift.training.config import Augmentation, Schedule, Tiling
from skysift.training.data.chips import Chip
from skysift.training.data.colour import degrade, relight
from skysift.training.data.corpus import Corpus
from skysift.training.data.sampling import Sampler, collated, joined
from skysift.training.data.views import Pose, View, cut_view
from skysift.training.ranks import ALONE, Ranks

PADDING = (124, 116, 104)
"""The mean colour, which is 0 to the network."""
MIN_SIDE = 2
"""An object whose upright box has a shorter side than this is left out."""


class FixedTile(NamedTuple):
    chip: Chip
    x: int
    y: int
    width: int
    height: int
    """In the chip's pixels. A tile may hang over the right and the bottom."""
    scale: float
    rows: np.ndarray
    """The chip's objects that it keeps."""


def grid(chip: Chip, size: int, tiling: Tiling) -> Iterator[FixedTile]:
    """The tiles of `chip` that keep an object. At a rate of 2 they are half as wide, and are enlarged."""
    boxes, bounds = chip.boxes, hulls(chip.boxes)
    for rate in dict.fromkeys(tiling.rates):
        side, overlap = int(size / rate), int(tiling.overlap / rate)
        large = (bounds[:, 2:] - bounds[:, :2]).min(1) * size / side >= MIN_SIDE
        for x, y in product(*(window_starts(length, side, overlap) for length in (chip.width, chip.height))):
            rows = np.flatnonzero(
                large & ((bounds[:, :2] < (x + side, y + side)) & (bounds[:, 2:] > (x, y))).all(1)
            )
            window = np.broadcast_to([x + side / 2, y + side / 2, side, side, 0], (len(rows), 5))
            areas = boxes[rows, 2] * boxes[rows, 3]
            rows = rows[(areas > 0) & (intersection(window, boxes[rows]) >= (tiling.keep - 1e-6) * areas)]
            if not chip.difficult[rows].all():
                yield FixedTile(chip, x, y, side, side, size / side, rows)


def whole(chip: Chip) -> Iterator[FixedTile]:
    """`chip` as one tile of whole cells, if it holds an object."""
    rows = np.flatnonzero(chip.boxes[:, 2:4].min(1) > 0)
    if not chip.difficult[rows].all():
        width, height = (-(-side // OAN_CELL) * OAN_CELL for side in (chip.width, chip.height))
        yield FixedTile(chip, 0, 0, width, height, 1, rows)


class FixedTiles(Sampler):
    """A step's batch is the same however many processes share it."""

    def __init__(
        self,
        corpus: Corpus,
        schedule: Schedule,
        augmentation: Augmentation,
        tiling: Tiling,
        ranks: Ranks = ALONE,
    ) -> None:
        super().__init__(corpus, schedule, augmentation, ranks)
        size = schedule.windows[0]
        cuts = (grid(chip, size, tiling) if tiling.mode == "grid" else whole(chip) for chip in corpus.train)
        self.tiles = [tile for cut in cuts for tile in cut]
        if not self.tiles:
            raise SkysiftError(f"no tile holds {tiling.keep:.0%} of an object; use larger schedule.windows")

    @property
    def epoch(self) -> float:
        """It shows every tile. Its last batch is filled up with the tiles of its first."""
        return math.ceil(len(self.tiles) / self.schedule.batch)

    def __getitem__(self, step: int) -> tuple[torch.Tensor, Targets]:
        seed, batch, (epoch, turn) = self.schedule.seed, self.schedule.batch, divmod(step, int(self.epoch))
        order = _order(seed, epoch, len(self.tiles))
        views = [
            self._view(
                self.tiles[order[(turn * batch + k) % len(order)]], np.random.default_rng([seed, step, k, 1])
            )
            for k in self.ranks.share(batch)
        ]
        height, width = np.max([view.rgb.shape[:2] for view in views], 0)
        return collated([joined([(0, 0, view)], (width, height)) for view in views])

    def _view(self, tile: FixedTile, rng: np.random.Generator) -> View:
        chip, x, y, width, height, scale, rows = tile
        rgb = np.full((height, width, 3), PADDING, np.uint8)
        seen = self.corpus.pixels(chip)[y : y + height, x : x + width]
        rgb[: seen.shape[0], : seen.shape[1]] = seen
        size = round(width * scale), round(height * scale)
        kept = replace(
            chip,
            boxes=(chip.boxes[rows] - (x, y, 0, 0, 0)) * (scale, scale, scale, scale, 1),
            labels=chip.labels[rows],
            difficult=chip.difficult[rows],
            area=chip.area and tuple((ring - (x, y)) * scale for ring in chip.area),
        )
        pose = Pose(np.array(size) / 2, self._angle(rng), 1, self._mirror(rng))
        view = cut_view(cv2.resize(rgb, size), kept, pose, size, self._round, uncut=True)
        if rng.random() < self.augmentation.colour:
            return view._replace(rgb=degrade(relight(view.rgb, rng), rng))
        return view


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
