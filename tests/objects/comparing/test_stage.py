import cv2
import geopandas
import numpy as np
import pytest
import shapely

import skysift
from benchmarks.survey_inputs import CRS, NORTH, WEST, cut_tiles, fly, placed, write_geotiff
from skysift.stream.summary import describe
from tests.scan.paint import paint_model
from tests.surveys import column, ground

STAYED = [(60, 60, 30, 12, 0), (60, 78, 30, 12, 0), (200, 200, 30, 12, 0.5)]
LEFT, ARRIVED = [(60, 96, 30, 12, 0), (300, 100, 30, 12, 1)], [(120, 300, 30, 12, 0)]
BEFORE, AFTER = ground(400, 400, STAYED + LEFT), ground(400, 400, STAYED + ARRIVED)
CHANGES = {"red": {"before": 5, "after": 4, "stayed": 3, "arrived": 1, "left": 2, "unseen": 0}}


def compare(before, after, **options):
    return skysift.compare(before, after, model=paint_model(), gate="off", **options)


@pytest.fixture
def before(tmp_path):
    return write_geotiff(tmp_path / "before.tif", BEFORE, placed(0.2))


def test_misregistration_by_a_whole_bay_is_taken_out(tmp_path, before):
    result = compare(before, write_geotiff(tmp_path / "after.tif", AFTER, placed(0.2, 0, 18)))
    assert result.summary()["changes"] == CHANGES
    assert sorted(result[0].boxes[:, 1].round()) == [96, 100]
    assert sorted(column(result, "id")) == [1, 2, 3, 4, 5, 6]
    assert result.summary()["notes"] == ["The dates lay 3.6 m apart, which was taken out."]


def test_a_date_may_be_a_folder_of_tiles_in_other_systems(tmp_path, before):
    cut_tiles(tmp_path / "after", AFTER, 0.2, 2, 0, ("EPSG:3857",))
    assert compare(before, tmp_path / "after").summary()["changes"] == CHANGES


def test_flights_are_compared(tmp_path):
    for seed, rgb in enumerate([BEFORE, AFTER]):
        fly(tmp_path / str(seed), rgb[:170, :170], 0.15, (0.5, 0.4), seed, (300, 200))
    result = compare(tmp_path / "0", tmp_path / "1")
    assert sorted(column(result, "change")) == ["left", "stayed", "stayed"]
    assert result[0].scene.name == "before/DJI_0000"


def test_pictures_without_georeferencing_are_aligned_by_their_pixels():
    after = np.rot90(cv2.resize(AFTER[20:, 10:], None, fx=1.2, fy=1.2))
    assert compare(BEFORE, after).summary()["changes"] == CHANGES


def test_ground_that_one_date_lacks_is_unseen(tmp_path, before):
    after = AFTER[:, :260].copy()
    after[170:240] = 0
    result = compare(before, write_geotiff(tmp_path / "after.tif", after, placed(0.2), nodata=0))
    assert dict(zip(result[0].boxes[:, 0].round(), result[0].columns["change"], strict=True)) == {
        60: "left",
        200: "unseen",
        300: "unseen",
    }


def test_an_object_that_the_detector_misses_on_one_date_has_not_left(tmp_path, before):
    dim = ground(400, 400, STAYED + LEFT[:1]) // 2
    result = compare(before, write_geotiff(tmp_path / "after.tif", dim, placed(0.2)))
    assert len(result[1]) == 0 and sorted(result[0].columns["change"]) == ["left"] + ["stayed"] * 4


def test_changes_are_counted_in_each_area(tmp_path, before):
    halves = [shapely.box(WEST + x, NORTH - 80, WEST + x + 35, NORTH) for x in (0, 35)]
    aoi = geopandas.GeoDataFrame({"name": ["west", "east"]}, geometry=halves, crs=CRS)
    after = write_geotiff(tmp_path / "after.tif", AFTER, placed(0.2))
    summary = compare(before, after, aoi=aoi, output=tmp_path / "out.gpkg").summary()
    lines = [" ".join(line.split()) for line in describe(summary)]
    assert lines[lines.index("In west") + 2] == "red 3 3 2 1 1 0"
    layer = geopandas.read_file(tmp_path / "out.gpkg", layer="detections_areas")
    assert layer[["name", "before", "after", "left_red"]].values.tolist() == [
        ["west", 3, 3, 1],
        ["east", 2, 1, 1],
    ]


def test_dates_with_nothing_in_them(tmp_path):
    paths = [write_geotiff(tmp_path / f"{name}.tif", ground(99, 99), placed(0.2)) for name in "ab"]
    summary = compare(*paths, output=[tmp_path / "out.csv", tmp_path / "out.html"]).summary()
    assert "Compared a with b: nothing on either date" in describe(summary)


def test_dates_that_share_no_ground_are_refused(tmp_path, before):
    far = write_geotiff(tmp_path / "far.tif", AFTER, placed(0.2, 5000))
    for pair in (before, far), (BEFORE, ground(400, 400, seed=1)):
        with pytest.raises(skysift.SkysiftError, match="no ground in common"):
            compare(*pair, output=tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()
