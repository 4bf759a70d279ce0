import math

import numpy as np
import pytest

import skysift
from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.imagery import open_raster
from skysift.runtime.candidates import Candidates
from skysift.runtime.model import Model
from skysift.scan.false_alarms import expected_rate, measure_rate, poisson_bound
from skysift.scan.inference import WindowResult
from skysift.scan.pipeline import Scanner
from skysift.scan.skipped import SAMPLE_SIDE
from skysift.scan.stitch import stitch
from skysift.scan.windows import Window
from tests.scan.paint import PaintEngine, paint, paint_model
from tests.scan.test_gates import SPARSE, scattered


class Scoring(PaintEngine):
    """Gives every box the same score."""

    def __init__(self, score):
        super().__init__()
        self.score = score

    def head(self, maps, min_score):
        boxes, scores, *rest = super().head(maps, min_score)
        return [boxes, np.full_like(scores, self.score), *rest]


def scoring(score, **thresholds):
    manifest = paint_model().manifest
    limits = manifest.thresholds.model_copy(update=thresholds)
    return Model(manifest.model_copy(update={"thresholds": limits}), Scoring(score))


@pytest.mark.parametrize("visibility", [0.5, 0.02])
def test_the_audit_recovers_from_thresholds_that_are_too_high(visibility):
    boxes = scattered(36, 4096)
    found = skysift.detect(paint(4096, 4096, boxes, visibility=visibility), model=paint_model(threshold=0.9))
    assert len(found) == len(boxes)
    assert found.report.audit.lowered > 0 and found.report.scanned < 0.4


def test_the_audit_falls_back_to_the_whole_scene_when_the_scout_is_blind():
    boxes = scattered(400, 3000)
    found = skysift.detect(paint(3000, 3000, boxes, visibility=0), model=paint_model())
    assert len(found) == len(boxes) and found.report.scanned == 1


def test_a_crowd_does_not_hide_a_loss_from_the_audit():
    crowd = [(x, y, 12, 6, 0) for x in range(20, 1000, 20) for y in range(20, 1000, 20)]
    faint = scattered(49, 2000) + np.array([2000, 0, 0, 0, 0])
    image = paint(4096, 2048, faint, visibility=0.05, canvas=paint(4096, 2048, crowd))
    assert len(skysift.detect(image, model=paint_model())) == len(crowd) + len(faint)


@pytest.mark.parametrize("scale", [1, 0.5, 0.25])
def test_a_blind_scout_is_noticed_however_low_the_detector_scores(scale):
    boxes, model = scattered(100, 4096), scoring(0.54 * scale, min_score=0.5 * scale)
    found = skysift.detect(paint(4096, 4096, boxes, visibility=0), model=model)
    assert len(found) == len(boxes) and found.columns["audit"].all()


@pytest.mark.parametrize(("rate", "widened"), [(8, False), (0.1, True)])
def test_boxes_as_common_as_the_models_false_alarms_are_no_loss(rate, widened):
    image = paint(4096, 4096, scattered(64, 4096), visibility=0)
    found = skysift.detect(image, model=scoring(0.5, min_score=0.5, false_alarms=rate))
    assert found.report.audit.missed > 1 and bool(found.report.audit.lowered) == widened


@pytest.mark.parametrize(("score", "widened"), [(0.3, False), (0.6, True)])
def test_hints_are_reported_and_are_no_loss(score, widened):
    scanner = Scanner(scoring(score, min_score=0.5, false_alarms=0.01), min_score=0.1, hints_below=0.5)
    with open_raster(paint(4096, 4096, scattered(100, 4096), visibility=0)) as raster:
        found = scanner.scan(raster)
    assert len(found) and bool(found.report.audit.lowered) == widened


def test_a_cluster_of_boxes_counts_once():
    orchard = [(x, y, 8, 6, 0) for x in range(3000, 3080, 16) for y in range(3000, 3080, 16)]
    image = paint(4096, 4096, orchard, visibility=0.05, canvas=paint(4096, 4096, SPARSE[:2]))
    audit = skysift.detect(image, model=paint_model()).report.audit
    assert audit.missed == len(orchard) and audit.lowered == 0


def test_a_single_hit_joins_the_result_and_lowers_nothing():
    image = paint(
        4096, 4096, [(3000, 3000, 30, 12, 0)], visibility=0.05, canvas=paint(4096, 4096, SPARSE[:2])
    )
    found = skysift.detect(image, model=paint_model())
    assert (len(found), found.report.audit.missed, found.report.audit.lowered) == (3, 1, 0)
    assert found[found.columns["audit"]].boxes[:, :2].round().tolist() == [[3000, 3000]]


@pytest.mark.parametrize("confidence", [0.8, 0.999])
@pytest.mark.parametrize("count", [5, 20, 100])
def test_the_bound_is_a_mean_that_seldom_gives_so_many(count, confidence):
    mean = float(poisson_bound(np.array(count), confidence))
    fewer = sum(math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(count))
    assert 1 - fewer == pytest.approx(1 - confidence, rel=0.3)


def test_a_measured_rate_covers_the_boxes_that_it_was_measured_on():
    def empty_image(scores):
        count = len(scores)
        return Detections(
            np.zeros((count, 5)), np.array(scores), np.zeros(count, int), ("a",), Scene("", 1000, 500)
        )

    assert measure_rate([], 0.5) is None and measure_rate([empty_image([])], 0.5) > 0
    rate = measure_rate([empty_image([0.1] * 999 + [0.3] * 400)] * 2, 0.5)
    limits = paint_model().manifest.thresholds.model_copy(update={"min_score": 0.5, "false_alarms": rate})
    assert 800 < expected_rate(np.array([0.25]), limits)[0] < 2000


def test_boxes_that_only_a_samples_edge_gives_are_no_loss():
    class Edgy(PaintEngine):
        def head(self, maps, min_score):
            sample = maps[0].shape[1:3] == (SAMPLE_SIDE, SAMPLE_SIDE) and not maps[0].any()
            return super().head(
                [paint(224, 224, [(20, 100, 40, 20, 0)])[None]] if sample else maps, min_score
            )

    found = skysift.detect(paint(4096, 4096, SPARSE[:2]), model=Model(paint_model().manifest, Edgy()))
    assert (len(found), found.report.audit.missed, found.report.audit.lowered) == (2, 0, 0)


def test_a_hint_at_a_seam_gets_no_second_look():
    piece = Candidates(np.array([[490, 100, 20, 10, 0]], np.float32), np.array([0.3]), np.array([0]))
    results, asked = [WindowResult(Window(0, 0, 500, 500), piece)], []
    for least in (0.5, 0.2):
        stitch(
            results, Window(0, 0, 900, 900), lambda requests: asked.extend(requests) or [], (900, 900), least
        )
        assert len(asked) == (least < 0.3)
