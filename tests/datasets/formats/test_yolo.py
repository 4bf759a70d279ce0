import numpy as np
import pytest
from PIL import Image

from skysift.datasets.loading import read_dataset, splits
from skysift.errors import SkysiftError
from tests.label_files import SHIP, picture, put

ROW = "1 0.05 0.2 0.25 0.22 0.245 0.32 0.045 0.3\n"


def yolo_set(folder, settings="train: images/train\nnames: [no, big ship]", rows=ROW, place="{}/train"):
    picture(folder / place.format("images") / "a.jpg")
    put(folder / place.format("labels") / "a.txt", rows)
    put(folder / "data.yaml", settings)
    return folder


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        ("path: ../datasets/gone\ntrain: images/train\ntest:\nnames:\n  1: big ship\n  0: no", "{}/train"),
        ("train: ../train/images\ntest: ../test/images\nnc: 2\nnames: ['no', 'big ship']", "train/{}"),
        ("\ufeffpath: inner\r\ntrain: [images\\one]\r\nnames: [no, big ship]", "inner/{}/one"),
        ("train: list.txt\nnames: [no, big ship]", "{}/x"),
        ("names: [no, big ship]", "{}/train"),
    ],
)
def test_layouts(tmp_path, settings, place):
    put(yolo_set(tmp_path, settings, place=place) / "list.txt", "./images/x/a.jpg\n")
    assert splits(tmp_path) == ("train",)
    for dataset in (read_dataset(tmp_path), read_dataset(tmp_path / "data.yaml")):
        assert (dataset.classes, dataset.images[0].names.tolist()) == (("no", "big ship"), ["big ship"])
        np.testing.assert_allclose(dataset.images[0].corners, [SHIP])


def test_one_split_finds_the_class_names_above_it(tmp_path):
    assert read_dataset(yolo_set(tmp_path, place="train/{}") / "train").classes == ("no", "big ship")


def test_labels_are_scaled_by_the_upright_size(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(yolo_set(tmp_path) / "images/train/a.jpg", (100, 200), exif=exif)
    np.testing.assert_allclose(read_dataset(tmp_path).images[0].corners, [SHIP])


def test_an_upright_row(tmp_path):
    (image,) = read_dataset(yolo_set(tmp_path, rows="0 0.5 0.5 0.1 0.4")).images
    np.testing.assert_allclose(image.corners, [[[90, 30], [110, 30], [110, 70], [90, 70]]])


def test_a_missing_file_is_empty_but_a_stray_one_is_a_fault(tmp_path):
    picture(yolo_set(tmp_path) / "images/train/b.jpg")
    assert [len(image.names) for image in read_dataset(tmp_path).images] == [1, 0]
    put(tmp_path / "labels/train/b.jpg.txt", ROW)
    with pytest.raises(SkysiftError, match=r"b\.jpg\.txt has no image"):
        read_dataset(tmp_path)


def test_misplaced_labels_are_not_empty_ground(tmp_path):
    (yolo_set(tmp_path) / "labels").rename(tmp_path / "boxes")
    with pytest.raises(SkysiftError, match="no label files"):
        read_dataset(tmp_path)


def test_images_with_one_name_keep_their_own_labels(tmp_path):
    yolo_set(tmp_path, place="{}/train/x")
    yolo_set(tmp_path, rows=ROW * 2, place="{}/train/y")
    assert {image.name: len(image.names) for image in read_dataset(tmp_path).images} == {"x_a": 1, "y_a": 2}


@pytest.mark.parametrize(
    "row", ["2" + ROW[1:], "0.5" + ROW[1:], ROW[:-1] + " 0.9", "1 10 20 50 22 49 32 9 30"]
)
def test_a_bad_row_is_named(tmp_path, row):
    with pytest.raises(SkysiftError, match=r"a\.txt, line 2: expected"):
        read_dataset(yolo_set(tmp_path, rows=ROW + row))


@pytest.mark.parametrize(
    "settings", ["names: [a", "train: images/train", "train: {a: b}", "train: gone", "- a"]
)
def test_bad_settings_are_named(tmp_path, settings):
    with pytest.raises(SkysiftError, match=r"data\.yaml: "):
        read_dataset(yolo_set(tmp_path, settings))
