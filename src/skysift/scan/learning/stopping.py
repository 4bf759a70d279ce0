"""The rule that says which ground may be skipped, and the sites that it counts.

Objects come in crowds, so the unit is a site: a small square of ground that holds a box. A full car park then
cannot outweigh objects that stand alone.

After n sites, the next may lie on skipped ground in two ways, and each must have a chance under 1 - RECALL:

- The heads expect some sites there. That number over n + 1 is the first chance.
- It is of a kind that has not been met, which has a chance of 1 / (n + 1), and may lie anywhere. That times
  the skipped share of the ground is the second.
"""

import numpy as np

from skysift.runtime.candidates import Candidates
from skysift.runtime.evidence import Evidence

RECALL = 0.99
FEWEST_SITES = 30
"""With fewer, those chances are themselves too uncertain, and nothing is skipped."""
UNMET_IF_KNOWN = 0.5
"""The scout has met most kinds of its own classes before, so the second chance is this many times as high."""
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


def skippable(chances: np.ndarray, cells: int, evidence: Evidence, known: bool) -> int:
    """How many unscanned cells may be skipped, from the start of their rising `chances`.

    They are among the `cells` of one image, which gets its share, by area, of the loss allowed so far.
    `known` says that the scout was trained on every class sought.
    """
    if evidence.total < FEWEST_SITES:
        return 0
    allowed = (1 - RECALL) * (evidence.total + 1)
    correction = (evidence.observed + 1) / (evidence.expected + 1)
    lost = correction * np.cumsum(chances[: np.searchsorted(chances, UNLIKELY)], dtype=np.float64)
    most = cells * allowed / (UNMET_IF_KNOWN if known else 1)
    return int(min(np.searchsorted(lost, allowed * cells / evidence.cells), most))
