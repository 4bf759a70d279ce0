import numpy as np
import pytest
import shapely

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.objects.estimating import FEWEST, Population, Sample, draw_sample, estimate


def detections(centres, scores=0.9, size=(5120, 5120)):
    centres = np.reshape(centres, (-1, 2))
    boxes = np.c_[centres, np.tile([12, 6, 0], (len(centres), 1))]
    scores = np.broadcast_to(scores, len(boxes)).copy()
    return Detections(boxes, scores, np.zeros(len(boxes), int), ("car",), Scene("scene", *size))


def counts_of(sample, centres):
    bounds = np.array([[cell.x0, cell.y0, cell.x1, cell.y1] for cell in sample.cells])[:, None]
    return ((bounds[..., :2] <= centres) & (centres < bounds[..., 2:])).all(2).sum(1).tolist()


@pytest.fixture(scope="module")
def town():
    """Crowds of objects, of which the detector misses a share that varies by crowd, and some false alarms."""
    rng = np.random.default_rng(0)
    crowds = np.repeat(np.arange(60), rng.geometric(0.04, 60))
    centres = (rng.uniform(200, 4900, (60, 2))[crowds] + rng.normal(0, 50, (len(crowds), 2))).clip(1, 5119)
    seen = rng.random(len(crowds)) < rng.uniform(0.4, 1, 60)[crowds]
    return centres, detections(np.r_[centres[seen], rng.uniform(0, 5120, (60, 2))])


def test_the_interval_holds_the_truth_19_times_in_20_and_narrows(town):
    centres, found = town
    population, results = Population([found], 0.5), []
    for seed in range(300):
        sample = population.draw(seed, 60)
        counts = counts_of(sample, centres)
        results.append([(e.total, e.low, e.high) for e in (estimate(sample, counts[:n]) for n in (25, 60))])
    totals, lows, highs = np.transpose(results)
    assert len(found) < 0.8 * len(centres)
    assert totals.mean(1) == pytest.approx(len(centres), rel=0.015)
    assert ((lows <= len(centres)) & (len(centres) <= highs)).mean(1) == pytest.approx(0.95, abs=0.035)
    assert np.median(highs[1] - lows[1]) < 0.65 * np.median(highs[0] - lows[0])


def test_every_cell_is_listed_once_and_all_of_them_give_the_exact_count(town):
    centres, found = town
    sample = Sample.model_validate_json(draw_sample([found], 0.5, 1).model_dump_json())
    assert len({(cell.x0, cell.y0) for cell in sample.cells}) == len(sample.cells) == 400
    assert sum(cell.detected for cell in sample.cells) == sample.detected == len(found)
    assert np.mean([cell.detected > 0 for cell in sample.cells[:20]]) > 0.7
    assert (
        estimate(sample, counts_of(sample, centres)).sentence("cars") == f"{len(centres):,} cars, all counted"
    )


def test_too_few_cells_give_no_estimate_unless_they_are_all(town):
    early = estimate(draw_sample([town[1]], 0.5, 0), [3] * (FEWEST - 2))
    assert (early.total, early.needed) == (None, 2) and "2 more cells" in early.sentence()
    small = draw_sample([detections([5, 5], size=(600, 200))], 0.5, 0)
    assert estimate(small, [1]).needed == 1 and estimate(small, [1, 3]).total == 4
    with pytest.raises(SkysiftError, match="up to 2 cells"):
        estimate(small, [1, 1, 1])


def test_a_sample_without_errors_or_objects_still_leaves_doubt():
    sample = draw_sample([detections([])], 0.5, 0)
    nothing = estimate(sample, [0] * 20)
    assert nothing.total == nothing.low == 0 < nothing.high
    centres = np.repeat(np.indices((20, 20)).reshape(2, -1).T * 256 + 100, 3, 0)
    perfect = estimate(draw_sample([detections(centres)], 0.5, 0), [3] * 50)
    assert perfect.low < 1180 < perfect.total < 1220 < perfect.high


def test_only_the_areas_of_several_images_are_counted():
    found = [detections([[100, 100], [500, 100]], size=(768, 256))] * 3
    sample = draw_sample(found, 0.5, 0, [shapely.box(0, 0, 300, 256), shapely.Polygon(), None])
    cells = {(cell.image, cell.x0): cell for cell in sample.cells}
    assert sorted(cells) == [(0, 0), (0, 256), (2, 0), (2, 256), (2, 512)] and sample.detected == 3
    assert cells[0, 0].outline is None
    assert shapely.Polygon(cells[0, 256].outline[0]).equals(shapely.box(256, 0, 300, 256))
    with pytest.raises(SkysiftError, match="no ground"):
        draw_sample(found[:1], 0.5, 0, [shapely.Polygon()])
