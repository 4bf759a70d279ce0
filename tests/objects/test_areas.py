import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import skysift
from skysift.stream.summary import describe
from tests.scan.paint import paint, paint_model

WEST, NORTH = 500_000, 5_000_000


def ground(x0, y0, x1, y1):
    return shapely.box(WEST + x0, NORTH - y1, WEST + x1, NORTH - y0)


def write(path, rgb, west=0, **profile):
    place = {"crs": "EPSG:32633", "transform": Affine(1, 0, WEST + west, 0, -1, NORTH)}
    with rasterio.open(path, "w", "GTiff", *rgb.shape[1::-1], 3, dtype="uint8", **place, **profile) as file:
        file.write(rgb.transpose(2, 0, 1))
    return path


def scan(inputs, polygons, crs=4326, **options):
    aoi = geopandas.GeoDataFrame(
        {"name": list(polygons)}, geometry=list(polygons.values()), crs=32633
    ).to_crs(crs)
    run = skysift.detect_each(inputs, model=paint_model(), aoi=aoi, **options)
    return skysift.Results(run), run.summary()


@pytest.mark.parametrize("crs", [4326, 3857, 32633])
def test_each_polygon_gets_its_count_and_its_share_covered(tmp_path, crs):
    write(tmp_path / "a.tif", paint(400, 200, [(100, 100, 30, 20, 0), (300, 100, 30, 20, 0)]))
    write(tmp_path / "b.tif", paint(400, 200, [(100, 100, 30, 20, 0)]), west=400)
    polygons = {
        "both": ground(250, 50, 600, 150),
        "half": ground(700, 50, 900, 150),
        "off": ground(0, 900, 99, 999),
    }
    found, summary = scan(tmp_path, polygons, crs, output=tmp_path / "out.gpkg")
    assert [each.columns["area"].tolist() for each in found] == [["both"], ["both"]]
    lines = list(describe(summary))
    assert {"In both: 2 red", "In half: nothing (50.0% of it covered)", "In off: not covered"} <= set(lines)
    layer = geopandas.read_file(tmp_path / "out.gpkg", layer="detections_areas")
    assert layer[["name", "objects", "count_red"]].values.tolist() == [
        ["both", 2, 2],
        ["half", 0, 0],
        ["off", 0, 0],
    ]
    assert layer.covered.tolist() == pytest.approx([1, 0.5, 0], abs=1e-3)
    assert layer.to_crs(32633).area.tolist() == pytest.approx([each.area for each in polygons.values()])
    list(skysift.detect_each(tmp_path, model=paint_model(), output=tmp_path / "out.gpkg"))
    assert geopandas.list_layers(tmp_path / "out.gpkg").name.tolist() == ["detections"]


def test_nodata_does_not_count_as_covered(tmp_path):
    rgb = np.zeros((512, 4096, 3), np.uint8)
    rgb[:, :2048, 2] = 9
    with rasterio.open(write(tmp_path / "a.tif", rgb), "r+") as file:
        file.write_mask(rgb[..., 2] > 0)
    _, summary = scan(
        tmp_path / "a.tif", {"data": ground(0, 0, 2000, 512), "collar": ground(2400, 0, 4096, 512)}
    )
    assert summary["covered"] == pytest.approx({"data": 1, "collar": 0}, abs=0.001)


def test_thousands_of_polygons_make_a_short_summary(tmp_path):
    write(tmp_path / "a.tif", paint(400, 200, [(110, 110, 12, 8, 0)]))
    plots = {f"{x}-{y}": ground(x, y, x + 20, y + 20) for x in range(0, 1000, 20) for y in range(0, 1000, 20)}
    _, summary = scan(tmp_path, plots, 32633)
    lines = list(describe(summary))
    assert len(summary["areas"]) == 2500 and len(lines) < 20 and "In 100-100: 1 red" in lines
    assert any("2,300 not covered" in line for line in lines)
