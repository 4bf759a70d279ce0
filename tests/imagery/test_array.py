import numpy as np
import pytest
from affine import Affine
from PIL import Image, ImageOps

from skysift.errors import SkysiftError
from skysift.imagery import open_raster

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
UTM = Affine(0.5, 0, 500000, 0, -0.5, 5000000)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "CMYK", "RGBA"])
def test_a_pil_image_reads_as_it_shows(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    with open_raster(image) as raster:
        assert (raster.read(0, 0, 30, 20).rgb == np.asarray(image.convert("RGB"))).all()


def test_a_pil_image_stands_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as image, open_raster(image) as raster:
        assert (raster.read(0, 0, 20, 30).rgb == np.asarray(ImageOps.exif_transpose(image))).all()


@pytest.mark.parametrize("source", [PIXELS, Image.fromarray(PIXELS)], ids=["array", "PIL"])
@pytest.mark.parametrize("transform", [UTM, UTM[:6]], ids=["Affine", "numbers"])
def test_crs_and_transform_place_pixels(source, transform):
    with open_raster(source, crs="EPSG:32633", transform=transform) as raster:
        assert raster.scene.placement.transform == UTM[:6]
        assert raster.gsd == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crs": 32633}, "both crs and transform"),
        ({"crs": "Mars?", "transform": UTM}, "is not a CRS"),
        ({"crs": 32633, "transform": UTM.to_gdal()}, "from_gdal"),
    ],
)
def test_a_wrong_placement_is_refused(options, message):
    with pytest.raises(SkysiftError, match=message):
        open_raster(PIXELS, **options)
