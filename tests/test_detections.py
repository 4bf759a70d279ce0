import io
import pickle

import geopandas
import numpy as np
import pytest
from geopandas.testing import assert_geodataframe_equal
from PIL import Image

import skysift
from tests.boxes import detections, squares
from tests.outputs.test_formats import UTM
from tests.scan.paint import paint, paint_model


def test_columns_index_with_the_boxes():
    found = detections(squares(10, 50, 90)).with_columns(id=[4, 5, 6], seen=1)
    picked = found[found.boxes[:, 0] > 20][::-1]
    assert {name: values.tolist() for name, values in picked.columns.items()} == {
        "id": [6, 5],
        "seen": [1, 1],
    }


def test_joining_matches_classes_by_name_and_fills_missing_columns():
    first = detections(squares(10), labels=1).with_columns(area="Kai")
    second = detections(squares(50, 90), labels=[0, 1], classes=("ship", "tank"))
    both = first + second
    assert both.names.tolist() == ["ship", "ship", "tank"] and both.columns["area"].tolist() == [
        "Kai",
        "",
        "",
    ]
    with pytest.raises(skysift.SkysiftError, match="Results"):
        first + detections([], scene="b")
    assert skysift.Results([first, detections(squares(5), scene="b")]).counts() == {"ship": 1, "car": 1}


def test_a_geodataframe_equals_the_geopackage(tmp_path):
    found = detections([(100, 200, 40, 10, 0.3), *squares(300)], labels=[1, 0], scene=UTM).with_columns(
        id=[1, 2]
    )
    skysift.save(found, tmp_path / "a.gpkg")
    assert_geodataframe_equal(
        found.to_geodataframe(), geopandas.read_file(tmp_path / "a.gpkg"), check_dtype=False
    )
    on_globe = geopandas.GeoDataFrame.from_features(found, crs=4326)
    assert on_globe.to_crs(UTM.crs).geom_equals_exact(found.to_geodataframe(), 0.01).all()
    assert len(found[:0].to_geodataframe()) == 0


def test_without_a_map_a_geodataframe_is_in_pixels():
    frame = detections(squares(50)).to_geodataframe()
    assert frame.crs is None and frame.total_bounds.tolist() == [40, 40, 60, 60]


def test_supervision_draws_the_oriented_boxes():
    import supervision

    converted = detections([(50, 50, 60, 10, np.pi / 4)]).with_columns(id=3).to_supervision()
    drawn = supervision.OrientedBoxAnnotator().annotate(np.zeros((100, 100, 3), np.uint8), converted)
    assert drawn[68:74, 68:74].any() and not drawn[20:30, 70:80].any()
    assert converted.tracker_id.tolist() == [3] and converted["class_name"].tolist() == ["car"]


def test_a_notebook_shows_the_picture_while_the_array_lives():
    pixels = paint(300, 200, (100, 100, 60, 30, 0))
    found = skysift.detect(pixels, model=paint_model())
    assert Image.open(io.BytesIO(found._repr_png_())).width >= 300
    assert len(pickle.loads(pickle.dumps(found))) == 1
    del pixels
    assert found._repr_png_() is None


def test_an_array_or_a_pil_image_takes_a_crs_and_a_transform():
    pixels = paint(300, 200, (100, 100, 60, 30, 0))
    for image in (pixels, Image.fromarray(pixels)):
        found = skysift.detect(image, model=paint_model(), crs=32633, transform=UTM.transform)
        assert found.to_geodataframe().centroid[0].coords[0] == pytest.approx((500_050, 4_999_950), abs=0.3)


def test_the_package_lists_its_names():
    assert {"Model", "Scene", "read", "info", "convert", "split", "merge", "__version__"} <= set(dir(skysift))
    assert all(getattr(skysift, name) for name in dir(skysift))
