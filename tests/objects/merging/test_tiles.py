import cv2
import numpy as np
import pytest

from benchmarks.survey_inputs import cut_tiles, placed, write_geotiff
from skysift.detections import Detections
from skysift.geo import georef
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from skysift.objects.merging.overlaps import overlapping
from skysift.objects.merging.stage import merge_sightings
from skysift.stream.parts import Picture, Result, Run
from tests.surveys import column, gaps, ground, metres, scan

# On the corner of four tiles, across each seam, side by side in an overlap, and well inside.
BOXES = np.array(
    [
        (200, 200, 60, 30, 0.4),
        (200, 60, 150, 24, 0),
        (330, 204, 40, 20, 1.3),
        (80, 178, 30, 14, 0),
        (80, 222, 30, 14, 0),
        (60, 60, 30, 14, 0.8),
        (340, 340, 30, 14, 0),
    ]
)


@pytest.mark.parametrize("overlap", [0, 100])
@pytest.mark.parametrize("systems", [(), ("EPSG:3857", "EPSG:4326"), ("EPSG:32633",)])
def test_tiles_give_each_object_once_and_whole(tmp_path, overlap, systems):
    cut_tiles(tmp_path, ground(400, 400, BOXES), 0.5, 2, overlap, systems)
    found, summary = scan(tmp_path)
    assert summary["objects"] == len(BOXES) and "by_date" not in summary
    assert sorted(column(found, "id")) == list(range(1, len(BOXES) + 1))
    assert gaps(metres(found), BOXES[:, :2] / 2).max() < 1
    lengths = np.concatenate([georef.measure(each.scene, each.corners)[0] for each in found])
    assert sorted(lengths) == pytest.approx(sorted(BOXES[:, 2] / 2), abs=1.5)
    assert any("taken to be of one date" in note for note in summary["notes"])


def test_sightings_share_their_objects_number(tmp_path):
    cut_tiles(tmp_path, ground(400, 400, BOXES), 0.5, 2, 100)
    found, summary = scan(tmp_path, sightings=True)
    ids, seen = column(found, "id"), column(found, "seen")
    assert len(ids) == summary["sightings"] > summary["objects"] == len(set(ids))
    assert (np.bincount(ids)[ids] == seen).all() and seen.max() == 4


def test_task_files_hold_what_each_tile_gives_alone(tmp_path):
    paths = cut_tiles(tmp_path / "tiles", ground(400, 400, BOXES), 0.5, 2, 0)
    for path in [tmp_path / "tiles", *paths]:
        scan(path, output=tmp_path / "out" / path.stem, format="dota")
    together = (tmp_path / "out" / "tiles" / "Task1_red.txt").read_text().splitlines()
    alone = "".join(path.read_text() for path in tmp_path.glob("out/tile_*/Task1_red.txt")).splitlines()
    assert sorted(together) == sorted(alone) and len(alone) > len(BOXES)


def test_the_finer_of_two_copies_stands_for_an_object(tmp_path):
    rgb = ground(400, 400, BOXES)
    write_geotiff(
        tmp_path / "coarse.tif", cv2.resize(rgb, (200, 200), interpolation=cv2.INTER_AREA), placed(1)
    )
    write_geotiff(tmp_path / "fine.tif", rgb, placed(0.5))
    found, _ = scan(tmp_path)
    assert [len(each) for each in found] == [0, len(BOXES)]


def test_a_tile_that_fails_costs_only_its_own_objects(tmp_path):
    *_, last = cut_tiles(tmp_path, ground(400, 400, BOXES), 0.5, 2, 100)
    last.write_bytes(last.read_bytes()[:2000])
    errors = []
    _, summary = scan(tmp_path, on_error=errors.append)
    assert (summary["objects"], len(errors)) == (len(BOXES) - 1, 1)


def tile(name, west, crs="EPSG:32632", north=5e6, pixel=1):
    return Scene(name, 100, 100, placement=AffinePlacement(crs, (pixel, 0, west, 0, -pixel, north)))


def test_images_that_share_no_ground_are_not_held_back():
    scenes, taken = [tile("a", 5e5), tile("b", 6e5), Scene("c", 9, 9), tile("d", 7e5)], []

    def results():
        for scene in scenes:
            taken.append(scene.name)
            found = Detections(np.zeros((0, 5)), np.zeros(0), np.zeros(0, int), ("red",), scene)
            yield Result(found, Picture(scene, None))

    assert [len(taken) for _ in merge_sightings(results(), Run(scenes))] == [1, 2, 3, 4]


def test_scenes_meet_across_the_antimeridian():
    places = {"a": 179.95, "b": -179.96, "c": 179.5}
    assert overlapping([tile(name, west, "EPSG:4326", 10, 0.001) for name, west in places.items()]) == [
        [0, 1]
    ]
