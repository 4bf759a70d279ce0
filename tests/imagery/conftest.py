import warnings

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine


@pytest.fixture(scope="session")
def ground():
    """Makes a seeded picture with smooth colour, grain, and no pure black or white."""

    def make(width=700, height=500, seed=0):
        rng = np.random.default_rng(seed)
        coarse = rng.integers(10, 235, (height // 24 + 2, width // 24 + 2, 3), np.uint8)
        return cv2.resize(coarse, (width, height)) + rng.integers(0, 8, (height, width, 1), np.uint8)

    return make


@pytest.fixture
def write(tmp_path):
    """Writes (H, W) or (H, W, C) samples with GDAL; by default a GeoTIFF in UTM with 0.5 m pixels."""

    def save(samples, name="scene.tif", *, tile=None, then=None, **profile):
        samples = np.atleast_3d(samples)
        height, width, count = samples.shape
        place = {"crs": "EPSG:32633", "transform": Affine(0.5, 0, 500000, 0, -0.5, 5000000)}
        tiles = {"tiled": True, "blockxsize": tile, "blockysize": tile} if tile else {}
        profile = {"driver": "GTiff", "dtype": samples.dtype} | place | tiles | profile
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.open(tmp_path / name, "w", width=width, height=height, count=count, **profile) as file,
        ):
            file.write(samples.transpose(2, 0, 1))
            if then:
                then(file)
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def whole():
    """Reads all of a source."""
    from skysift.imagery import open_raster

    def read(source, **options):
        with open_raster(source, **options) as raster:
            return raster.read(0, 0, raster.width, raster.height)

    return read


@pytest.fixture
def vrt(tmp_path):
    """Writes a one-band VRT whose top left is `source`."""

    def save(source, width=700, height=500, name="mosaic.vrt", tag="SourceFilename"):
        (tmp_path / name).write_text(
            f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">'
            '<VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
            f'<{tag} relativeToVRT="1">{source}</{tag}><SourceBand>1</SourceBand>'
            "</SimpleSource></VRTRasterBand></VRTDataset>"
        )
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def end_early():
    """Puts an end marker early in the second JPEG tile of a TIFF."""

    def spoil(path):
        with rasterio.open(path) as file:
            start, size = (int(file.get_tag_item(f"BLOCK_{k}_1_0", "TIFF", 1)) for k in ("OFFSET", "SIZE"))
        with path.open("r+b") as file:
            file.seek(start + size // 4)
            file.write(b"\xff\xd9")
        return path

    return spoil
