from dataclasses import replace

import numpy as np
import pytest

import skysift
from skysift.detections import Provenance
from skysift.errors import SkysiftError
from skysift.geo import georef
from tests.boxes import detections
from tests.outputs.test_formats import SCENES

PROVENANCE = Provenance("1", "mine", "Free", ("car", "ship"), 0.4)


def scanned(scene):
    random = np.random.default_rng(0)
    boxes = random.uniform([0, 0, 40, 5, -1.5], [3000, 3000, 90, 20, 1.5], (6, 5))
    found = detections(boxes, random.random(6), [0, 1] * 3, scene).with_columns(id=np.arange(6), area="=1")
    found = replace(found, provenance=PROVENANCE)
    return [found[:4], replace(found[4:], scene=replace(scene, name="007"))]


@pytest.mark.parametrize("ending", [".gpkg", ".geojson", ".csv", ".shp"])
@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_results_come_back_as_they_were_saved(tmp_path, ending, scene):
    skysift.save(saved := scanned(scene), path := tmp_path / f"a{ending}")
    read = skysift.read(path)
    assert read.counts() == {"car": 3, "ship": 3}
    for ours, theirs in zip(saved, read, strict=True):
        assert (theirs.scene.name, theirs.names.tolist()) == (ours.scene.name, ours.names.tolist())
        assert theirs.scores == pytest.approx(ours.scores, abs=1e-6)
        assert all(theirs.columns[name].tolist() == ours.columns[name].tolist() for name in ours.columns)
        if ending == ".shp":  # It records no transform.
            places = [georef.to_lonlat(each.scene, each.corners.mean(1)) for each in (ours, theirs)]
            np.testing.assert_allclose(*places, atol=1e-7)
        else:
            np.testing.assert_allclose(theirs.corners, ours.corners, atol=0.01)
        assert theirs.provenance == (PROVENANCE if ending in (".gpkg", ".geojson") else None)


@pytest.mark.parametrize("ending", [".gpkg", ".geojson", ".csv", ".shp"])
def test_an_empty_file_has_no_objects(tmp_path, ending):
    skysift.save(detections([], scene=SCENES["utm"]), path := tmp_path / f"a{ending}")
    assert skysift.read(path).counts() == {}


@pytest.mark.parametrize(("name", "text"), [("a.csv", "x,y\n1,2"), ("a.csv", ""), ("a.kml", "<kml/>")])
def test_another_kind_of_file_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(SkysiftError, match=name):
        skysift.read(tmp_path / name)
