import subprocess
import sys

import pytest

from skysift.datasets.loading import read_dataset
from skysift.errors import SkysiftError
from tests.label_files import SHIP, SHIP_ROW, dota_set, picture, put

CLEAN = f"{SHIP_ROW} ship 0\n1 1 5 1 5 3 1 3 plane 1\n"
HEADER = "imagesource:GoogleEarth\ngsd:0.25\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        HEADER + CLEAN,
        "\ufeff" + CLEAN,
        "\ufeff" + (HEADER + CLEAN).replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        "\n" + CLEAN.replace("\n", " \n\t\t\n"),
        "acquisition dates:2016-05-04\nimagesource: GF 2\ngsd:null\n" + CLEAN.rstrip(),
        CLEAN.replace("ship 0", '"ship"').replace("plane 1", "plane 2").replace("10 20", "1e1 20.0"),
    ],
)
def test_a_file_saved_any_way_gives_the_same_objects(tmp_path, text):
    dataset = read_dataset(dota_set(tmp_path, text))
    (image,) = dataset.images
    assert image.corners.tolist() == [SHIP, [[1, 1], [5, 1], [5, 3], [1, 3]]]
    assert (image.names.tolist(), image.difficult.tolist()) == (["ship", "plane"], [False, True])
    assert image.gsd == (0.25 if "0.25" in text else None)
    assert dataset.classes == ("plane", "ship")


@pytest.mark.parametrize(
    "row",
    [
        "10 20 50 22 49 32 9 ship 0",
        f"{SHIP_ROW} 0",
        f"{SHIP_ROW} small vehicle",
        f"{SHIP_ROW} small vehicle 0",
        f"{SHIP_ROW} ship 0.9",
        f"{SHIP_ROW} 0.9 1",
        "10,5 20 50 22 49 32 9 30 ship 0",
        "nan 20 50 22 49 32 9 30 ship 0",
        "1e300 20 50 22 49 32 9 30 ship 0",
        "10,20,50,22,49,32,9,30,ship,0",
        "gsd:0,25",
    ],
)
def test_a_bad_row_is_named(tmp_path, row):
    with pytest.raises(SkysiftError, match=r"a\.txt, line 4: expected"):
        read_dataset(dota_set(tmp_path, f"{CLEAN}\n{row}\n"))


def test_utf16_is_refused_with_the_fix(tmp_path):
    with pytest.raises(SkysiftError, match=r"a\.txt, line 1: .*save the file as UTF-8"):
        read_dataset(dota_set(tmp_path, CLEAN.encode("utf-16")))


def test_images_and_label_files_must_pair_up(tmp_path):
    picture(dota_set(tmp_path) / "images/b.png")
    with pytest.raises(SkysiftError, match=r"b\.png has no label file"):
        read_dataset(tmp_path)
    put(tmp_path / "labelTxt/b.txt")
    assert [len(image.names) for image in read_dataset(tmp_path).images] == [1, 0]
    put(tmp_path / "labelTxt/c.txt")
    with pytest.raises(SkysiftError, match=r"c\.txt has no image"):
        read_dataset(tmp_path)


def test_classes_txt_declares_the_classes(tmp_path):
    dota_set(tmp_path / "train", f"{SHIP_ROW} Ship 0\n")
    put(tmp_path / "classes.txt", "\ufeffraft\r\nship\r\n\r\n")
    for dataset in (read_dataset(tmp_path), read_dataset(tmp_path / "train")):
        assert (dataset.classes, dataset.images[0].names.tolist()) == (("raft", "ship"), ["ship"])
    put(tmp_path / "classes.txt", "raft\n")
    with pytest.raises(SkysiftError, match="a has a 'Ship', not one of raft"):
        read_dataset(tmp_path)


def test_tiles_take_their_scenes_resolution(tmp_path):
    dota_set(tmp_path / "val", name="P1_512_0")
    put(tmp_path / "gsd.csv", "scene,metres_per_pixel\nP1,0.3\nP2,\n")
    assert read_dataset(tmp_path / "val").images[0].gsd == 0.3
    put(tmp_path / "gsd.csv", "Metres_per_pixel;note;scene\r\n0.4;checked;P1\r\n;;\r\n")
    assert read_dataset(tmp_path / "val").images[0].gsd == 0.4
    put(tmp_path / "gsd.csv", "scene,metres_per_pixel\nP1,0,3\n")
    with pytest.raises(SkysiftError, match=r"gsd\.csv, line 2"):
        read_dataset(tmp_path / "val")


def test_the_published_layout_is_read_without_its_upright_copies(tmp_path):
    picture(tmp_path / "train/images/part1/a.png")
    put(tmp_path / "train/labelTxt-v1.5/DOTA-v1.5_train/a.txt", CLEAN)
    put(tmp_path / "train/labelTxt-v1.5/DOTA-v1.5_train_hbb/a.txt", "9 20 50 20 50 32 9 32 ship 0")
    assert read_dataset(tmp_path).images[0].corners[0].tolist() == SHIP
    put(tmp_path / "train/labelTxt-v1.0/labelTxt/a.txt", CLEAN)
    with pytest.raises(SkysiftError, match=r"v1\.0.*v1\.5.*go by the same name"):
        read_dataset(tmp_path)


def test_reading_needs_no_heavy_library(tmp_path):
    script = "import sys, skysift.datasets.loading as d; d.read_dataset(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, dota_set(tmp_path)], text=True).split()
    assert not {"rasterio", "shapely", "pyproj", "pyogrio", "yaml"} & set(loaded)
