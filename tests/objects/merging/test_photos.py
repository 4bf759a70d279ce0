import json
import shutil
from datetime import datetime

import cv2
import geopandas
import numpy as np
import pytest
import shapely
from PIL import Image

import skysift
from benchmarks.survey_inputs import CRS, NORTH, WEST, Shot, fly, photograph, write_photo
from skysift.objects.merging import ties
from tests.scan.paint import paint
from tests.surveys import column, gaps, ground, metres, scan

GSD, SIZE, NOON = 0.15, (300, 200), datetime(2024, 5, 1, 12)
CARS = np.array([(40 + 18 * k, y, 30, 12, np.pi / 2) for k in range(8) for y in (50, 110)])
"""2.7 m apart, which is less than two photos' tags disagree by."""


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """Three strips, of which the second records a yaw that is 180 degrees off."""
    folder = tmp_path_factory.mktemp("flight")
    fly(folder, ground(220, 160, CARS), GSD, (0.6, 0.6), size=SIZE)
    return folder


def test_a_flight_gives_each_car_once_and_in_its_place(flight):
    found, summary = scan(flight)
    assert summary["objects"] == len(CARS) and column(found, "seen").min() >= 3
    truth, points = CARS[:, :2] * GSD, metres(found)
    drift = points.mean(0) - truth.mean(0)
    assert np.hypot(*drift) < column(found, "error_m").min() and gaps(points - drift, truth).max() < 0.5
    assert (
        "The recorded heading was wrong, and the pixels gave another, in DJI_0003, DJI_0004, DJI_0005."
        in summary["notes"]
    )


def test_an_area_counts_a_flights_distinct_cars(flight):
    row = geopandas.GeoSeries([shapely.box(WEST, NORTH - 12, WEST + 40, NORTH)], crs=CRS)
    assert scan(flight, aoi=row)[1]["objects"] == len(CARS) / 2


def test_a_photo_without_tags_is_named_and_the_rest_are_placed(flight, tmp_path):
    folder = shutil.copytree(flight, tmp_path / "card")
    Image.fromarray(ground(*SIZE, CARS[:1])).save(folder / "DJI_0004.JPG")
    _, summary = scan(folder, output=tmp_path / "cars.geojson")
    assert [note for note in summary["notes"] if "DJI_0004" in note] == [
        "Not on the map, so not matched with the other images: DJI_0004."
    ]
    features = json.loads((tmp_path / "cars.geojson").read_text())["features"]
    assert sum(feature["geometry"] is not None for feature in features) == len(CARS)


def strip(folder, rgb, count=5, taken=NOON, stray=None):
    for k in range(count):
        shot = Shot(14 + k, -12, 200 * GSD, 0)
        photo = photograph(rgb, GSD, shot, 200, SIZE)
        photo = paint(*SIZE, [(200, 150, 30, 12, 0)], canvas=photo) if k == stray else photo
        write_photo(folder / f"{taken:%d}_{k}.jpg", photo, shot, 24, taken, 95)


def test_a_box_that_other_views_do_not_confirm_loses_score(tmp_path):
    strip(tmp_path, ground(220, 160, CARS[:1]), stray=2)
    found, _ = scan(tmp_path)
    scores = dict(zip(column(found, "seen"), np.concatenate([each.scores for each in found]), strict=True))
    assert scores[1] < 0.5 < scores[5]
    _, summary = scan(tmp_path, min_score=0.7)
    assert summary["objects"] == 1 and any(note.startswith("Dropped 1 object") for note in summary["notes"])


def test_flights_of_two_days_are_counted_apart(tmp_path):
    strip(tmp_path, ground(220, 160, CARS[:2]), 2)
    strip(tmp_path, ground(220, 160, CARS[:3]), 2, NOON.replace(day=2))
    dates = scan(tmp_path)[1]["by_date"]
    assert [(each["name"], each["objects"]) for each in dates] == [
        ("2024-05-01 12:00", 2),
        ("2024-05-02 12:00", 3),
    ]


def test_photos_of_featureless_ground_are_matched_by_gps_and_say_so(tmp_path):
    strip(tmp_path, paint(220, 160, CARS[:1], canvas=np.full((160, 220, 3), (96, 104, 80), np.uint8)), 3)
    _, summary = scan(tmp_path)
    assert summary["objects"] == 1 and any(
        note.startswith("Placed by GPS alone") for note in summary["notes"]
    )


def test_photos_that_stay_untied_get_a_closer_look(tmp_path, monkeypatch):
    monkeypatch.setattr(ties, "FEATURES", 8)
    strip(tmp_path, ground(220, 160, CARS[:1]), 3)
    assert not any(note.startswith("Placed by GPS alone") for note in scan(tmp_path)[1]["notes"])


def test_what_lies_near_the_horizon_gets_no_position(tmp_path):
    rgb = cv2.GaussianBlur(ground(*SIZE, [(150, 40, 30, 12, 0), (150, 170, 30, 12, 0)]), (3, 3), 0)
    write_photo(tmp_path / "a.jpg", rgb, Shot(0, 0, 50, 0, -20), 24, NOON)
    [found], summary = scan(tmp_path)
    assert np.isnan(found.columns["error_m"]).tolist() == (found.boxes[:, 1] < 100).tolist() != [False, False]
    assert summary["notes"] == ["Too near the horizon to be placed or matched: 1 object."]


def test_the_beach_has_its_cars_on_its_car_park(data):
    found = skysift.Results(skysift.detect_each(data / "drone-photos" / "beach"))
    assert 7 <= found.counts()["small-vehicle"] <= 9
    middles = shapely.centroid(found.to_geodataframe().to_crs(4326).geometry.to_numpy())
    assert shapely.box(-91.9940, 46.8422, -91.9932, 46.8427).contains(middles).sum() >= 6
