from dataclasses import replace

import numpy as np
import pytest

import skysift
from skysift.errors import SkysiftError
from skysift.geo.camera import Camera
from skysift.geometry import iou
from skysift.imagery import open_raster
from skysift.runtime.bundle import WorkingScale
from skysift.runtime.model import Model
from skysift.scan.pipeline import Scanner
from tests.scan.paint import paint, paint_model
from tests.scan.zoom.sized import Myopic, boxes_at, scan, sized_model

PLACES = [(6, 6), (20, 12), (30, 24)]


def unsized_model(**fields):
    return Model(paint_model().manifest.model_copy(update=fields), Myopic())


@pytest.mark.parametrize("gsd", [0.018, 0.04, 0.09, 0.11, 0.125, 0.15, 0.17, 0.22, 0.3, 0.5])
def test_small_objects_are_found_once_at_any_resolution(gsd):
    boxes = boxes_at(PLACES, 4, gsd)
    found = scan(paint(round(36 / gsd), round(30 / gsd), boxes), gsd)
    assert found.counts() == {"red": 3}
    assert iou(found.boxes, boxes).max(0).min() > 0.55
    assert found.report.resolution[:2] == ("given", pytest.approx(gsd))


def test_without_zoom_they_are_missed():
    assert not len(scan(paint(120, 100, boxes_at(PLACES, 4, 0.3)), 0.3, zoom=False))


def test_only_the_ground_near_small_objects_is_enlarged():
    model, boxes = sized_model(), boxes_at([(100, 100), (110, 100), (700, 500)], 4, 0.3)
    found = scan(paint(3000, 2000, boxes), 0.3, model)
    assert found.counts() == {"red": 3} and iou(found.boxes, boxes).max(0).min() > 0.6
    assert sum(model.engine.trunk_pixels) < 0.05 * 3000 * 2000 * (32 * 0.3 / 4) ** 2


@pytest.mark.parametrize("gate", ["scout", "off"])
def test_an_object_too_long_for_the_main_view_is_found_in_the_reduced_one(gate):
    small, large = boxes_at(PLACES, 4, 0.125), boxes_at([(120, 80)], 44, 0.125)
    found = scan(paint(0, 0, large, 1, canvas=paint(1600, 1100, small)), 0.125, gate=gate)
    assert found.counts() == {"red": 3, "green": 1}
    assert iou(found.boxes[found.names == "green"], large) > 0.9


def test_a_scene_at_the_usual_resolution_costs_no_more_for_the_zoom():
    image, pixels = paint(2500, 1500, boxes_at([(20, 20), (100, 90), (250, 40)], 4, 0.125)), []
    for zoom in (True, False):
        model = sized_model()
        assert len(scan(image, 0.125, model, zoom=zoom)) == 3
        pixels.append(sum(model.engine.trunk_pixels))
    assert pixels[0] == pixels[1]


def test_the_classes_sought_decide_the_zoom():
    model = sized_model()
    found = scan(paint(1600, 1100, boxes_at([(120, 80)], 40, 0.125), 1), 0.125, model, classes=["green"])
    assert len(found) == 1 and sum(model.engine.trunk_pixels) < 1600 * 1100 / 16


def test_a_class_too_small_to_see_is_named():
    found = scan(paint(200, 200, boxes_at([(100, 100)], 40, 1), 1), 1)
    assert found.counts() == {"green": 1}
    assert [
        note for note in found.report.notes if "Too small" in note and "red" in note and "green" not in note
    ]


def test_a_resolution_that_leaves_no_room_for_an_object_is_questioned():
    assert "is right" in " ".join(scan(paint(300, 300, []), 0.001).report.notes)


def test_an_oblique_photo_is_scanned_in_bands_without_its_sky():
    camera = Camera(10, 50, 20, 0, -20, 0, 1000, (1600, 1200))
    scanner, rows = Scanner(sized_model()), [30, 480, 640, 850, 1100]
    with open_raster(image := paint(1600, 1200, []), gsd=camera.gsd) as raster:
        raster.scene = replace(raster.scene, placement=camera)
        # By the pinhole model, a metre across the view spans (y - horizon) * cos(pitch) / height pixels.
        pitch = np.radians(20)
        scales = (np.array(rows) - (600 - 1000 * np.tan(pitch))) * np.cos(pitch) / 20
        boxes = np.array([(800, y, 4 * abs(k), 2 * abs(k), 0) for y, k in zip(rows, scales, strict=True)])
        paint(0, 0, boxes, canvas=image)
        found = scanner.scan(raster)
    assert scales[0] < 0 and len(found) == 4
    assert iou(found.boxes, boxes[1:]).max(0).min() > 0.8
    assert (found.report.windows[:, 3] > 236).all()  # None lies wholly above the horizon.
    assert "sky" in " ".join(found.report.notes)


def test_a_stated_model_resolution_zooms_a_model_that_records_none():
    image = paint(120, 100, boxes_at(PLACES, 4, 0.3))
    idle = scan(image, 0.3, unsized_model())
    assert not len(idle) and "--model-gsd" in idle.report.notes[0]
    assert len(scan(image, 0.3, unsized_model(), model_gsd=0.125)) == 3
    assert "--gsd" in scan(image, None, unsized_model(), model_gsd=0.125).report.notes[0]


def test_a_stated_model_resolution_turns_sizes_in_pixels_into_metres():
    model = sized_model(unit="pixels", gsd=None)
    found = scan(paint(1800, 1500, boxes_at(PLACES, 2, 0.02 / 2)[:1]), 0.01, model, model_gsd=0.5)
    assert len(found) == 1 and sum(model.engine.trunk_pixels) < 1800 * 1500 / 16


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_senseless_model_resolution_is_refused(value):
    with pytest.raises(SkysiftError, match="above 0"):
        Scanner(unsized_model(), model_gsd=value)


def test_a_model_that_knows_its_metres_refuses_another_resolution():
    with pytest.raises(SkysiftError, match="leave out --model-gsd"):
        Scanner(sized_model(), model_gsd=0.3)


def test_a_model_with_a_working_scale_sees_every_image_at_it():
    model = unsized_model(working_scale=WorkingScale(zoom=2.4, gsd=0.125))
    assert len(scan(paint(120, 100, boxes_at(PLACES, 4, 0.3)), None, model)) == 3
    assert len(scan(paint(2000, 1700, boxes_at(PLACES, 4, 0.018)), 0.018, model)) == 3


def test_a_cut_is_scanned_again_at_the_zoom_of_its_scene():
    scanner, image = Scanner(sized_model()), paint(120, 100, boxes_at(PLACES, 4, 0.3))
    assert len(scanner.rescan(image[:60, :90], scan(image, 0.3), 0.2)) == 2


def test_an_empty_tile_is_not_enlarged():
    model = sized_model()
    assert not len(scan(paint(256, 256, []), 0.3, model))
    assert model.engine.trunk_pixels == [256 * 256]


@pytest.mark.parametrize("visibility", [0, 1])
def test_a_small_image_is_enlarged_around_its_doubtful_boxes_whatever_the_scout_says(visibility):
    model = sized_model()
    assert len(scan(paint(800, 800, boxes_at([(60, 60)], 4, 0.3), visibility=visibility), 0.3, model)) == 1
    assert sum(model.engine.trunk_pixels) < 1.1 * 800 * 800


def test_an_object_that_is_found_as_it_is_costs_no_enlarging():
    model = sized_model()
    assert len(scan(paint(256, 256, boxes_at([(30, 30)], 7, 0.3)), 0.3, model)) == 1
    assert model.engine.trunk_pixels == [256 * 256]


def test_the_scout_passes_fainter_ground_for_a_class_that_is_too_small():
    found = scan(paint(3000, 2000, boxes_at([(400, 300)], 4, 0.3), visibility=0.05), 0.3)
    assert len(found) == 1 and not found.report.audit.missed


def test_a_blind_scout_loses_no_crowd_of_small_objects():
    places = [(x, y) for x in range(10, 440, 25) for y in range(10, 170, 25)]
    image = paint(1500, 600, boxes_at(places, 4, 0.3), visibility=0)
    assert len(scan(image, 0.3)) == len(places)


@pytest.mark.parametrize("case", ["fine-orthophoto", "drone-photo-scale"])
def test_the_shipped_model_counts_the_cars_of_a_fine_picture(data, case):
    [path] = (data / "cases" / case / "input").iterdir()
    assert skysift.detect(path).counts() == {"small-vehicle": 32}


def test_what_the_main_view_found_is_no_loss_in_an_enlarged_one():
    places = [(x, y) for x in range(40, 880, 80) for y in range(40, 580, 80)]
    found = scan(paint(3000, 2000, boxes_at(places, 7, 0.3)), 0.3)
    assert len(found) == len(places) and not found.report.audit.lowered
