"""Chips drawn from unlabelled images of any size, with a model's own detections for labels."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from skysift.evaluation.gating import CONFIDENT
from skysift.geometry import contains
from skysift.imagery import Raster, open_raster
from skysift.runtime.candidates import NOTHING
from skysift.runtime.model import Model
from skysift.scan.resolution import choose_sizing
from skysift.scan.windows import TILE, Window
from skysift.training.data.chips import Chip
from skysift.training.data.corpus import Corpus

FEWEST_PIXELS, MOST_PIXELS = 12e6, 400e6
"""What the sample holds, however slow or fast the detector is."""
MOST_IMAGES = 4000
FEWEST_CHIPS, SMALLEST_CHIP = 40, 256
"""Chips are made smaller, down to this side, until there are enough to hold some back."""
DOUBT = 0.6
"""A box from this share of the default score up to that score is neither object nor background."""
CHUNK = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class PseudoLabelled(Chip):
    """A chip whose labels are a model's boxes."""

    sure: np.ndarray
    """(N,) which are confident, or lie on a labelled object. The rest hold most of its false alarms."""


@dataclass(frozen=True)
class Images:
    """Images, and how to open them."""

    sources: Sequence[Path | str]
    bands: Sequence[int] | None = None
    gsd: float | None = None

    @contextmanager
    def view(self, k: int, model: Model) -> Iterator[Raster]:
        """One image at the size that a scan would give it."""
        with open_raster(self.sources[k], bands=self.bands, gsd=self.gsd) as raster:
            yield choose_sizing(raster, model.manifest).view(raster, 1)


def affordable_pixels(model: Model, seconds: float) -> float:
    """How many pixels the detector can be run on in that time."""
    width, height = model.tile or (TILE // 2, TILE // 2)
    probe = [np.zeros((height, width, 3), np.uint8)] * model.engine.workers
    model.detect(probe[:1], 1)  # A first call sets things up.
    started = time.perf_counter()
    model.detect(probe, 1)
    pace = len(probe) * width * height / (time.perf_counter() - started)
    return max(pace * seconds, FEWEST_PIXELS)


def pseudo_label(images: Images, model: Model, corpus: Corpus, pixels: float) -> list[Chip]:
    """A seeded, even sample of about that many `pixels`, added to the corpus's spool and labelled by `model`.

    The chips of one image have one name.
    """
    chips = (spooled(corpus, name, rgb) for name, rgb in _sample(images, model, pixels))
    return self_labelled(chips, model, corpus)


def spooled(corpus: Corpus, name: str, rgb: np.ndarray) -> Chip:
    """A chip without objects, whose pixels are added to the corpus's spool."""
    with corpus.spool.open("ab") as file:
        offset = file.tell()
        file.write(np.ascontiguousarray(rgb).data)
    objects = NOTHING.boxes, NOTHING.labels, np.zeros(0, bool)
    labelled = np.ones(len(corpus.classes), bool)
    return Chip(name, rgb.shape[1], rgb.shape[0], *objects, labelled, None, None, offset)


def self_labelled(chips: Iterable[Chip], model: Model, corpus: Corpus, vetted: bool = False) -> list[Chip]:
    """The chips with the model's boxes for labels. When `vetted`, a box on no labelled object is doubtful."""
    least, stream = model.manifest.thresholds.min_score, iter(chips)
    labelled: list[Chip] = []
    while chunk := list(islice(stream, CHUNK)):
        verdicts = model.detect([np.asarray(corpus.pixels(chip)) for chip in chunk], DOUBT * least)
        for chip, verdict in zip(chunk, verdicts, strict=True):
            found = model.settled(verdict.found if verdict else NOTHING, DOUBT * least)
            doubtful = found.scores < least
            if vetted:
                on = contains(chip.boxes[:, None], found.boxes[:, :2]) & (
                    chip.labels[:, None] == found.labels
                )
                doubtful |= ~on.any(0)
            sure = ~doubtful & (vetted | (found.scores >= CONFIDENT))
            seen = PseudoLabelled(**vars(chip), sure=sure)
            labelled.append(replace(seen, boxes=found.boxes, labels=found.labels, difficult=doubtful))
    return labelled


def findable(chips: Sequence[Chip], model: Model, corpus: Corpus) -> list[Chip]:
    """Labelled chips in which what the model overlooks counts for nothing, as no gate can lose that."""
    return [
        replace(chip, difficult=chip.difficult | ~contains(chip.boxes[:, None], seen.boxes[:, :2]).any(1))
        for chip, seen in zip(chips, self_labelled(chips, model, corpus), strict=True)
    ]


def _sample(images: Images, model: Model, pixels: float) -> Iterator[tuple[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(images.sources))[:MOST_IMAGES]).tolist()
    sizes = np.array([_size(images, k, model) for k in chosen])
    side = np.array(model.tile or (TILE, TILE))
    while side.min() >= 2 * SMALLEST_CHIP and (
        min((-(-sizes // side)).prod(1).sum(), pixels / side.prod()) < FEWEST_CHIPS
    ):
        side //= 2
    grids = -(-sizes // side)
    ends = grids.prod(1).cumsum()
    count = min(int(ends[-1] * pixels / sizes.prod(1).sum()) + 1, ends[-1])
    draws = np.sort(rng.choice(ends[-1], count, replace=False)).tolist()
    for row, own in groupby(draws, lambda draw: int(np.searchsorted(ends, draw, side="right"))):
        with images.view(chosen[row], model) as view:
            for draw in own:
                cell = np.array(divmod(draw - ends[row] + grids[row].prod(), grids[row, 0])[::-1])
                window = Window(*(np.array([cell, cell + 1]) * sizes[row] // grids[row]).ravel().tolist())
                seen = view.read(*window)
                if seen.valid is None or seen.valid.any():
                    yield str(chosen[row]), seen.rgb


def _size(images: Images, k: int, model: Model) -> tuple[int, int]:
    with images.view(k, model) as view:
        return view.width, view.height
