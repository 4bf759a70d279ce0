"""The formats that are only read, each in the layout that it is published in."""

import math

import numpy as np
import pytest
import shapely

from skysift.datasets.loading import read_dataset, splits
from skysift.datasets.outlines import filled
from skysift.errors import SkysiftError
from tests.label_files import SHIP, SHIP_ROW, picture, put, tags


def hrsc(bow_y=10, width=200):
    box = tags(mbox_cx=100, mbox_cy=50, mbox_w=80, mbox_h=20, mbox_ang=math.pi / 2)
    ship = tags(HRSC_Object=box + tags(difficult=1, header_x=102, header_y=bow_y))
    return tags(HRSC_Image=tags(Img_SizeWidth=width, Img_SizeHeight=100, HRSC_Objects=ship))


def car(angle):
    box = tags(cx=100, cy=50, w=20, h=40, angle=angle)
    return tags(annotation=tags(object=tags(name="car", robndbox=box)))


def test_hrsc2016(tmp_path):
    for folder, name, bow in (("FullDataSet", 1, 10), ("FullDataSet", 2, 90), ("Train", 1, 10)):
        picture(tmp_path / f"{folder}/AllImages/{name}.bmp")
        picture(tmp_path / f"{folder}/Segmentations/{name}.png")
        put(tmp_path / f"{folder}/Annotations/{name}.xml", hrsc(bow))
    for split, names in (("train", "1"), ("val", "2\r\n"), ("trainval", "1\n2")):
        put(tmp_path / f"ImageSets/{split}.txt", names)
    assert splits(tmp_path) == ("train", "val")
    (up,), (down,) = (read_dataset(tmp_path, split).images for split in ("train", "val"))
    np.testing.assert_allclose(up.corners[0], [[110, 10], [110, 90], [90, 90], [90, 10]])
    np.testing.assert_allclose(np.degrees([*up.headings, *down.headings]), [270, 90])
    assert (up.names.tolist(), up.difficult.tolist()) == (["ship"], [True])
    assert len(read_dataset(tmp_path / "Train").images) == 1


def test_labels_of_a_resized_image_are_refused(tmp_path):
    picture(tmp_path / "1.bmp")
    put(tmp_path / "1.xml", hrsc(width=400))
    with pytest.raises(SkysiftError, match=r"drawn on a 400x100 image, but .* is 200x100"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("angle", "front"), [(0, (100, 30)), (math.pi / 2, (120, 50)), (math.pi, (100, 70))])
def test_rolabelimg_keeps_the_heading(tmp_path, angle, front):
    picture(tmp_path / "train/images/a.jpg")
    put(tmp_path / "train/annotations/a.xml", car(angle))
    (image,) = read_dataset(tmp_path).images
    (heading,) = image.headings
    np.testing.assert_allclose((100 + 20 * math.cos(heading), 50 + 20 * math.sin(heading)), front)
    np.testing.assert_allclose(image.corners[0, :2].mean(0), front)


def test_an_upright_xml_box_has_no_heading(tmp_path):
    box = tags(xmin=1, ymin=2, xmax=5, ymax=8)
    put(tmp_path / "a.xml", tags(annotation=tags(object=tags(name="a b", bndbox=box))))
    (image,) = read_dataset(tmp_path).images
    assert image.corners.tolist() == [[[1, 2], [5, 2], [5, 8], [1, 8]]]
    assert np.isnan(image.headings).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (car("0,5"), "line 6: expected a number in <angle>"),
        (car(135), "line 2: expected .* radians"),
        (car(0).replace("robndbox", "polygon"), "line 1: expected <robndbox>"),
        (car(0)[:-20], "not valid XML.*line"),
        ('<!DOCTYPE a [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>', "entities"),
    ],
)
def test_bad_xml_is_named(tmp_path, text, message):
    put(tmp_path / "a.xml", text)
    with pytest.raises(SkysiftError, match=rf"a\.xml.*{message}"):
        read_dataset(tmp_path)


UCAS_ROW = "\t".join(f"{float(value):e}" for value in [*SHIP_ROW.split(), 3, 9, 20, 41, 12]) + "\t\r\n"


def test_ucas_aod(tmp_path):
    for folder in ("CAR", "PLANE"):
        picture(tmp_path / folder / "P0001.png")
        put(tmp_path / folder / "P0001.txt", UCAS_ROW)
    picture(tmp_path / "Neg/P0001.png")
    images = read_dataset(tmp_path).images
    assert {i.name: i.names.tolist() for i in images} == {
        "CAR_P0001": ["car"],
        "PLANE_P0001": ["plane"],
        "Neg_P0001": [],
    }
    assert images[0].corners.tolist() == [SHIP]


def test_repackaged_ucas_aod_names_its_classes(tmp_path):
    picture(tmp_path / "AllImages/P0001.png")
    put(tmp_path / "Annotations/P0001.txt", f"airplane\t{UCAS_ROW}")
    put(tmp_path / "ImageSets/test.txt", "P0001")
    assert read_dataset(tmp_path, "test").classes == ("airplane",)
    put(tmp_path / "Annotations/P0001.txt", UCAS_ROW)
    with pytest.raises(SkysiftError, match="line 1: expected a class"):
        read_dataset(tmp_path)


def test_tt100k(tmp_path):
    sign = {"category": "pn", "bbox": {"xmin": 1, "ymin": 2, "ymax": 8, "xmax": 5}}
    entries = {
        str(k): {"path": f"{s}/{k}.jpg", "objects": [sign]} for k, s in enumerate(["train", "test", "other"])
    }
    for entry in entries.values():
        put(picture(tmp_path / entry["path"]).with_name("ids.txt"), "1")
    put(tmp_path / "annotations.json", {"types": ["pn", "i2"], "imgs": entries})
    assert splits(tmp_path) == ("train", "test")
    dataset = read_dataset(tmp_path, "test")
    assert (dataset.classes, dataset.images[0].image) == (("pn", "i2"), tmp_path / "test/1.jpg")
    assert dataset.images[0].corners.tolist() == [[[1, 2], [5, 2], [5, 8], [1, 8]]]
    assert "left out 1 images" in dataset.notes[0]
    del sign["bbox"]["xmax"]
    put(tmp_path / "annotations.json", {"imgs": entries})
    with pytest.raises(SkysiftError, match="image 1, object 1: expected"):
        read_dataset(tmp_path, "test")


def test_okutama(tmp_path):
    root = tmp_path / "TrainSetFrames"
    for frame in (0, 2, 10):
        picture(root / f"Drone1/Morning/Extracted-Frames-1280x720/1.1.1/{frame}.jpg", (1280, 720))
    rows = '0 30 60 90 120 10 0 0 1 "Person" "Hand Shaking"\n1 3 3 9 9 2 1 0 0 "Person"\n'
    rows += '1 3 3 9 9 0 0 1 0 "Person"'
    for kind in ("MultiActionLabels", "SingleActionLabels"):
        put(root / f"Labels/{kind}/3840x2160/1.1.1.txt", rows)
    images = read_dataset(tmp_path, "train").images
    assert {i.name: i.names.tolist() for i in images} == {
        "1.1.1_0": ["person"],
        "1.1.1_2": [],
        "1.1.1_10": ["person"],
    }
    np.testing.assert_allclose(images[2].corners[0], [[10, 20], [30, 20], [30, 40], [10, 40]])


def test_dior_r_gives_its_oriented_boxes(tmp_path):
    names = [
        f"{axis}_{at}" for at in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"
    ]
    boxes = {
        "Oriented": tags(robndbox=tags(**dict(zip(names, np.ravel(SHIP), strict=True))), angle=3),
        "Horizontal": tags(bndbox=tags(xmin=9, ymin=20, xmax=50, ymax=32)),
    }
    for name, split, folder in (("00001", "val", "trainval"), ("00002", "test", "test")):
        picture(tmp_path / f"JPEGImages-{folder}/{name}.jpg")
        put(tmp_path / f"ImageSets/Main/{split}.txt", name)
        for kind, box in boxes.items():
            text = tags(annotation=tags(object=tags(name="ship") + box))
            put(tmp_path / f"Annotations/{kind} Bounding Boxes/{name}.xml", text)
    assert splits(tmp_path) == ("val", "test")
    assert read_dataset(tmp_path, "val").images[0].corners.tolist() == [SHIP]


def test_fair1m(tmp_path):
    points = "".join(tags(point=f"{x}.000000, {y}.000000") for x, y in [*SHIP, SHIP[0]])
    ship = tags(object=tags(coordinate="pixel", possibleresult=tags(name="Dry Cargo Ship"), points=points))
    for count, folder in enumerate(("train/part1", "train/part2", "validation")):
        picture(tmp_path / folder / "images/0.tif")
        put(tmp_path / folder / "labelXml/0.xml", tags(annotation=tags(objects=ship * count)))
    empty, image = read_dataset(tmp_path, "train").images
    assert (len(empty.names), image.image.parts[-3], image.corners.tolist()) == (0, "part2", [SHIP])
    assert read_dataset(tmp_path, "val").classes == ("Dry Cargo Ship",)


def test_visdrone_ignores_what_its_benchmark_does(tmp_path):
    rows = "100,0,100,50,0,0,0,0\r\n10,20,40,10,1,4,0,1,\r\n190,0,10,10,0,9,0,0\r\n0,90,10,10,0,11,0,0\r\n"
    for split in ("train", "test-dev", "test-challenge"):
        picture(tmp_path / f"VisDrone2019-DET-{split}/images/a.jpg")
    for split in ("train", "test-dev"):
        put(tmp_path / f"VisDrone2019-DET-{split}/annotations/a.txt", rows)
    (image,) = read_dataset(tmp_path, "test").images
    assert (image.names.tolist(), image.difficult.tolist()) == (["car", "bus"], [False, True])
    assert shapely.Polygon(image.corners[0]).equals(shapely.box(10, 20, 50, 30))
    assert filled(image.area).area == 200 * 100 - (100 * 50 - 100) - 100


def test_visdrone_videos(tmp_path):
    for frame in (1, 2):
        picture(tmp_path / f"sequences/uav1/000000{frame}.jpg")
    put(tmp_path / "annotations/uav1.txt", "2,7,10,20,40,10,1,5,0,0\n")
    assert {i.name: i.names.tolist() for i in read_dataset(tmp_path).images} == {
        "uav1_0000001": [],
        "uav1_0000002": ["van"],
    }


def test_voc_with_numbered_corners_or_a_stray_angle(tmp_path):
    upright = tags(name="ship", bndbox=tags(xmin=9, ymin=20, xmax=50, ymax=32))
    corners = "".join(tags(**{f"x{k}": x, f"y{k}": y}) for k, (x, y) in enumerate(SHIP, 1))
    put(tmp_path / "a.xml", tags(annotation=tags(object=upright + tags(polygon=corners))))
    assert read_dataset(tmp_path).images[0].corners.tolist() == [SHIP]
    put(tmp_path / "a.xml", tags(annotation=tags(object=upright + tags(angle=30))))
    with pytest.raises(SkysiftError, match="no agreed meaning"):
        read_dataset(tmp_path)
