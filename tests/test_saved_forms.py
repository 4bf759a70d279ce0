"""One real scene, saved as users would have it, gives the same objects at the same place on the ground."""

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.warp import Resampling, calculate_default_transform, reproject

import skysift
from skysift.geo import georef
from skysift.geometry import from_corners, iou
from skysift.imagery import open_raster

GSD, CRS = 0.25, "EPSG:32633"
PLACE = rasterio.Affine(GSD, 0, 500_000, 0, -GSD, 6_650_000)  # At 60 degrees north.


def geotiff(path, pixels, transform=PLACE, crs=CRS, driver="GTiff", **profile):
    height, width, count = pixels.shape
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, pixels.dtype, **profile
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def reprojected(path, rgb, crs, oblong=False):
    height, width = rgb.shape[:2]
    bounds = rasterio.transform.array_bounds(height, width, PLACE)
    size = {"dst_width": width, "dst_height": height} if not oblong else {}
    transform, columns, rows = calculate_default_transform(CRS, crs, width, height, *bounds, **size)
    warped = np.zeros((3, rows, columns), np.uint8)
    places = {"src_transform": PLACE, "src_crs": CRS, "dst_transform": transform, "dst_crs": crs}
    reproject(rgb.transpose(2, 0, 1), warped, resampling=Resampling.cubic, **places)
    return geotiff(path, warped.transpose(1, 2, 0), transform, crs, nodata=0)


def with_band(rgb, value):
    return np.dstack([rgb, np.broadcast_to(value, rgb.shape[:2]).astype(rgb.dtype)])


def blue_first(path, rgb):
    with rasterio.open(
        geotiff(path, with_band(rgb[..., ::-1], rgb[..., 1]).astype(np.uint16) * 8), "r+"
    ) as file:
        file.descriptions = ("Blue", "Green", "Red", "NIR")
    return path


def picture(path, rgb, **options):
    Image.fromarray(rgb).save(path, **options)
    return path


def on_its_side(path, rgb):
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture(path.with_suffix(".jpg"), np.rot90(rgb), quality=95, exif=exif)


LOSSLESS = {
    "tiled": lambda path, rgb: geotiff(path, rgb, tiled=True, compress="deflate"),
    "bigtiff": lambda path, rgb: geotiff(path, rgb, bigtiff="yes", interleave="band"),
    "cog": lambda path, rgb: geotiff(path, rgb, driver="COG", overviews="none"),
    "uint16": lambda path, rgb: geotiff(path, rgb.astype(np.uint16) * 8),
    "float": lambda path, rgb: geotiff(path, rgb.astype(np.float32) / 255),
    "rgba": lambda path, rgb: geotiff(path, with_band(rgb, 255), alpha="yes"),
    "four bands": blue_first,
    "png": lambda path, rgb: picture(path.with_suffix(".png"), rgb, compress_level=1),
}
OTHERS = {
    "overviews": lambda path, rgb: geotiff(path, rgb, driver="COG"),
    "jpeg tiles": lambda path, rgb: geotiff(path, rgb, tiled=True, compress="jpeg", photometric="ycbcr"),
    "collar": lambda path, rgb: geotiff(
        path,
        np.pad(rgb, ((333, 150), (401, 700), (0, 0))),
        PLACE @ rasterio.Affine.translation(-401, -333),
        nodata=0,
    ),
    "exif": on_its_side,
    "enlarged": lambda path, rgb: geotiff(
        path,
        cv2.resize(rgb, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC),
        PLACE @ rasterio.Affine.scale(0.25),
    ),
    "degrees": lambda path, rgb: reprojected(path, rgb, "EPSG:4326", oblong=True),
    "mercator": lambda path, rgb: reprojected(path, rgb, "EPSG:3857"),
}


@pytest.fixture(scope="module")
def model():
    return skysift.load(device="cpu")


@pytest.fixture(scope="module", params=["P0706", "P1888"])
def original(request, data, model, tmp_path_factory):
    """The pixels, and what is found in them as a striped GeoTIFF."""
    with open_raster(data / "dota-scenes" / "images" / f"{request.param}.webp") as raster:
        rgb = raster.read(0, 0, raster.width, raster.height).rgb
    found = skysift.detect(geotiff(tmp_path_factory.mktemp("forms") / "striped.tif", rgb), model=model)
    assert (found.scores >= 0.6).sum() > 30
    return rgb, found


@pytest.mark.parametrize("form", LOSSLESS)
def test_lossless_forms_give_the_same_boxes(original, model, tmp_path, form):
    rgb, expected = original
    gsd = expected.report.resolution.gsd if form == "png" else None
    found = skysift.detect(LOSSLESS[form](tmp_path / "scene.tif", rgb), model=model, gsd=gsd)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
    np.testing.assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("form", OTHERS)
def test_other_forms_give_the_confident_boxes_again(original, model, tmp_path, form):
    rgb, expected = original
    confident, found = (
        expected[expected.scores >= 0.5],
        skysift.detect(OTHERS[form](tmp_path / "scene.tif", rgb), model=model),
    )
    corners = found.corners
    if found.scene.crs:
        corners = georef.to_pixels(expected.scene, georef.to_lonlat(found.scene, corners), "EPSG:4326")
    again = (iou(confident.boxes, from_corners(corners)) * (confident.labels[:, None] == found.labels)).max(
        1
    ) > 0.5
    print(f"{form}: {again.mean():.1%} of {len(confident)}")
    assert again.mean() >= 0.9
