"""Training batches, cut on the fly. A batch depends on the seed and its step alone, so resuming is exact."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from skysift.errors import SkysiftError, suggestion
from skysift.nn.grids import KNOWN_STRIDE
from skysift.nn.targets import Targets
from skysift.training.config import Augmentation, DatasetSettings, Schedule
from skysift.training.data.chips import Chip
from skysift.training.data.colour import dark, degrade, hazy, relight, snowy
from skysift.training.data.corpus import Corpus
from skysift.training.data.pasting import overlapping, pasted, patch_side
from skysift.training.data.views import Pose, View, cut_view
from skysift.training.ranks import ALONE, Ranks

COMMON = 0.15
"""Chips with a class that is in a smaller share of chips than this are drawn more often."""
FOCUS, FOCUS_LENGTH = 0.6, 12
"""This share of the views of a chip lie around one of its objects, enlarged to at least that length."""
MOST_PASTED, DECOYS = 4, 0.5
"""The most objects that are pasted into one view, and how often a patch of bare ground is pasted with one.
Without those, the edge of a patch would give an object away."""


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

    @cached_property
    def _spool(self) -> np.ndarray | None:
        """The processes that feed a card keep the scratch file mapped, and share its pages."""
        return np.asarray(np.memmap(self.corpus.spool, np.uint8, "r")) if get_worker_info() else None

    def _angle(self, rng: np.random.Generator) -> float:
        turns = self.augmentation.turns
        if rng.random() < self.augmentation.rotate:
            return rng.uniform(0, math.tau)
        return turns[rng.integers(len(turns))] / 90 * math.pi / 2

    def _mirror(self, rng: np.random.Generator) -> bool:
        return self.augmentation.flip and rng.random() < 0.5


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
        self,
        corpus: Corpus,
        schedule: Schedule,
        augmentation: Augmentation,
        ranks: Ranks = ALONE,
        datasets: Mapping[str, DatasetSettings] | None = None,
    ) -> None:
        super().__init__(corpus, schedule, augmentation, ranks)
        chips, datasets, count = corpus.train, datasets or {}, len(corpus.classes)
        occupied = np.array([chip.occupied for chip in chips])
        holds = np.array([np.isin(range(count), chip.labels[~chip.difficult]) for chip in chips])
        self._rarity = np.sqrt(COMMON / holds[occupied].mean(0).clip(1e-3, COMMON))
        odds = np.array([chip.width * chip.height for chip in chips]) * (holds * self._rarity).max(
            1, initial=1
        )
        for rows, share in ((occupied, 1 - augmentation.empty), (~occupied, augmentation.empty)):
            odds[rows] *= share / max(odds[rows].sum(), 1)
        odds = _shared(odds, [chip.dataset for chip in chips], datasets)
        self._chips, self._empty = _Urn(odds), _Urn(odds * ~occupied)
        self._scales = {name: own.scale for name, own in datasets.items() if own.scale}

        rooted = np.isin(corpus.classes, augmentation.rooted_classes)
        movable = [np.flatnonzero(chip.uncut & ~chip.difficult & ~rooted[chip.labels]) for chip in chips]
        owners = np.repeat(np.arange(len(chips)), list(map(len, movable)))
        self._movable = np.c_[owners, np.concatenate(movable)]
        labels = np.concatenate([chip.labels[rows] for chip, rows in zip(chips, movable, strict=True)])
        # A crowded chip's objects are much alike, so together they count for little more than a lone one.
        usual = odds[owners] / np.bincount(owners)[owners]
        self._usual, self._evenly = _Urn(usual), _Urn(usual / np.bincount(labels, usual)[labels].clip(1e-12))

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
        settings = self.augmentation
        transplant = bool(self._empty) and rng.random() < settings.transplant
        chip = self.corpus.train[(self._empty if transplant else self._chips).draw(rng)]
        view = self._cut(chip, size, rng)
        if not chip.occupied and rng.random() < settings.weather:
            view = view._replace(rgb=snowy(view.rgb, rng))
        if self._usual and (transplant or rng.random() < settings.paste):
            for _ in range(rng.integers(MOST_PASTED) + 1):
                view = self._with_object(view, self._usual if transplant else self._evenly, rng)
        if rng.random() < settings.weather:
            return view._replace(rgb=(hazy if rng.random() < 0.6 else dark)(view.rgb, rng))
        return view._replace(rgb=relight(view.rgb, rng)) if rng.random() < settings.colour else view

    def _cut(self, chip: Chip, size: tuple[int, int], rng: np.random.Generator) -> View:
        extent, focus = np.array([chip.width, chip.height]), None
        least, most = (
            min((0.8 * np.array(size) / extent).max(), 1),
            math.inf,
        )  # So that the chip fills the view.
        if chip.occupied and rng.random() < FOCUS:
            odds = self._rarity[chip.labels] ** 2 * ~chip.difficult / np.bincount(chip.labels)[chip.labels]
            focus = chip.boxes[_Urn(odds).draw(rng)]
            length = max(*focus[2:4], 1)
            least, most = max(least, FOCUS_LENGTH / length), 1.2 * max(size) / length
        angle, scale = self._angle(rng), self._scale(chip, least, most, rng)
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        reach = np.array([[cos, sin], [sin, cos]]) @ size / (2 * scale)
        centre = rng.random(2) * extent if focus is None else focus[:2] + rng.uniform(-0.7, 0.7, 2) * reach
        # Stay mostly on the chip. What hangs over its edge is flat, as the collar of a real scene is.
        border = np.minimum(reach * rng.uniform(0.7, 1), extent / 2)
        pose = Pose(centre.clip(border, extent - border), angle, scale, self._mirror(rng))
        fill = int(rng.choice([0, 0, 255, int(rng.integers(256))]))
        return cut_view(self.corpus.pixels(chip, self._spool), chip, pose, size, self._round, fill)

    def _scale(self, chip: Chip, least: float, most: float, rng: np.random.Generator) -> float:
        """From the chip's range of scales, narrowed to `least` and `most` as far as it allows."""
        allowed = self._scales.get(chip.dataset, self.augmentation.scale)
        low, high = np.log(np.clip([least, max(least, most)], *allowed))
        return math.exp(rng.triangular(low, np.clip(0, low, high), high) if low < high else low)

    def _with_object(self, view: View, objects: _Urn, rng: np.random.Generator) -> View:
        owner, row = self._movable[objects.draw(rng)]
        chip = self.corpus.train[owner]
        box, pixels = chip.boxes[row], self.corpus.pixels(chip, self._spool)
        length = max(*box[2:4], 1)
        scale = self._scale(chip, FOCUS_LENGTH / length, 0.5 * min(view.rgb.shape[:2]) / length, rng)
        pose, side = Pose(box[:2], self._angle(rng), scale, self._mirror(rng)), patch_side(box, scale)
        if side > min(view.rgb.shape[:2]):
            return view
        patch = cut_view(pixels, chip, pose, (side, side), self._round)
        own = (patch.labels == chip.labels[row]) & (abs(patch.boxes[:, :2] - side / 2) < 1.5).all(1)
        if not own.any():
            return view
        outline = patch.boxes[own.argmax()]
        view = pasted(view, patch, outline, rng)
        if rng.random() < DECOYS:
            elsewhere = pose._replace(centre=rng.uniform(0.1, 0.9, 2) * (chip.width, chip.height))
            decoy = cut_view(pixels, chip, elsewhere, (side, side), self._round)
            if not overlapping(decoy.boxes, outline).any():
                view = pasted(view, decoy, outline, rng)
        return view


def _shared(odds: np.ndarray, owners: list[str], datasets: Mapping[str, DatasetSettings]) -> np.ndarray:
    """The chips' `odds`, with each dataset that states its share given that share."""
    for name in datasets:
        if name not in owners:
            raise SkysiftError(f"datasets.{name} is not one of the datasets{suggestion(name, set(owners))}")
    shares = {name: own.share for name, own in datasets.items() if own.share}
    rest, left = ~np.isin(owners, list(shares)), 1 - sum(shares.values())
    if rest.any() and left <= 0:
        raise SkysiftError(f"the datasets' shares leave nothing for {owners[rest.argmax()]}")
    odds = odds + 1e-12
    for rows, share in [(rest, left), *((np.array(owners) == name, share) for name, share in shares.items())]:
        odds[rows] *= share / (odds[rows].sum() or 1)
    return odds


class _Urn:
    """Draws indices in proportion to their odds. It is false if they have none."""

    def __init__(self, odds: np.ndarray) -> None:
        self._edges = np.cumsum(odds)

    def __bool__(self) -> bool:
        return bool(self._edges.any())

    def draw(self, rng: np.random.Generator) -> int:
        return int(np.searchsorted(self._edges, rng.random() * self._edges[-1], side="right"))
