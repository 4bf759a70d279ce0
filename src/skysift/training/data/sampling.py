"""Training batches, cut on the fly. A batch depends on the seed and its step alone, so resuming is exact."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from skysift.errors import SkysiftError
from skysift.nn.targets import KNOWN_STRIDE, Targets
from skysift.training.config import Augmentation, Schedule
from skysift.training.data.chips import Chip
from skysift.training.data.colour import degrade, relight
from skysift.training.data.corpus import Corpus
from skysift.training.data.views import Pose, View, cut_view, transplanted
from skysift.training.ranks import ALONE, Ranks

COMMON = 0.15
"""Chips with a class that is in a smaller share of chips than this are drawn more often."""


class Sampler(Dataset[tuple[torch.Tensor, Targets]], ABC):
    """Indexed by a step, from 0, it gives this process's share of that step's batch."""

    def __init__(self, corpus: Corpus, schedule: Schedule, augmentation: Augmentation, ranks: Ranks) -> None:
        self.corpus, self.schedule, self.augmentation, self.ranks = corpus, schedule, augmentation, ranks
        self._round = np.isin(corpus.classes, augmentation.round_classes)

    @property
    @abstractmethod
    def epoch(self) -> float:
        """How many steps an epoch takes."""

    @property
    def steps(self) -> int:
        """How many steps the schedule asks for."""
        return self.schedule.steps or max(math.ceil(round(self.schedule.epochs * self.epoch, 9)), 1)

    def _angle(self, rng: np.random.Generator) -> float:
        turns = self.augmentation.turns
        if rng.random() < self.augmentation.rotate:
            return rng.uniform(0, math.tau)
        return turns[rng.integers(len(turns))] / 90 * math.pi / 2


def check_shareable(schedule: Schedule, ranks: Ranks) -> None:
    if (least := _count(schedule, max(schedule.windows))) < ranks.size:
        raise SkysiftError(f"{ranks.size} processes cannot share a batch of {least}; raise --batch")


def _count(schedule: Schedule, side: int) -> int:
    """The windows of that side in one step, in all processes together."""
    return max(round(schedule.batch * (schedule.windows[0] / side) ** 2), 1)


def joined(parts: Sequence[tuple[int, int, View]], size: tuple[int, int]) -> View:
    """One view of (width, height) `size`, from views and their x and y. What none covers is black."""
    width, height = size
    rgb = np.zeros((height, width, 3), np.uint8)
    known = np.ones((len(parts[0][2].known), height // KNOWN_STRIDE, width // KNOWN_STRIDE), bool)
    for x, y, view in parts:
        rgb[y : y + view.rgb.shape[0], x : x + view.rgb.shape[1]] = view.rgb
        top, left, (_, rows, columns) = y // KNOWN_STRIDE, x // KNOWN_STRIDE, view.known.shape
        known[:, top : top + rows, left : left + columns] = view.known
    boxes = np.concatenate([view.boxes + np.array([x, y, 0, 0, 0]) for x, y, view in parts])
    return View(rgb, boxes, np.concatenate([view.labels for *_, view in parts]), known)


def collated(views: Sequence[View]) -> tuple[torch.Tensor, Targets]:
    """A batch of views of one size."""
    rgb, boxes, labels, known = zip(*views, strict=True)
    owners = np.repeat(np.arange(len(views)), list(map(len, labels)))
    fields = np.concatenate(boxes, dtype=np.float32), np.concatenate(labels), owners, np.stack(known)
    return torch.from_numpy(np.stack(rgb)), Targets(*map(torch.from_numpy, fields))


class RandomWindows(Sampler):
    """Windows from anywhere on the chips, at any scale, and in mosaics."""

    def __init__(
        self, corpus: Corpus, schedule: Schedule, augmentation: Augmentation, ranks: Ranks = ALONE
    ) -> None:
        super().__init__(corpus, schedule, augmentation, ranks)
        occupied = [chip for chip in corpus.train if chip.occupied]
        holds = np.array([np.isin(range(len(corpus.classes)), p.labels[~p.difficult]) for p in occupied])
        self._rarity = np.sqrt(COMMON / holds.mean(0).clip(1e-3, COMMON))
        self._occupied = _Urn(occupied, (holds * self._rarity).max(1))
        self._empty = _Urn([chip for chip in corpus.train if not chip.occupied], 1)

    @property
    def epoch(self) -> float:
        """It shows as many pixels as the chips have."""
        pixels = sum(chip.width * chip.height for chip in self.corpus.train)
        return pixels / (self.schedule.batch * self.schedule.windows[0] ** 2)

    def __getitem__(self, step: int) -> tuple[torch.Tensor, Targets]:
        rng, sides = np.random.default_rng([self.schedule.seed, step, self.ranks.rank]), self.schedule.windows
        side = sides[step % len(sides)]
        return collated([self._window(side, rng) for _ in self.ranks.share(_count(self.schedule, side))])

    def _window(self, side: int, rng: np.random.Generator) -> View:
        parts = [(x0, y0, self._view((x1 - x0, y1 - y0), rng)) for x0, y0, x1, y1 in self._parts(side, rng)]
        view = joined(parts, (side, side))
        return view._replace(rgb=degrade(view.rgb, rng)) if rng.random() < self.augmentation.colour else view

    def _parts(self, side: int, rng: np.random.Generator) -> Iterator[tuple[int, int, int, int]]:
        """The rectangles of a mosaic: columns of random widths, each cut at random heights."""

        def spans() -> Iterator[tuple[int, int]]:
            start = 0
            while start < side:
                end = start + KNOWN_STRIDE * int(rng.integers(20, 100)) if self.augmentation.mosaic else side
                end = side if end > side - 96 else end
                yield start, end
                start = end

        for x0, x1 in spans():
            for y0, y1 in spans():
                yield x0, y0, x1, y1

    def _view(self, size: tuple[int, int], rng: np.random.Generator) -> View:
        settings, has_empty = self.augmentation, bool(self._empty.chips)
        urn = self._empty if has_empty and rng.random() < settings.empty else self._occupied
        view = self._cut(urn.draw(rng), size, rng)
        if has_empty and len(view.boxes) and rng.random() < settings.transplant:
            view = transplanted(view, self._cut(self._empty.draw(rng), size, rng), rng)
        return view._replace(rgb=relight(view.rgb, rng)) if rng.random() < settings.colour else view

    def _cut(self, chip: Chip, size: tuple[int, int], rng: np.random.Generator) -> View:
        settings = self.augmentation
        angle = self._angle(rng)
        low, high = np.log(settings.scale)
        scale = math.exp(rng.triangular(low, np.clip(0, low, high), high) if low < high else low)
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        reach = np.array([[cos, sin], [sin, cos]]) @ size / (2 * scale)
        extent = np.array([chip.width, chip.height])
        centre = rng.random(2) * extent
        if chip.occupied and rng.random() < 0.6:
            odds = self._rarity[chip.labels] ** 4 * ~chip.difficult
            centre = (
                chip.boxes[rng.choice(len(odds), p=odds / odds.sum()), :2] + rng.uniform(-0.7, 0.7, 2) * reach
            )
        # Stay mostly on the chip. What hangs over its edge is flat, as the collar of a real scene is.
        border = np.minimum(reach * rng.uniform(0.7, 1), extent / 2)
        pose = Pose(centre.clip(border, extent - border), angle, scale, settings.flip and rng.random() < 0.5)
        fill = int(rng.choice([0, 0, 255, int(rng.integers(256))]))
        return cut_view(self.corpus.pixels(chip), chip, pose, size, self._round, fill)


class _Urn:
    """Draws chips in proportion to their area times a weight."""

    def __init__(self, chips: list[Chip], weights: np.ndarray | float) -> None:
        self.chips = chips
        self._edges = np.cumsum(np.array([chip.width * chip.height for chip in chips], float) * weights)

    def draw(self, rng: np.random.Generator) -> Chip:
        return self.chips[int(np.searchsorted(self._edges, rng.random() * self._edges[-1]))]
