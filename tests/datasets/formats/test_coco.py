import numpy as np
import pytest
import shapely

from skysift.datasets.loading import read_dataset, splits
from skysift.errors import SkysiftError
from tests.label_files import SHIP, picture, put


def content(**annotation):
    return {
        "images": [{"id": 9, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 7, "name": "ship"}, {"id": 90, "name": "raft"}],
        "annotations": [{"image_id": 9, "category_id": 7, "bbox": [10, 20, 40, 10], **annotation}],
    }


def read(folder, **annotation):
    picture(folder / "a.jpg")
    put(folder / "_annotations.coco.json", content(**annotation))
    return read_dataset(folder).images[0]


def test_the_published_layout(tmp_path):
    for split in ("train2017", "val2017"):
        picture(tmp_path / split / "a.jpg")
        for task in ("instances", "captions", "person_keypoints"):
            put(
                tmp_path / f"annotations/{task}_{split}.json", content(segmentation=[np.ravel(SHIP).tolist()])
            )
    assert splits(tmp_path) == ("train", "val")
    for dataset in (read_dataset(tmp_path, "val"), read_dataset(tmp_path / "val2017")):
        assert (dataset.classes, dataset.images[0].image) == (("ship", "raft"), tmp_path / "val2017/a.jpg")
        assert dataset.images[0].corners.tolist() == [SHIP]


@pytest.mark.parametrize(
    "annotation",
    [
        {},
        {"segmentation": []},
        {"segmentation": {"counts": "abc", "size": [100, 200]}, "iscrowd": 1},
        {"segmentation": [[10, 20, 20, 20, 20, 30, 10, 30], [40, 20, 50, 20, 50, 30, 45, 25]], "bbox": []},
        {"bbox": [30, 25, 10, 40, 90]},
    ],
)
def test_every_form_of_one_box(tmp_path, annotation):
    image = read(tmp_path, **annotation)
    assert shapely.Polygon(image.corners[0]).hausdorff_distance(shapely.box(10, 20, 50, 30)) < 1e-6
    assert image.difficult.tolist() == ["iscrowd" in annotation]


@pytest.mark.parametrize(
    "annotation",
    [
        {"category_id": 1},
        {"image_id": 1},
        {"bbox": [1, 2, 3]},
        {"bbox": [1, 2, -3, 4]},
        {"bbox": [1, 2, 3, None]},
    ],
)
def test_a_bad_annotation_is_named(tmp_path, annotation):
    with pytest.raises(SkysiftError, match=r"coco\.json, annotation 1: expected"):
        read(tmp_path, **annotation)


def test_an_angle_without_a_clear_unit_is_refused(tmp_path):
    with pytest.raises(SkysiftError, match="degrees or radians"):
        read(tmp_path, bbox=[30, 25, 10, 40, 1.2])


def test_a_missing_image_is_named(tmp_path):
    picture(tmp_path / "b.jpg")
    put(tmp_path / "labels.json", content())
    with pytest.raises(SkysiftError, match=r"called a\.jpg, but found none"):
        read_dataset(tmp_path)
