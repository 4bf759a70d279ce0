import re
import struct
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from PIL import Image

from skysift.errors import SkysiftError
from skysift.imagery import bitmap, find_images, open_raster

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")

FORMS = {
    "plain.tif": {},
    "tiles.tif": {"tile": 128, "compress": "jpeg", "photometric": "ycbcr"},
    "planes.tif": {"interleave": "band", "compress": "lzw"},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "overviews.tif": {"then": lambda file: file.build_overviews([2])},
    "a.jp2": {"driver": "JP2OpenJPEG"},
    "a.png": {"driver": "PNG"},
    "a.jpg": {"driver": "JPEG"},
    "a.webp": {"driver": "WEBP"},
    "a.bmp": {"driver": "BMP"},
}


def refusal(source, **options):
    with pytest.raises(SkysiftError) as caught:
        open_raster(source, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", FORMS)
def test_truncated_files_are_refused_on_opening(name, ground, write, capfd):
    path = write(ground(), name, **FORMS[name])
    data = path.read_bytes()
    for length in 20, 150, 400, len(data) // 10, len(data) // 2, len(data) - 40:
        path.write_bytes(data[:length])
        assert re.search(f"{name}.*truncated", refusal(path)), length
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "tiles.tif"])
def test_a_hole_in_the_data_is_never_filled_in(name, large, ground, write, whole, capfd, monkeypatch):
    if large:
        monkeypatch.setattr(bitmap, "IN_MEMORY", dict.fromkeys(bitmap.IN_MEMORY, 0))
    path = write(ground(), name, **FORMS[name])
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(len(data) // 2 - 20 if "tif" in name else 0) + data[-21:])
    with pytest.raises(SkysiftError, match="damaged"):
        whole(path)
    assert capfd.readouterr().err == ""


def test_things_that_are_not_images(tmp_path):
    (tmp_path / "empty.tif").touch()
    (tmp_path / "text.png").write_text("BMW 1 2 3\n4 5 6\n")
    assert "No such file" in refusal(tmp_path / "missing.tif")
    assert "is empty" in refusal(tmp_path / "empty.tif")
    assert "is not a TIFF" in refusal(tmp_path / "text.png")
    assert "folder" in refusal(tmp_path)


def test_bad_settings(ground):
    assert "no band 4" in refusal(ground(), bands=[4, 2, 1])
    assert "no band 0" in refusal(ground(), bands=[0])
    assert "not 2" in refusal(ground(), bands=[1, 2])
    assert "above 0" in refusal(ground(), gsd=float("nan"))
    with open_raster(ground()) as raster, pytest.raises(ValueError, match="no window"):
        raster.read(0, 0, 701, 5)


def test_absurd_headers(tmp_path, ground, write, vrt):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 10**6, 10**6) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])
    tiff = write(ground(8, 8), compress="lzw")
    data = tiff.read_bytes()
    for tag in 256, 257, 278:
        data = data.replace(struct.pack("<HHII", tag, 3, 1, 8), struct.pack("<HHII", tag, 4, 1, 10**6))
    (tmp_path / "b.tif").write_bytes(data)
    for path in tmp_path / "a.png", tmp_path / "b.tif", vrt(tiff.name, 10**6, 10**6):
        assert re.search(r"1,000,000 x 1,000,000 pixels; the limit is \d+ gigapixels", refusal(path))


def test_faulty_vrts(ground, write, vrt):
    assert "gone.tif, which is missing" in refusal(vrt("gone.tif"))
    assert "refers to itself" in refusal(vrt("mosaic.vrt"))
    source = write(ground())
    path = vrt(source.name)
    source.write_bytes(source.read_bytes()[:-999])
    assert "scene.tif is truncated" in refusal(path)
    path.write_text('<!DOCTYPE a [<!ENTITY b "c">]>' + path.read_text())
    assert "entities" in refusal(path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the test's folder with range requests; gives its address and the sizes of its replies."""
    replies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = tmp_path / self.path[1:].partition("?")[0]
            data = path.read_bytes() if path.is_file() else b""
            asked = re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            body = data[int(asked[1]) : int(asked[2]) + 1] if asked else data
            self.send_response(404 if not data else 206 if asked else 200)
            if asked:
                self.send_header(
                    "Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(body) - 1}/{len(data)}"
                )
            self.send_header("Content-Length", len(body))
            self.end_headers()
            replies.append(self.wfile.write(body) if self.command == "GET" else 0)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", replies
        httpd.shutdown()


def test_a_cog_by_url(ground, write, server):
    (address, replies), rgb = server, ground(3000, 2000)
    path = write(rgb, driver="COG", blocksize=256, compress="none")
    [(name, url)] = find_images([f"{address}/scene.tif?token=secret"])
    with open_raster(url) as raster:
        assert np.array_equal(raster.read(100, 200, 900, 800).rgb, rgb[200:800, 100:900])
        assert raster.has_overviews and raster.read(0, 0, 3000, 2000, 8).rgb.shape == (250, 375, 3)
        assert (name, raster.scene.name, raster.scene.path) == ("scene", "scene", f"{address}/scene.tif")
    assert sum(replies) < path.stat().st_size / 3
    path.with_name("cut.tif").write_bytes(path.read_bytes()[:-500_000])
    assert "cut.tif" in refusal(f"{address}/cut.tif")
    message = refusal(f"{address}/gone.tif?token=secret")
    assert "404" in message and "secret" not in message


def test_a_local_file_makes_no_request(ground, write, vrt, server):
    address, replies = server
    path, url = write(ground()), f"{address}/scene.tif"
    for source in url, f"/vsicurl/{url}":
        assert "not a local file" in refusal(vrt(source, tag="sourcefilename"))
    assert "not a local file" in refusal(vrt("mosaic.vrt", name="outer.vrt"))
    other = write(ground(), "other.tif")
    other.with_name("other.tif.aux.xml").write_text(
        f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI>'
        "</Metadata></PAMDataset>"
    )
    for source in other, vrt(other.name):
        assert "OVERVIEW_FILE" in refusal(source)
    vrt(url, 350, 250, name="scene.tif.ovr")
    assert "not a local file" in refusal(path)
    assert replies == []
