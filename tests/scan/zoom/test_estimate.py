import cv2
import numpy as np
import pytest

import skysift
from skysift.geo.resolution import Resolution
from skysift.geo.scene import Scene
from skysift.imagery import describe_raster, open_raster
from skysift.scan.pipeline import Scanner
from skysift.scan.zoom.gauge import Gauge
from tests.scan.paint import paint
from tests.scan.zoom.sized import boxes_at, scan, size, sized_model

PLACES = [(5, 5), (15, 6), (25, 5), (6, 16), (16, 15), (26, 16)]


def car_park(gsd, width=None, height=None):
    return paint(width or round(32 / gsd), height or round(22 / gsd), boxes_at(PLACES, 4, gsd))


@pytest.mark.parametrize("gsd", [0.015, 0.05, 0.125, 0.3])
def test_the_resolution_is_estimated_from_the_objects(gsd):
    found = scan(car_park(gsd))
    assert found.report.resolution[:2] == ("pixels", pytest.approx(gsd, rel=0.15))
    assert len(found) == 6


def test_a_picture_without_objects_is_scanned_at_its_own_size_and_says_so():
    report = scan(paint(600, 400, [])).report
    assert report.resolution == Resolution() and "--gsd" in report.notes[0]


def test_a_model_that_knows_no_metres_is_zoomed_all_the_same():
    found = scan(car_park(0.015), model=sized_model(unit="pixels", gsd=None))
    assert len(found) == 6 and found.report.resolution.gsd is None


def test_a_video_is_estimated_once_and_again_when_it_changes():
    rng, calls = np.random.default_rng(0), []
    views = [cv2.resize(rng.integers(0, 255, (9, 12, 3), np.uint8), (240, 180)) for _ in range(3)]
    answers = iter([0.05, 0.055, 0.2])

    def estimate(raster):
        calls.append(raster)
        return Resolution("pixels", next(answers))

    gauge = Gauge(estimate, lambda raster: True)
    values = [
        gauge.measure(
            Scene("clip", 240, 180, frame=k, time=k / 10), lambda k=k: open_raster(views[k // 20])
        ).gsd
        for k in range(60)
    ]
    assert len(calls) == 3 and values == [0.05] * 40 + [0.2] * 20


def test_the_frames_of_a_video_share_an_estimate(tmp_path):
    writer = cv2.VideoWriter(
        str(path := tmp_path / "clip.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 2, (1120, 768)
    )
    for gsd in (0.03, 0.03, 0.12, 0.12):
        writer.write(car_park(gsd, 1120, 768)[..., ::-1].copy())
    writer.release()
    frames = list(skysift.detect_video(path, model=sized_model(), track=False))
    estimates = [frame.report.resolution.gsd for frame in frames]
    assert estimates == pytest.approx([0.03, 0.03, 0.12, 0.12], rel=0.2) and len(set(estimates)) == 2
    assert [len(frame) for frame in frames] == [6] * 4


def test_a_description_gives_the_estimate_and_its_source(tmp_path):
    cv2.imwrite(path := tmp_path / "lot.png", car_park(0.1)[..., ::-1])
    line = describe_raster(path, Scanner(sized_model()).resolution)["ground resolution"]
    assert float(line.split()[0]) == pytest.approx(0.1, rel=0.15) and "estimated" in line


def test_a_picture_at_the_usual_resolution_needs_one_place_looked_at():
    model = sized_model()
    with open_raster(np.tile(car_park(0.125), (4, 4, 1))) as raster:
        assert Scanner(model).resolution(raster).gsd == pytest.approx(0.125, rel=0.15)
    assert len(model.engine.trunk_pixels) <= 3


@pytest.mark.parametrize(("gsd", "views"), [(0.1, [(1, (0, 1))]), (0.9, [(1, (0, 1)), (4, (0,))])])
def test_an_estimate_leaves_a_picture_as_it_is_for_all_but_the_smallest_class(gsd, views):
    scanner = Scanner(sized_model(red=size(8, 64), green=size(20, 64)))
    with open_raster(car_park(0.1)) as raster:
        [specs] = scanner.plan(raster, Resolution("pixels", gsd)).scales
    assert [(spec.fx, spec.labels) for spec in specs if spec.role != "reduced"] == views
