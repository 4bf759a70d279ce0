import pytest

from skysift.datasets.loading import read_dataset, splits
from skysift.errors import SkysiftError
from tests.label_files import SHIP_ROW, dota_set, picture, put


def test_split_names_are_normalised(tmp_path):
    for name in ("Training", "valid", "test-dev", "calibration"):
        dota_set(tmp_path / name, name=name)
    assert splits(tmp_path) == ("train", "calib", "val", "test")
    assert splits(tmp_path / "valid") == ()
    assert read_dataset(tmp_path, "val").images[0].name == "valid"
    with pytest.raises(SkysiftError, match="train, calib, val, test"):
        read_dataset(tmp_path)
    with pytest.raises(SkysiftError, match="not divided into splits"):
        read_dataset(tmp_path / "Training", "val")


def test_splits_may_lie_under_images_and_labels(tmp_path):
    for split in ("trainval", "test"):
        picture(tmp_path / f"images/{split}/{split}.png")
        put(tmp_path / f"labelTxt/{split}/{split}.txt", f"{SHIP_ROW} ship")
    assert read_dataset(tmp_path, "train").images[0].image == tmp_path / "images/trainval/trainval.png"
    assert [image.name for image in read_dataset(tmp_path / "images/test").images] == ["test"]


def test_label_files_alone_have_no_images(tmp_path):
    (image,) = read_dataset(dota_set(tmp_path) / "labelTxt").images
    assert (image.image, image.names.tolist()) == (None, ["ship"])


def test_images_alone_are_empty_ground(tmp_path):
    picture(tmp_path / "train/images/a.PNG")
    for litter in ("README.md", ".DS_Store", "train/images/Thumbs.db", "train/images/a.pgw"):
        put(tmp_path / litter, "1")
    for folder in (tmp_path, tmp_path / "train", tmp_path / "train/images"):
        dataset = read_dataset(folder)
        assert (dataset.classes, dataset.images[0].corners.shape) == ((), (0, 4, 2))


@pytest.mark.parametrize(
    "name", ["labels.csv", "a.json", "train/boxes/a.xml", "labelTxt.zip", "a.kml", "boxes.txt"]
)
@pytest.mark.parametrize("given", [".", "train", "train/images"])
def test_unknown_labels_never_make_empty_ground(tmp_path, name, given):
    picture(tmp_path / "train/images/a.png")
    put(tmp_path / name, "something")
    with pytest.raises(SkysiftError):
        read_dataset(tmp_path / given)


def test_a_folder_of_images_finds_its_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(dota_set(tmp_path / "train") / "images")
    assert read_dataset(".").classes == ("ship",)


def test_withheld_labels_are_not_empty_ground(tmp_path):
    dota_set(tmp_path / "train")
    picture(tmp_path / "test/images/b.png")
    assert splits(tmp_path) == ("train",)
    assert "b.png" in read_dataset(tmp_path).notes[0]
    with pytest.raises(SkysiftError, match="has no labels, unlike the rest"):
        read_dataset(tmp_path / "test")
    put(tmp_path / "test/classes.txt")
    assert read_dataset(tmp_path / "test").classes == ()


def test_several_datasets_are_not_mixed(tmp_path):
    dota_set(tmp_path / "ships/train")
    dota_set(tmp_path / "cars/train", name="b")
    with pytest.raises(SkysiftError, match="several train splits"):
        read_dataset(tmp_path)


def test_a_circle_of_links_ends(tmp_path):
    (dota_set(tmp_path) / "images/again").symlink_to(tmp_path)
    assert len(read_dataset(tmp_path).images) == 1


def test_nothing_to_read(tmp_path):
    with pytest.raises(SkysiftError, match="no images and no labels"):
        read_dataset(tmp_path)
    with pytest.raises(SkysiftError, match="no such file"):
        read_dataset(tmp_path / "absent")


@pytest.mark.parametrize(
    ("folder", "split", "images", "objects"),
    [
        ("dota-tiles", "val", 450, 8197),
        ("hrsc2016", "train", 601, 1644),
        ("airbus-aircraft", "val", 8, 278),
        ("cars-heading", "train", 41, 609),
        ("background", "calib", 55, 0),
        ("dota-scenes", None, 3, 655),
        ("formats/hrsc2016", None, 1, 1),
        ("formats/tt100k", None, 1, 8),
        ("formats/yolo-obb", None, 2, 5),
        ("formats/geotiff", None, 3, 0),
    ],
)
def test_real_sets(data, folder, split, images, objects):
    dataset = read_dataset(data / folder, split)
    assert (len(dataset.images), sum(len(image.names) for image in dataset.images)) == (images, objects)
