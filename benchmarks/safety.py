"""What a gated scan lost, against the ungated one: the figures that stand beside every speed."""

from collections.abc import Sequence

import numpy as np

from benchmarks.scenes import Benchmark, sought
from skysift.datasets.labels import Dataset, LabelledImage
from skysift.detections import Detections
from skysift.evaluation.gating import Share, found, kept, precision_recall

COLUMNS = ("Lost on skipped ground", "Recall less ungated", "Kept", "Lone kept")


def figures(
    scene: Benchmark, labels: Dataset, ungated: Sequence[Detections], gated: Sequence[Detections]
) -> list[str]:
    """The cells of `COLUMNS`. Both runs are in the order of the labelled images, and `gated` has reports."""
    labels, by = sought(labels, scene.classes), scene.match
    share = kept(labels, ungated, gated, by)
    skipped = sum(_skipped(*each, by) for each in zip(labels.images, ungated, gated, strict=True))
    before, after = (precision_recall(labels, run, by)[1].value or 0 for run in (ungated, gated))
    return [
        f"{skipped / max(share.pooled.total, 1):.2%}",
        f"{100 * (after - before):+.2f} points",
        _share(share.pooled),
        _share(share.lone),
    ]


def _skipped(image: LabelledImage, ungated: Detections, gated: Detections, by: str) -> int:
    """The objects that only the ungated run found, and that no window of the gated run held whole."""
    corners = image.corners[found(image, ungated, by) & ~found(image, gated, by) & ~image.difficult]
    corners = corners.clip(0, (gated.scene.width, gated.scene.height))[:, None]
    windows = gated.report.windows[:, None]
    held = ((corners >= windows[..., :2]) & (corners <= windows[..., 2:])).all((2, 3))
    return int(np.sum(~held.any(1)))


def _share(share: Share) -> str:
    return f"{share.value:.2%} of {share.total:,}" if share.total else "none"
