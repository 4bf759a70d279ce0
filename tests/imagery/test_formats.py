import os
import subprocess
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps
from rasterio.env import get_gdal_config
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.imagery import bitmap, describe_raster, find_images, image_size, open_raster, read_scene
from skysift.imagery.opening import open_decoder
from skysift.imagery.references import files_of

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")

LOSSLESS = {
    "plain.tif": {},
    "strips.tif": {"compress": "lzw"},
    "tiles.TIFF": {"tile": 128, "compress": "deflate"},
    "planes.tif": {"tile": 256, "interleave": "band"},
    "big.tif": {"bigtiff": "yes", "endianness": "big"},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "wavelet.jp2": {"driver": "JP2OpenJPEG", "quality": 100, "reversible": "yes"},
    "a picture é #1?.png": {"driver": "PNG"},
    "vol à l'est #1?!.tif": {},
    "picture.bmp": {"driver": "BMP"},
    "picture.webp": {"driver": "WEBP", "lossless": "yes"},
    "erdas.img": {"driver": "HFA", "compressed": "yes"},
    "envi.img": {"driver": "ENVI"},
    "esri.bil": {"driver": "EHdr"},
    "a.ntf": {"driver": "NITF", "icords": "N"},
    "what! a: day?.gpkg": {"driver": "GPKG", "tile_format": "png"},
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_forms_give_the_same_pixels_and_place(name, ground, write, capfd):
    rgb = ground()
    path = write(rgb, name, **LOSSLESS[name])
    before = set(path.parent.iterdir())
    with open_raster(path) as raster:
        for x0, y0, x1, y1 in (0, 0, 700, 500), (131, 77, 600, 499), (699, 499, 700, 500):
            pixels = raster.read(x0, y0, x1, y1)
            assert np.array_equal(pixels.rgb, rgb[y0:y1, x0:x1])
            assert pixels.valid is None and pixels.rgb.flags.c_contiguous
            pixels.rgb[:] = 0
        assert raster.scene.name == path.stem
        assert raster.gsd == pytest.approx(0.5 / 0.9996, rel=2e-3 if "ntf" in name else 1e-6)  # Whole metres.
        assert raster.scene == read_scene(path)
    assert find_images([path.parent]) == [(path.stem, path)]
    assert set(files_of(path)) == before
    assert set(path.parent.iterdir()) == before
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "profile",
    [
        {"tile": 256, "photometric": "ycbcr"},
        {"tile": 64, "photometric": "rgb"},
        {"photometric": "ycbcr"},
        {"tile": 256, "photometric": "ycbcr", "jpegtablesmode": 0},
        {"tile": 256, "interleave": "band"},
    ],
)
def test_jpeg_blocks_match_gdal(profile, ground, write):
    path = write(ground(), compress="jpeg", **profile)
    with rasterio.open(path) as file, open_raster(path, bands=[3, 2, 1]) as raster:
        expected = file.read([3, 2, 1]).transpose(1, 2, 0)[33:, 70:].astype(int)
        assert abs(raster.read(70, 33, 700, 500).rgb - expected).mean() < 1  # Colour is upsampled otherwise.


def test_sparse_jpeg_tiles_are_nodata(tmp_path, ground, whole):
    profile = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "sparse_ok": True, "nodata": 0}
    place = rasterio.Affine.scale(2)
    with rasterio.open(
        tmp_path / "s.tif", "w", "GTiff", 768, 256, 3, None, place, "uint8", **profile
    ) as file:
        file.write(ground(256, 256).transpose(2, 0, 1), window=((0, 256), (256, 512)))
    assert np.array_equal(whole(tmp_path / "s.tif").valid.all(0), np.repeat([False, True, False], 256))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_png_modes_match_pillow(mode, ground, whole, tmp_path):
    image = Image.fromarray(ground()).convert(mode)
    image.save(tmp_path / "a.png")
    assert np.array_equal(whole(tmp_path / "a.png").rgb, image.convert("RGB"))


@pytest.mark.parametrize(("mode", "progressive"), [("L", False), ("RGB", True), ("CMYK", False)])
def test_jpeg_modes(mode, progressive, ground, whole, tmp_path):
    image = Image.fromarray(ground()).convert(mode)
    image.save(tmp_path / "a.jpg", quality=95, progressive=progressive)
    assert abs(whole(tmp_path / "a.jpg").rgb - np.array(image.convert("RGB"), int)).mean() < 3


@pytest.mark.parametrize("name", ["a.jfif", "a.avif", "a.gif", "a.ppm"])
def test_other_pictures_match_pillow(name, ground, whole, tmp_path):
    Image.fromarray(ground(90, 60)).save(tmp_path / name)
    [(_, path)] = find_images([tmp_path])
    with Image.open(path) as image:
        assert abs(whole(path).rgb - np.array(image.convert("RGB"), int)).max() <= 1


def test_mbtiles(ground, write, whole, tmp_path):
    side = 2 * np.pi * 6378137 / 2**26  # A pixel at zoom 18.
    place = {"crs": "EPSG:3857", "transform": rasterio.Affine(side, 0, 0, 0, -side, 512 * side)}
    path = write(ground(512, 512), "a.mbtiles", driver="MBTiles", **place)
    assert find_images([tmp_path]) == [("a", path)]
    assert np.array_equal(whole(path).rgb, ground(512, 512))
    assert read_scene(path).transform == pytest.approx(place["transform"][:6], abs=1e-3)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_over_pillows_limit(progressive, ground, whole, tmp_path, monkeypatch):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[274] = 6
    Image.fromarray(ground()).save(path, exif=exif, progressive=progressive)
    expected = whole(path).rgb
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setitem(bitmap.IN_MEMORY, "JPEG", 1000)
    assert abs(whole(path).rgb - expected.astype(int)).mean() < 1
    assert Image.MAX_IMAGE_PIXELS == 1000


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize(
    ("stem", "shown"), [(b"caf\xe9 & 5%", "café & 5%"), (b"n" * 251, "n" * 251)], ids=str
)
@pytest.mark.parametrize(("ending", "driver"), [(".tif", "GTiff"), (".png", "PNG")])
def test_odd_file_names(stem, shown, ending, driver, ground, write, tmp_path):
    write(ground(90, 60), f"a{ending}", driver=driver, worldfile="yes")
    (tmp_path / f"a{ending}.aux.xml").unlink(missing_ok=True)
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    for file in sorted(tmp_path.iterdir()):
        file.rename(file.with_stem(os.fsdecode(stem)))
    [(name, path)] = find_images([tmp_path])
    with open_raster(path) as raster:
        assert np.array_equal(raster.read(0, 0, 90, 60).rgb, ground(90, 60))
        assert name == raster.scene.name == shown and raster.gsd == pytest.approx(0.5, rel=1e-3)
    assert set(files_of(path)) == set(tmp_path.iterdir())


def test_a_16_bit_png_keeps_its_low_bits(ground, whole, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), ground()[..., ::-1].astype(np.uint16) * 8)
    assert np.array_equal(whole(tmp_path / "a.png").rgb, ground())


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("ending", "large"), [("jpg", False), ("png", False), ("png", True), ("webp", False), ("avif", False)]
)
def test_exif_orientation(orientation, ending, large, ground, tmp_path, monkeypatch):
    if large:
        monkeypatch.setitem(bitmap.IN_MEMORY, "PNG", 0)
    path, exif = tmp_path / f"a.{ending}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(ground(90, 60)).save(path, exif=exif)
    with Image.open(path) as image, open_raster(path) as raster:
        upright = np.array(ImageOps.exif_transpose(image))
        assert image_size(path) == (raster.width, raster.height) == upright.shape[1::-1]
        assert abs(raster.read(5, 9, 41, 55).rgb - upright[9:55, 5:41].astype(int)).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_world_file_follows_the_picture_as_it_turns(orientation, tmp_path):
    stored, exif = np.zeros((60, 90), np.uint8), Image.Exif()
    stored[10, 20], exif[274] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n500001\n4999999\n")
    with open_raster(tmp_path / "a.png") as raster:
        assert raster.scene.crs is raster.scene.transform is raster.gsd is None
        assert "no CRS" in raster.notes[0]
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"), "utf-8-sig")
    with open_raster(tmp_path / "a.png") as raster:
        spot = np.argwhere(raster.read(0, 0, raster.width, raster.height).rgb[..., 0])[0, ::-1]
        assert georef.to_map(raster.scene, spot + 0.5).tolist() == [500041, 4999979]


def test_an_empty_world_file_is_named(tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").touch()
    with open_raster(tmp_path / "a.png") as raster:
        assert "world file" in raster.notes[0]


def test_arrays(ground, whole):
    rgb = ground()
    for array in rgb, rgb.transpose(2, 0, 1), rgb / 255, np.dstack([rgb, np.full((500, 700), 255, np.uint8)]):
        assert np.array_equal(whole(array).rgb, rgb)
    assert np.array_equal(whole(rgb[..., 0]).rgb, rgb[..., [0, 0, 0]])
    assert np.array_equal(whole(rgb[:, ::-1, ::-1]).rgb, rgb[:, ::-1, ::-1])
    assert whole(ground(50_000, 1)).rgb.shape == (1, 50_000, 3)
    assert not whole(np.ma.masked_all((3, 9, 9), np.uint8)).valid.any()
    for bad in np.zeros(5), np.zeros((50, 50, 50)), np.zeros((0, 5, 3)), np.zeros((5, 5), complex), [1], None:
        with pytest.raises(SkysiftError):
            open_raster(bad)


def test_open_datasets_stay_open(ground, write, whole):
    path = write(ground())
    with MemoryFile(path.read_bytes()) as memory, memory.open() as in_memory, rasterio.open(path) as on_disk:
        with WarpedVRT(on_disk) as warped:
            for dataset in memory, in_memory, on_disk, warped:
                assert np.array_equal(whole(dataset).rgb, ground())
                assert not dataset.closed
        with open_raster(on_disk) as raster:
            assert raster.scene == read_scene(path)
    with pytest.raises(SkysiftError, match="closed"):
        open_raster(on_disk)


def test_a_huge_vrt_and_a_long_strip(ground, write, vrt, whole):
    with open_raster(vrt(write(ground()).name, 100_000, 80_000)) as raster:
        assert np.array_equal(raster.read(0, 0, 700, 500).rgb[..., 1], ground()[..., 0])
        assert not raster.read(99_000, 79_000, 100_000, 80_000).rgb.any()
    for strip in ground(1, 50_000), ground(50_000, 1):
        assert np.array_equal(whole(write(strip, compress="lzw")).rgb, strip)


def test_gdal_cache_is_bounded_and_restored(ground, write):
    path = write(ground())
    with rasterio.Env(GDAL_CACHEMAX=2**30):
        first, second = open_raster(path), open_raster(path)
        first.close()
        second.close()
        assert get_gdal_config("GDAL_CACHEMAX") == 2**30
    before = get_gdal_config("GDAL_CACHEMAX")
    with open_raster(path):
        with pytest.raises(SkysiftError):
            open_raster(path, bands=[9])
        assert get_gdal_config("GDAL_CACHEMAX") <= 2**26
    assert get_gdal_config("GDAL_CACHEMAX") == before
    assert get_gdal_config("GDAL_HTTP_PROXY") is None


def test_a_plain_picture_loads_no_map_library(ground, tmp_path):
    Image.fromarray(ground()).save(tmp_path / "a.jpg")
    script = (
        "import sys, skysift.imagery as i; i.open_raster(sys.argv[1]).read(0, 0, 9, 9); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.jpg"], text=True).split()
    assert "simplejpeg" in loaded and not {"rasterio", "pyproj", "shapely"} & set(loaded)


def test_tags_that_are_not_utf_8_do_no_harm(ground, write, whole):
    def describe(file):
        file.update_tags(TIFFTAG_ARTIST="Jos_", TIFFTAG_DATETIME="2024:05:01 10:00:00")
        file.set_band_description(1, "Jos_")

    path = write(ground(90, 60), then=describe)
    path.write_bytes(path.read_bytes().replace(b"Jos_", b"Jos\xe9"))
    assert np.array_equal(whole(path).rgb, ground(90, 60))
    with closing(open_decoder(path)) as decoder:
        assert decoder.header.metadata["TIFFTAG_DATETIME"] == "2024:05:01 10:00:00"


def test_description(ground, write):
    facts = describe_raster(
        write(ground(), tile=256, compress="lzw", nodata=0, then=lambda file: file.build_overviews([2, 4]))
    )
    assert facts == {
        "format": "TIFF",
        "size": "700 x 500 pixels",
        "bands": "3 (red, green, blue)",
        "type": "uint8",
        "layout": "tiles of 256 x 256, LZW",
        "CRS": "WGS 84 / UTM zone 33N (EPSG:32633)",
        "ground resolution": "0.5 m per pixel, from the georeferencing",
        "overviews": "350 x 250, 175 x 125",
        "mask": "nodata 0",
    }


@pytest.mark.parametrize(
    ("name", "gsd"), [("drone-mosaic", 0.0969), ("forest-utm", 0.1), ("landsat-uint16", 60)]
)
def test_real_geotiffs(name, gsd, data):
    with open_raster(data / "formats" / "geotiff" / f"{name}.tif") as raster:
        pixels = raster.read(0, 0, raster.width, raster.height)
        assert raster.gsd == pytest.approx(gsd, rel=1e-3)
        assert pixels.valid is None and 50 < np.median(pixels.rgb) < 190 and pixels.rgb.max() == 255
