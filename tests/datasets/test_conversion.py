import json

import numpy as np
import pyogrio.raw
import pytest
import rasterio.shutil
import shapely

from skysift.api.datasets import convert
from skysift.datasets.conversion import WRITABLE, write_splits
from skysift.datasets.labels import Dataset, labelled
from skysift.datasets.loading import read_dataset, splits
from skysift.datasets.outlines import filled
from skysift.errors import SkysiftError
from skysift.geometry import to_corners
from skysift.imagery import open_raster, read_scene
from tests.label_files import SHIP, dota_set, geotiff, on_map, picture, put, square


def write_dataset(dataset, folder, format):
    return write_splits({"": dataset}, folder, format)


def one_image(image, names=("ship",), **fields):
    item = labelled("a", image, [SHIP] * len(names), names, **fields)
    return Dataset(image.parent, (item,), tuple(names))


@pytest.mark.parametrize("format", WRITABLE)
@pytest.mark.parametrize(("make", "suffix"), [(picture, "png"), (geotiff, "tif")])
def test_round_trip(tmp_path, format, make, suffix):
    random = np.random.default_rng(0)
    corners = to_corners(random.uniform([0, 0, 8, 8, -4], [30000, 60, 90, 30, 4], (40, 5)))
    corners += random.uniform(-1, 1, corners.shape)
    names, hard = random.choice(["no", "Båt", "007"], 40), random.random(40) < 0.3
    full = labelled("a.1 é", make(tmp_path / f"in/x.{suffix}", (30000, 60)), corners, names, hard)
    empty = labelled("b", make(tmp_path / f"in/y.{suffix}"))
    classes = ("no", "unused", "Båt", "007")
    notes = write_dataset(Dataset(tmp_path / "in", (full, empty), classes), tmp_path / "out", format)
    back = read_dataset(tmp_path / "out")
    first, second = back.images
    assert (back.classes, first.name, first.area, len(second.names)) == (classes, full.name, None, 0)
    assert first.names.tolist() == names.tolist()
    assert first.image.read_bytes() == full.image.read_bytes()
    np.testing.assert_allclose(first.corners, corners, atol=0.01, rtol=0)
    if format == "yolo-obb":
        assert f"{hard.sum()} difficult" in notes[0]
    else:
        assert first.difficult.tolist() == hard.tolist()


@pytest.mark.parametrize("format", WRITABLE)
def test_every_split_is_converted_with_one_list_of_classes(tmp_path, format):
    dota_set(tmp_path / "in/train")
    dota_set(tmp_path / "in/val", "1 1 5 1 5 3 1 3 plane 0")
    convert(tmp_path / "in", tmp_path / "out", format)
    assert splits(tmp_path / "out") == ("train", "val")
    for split, name in (("train", "ship"), ("val", "plane")):
        dataset = read_dataset(tmp_path / "out", split)
        assert (dataset.classes, dataset.images[0].names.tolist()) == (("plane", "ship"), [name])


@pytest.mark.parametrize("format", WRITABLE)
def test_empty_ground_stays_empty_ground(tmp_path, format):
    picture(tmp_path / "in/a.png")
    convert(tmp_path / "in", tmp_path / "out", format)
    dataset = read_dataset(tmp_path / "out")
    assert (dataset.classes, len(dataset.images)) == ((), 1)


def test_other_tools_read_what_is_written(tmp_path):
    dataset = one_image(geotiff(tmp_path / "in/a.tif"))
    for format in WRITABLE:
        write_dataset(dataset, tmp_path / format, format)
    (polygon,) = shapely.from_wkb(pyogrio.raw.read(tmp_path / "geojson/a.geojson")[2])
    assert polygon.exterior.is_ccw
    assert polygon.hausdorff_distance(shapely.Polygon(on_map(SHIP))) < 1e-9
    (note,) = json.loads((tmp_path / "coco/annotations/instances.json").read_text())["annotations"]
    assert (note["bbox"], note["area"]) == ([9, 20, 41, 12], shapely.Polygon(SHIP).area)
    assert (tmp_path / "yolo-obb/labels/a.txt").read_text() == "0 0.05 0.2 0.25 0.22 0.245 0.32 0.045 0.3\n"


def test_dota_says_what_it_cannot_hold(tmp_path):
    image = picture(tmp_path / "in/a.png")
    dataset = one_image(
        image, ["big ship"], area=(np.array(square(0, 0, 60)),), headings=np.zeros(1), gsd=0.3
    )
    spaces, area, headings = write_dataset(dataset, tmp_path / "out", "dota")
    assert ("'big-ship'" in spaces, "background" in area, "headings" in headings) == (True, True, True)
    assert read_dataset(tmp_path / "out").images[0].gsd == 0.3
    with pytest.raises(SkysiftError, match="a name of its own"):
        write_dataset(one_image(image, ["big ship", "big-ship"]), tmp_path / "clash", "dota")
    assert not list((tmp_path / "clash").iterdir())


def test_geojson_keeps_the_area(tmp_path):
    rings = np.array(square(0, 0, 90)), np.array(square(60, 60, 10))
    write_dataset(one_image(geotiff(tmp_path / "in/a.tif"), area=rings), tmp_path / "out", "geojson")
    assert filled(read_dataset(tmp_path / "out").images[0].area).hausdorff_distance(filled(rings)) < 0.02


def test_images_keep_their_georeferencing_and_sources(tmp_path):
    put(picture(tmp_path / "in/x.png").with_suffix(".pgw"), "2\n0\n0\n-2\n101\n199\n")
    write_dataset(one_image(tmp_path / "in/x.png"), tmp_path / "world", "geojson")
    assert read_scene(tmp_path / "world/a.png").transform == read_scene(tmp_path / "in/x.png").transform
    np.testing.assert_allclose(read_dataset(tmp_path / "world").images[0].corners, [SHIP])
    rasterio.shutil.copy(geotiff(tmp_path / "in/y.tif"), tmp_path / "in/y.vrt", "VRT")
    write_dataset(one_image(tmp_path / "in/y.vrt"), tmp_path / "mosaic", "dota")
    with open_raster(tmp_path / "mosaic/images/a.vrt") as raster:
        assert (raster.read(0, 0, 9, 9).rgb == 90).all()


@pytest.mark.parametrize("out", ["in", "in/labelTxt", "in/new", ".", "link", "in/images/a.png"])
def test_an_input_is_never_written_over(tmp_path, out):
    (tmp_path / "link").symlink_to(dota_set(tmp_path / "in"))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(SkysiftError, match="cannot write"):
        convert(tmp_path / "in", tmp_path / out, "dota")
    assert sorted(tmp_path.rglob("*")) == before


def test_an_image_id_cannot_leave_the_folder(tmp_path):
    with pytest.raises(SkysiftError, match="cannot name files"):
        write_dataset(Dataset(tmp_path / "in", (labelled("../../a", None),), ()), tmp_path / "out", "dota")
