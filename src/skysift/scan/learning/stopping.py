"""The rule that says which ground may be skipped, and the sites that it counts.

Objects come in crowds, so the unit is a site: a small square of ground that holds a box. A full car park then
cannot outweigh objects that stand alone.

After n sites, the next lies on skipped ground with a chance of

    (the sites that the heads expect there + the skipped share of the ground) / (n + 1).

The second term stands for a kind of object that has not been met yet, and may lie anywhere. Ground is skipped
only as far as this chance stays under 1 - RECALL. With few sites, that is next to none.
"""

import numpy as np

from skysift.runtime.candidates import Candidates
from skysift.runtime.evidence import Evidence

RECALL = 0.99
SITE = 128
"""A site's side, in pixels."""
CONFIDENT, WEAK = 0.5, 0.1
"""A site with only weaker boxes counts for this much. They hold most of a detector's false alarms, which lie
anywhere, and a gate that had to keep them all would skip little."""
UNLIKELY = 1e-3
"""No cell with a higher chance is skipped, however many sites were found elsewhere."""


def site_numbers(found: Candidates) -> np.ndarray:
    return np.asarray(np.unique(found.boxes[:, :2] // SITE @ (1, 2**24), return_inverse=True)[1])


def site_shares(found: Candidates) -> np.ndarray:
    """(N,) each box's share of its site. A site's boxes add up to 1, or to `WEAK`."""
    sites, worth = site_numbers(found), np.where(found.scores >= CONFIDENT, 1, WEAK)
    best = np.zeros(len(found))
    np.maximum.at(best, sites, worth)
    return np.asarray(best[sites] * worth / np.bincount(sites, worth)[sites])


def skippable(chances: np.ndarray, cells: int, evidence: Evidence) -> int:
    """How many unscanned cells may be skipped, from the start of their rising `chances`.

    They are among the `cells` of one image, which gets its share, by area, of the loss allowed so far.
    """
    correction = (evidence.observed + 1) / (evidence.expected + 1)
    unlikely = chances[: np.searchsorted(chances, UNLIKELY)].astype(np.float64)
    lost = np.cumsum(correction * unlikely + 1 / evidence.cells)
    return int(np.searchsorted(lost, (1 - RECALL) * (evidence.total + 1) * cells / evidence.cells))
