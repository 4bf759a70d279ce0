import pytest
from affine import Affine
from rasterio.control import GroundControlPoint

from skysift.imagery import open_raster
from tests.geo.test_georef import SCENES, UTM


@pytest.mark.parametrize("error", [0, 30])
def test_control_points_count_only_if_they_are_affine(error, ground, write):
    corners = [(0, 0, 0), (0, 700, 0), (500, 0, 0), (500, 700, error)]
    points = [
        GroundControlPoint(row, col, 500000 + col / 2 + e, 5000000 - row / 2) for row, col, e in corners
    ]
    with open_raster(write(ground(), transform=None, gcps=points)) as raster:
        assert raster.scene.transform == (None if error else pytest.approx(UTM.transform, abs=1e-6))
        assert "control points" in raster.notes[0]


@pytest.mark.parametrize("profile", [{"transform": None}, {"crs": None}, {"crs": "EPSG:4326"}])
def test_half_or_impossible_georeferencing_is_none(profile, ground, write):
    with open_raster(write(ground(), **profile)) as raster:
        assert raster.scene.crs is raster.scene.transform is raster.gsd is None


def test_gsd_overrides_and_keeps_the_shape_of_pixels(ground, write):
    with open_raster(write(ground()), gsd=0.3) as raster:
        assert raster.pixel_size == (0.3, 0.3)
    path = write(ground(), crs="EPSG:4326", transform=Affine(*SCENES["degrees"].transform))
    with open_raster(path, gsd=2) as raster:
        assert raster.pixel_size == pytest.approx((2**0.5, 2 * 2**0.5), rel=2e-3)
