import re
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import numpy as np
import pytest
import rasterio
from rasterio.env import get_gdal_config

from skysift.errors import SkysiftError
from skysift.imagery import find_images, open_raster, remote
from skysift.imagery.gdal import open_file

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")
SECRET = "s3cr3t"


class Handler(BaseHTTPRequestHandler):
    """Answers range requests, and like a signed URL refuses HEAD."""

    def do_GET(self):
        path = self.server.folder / self.path[1:].partition("?")[0]
        start, stop = map(int, re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        fault = self.server.fault(start) if path.is_file() else 404
        if isinstance(fault, int):
            return self.send_error(fault)
        if fault == "no reply":
            return
        data = np.memmap(path, mode="r").data
        body = data if fault == "no ranges" else data[start : stop + 1]
        self.send_response(200 if fault == "no ranges" else 206)
        if fault != "no ranges":
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(data)}")
        self.send_header("ETag", zlib.crc32(data[-99_999:]))
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.server.sent.append(len(body))
        self.wfile.write(body[: len(body) // 2] if fault == "half a reply" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the test's folder. `fault` says what goes wrong with a request from a given byte on."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(remote, "RETRY_DELAYS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.folder, httpd.sent, httpd.fault = tmp_path, [], lambda start: None
        httpd.handle_error = lambda *_: None
        httpd.plain = f"http://127.0.0.1:{httpd.server_port}/scene.tif"
        httpd.url = httpd.plain.replace("//", f"//me:{SECRET}@") + f"?token={SECRET}"
        Thread(target=httpd.serve_forever, args=(0.005,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def failure(read, *arguments):
    with pytest.raises(SkysiftError) as caught:
        read(*arguments)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_a_cog_by_url(ground, write, server):
    rgb = ground(3000, 2000)
    path = write(rgb, driver="COG", blocksize=256, compress="none")
    [(name, url)] = find_images([server.url])
    with open_raster(url) as raster:
        assert np.array_equal(raster.read(100, 200, 900, 800).rgb, rgb[200:800, 100:900])
        assert raster.has_overviews and raster.read(0, 0, 3000, 2000, 8).rgb.shape == (250, 375, 3)
        assert (name, raster.scene.name, raster.scene.path) == ("scene", "scene", server.plain)
        assert sum(server.sent) < path.stat().st_size / 3
        with ThreadPoolExecutor(3) as pool:
            parts = pool.map(lambda x: raster.read(x, 1100, x + 1000, 1200).rgb, (0, 1000, 2000))
            assert np.array_equal(np.hstack(list(parts)), rgb[1100:1200])
    path.write_bytes(path.read_bytes()[:-500_000])
    assert "scene.tif is truncated" in failure(open_raster, url)


@pytest.mark.parametrize("fault", [503, 429, "no reply", "half a reply"])
def test_every_request_may_fail_once(fault, ground, write, whole, server):
    write(ground(), tile=128)
    tried = set()
    server.fault = lambda start: None if start in tried else tried.add(start) or fault
    assert np.array_equal(whole(server.url).rgb, ground())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "HTTP 403"),
        (404, "HTTP 404"),
        (503, "HTTP 503"),
        ("no reply", "connection was dropped"),
        ("half a reply", "connection was dropped"),
        ("no ranges", "does not answer range requests"),
    ],
)
@pytest.mark.parametrize("first", [0, 1], ids=["header", "pixels"])
def test_a_lasting_failure_is_named_without_secrets(
    fault, message, first, ground, write, whole, server, capfd, caplog
):
    write(ground(), tile=128)
    server.fault = lambda start: fault if start >= first else None
    assert re.search(f"{server.plain}: .*{message}", failure(whole, server.url))
    assert capfd.readouterr().err == "" and SECRET not in caplog.text


def test_a_failed_read_of_the_tile_table_is_not_black_ground(write, server, monkeypatch):
    monkeypatch.setattr(remote, "PAGE", 4096)
    path = write(np.full((2400, 2400), 90, np.uint8), tile=16, compress="packbits")
    with rasterio.open(path) as file:
        pixels_start = int(file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1))
    with open_raster(server.url) as raster:
        server.fault = lambda start: 500 if start < pixels_start else None
        assert "HTTP 500" in failure(raster.read, 0, 1100, 16, 1116)


def test_a_jpeg_tile_that_ends_early(ground, write, whole, end_early, server):
    end_early(write(ground(), tile=256, compress="jpeg", photometric="ycbcr"))
    assert "damaged" in failure(whole, server.url)


def test_a_file_that_changes(ground, write, whole, server):
    write(ground(), tile=128)
    whole(server.url)
    version = remote.version_of(server.url)
    assert version == remote.version_of(server.url)
    with open_raster(server.url) as early:
        write(ground(seed=1), tile=128, crs="EPSG:32634")
        assert "changed while it was being read" in failure(early.read, 0, 0, 700, 500)
    with open_raster(server.url) as raster:
        assert "34N" in raster.scene.crs and np.array_equal(raster.read(0, 0, 700, 500).rgb, ground(seed=1))
    assert version != remote.version_of(server.url)


def test_only_a_geotiff_is_read_by_url(ground, write, vrt, server, tmp_path):
    vrt(write(ground(), "other.tif"), name="scene.tif")
    assert "as a GeoTIFF" in failure(open_raster, server.url)


def test_our_settings_reach_no_other_thread(ground, write):
    inside, done, seen = Event(), Event(), []

    def host():
        inside.wait()
        seen.extend(map(get_gdal_config, ("GDAL_HTTP_PROXY", "CPL_VSIL_CURL_ALLOWED_FILENAME")))
        done.set()

    Thread(target=host).start()
    decoder = open_file(write(ground()), "GTiff")
    own = decoder._handles.use(lambda _: (inside.set(), done.wait(), get_gdal_config("GDAL_HTTP_PROXY"))[2])
    decoder.close()
    assert own and seen == [None, None]


def test_a_local_file_makes_no_request(ground, write, vrt, server):
    path, url, asked = write(ground()), server.plain, []
    server.verify_request = lambda *_: asked.append(1)
    for source in url, f"/vsicurl/{url}":
        assert "not a local file" in failure(open_raster, vrt(source, tag="sourcefilename"))
    assert "not a local file" in failure(open_raster, vrt("mosaic.vrt", name="outer.vrt"))
    other = write(ground(), "other.tif")
    other.with_name("other.tif.aux.xml").write_text(
        f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI>'
        "</Metadata></PAMDataset>"
    )
    for source in other, vrt(other.name):
        assert "OVERVIEW_FILE" in failure(open_raster, source)
    vrt(url, 350, 250, name="scene.tif.ovr")
    assert "not a local file" in failure(open_raster, path)
    assert not asked
