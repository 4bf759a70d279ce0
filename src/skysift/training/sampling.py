"""Training batches, cut on the fly. A batch depends on the seed and its step alone, so resuming is exact."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import Dataset

from skysift.nn.targets import KNOWN_STRIDE, Targets
from skysift.training.colour import degrade, relight
from skysift.training.config import Augmentation, Schedule
from skysift.training.corpus import Corpus, Plot
from skysift.training.views import Pose, View, cut_view, transplanted

COMMON = 0.15
"""Plots with a class that is in a smaller share of plots than this are drawn more often."""


class Batches(Dataset[tuple[torch.Tensor, Targets]]):
    def __init__(self, corpus: Corpus, schedule: Schedule, augmentation: Augmentation) -> None:
        self.corpus, self.schedule, self.augmentation = corpus, schedule, augmentation
        self._round = np.isin(corpus.classes, augmentation.round_classes)
        occupied = [plot for plot in corpus.train if plot.occupied]
        holds = np.array([np.isin(range(len(corpus.classes)), p.labels[~p.difficult]) for p in occupied])
        self._rarity = np.sqrt(COMMON / holds.mean(0).clip(1e-3, COMMON))
        self._occupied = _Urn(occupied, (holds * self._rarity).max(1))
        self._empty = _Urn([plot for plot in corpus.train if not plot.occupied], 1)

    def __getitem__(self, step: int) -> tuple[torch.Tensor, Targets]:
        rng, sides = np.random.default_rng([self.schedule.seed, step]), self.schedule.windows
        side = sides[step % len(sides)]
        count = max(round(self.schedule.batch * (sides[0] / side) ** 2), 1)
        images = np.empty((count, side, side, 3), np.uint8)
        known = np.empty((count, len(self._round), side // KNOWN_STRIDE, side // KNOWN_STRIDE), bool)
        boxes, labels, windows = [], [], []
        for k in range(count):
            for x0, y0, x1, y1 in self._parts(side, rng):
                view = self._view((x1 - x0, y1 - y0), rng)
                images[k, y0:y1, x0:x1] = view.rgb
                left, top, right, bottom = (v // KNOWN_STRIDE for v in (x0, y0, x1, y1))
                known[k, :, top:bottom, left:right] = view.known
                boxes.append(view.boxes + np.array([x0, y0, 0, 0, 0]))
                labels.append(view.labels)
                windows.append(np.full(len(view.labels), k))
            if rng.random() < self.augmentation.colour:
                images[k] = degrade(images[k], rng)
        fields = (
            np.concatenate(boxes, dtype=np.float32),
            np.concatenate(labels),
            np.concatenate(windows),
            known,
        )
        return torch.from_numpy(images), Targets(*map(torch.from_numpy, fields))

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
        settings, has_empty = self.augmentation, bool(self._empty.plots)
        urn = self._empty if has_empty and rng.random() < settings.empty else self._occupied
        view = self._cut(urn.draw(rng), size, rng)
        if has_empty and len(view.boxes) and rng.random() < settings.transplant:
            view = transplanted(view, self._cut(self._empty.draw(rng), size, rng), rng)
        return view._replace(rgb=relight(view.rgb, rng)) if rng.random() < settings.colour else view

    def _cut(self, plot: Plot, size: tuple[int, int], rng: np.random.Generator) -> View:
        settings = self.augmentation
        angle = rng.uniform(0, math.tau) if rng.random() < settings.rotate else rng.integers(4) * math.pi / 2
        low, high = np.log(settings.scale)
        scale = math.exp(rng.triangular(low, np.clip(0, low, high), high) if low < high else low)
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        reach = np.array([[cos, sin], [sin, cos]]) @ size / (2 * scale)
        extent = np.array([plot.width, plot.height])
        centre = rng.random(2) * extent
        if plot.occupied and rng.random() < 0.6:
            odds = self._rarity[plot.labels] ** 4 * ~plot.difficult
            centre = (
                plot.boxes[rng.choice(len(odds), p=odds / odds.sum()), :2] + rng.uniform(-0.7, 0.7, 2) * reach
            )
        # Stay mostly on the plot. What hangs over its edge is flat, as the collar of a real scene is.
        border = np.minimum(reach * rng.uniform(0.7, 1), extent / 2)
        pose = Pose(centre.clip(border, extent - border), angle, scale, settings.flip and rng.random() < 0.5)
        fill = int(rng.choice([0, 0, 255, int(rng.integers(256))]))
        return cut_view(self.corpus.pixels(plot), plot, pose, size, self._round, fill)


class _Urn:
    """Draws plots in proportion to their area times a weight."""

    def __init__(self, plots: list[Plot], weights: np.ndarray | float) -> None:
        self.plots = plots
        self._edges = np.cumsum(np.array([plot.width * plot.height for plot in plots], float) * weights)

    def draw(self, rng: np.random.Generator) -> Plot:
        return self.plots[int(np.searchsorted(self._edges, rng.random() * self._edges[-1]))]
