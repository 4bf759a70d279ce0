from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.enums import Resampling

from skysift.imagery import bitmap, chunks, open_raster, resampling
from skysift.imagery.gdal import GdalDecoder


@pytest.fixture
def decoded(monkeypatch):
    """How often each window of a file has been decoded."""
    counts, decode = Counter(), GdalDecoder.decode

    def counting(self, window, bands):
        counts.update([window])
        return decode(self, window, bands)

    monkeypatch.setattr(GdalDecoder, "decode", counting)
    return counts


def scan(raster, expected, threads, block=1024, halo=76):
    def check(corner):
        x0, y0 = (max(k - halo, 0) for k in corner)
        x1, y1 = min(corner[0] + block + halo, raster.width), min(corner[1] + block + halo, raster.height)
        return np.array_equal(raster.read(x0, y0, x1, y1).rgb, expected[y0:y1, x0:x1])

    corners = [(x, y) for y in range(0, raster.height, block) for x in range(0, raster.width, block)]
    with ThreadPoolExecutor(threads) as pool:
        return all(pool.map(check, corners))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("form", ["tiles", "strips", "wide strips", "one strip", "png", "vrt"])
def test_each_block_is_decoded_once(form, threads, ground, write, vrt, decoded, monkeypatch):
    grey = ground(4200, 3100)[..., 0]
    monkeypatch.setattr(chunks, "SIDE_BYTES", 24 * chunks.MB)
    monkeypatch.setattr(chunks, "MIN_STRIP_BYTES", chunks.MB)
    monkeypatch.setitem(bitmap.IN_MEMORY, "PNG", 0)
    if form == "wide strips":
        monkeypatch.setattr(chunks, "MAX_STRIP_BYTES", chunks.MB)
    if form == "png":
        path = write(grey, "a.png", driver="PNG", zlevel=1)
    else:
        layout = {"tiles": {"tile": 256}, "one strip": {"blockysize": 3100}}.get(form, {})
        path = write(grey, compress="packbits", **layout)
    with open_raster(vrt(path.name, 4200, 3100) if form == "vrt" else path) as raster:
        assert scan(raster, grey[..., None].repeat(3, -1), threads)
    assert len(decoded) > 5
    if threads > 1 and form in ("tiles", "strips", "vrt"):
        return  # Memory is bounded, so how often a thread finds a block gone depends on the scheduler.
    if form == "tiles":  # With none kept, the ratio is 2.
        assert decoded.total() < 1.2 * len(decoded)
    else:
        assert max(decoded.values()) == 1
        assert {(x0, x1) for x0, _, x1, _ in decoded} == {(0, 4200)}
    if form in ("png", "one strip"):
        assert list(decoded) == sorted(decoded)


def test_a_shrunk_view_decodes_strips_once_and_matches_tiles(ground, write, decoded, monkeypatch):
    rgb = ground(3000, 2400)
    with open_raster(rgb) as raster:
        expected = raster.resampled(0.3).read(0, 0, 900, 720).rgb
    with open_raster(write(rgb, compress="packbits")) as raster:
        assert scan(raster.resampled(0.3), expected, 1, 256)
    assert max(decoded.values()) == 1


@pytest.mark.parametrize("shrink", [2, 3, 8])
def test_shrink_is_an_area_average(shrink, ground, monkeypatch):
    monkeypatch.setattr(resampling, "PIECE", 200)
    rgb = ground()
    with open_raster(rgb) as raster:
        pixels = raster.read(13, 7, 700, 500, shrink).rgb
    rows, columns = 493 // shrink, 687 // shrink
    mean = (
        rgb[7:, 13:][: rows * shrink, : columns * shrink]
        .reshape(rows, shrink, columns, shrink, 3)
        .mean((1, 3))
    )
    assert pixels.shape == (-(-493 // shrink), -(-687 // shrink), 3)
    assert abs(pixels[:rows, :columns] - mean).max() <= 0.5


@pytest.mark.parametrize("size", [(1200, 800), (1201, 803)])
def test_overviews_are_used(size, ground, write, decoded):
    rgb = ground(*size)
    path = write(rgb, tile=256, then=lambda file: file.build_overviews([2, 4], Resampling.average))
    with open_raster(path) as raster, open_raster(rgb) as plain:
        assert raster.has_overviews and not plain.has_overviews
        tolerance = 5 if size[0] % 4 else 2  # An overview of an odd size drifts by under one of its pixels.
        for window in (0, 0, *size, 2), (101, 33, 900, 700, 2), (64, 64, *size, 4), (0, 0, *size, 16):
            assert abs(raster.read(*window).rgb - plain.read(*window).rgb.astype(int)).mean() < tolerance
        view, expected = raster.resampled(0.5), plain.resampled(0.5)
        for window in (0, 0, 600, 400), (0, 0, 600, 400, 2):
            assert abs(view.read(*window).rgb - expected.read(*window).rgb.astype(int)).mean() < 2
    assert max(x1 for _, _, x1, _ in decoded) <= 601


@pytest.mark.parametrize(("fx", "fy"), [(0.25, 0.25), (0.11, 0.11), (0.6, 0.6), (0.7, 1), (2, 2), (1.3, 2.9)])
def test_views_match_opencv(fx, fy, ground):
    rgb = ground()
    with open_raster(rgb, gsd=0.5) as raster:
        view = raster.resampled(fx, fy)
        size = round(700 * fx), round(500 * fy)
        expected = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if fx < 1 else cv2.INTER_CUBIC)
        assert abs(view.read(0, 0, *size).rgb - expected.astype(int)).mean() < 1
        assert view.scene is raster.scene and view.pixel_size == pytest.approx((0.5 / fx, 0.5 / fy))


def test_shrinking_does_not_alias():
    with open_raster(np.tile(np.uint8([0, 255]), (400, 200))) as raster:
        assert abs(raster.resampled(0.19).read(2, 2, 70, 70).rgb - 127.5).max() < 25


@given(st.floats(0.02, 3), st.floats(0.02, 3), st.integers(0, 99))
def test_views_do_not_depend_on_the_window(fx, fy, seed):
    rng = np.random.default_rng(seed)
    rgba = rng.integers(0, 256, (150, 211, 4), np.uint8)
    rgba[..., 3] = 255 * (np.arange(211) > seed)
    with open_raster(rgba) as raster:
        view = raster.resampled(fx, fy)
        x0, x1 = np.sort(rng.choice(view.width + 1, 2, replace=False))
        y0, y1 = np.sort(rng.choice(view.height + 1, 2, replace=False))
        expected = view.read(0, 0, view.width, view.height).rgb[y0:y1, x0:x1]
        assert np.array_equal(view.read(x0, y0, x1, y1).rgb, expected)


def test_a_mask_edge_does_not_darken_when_shrunk():
    rgba = np.full((64, 64, 4), 200, np.uint8)
    rgba[:, :30, 3], rgba[:, 30:, 3] = 0, 255
    with open_raster(rgba) as raster:
        pixels = raster.read(0, 0, 64, 64, 4)
    assert (pixels.valid == (np.arange(16) >= 7)).all()
    assert abs(pixels.rgb[:, 7:] - 200.0).max() <= 1 and not pixels.rgb[:, :7].any()


def test_a_long_strip_can_be_resampled(ground):
    with open_raster(ground(50_000, 1)) as raster:
        assert raster.resampled(0.9).read(0, 0, 45_000, 1).rgb.shape == (1, 45_000, 3)
        assert raster.read(0, 0, 50_000, 1, 16).rgb.shape == (1, 3125, 3)


@pytest.mark.parametrize(
    ("mode", "orientation", "width"), [("RGB", 1, 258), ("RGB", 6, 515), ("CMYK", 1, 1030)]
)
def test_a_reduced_view_of_a_jpeg_decodes_it_at_a_lesser_size(
    mode, orientation, width, ground, tmp_path, monkeypatch
):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(ground(1030, 1026)).convert(mode).save(path := tmp_path / "photo.jpg", exif=exif)
    widths, decode = [], bitmap.BitmapDecoder.decode
    monkeypatch.setattr(
        bitmap.BitmapDecoder, "decode", lambda self, *a: widths.append(self.header.width) or decode(self, *a)
    )
    with open_raster(path) as raster:
        view = raster.resampled(0.2)
        found = view.read(0, 0, view.width, view.height).rgb
        assert set(widths) == {width} and not raster.has_overviews
        whole = raster.read(0, 0, raster.width, raster.height).rgb
    assert cv2.absdiff(found, cv2.resize(whole, found.shape[1::-1], interpolation=cv2.INTER_AREA)).mean() < 2
