import pytest

from skysift.api.datasets import convert, info
from skysift.api.evaluation import evaluate
from skysift.datasets.loading import read_dataset
from skysift.datasets.synonyms import likely_class
from skysift.errors import SkysiftError
from tests.label_files import SHIP, SHIP_ROW, dota_set, feature, geojson, geotiff, on_map, put

ROWS = "".join(f"{SHIP_ROW} {name} 0\n" for name in ("Car", "van", "ship"))


@pytest.mark.parametrize(
    "rename", [" car = small-vehicle, van=small-vehicle,", {"Car": "small-vehicle", "van": "small-vehicle"}]
)
def test_classes_with_one_new_name_become_one(tmp_path, rename):
    dataset = read_dataset(dota_set(tmp_path, ROWS), rename=rename)
    assert dataset.classes == ("small-vehicle", "ship")
    assert dataset.images[0].names.tolist() == ["small-vehicle", "small-vehicle", "ship"]


def test_names_can_be_swapped(tmp_path):
    (image,) = read_dataset(dota_set(tmp_path, ROWS), rename="van=ship,ship=van").images
    assert image.names.tolist() == ["Car", "ship", "van"]


@pytest.mark.parametrize(
    ("rename", "message"),
    [("car", "takes pairs"), ("car=", "takes pairs"), ("a=b,a=c", "two names"), ("shp=a", "mean 'ship'")],
)
def test_a_bad_rename_is_refused(tmp_path, rename, message):
    with pytest.raises(SkysiftError, match=message):
        convert(dota_set(tmp_path / "in", ROWS), tmp_path / "out", "dota", rename=rename)
    assert not (tmp_path / "out").exists()


def test_a_renamed_class_may_be_missing_from_a_split(tmp_path):
    dota_set(tmp_path / "train", ROWS)
    dota_set(tmp_path / "val")
    assert info(tmp_path, rename="van=car")["splits"]["val"]["classes"] == {"ship": 1}


def test_the_class_attribute_is_the_only_text_or_the_chosen_one(tmp_path):
    geotiff(tmp_path / "a.tif")
    geojson(tmp_path / "b.geojson", feature(on_map(SHIP), Categorie="barge", code=7))
    assert read_dataset(tmp_path).classes == ("barge",)
    assert read_dataset(tmp_path, class_field="code").classes == ("7",)
    geojson(tmp_path / "b.geojson", feature(on_map(SHIP), Categorie="barge", owner="port"))
    assert read_dataset(tmp_path, class_field="Categorie").classes == ("barge",)
    for field, message in ((None, "choose one with --class-field"), ("kind", "it has categorie, owner")):
        with pytest.raises(SkysiftError, match=message):
            read_dataset(tmp_path, class_field=field)


def test_scoring_names_the_classes_that_do_not_match(tmp_path):
    data = dota_set(tmp_path / "data", f"{SHIP_ROW} car 0")
    results = put(tmp_path / "results/Task1_small-vehicle.txt", f"a 0.9 {SHIP_ROW}").parent
    for source in ({"results": results}, {}):
        with pytest.raises(SkysiftError, match="--rename car=small-vehicle"):
            evaluate(data, **source)
    scores = evaluate(data, results=results, rename="car=small-vehicle")
    assert (scores.map, scores.objects) == (1, 1) and "Too few labelled objects" in scores.notes[0]
    scores = evaluate(dota_set(data, ROWS), results=results, rename="car=small-vehicle")
    assert "No class ship, van" in scores.notes[0]


@pytest.mark.parametrize(
    ("name", "meant"),
    [("Cars", "small-vehicle"), ("buses", "large-vehicle"), ("plain", "plane"), ("tree", None)],
)
def test_likely_classes(name, meant):
    assert likely_class(name, ["plane", "large-vehicle", "small-vehicle"]) == meant


def test_names_that_only_look_different_are_one_class(tmp_path):
    shapes = [{"label": name, "points": SHIP} for name in ("péniche A", "pe\u0301niche\u00a0a", "Péniche\nA")]
    assert read_dataset(put(tmp_path / "a.json", {"shapes": shapes})).classes == ("péniche A",)
