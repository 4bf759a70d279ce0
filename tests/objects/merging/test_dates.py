import rasterio

from benchmarks.survey_inputs import cut_tiles, placed, write_geotiff
from skysift.stream.summary import describe
from tests.surveys import ground, scan

BOXES = [(40 + 50 * k, 60 + 25 * k, 30, 14, 0) for k in range(5)]


def dated(path, time, boxes=BOXES, x=0):
    with rasterio.open(write_geotiff(path, ground(300, 300, boxes), placed(0.5, x)), "r+") as file:
        file.update_tags(TIFFTAG_DATETIME=time)


def test_images_whose_times_differ_are_counted_apart(tmp_path):
    dated(tmp_path / "a.tif", "2024:06:01 10:00:00")
    dated(tmp_path / "b.tif", "2023:05:01 11:30:00", BOXES[:4])
    dated(tmp_path / "far.tif", "2020:01:01 09:00:00", BOXES[:2], x=9000)
    found, summary = scan(tmp_path)
    assert [len(each) for each in found] == [5, 4, 2]
    assert [line for line in describe(summary) if line.startswith("Found")] == [
        "Found 4 objects in 2023-05-01 11:30 (1 image)",
        "Found 5 objects in 2024-06-01 10:00 (1 image)",
        "Found 2 objects in the other images (1 image)",
    ]
    assert "their times differ" in summary["notes"][0] and "skysift compare" in summary["notes"][0]


def test_neighbours_of_different_dates_make_one_count(tmp_path):
    dated(tmp_path / "a.tif", "2024:06:01 10:00:00")
    dated(tmp_path / "b.tif", "2023:05:01 11:30:00", x=300)
    _, summary = scan(tmp_path)
    assert summary["objects"] == 10 and "by_date" not in summary


def test_tiles_without_times_are_parted_by_how_their_ground_looks(tmp_path):
    cut_tiles(tmp_path / "june", ground(300, 300, BOXES), 0.5, 2, 0)
    cut_tiles(
        tmp_path / "may", ground(300, 300, [(x, y + 40, *rest) for x, y, *rest in BOXES[:3]], 1), 0.5, 2, 0
    )
    _, summary = scan([tmp_path / "june", tmp_path / "may"])
    dates = [
        ({name.split("_")[0] for name in each["images"]}, each["objects"]) for each in summary["by_date"]
    ]
    assert dates == [({"june"}, 5), ({"may"}, 3)]
    assert "looks different" in summary["notes"][0]


def test_the_same_ground_with_other_objects_is_another_date(tmp_path):
    write_geotiff(tmp_path / "a.tif", ground(300, 300, BOXES[:3]), placed(0.5))
    write_geotiff(tmp_path / "b.tif", ground(300, 300, BOXES[2:]), placed(0.5))
    assert [each["objects"] for each in scan(tmp_path)[1]["by_date"]] == [3, 3]
