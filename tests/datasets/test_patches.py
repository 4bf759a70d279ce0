import cv2
import numpy as np
import pytest
import shapely

from skysift.api.datasets import split
from skysift.datasets.loading import read_dataset
from skysift.datasets.patches import parse_patch_name
from skysift.errors import SkysiftError
from tests.label_files import SHIP, dota_set, feature, geojson, geotiff, on_map, picture, square


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("P0003__1__0___824", ("P0003", 1, 0, 824)),
        ("a__b__0.5__12___3", ("a__b", 0.5, 12, 3)),
        ("P0003", None),
        ("P0003__1__0__824", None),
    ],
)
def test_patch_names(name, parts):
    assert parse_patch_name(name) == parts


@pytest.mark.parametrize("rate", [1, 0.5, 1.5])
def test_patches_are_windows_of_the_scaled_image(tmp_path, rate):
    whole = cv2.blur(np.random.default_rng(0).integers(1, 255, (100, 200, 3), np.uint8), (3, 3))
    cv2.imwrite(dota_set(tmp_path / "in") / "images/a.png", whole)
    split(tmp_path / "in", tmp_path / "out", size=80, overlap=20, rates=[rate])
    scaled = cv2.resize(whole, None, fx=rate, fy=rate, interpolation=cv2.INTER_CUBIC)
    scaled = np.pad(scaled, [(0, 80), (0, 0), (0, 0)]).astype(int)
    patches = read_dataset(tmp_path / "out").images
    assert len(patches) == {1: 6, 0.5: 2, 1.5: 15}[rate]
    for patch in patches:
        _, _, x, y = parse_patch_name(patch.name)
        assert abs(cv2.imread(patch.image) - scaled[y : y + 80, x : x + 80]).max() <= (rate != 1) * 3
    assert patches[0].name == f"a__{rate}__0___0"
    np.testing.assert_allclose(patches[0].corners, np.multiply([SHIP], rate))


@pytest.mark.parametrize(
    ("row", "cut", "flag"),
    [
        ("60 10 110 10 110 20 60 20", [60, 10, 100, 10, 100, 20, 60, 20], "0"),
        ("110 20 60 20 60 10 110 10", [100, 20, 60, 20, 60, 10, 100, 10], "0"),
        ("65 10 115 10 115 20 65 20", [65, 10, 100, 10, 100, 20, 65, 20], "2"),
        ("82 30 102 50 82 70 62 50", [82, 30, 100, 50, 82, 70, 62, 50], "0"),
    ],
)
def test_the_truncation_rule(tmp_path, row, cut, flag):
    split(dota_set(tmp_path / "in", f"{row} ship 0"), tmp_path / "out", size=100, overlap=0)
    *corners, _, written = (tmp_path / "out/labelTxt/a__1__0___0.txt").read_text().split()
    assert (list(map(float, corners)), written) == (cut, flag)
    (rest,) = read_dataset(tmp_path / "out").images[1].corners
    assert shapely.Polygon(rest).area > 0


def test_withheld_labels_stay_withheld(tmp_path):
    dota_set(tmp_path / "in/train")
    picture(tmp_path / "in/test/images/b.png")
    split(tmp_path / "in", tmp_path / "out")
    assert [file.name for file in (tmp_path / "out/test").rglob("*.*")] == ["b__1__0___0.png"]
    split(tmp_path / "in/test", tmp_path / "alone")
    assert (tmp_path / "alone/images/b__1__0___0.png").is_file()


def test_unlabelled_ground_is_left_out(tmp_path):
    geotiff(tmp_path / "in/a.tif")
    drawn = feature(on_map(SHIP), label="ship"), feature(on_map(square(0, 0, 60)), label="labelled-area")
    geojson(tmp_path / "in/a.geojson", *drawn)
    split(tmp_path / "in", tmp_path / "out", size=100, overlap=0)
    (patch,) = read_dataset(tmp_path / "out").images
    assert cv2.imread(patch.image)[[50, 70], 50, 0].tolist() == [90, 0]
    assert (patch.difficult.tolist(), patch.gsd) == ([False], pytest.approx(0.5, rel=1e-3))


@pytest.mark.parametrize("settings", [(100, 100), (100, -1), (100, 0, []), (100, 0, [0]), (10**6, 0)])
def test_bad_settings(tmp_path, settings):
    with pytest.raises(SkysiftError, match="expected"):
        split(
            dota_set(tmp_path / "in"),
            tmp_path / "out",
            **dict(zip(("size", "overlap", "rates"), settings, strict=False)),
        )
