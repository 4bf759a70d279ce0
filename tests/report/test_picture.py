from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from skysift.detections import ScanReport
from skysift.errors import SkysiftError
from skysift.geo.aoi import AreaOfInterest
from skysift.geo.scene import Scene
from skysift.imagery import open_raster
from skysift.outputs.features import colour
from skysift.report import picture
from skysift.stream.parts import Run
from tests.boxes import detections, squares
from tests.report.pages import make, result


def drawn(run, source, path, raster=None):
    picture.draw(run, source, path, raster)
    return cv2.imread(str(path))[..., ::-1].astype(int)


def has(pixels, ink):
    return (abs(pixels - ink).max(-1) < 70).any()


def test_overview_is_the_reduced_scene_whatever_the_blocks(monkeypatch):
    monkeypatch.setattr(picture, "MAX_SIDE", 100)
    monkeypatch.setattr(picture, "_BLOCK", (70, 50))
    small = np.random.default_rng(0).integers(0, 255, (41, 97, 3), np.uint8)
    assert (picture.overview(open_raster(small.repeat(4, 0).repeat(4, 1))) == small).all()


def test_boxes_have_class_colours_and_skipped_ground_is_hatched(tmp_path):
    report = ScanReport("scout", 1, 0.5, np.array([[0, 0, 1000, 2000]]))
    run = detections([(400, 400, 200, 100, 0), (800, 800, 1, 1, 0)], labels=[0, 1], report=report)
    ground = np.full((500, 500, 3), 120, np.uint8)
    pixels = drawn(run, ground, tmp_path / "out.PNG")
    assert has(pixels[95:105, 74:77], colour(0)) and has(pixels[197:203, 197:203], colour(1))
    assert pixels[100, 100, 0] == pixels[400, 249, 0] == 120
    assert np.median(pixels[400:430, 250]) == 60 and pixels[400:430, 250].max() > 150
    assert has(pixels[500:], colour(0)) and has(pixels[500:], colour(1))
    assert (ground == 120).all()


def test_a_strong_reduction_adds_close_ups_at_full_resolution(tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "MAX_SIDE", 500)
    ground = np.zeros((2000, 2000, 3), np.uint8)
    ground[1950:, 1950::2, 0] = 255  # Stripes that any reduction blurs to half their brightness.
    raster, run = open_raster(ground), detections(squares(1980, y=1980), labels=1)
    pixels = drawn(run, raster, tmp_path / "out.png")
    assert has(pixels[500:700], (255, 0, 0)) and has(pixels[500:700], colour(1))
    assert not has(pixels[:500], (255, 0, 0))
    assert (drawn(run, picture.overview(raster), tmp_path / "again.png", raster) == pixels).all()
    assert len(drawn(run, picture.overview(raster), tmp_path / "plain.png")) < 600


@pytest.mark.parametrize(("height", "width"), [(10, 10), (1, 50_000), (50_000, 1)])
@pytest.mark.parametrize("boxes", [[], [(0, 0, 5, 3, 1)]])
def test_odd_shapes(tmp_path, height, width, boxes):
    raster = open_raster(np.zeros((height, width, 3), np.uint8))
    pixels = drawn(detections(boxes, scene=Scene("a", width, height)), raster, tmp_path / "out.jpg")
    assert 480 <= max(pixels.shape) < 5000


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(SkysiftError, match=r"\.png, \.jpg"):
        picture.draw(detections([]), np.zeros((9, 9, 3), np.uint8), tmp_path / "out.gif")


@pytest.mark.parametrize(
    ("degrees", "x", "y"), [(0, 330, 250), (90, 250, 330), (180, 170, 250), (270, 250, 170)]
)
def test_a_headed_box_has_a_point_on_its_nose_alone(tmp_path, degrees, x, y):
    run = detections([(1000, 1000, 480, 160, np.radians(degrees)), (200, 200, 90, 40, 1)])
    ground = np.full((500, 500, 3), 120, np.uint8)
    for headed in False, True:
        pixels = drawn(replace(run, headed=headed), ground, tmp_path / "out.png")
        assert has(pixels[y - 3 : y + 3, x - 3 : x + 3], colour(0)) == headed
        assert not has(pixels[497 - y : 503 - y, 497 - x : 503 - x], colour(0))


def test_the_sink_writes_a_marked_picture_for_each_image_with_its_area_of_interest(tmp_path):
    """On black water, the left half was asked for, and its lower half was skipped."""
    report = ScanReport("scout", 1, 0.25, np.array([[0, 0, 400, 300]]))
    results = [
        result(make(Scene(name, 800, 600), report=report), (0, 0, 0), [False] * 4) for name in ("a", "b/c")
    ]
    run = Run([each.found.scene for each in results], aoi=AreaOfInterest(shapely.box(-9, -9, 400, 900)))
    with picture.open_sink(tmp_path / "seen.png", run) as add:
        for each in results:
            add(each)
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == ["seen-a.png", "seen-b-c.png"] and all(
        map(picture.is_ours, files)
    )
    pixels = cv2.imread(str(files[0]))[..., ::-1].astype(int)
    scanned, skipped, outside = (pixels[y : y + 30, x : x + 30] for x, y in ((20, 20), (20, 400), (450, 20)))
    assert scanned.max() == 0 and skipped.max() > 150 and outside.min() > 30 and outside.max() < 70
    assert has(pixels[125:135, 190:210], colour(0))


def test_a_preview_is_a_modest_png():
    png = picture.preview(make(Scene("a", 5000, 3000)), open_raster(np.zeros((3000, 5000, 3), np.uint8)))
    assert png.startswith(b"\x89PNG") and cv2.imdecode(np.frombuffer(png, np.uint8), 1).shape[1] == 1000
