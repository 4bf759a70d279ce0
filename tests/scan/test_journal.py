import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil

import skysift
from skysift.scan import identity, journal
from skysift.scan.tasks import Job
from tests.scan.paint import paint, paint_model

BOXES = [(300, 200, 60, 20, 0.4), (2050, 300, 700, 40, 0.1), (4000, 100, 90, 50, 2)]


@pytest.fixture(autouse=True)
def performed(monkeypatch):
    """The tasks that were really done. Journals are written from the first."""
    tasks, perform = [], Job.perform
    monkeypatch.setattr(journal, "GRACE", 0)
    monkeypatch.setattr(Job, "perform", lambda job, task: (tasks.append(task), perform(job, task))[1])
    return tasks


def write(path, boxes=BOXES):
    place = {"transform": rasterio.Affine(0.25, 0, 500_000, 0, -0.25, 5_000_000), "crs": "EPSG:32633"}
    with rasterio.open(path, "w", "GTiff", 4700, 512, 3, dtype="uint8", **place) as file:
        file.write(paint(4700, 512, boxes).transpose(2, 0, 1))
    return path


def known(fingerprint="paint"):
    model = paint_model()
    model.fingerprint = fingerprint
    return model


def interrupted(source, path, **settings):
    """Leaves a journal of every block."""

    def stop(_, done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        skysift.detect(source, model=known(), journal=path, progress=stop, **settings)
    return path.read_bytes()


def same(a, b):
    for name in ("boxes", "scores", "labels"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name), strict=True)
    np.testing.assert_array_equal(a.report.windows, b.report.windows)
    np.testing.assert_array_equal(a.report.heat, b.report.heat)
    assert a.report.audit == b.report.audit


def blocks(tasks):
    count = sum(task.scout for task in tasks)
    tasks.clear()
    return count


@pytest.mark.parametrize("settings", [{}, {"gate": "oan"}, {"scales": (1, 0.5)}])
def test_a_resumed_scan_equals_an_unbroken_one(tmp_path, performed, settings):
    scene, path = write(tmp_path / "a.tif"), tmp_path / "new" / "journal"
    whole, total = skysift.detect(scene, model=known(), **settings), len(performed)
    performed.clear()
    interrupted(scene, path, **settings)
    assert performed
    same(whole, skysift.detect(scene, model=known(), journal=path, **settings))
    assert len(performed) == total and not path.exists()


def test_damage_costs_only_the_records_that_it_touches(tmp_path, performed):
    scene, path = write(tmp_path / "a.tif"), tmp_path / "journal"
    whole, good = skysift.detect(scene, model=known()), interrupted(scene, path)
    flipped = good[:200] + bytes([good[200] ^ 1]) + good[201:]
    cases = [
        (good[:-9], 1),
        (good + b"\0" * 4096, 0),
        (flipped, 1),
        (good[:7], 3),
        (b"", 3),
        (b"\0" * 999, 3),
    ]
    for content, lost in cases:
        path.write_bytes(content)
        performed.clear()
        interrupted(scene, path)
        assert blocks(performed) == lost
        same(whole, skysift.detect(scene, model=known(), journal=path))
        assert blocks(performed) == 0


def test_a_journal_outlives_an_upgrade_but_no_other_settings_or_model(tmp_path, performed, monkeypatch):
    scene, path = write(tmp_path / "a.tif"), tmp_path / "journal"
    good = interrupted(scene, path)

    def redone(**changes):
        path.write_bytes(good)
        performed.clear()
        skysift.detect(scene, journal=path, **{"model": known()} | changes)
        return blocks(performed)

    assert redone() == 0
    for changes in ({"classes": "red"}, {"min_score": 0.4}, {"bands": (2, 1, 3)}, {"model": known("other")}):
        assert redone(**changes) == 3
    assert redone(gsd=0.3) == 3
    monkeypatch.setattr(identity, "of_code", lambda: "a later release")
    assert redone() == 0


@pytest.mark.parametrize("through_vrt", [False, True])
def test_a_file_changed_in_place_is_scanned_afresh(tmp_path, through_vrt):
    scene = source = write(tmp_path / "a.tif")
    if through_vrt:
        rasterio.shutil.copy(scene, source := tmp_path / "a.vrt", driver="VRT")
    interrupted(source, tmp_path / "journal")
    before, other = scene.stat(), write(tmp_path / "b.tif", BOXES[:1]).read_bytes()
    with scene.open("r+b") as file:
        file.write(other)
    os.utime(scene, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scene.stat().st_size == before.st_size
    assert len(skysift.detect(source, model=known(), journal=tmp_path / "journal")) == 1


def test_a_changed_area_is_scanned_afresh(tmp_path):
    cv2.imwrite(scene := str(tmp_path / "a.png"), paint(4700, 512, BOXES)[..., ::-1])

    def area(right):
        ring = [(0, 0), (right, 0), (right, 512), (0, 512), (0, 0)]
        (tmp_path / "area.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
        return tmp_path / "area.geojson"

    interrupted(scene, tmp_path / "journal", aoi=area(600))
    assert len(skysift.detect(scene, model=known(), journal=tmp_path / "journal", aoi=area(4700))) == 3


def test_a_url_is_resumed_only_while_its_server_vouches_for_it(tmp_path, performed):
    content, tags = write(tmp_path / "a.tif").read_bytes(), {"ETag": '"1"'}

    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            start, end = map(int, self.headers.get("Range", f"=0-{len(content)}").split("=")[1].split("-"))
            part = content[start : end + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            span = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            for name, value in {"Content-Length": len(part), "Content-Range": span, **tags}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(part if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, path = f"http://me:secret@127.0.0.1:{server.server_port}/a.tif?key=secret", tmp_path / "journal"
        good = interrupted(url, path)
        assert b"secret" not in good
        for now, redone in (({"ETag": '"1"'}, 0), ({"ETag": '"2"'}, 3), ({}, 3)):
            tags.clear(), tags.update(now), performed.clear(), path.write_bytes(good)
            found = skysift.detect(url, model=known(), journal=path)
            assert blocks(performed) == redone
            assert ("cannot be resumed" in " ".join(found.report.notes)) == (not now)
        server.shutdown()


def test_a_folder_carries_on_with_its_unfinished_images(tmp_path, performed):
    for k in range(30):
        cv2.imwrite(str(tmp_path / f"{k:02}.png"), paint(96, 64, [(20 + k, 30, 20, 10, 0)])[..., ::-1])
    scan = partial(skysift.detect_each, tmp_path, model=known(), journal=tmp_path / "journal")
    first = scan()
    next(first), first.close()
    assert 0 < len(performed) < 30
    assert [round(found.boxes[0, 0]) for found in scan()] == list(range(20, 50))
    assert len(performed) == 30 and not (tmp_path / "journal").exists()


def test_two_runs_at_once_share_a_file(tmp_path, performed):
    scene, path = write(tmp_path / "a.tif"), tmp_path / "journal"
    settings = [{"classes": "red"}, {"classes": "green"}]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda each: interrupted(scene, path, **each), settings))
    both = path.read_bytes()
    for each, count in zip(settings, (3, 0), strict=True):
        path.write_bytes(both), performed.clear()
        assert len(skysift.detect(scene, model=known(), journal=path, **each)) == count
        assert blocks(performed) == 0


def test_a_short_scan_writes_and_digests_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "GRACE", 1e9)
    monkeypatch.setattr(identity, "of_scanner", lambda *_: pytest.fail("the model was digested"))
    path, seen = tmp_path / "journal", []
    scene = write(tmp_path / "a.tif")
    skysift.detect(scene, model=known(), journal=path, progress=lambda *_: seen.append(path.exists()))
    assert seen and not any(seen)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"my diary\n", "in the way"), (b"\nnotes", "in the way"), (b"skysift journal 3\n", "format 3")],
)
def test_a_file_that_is_not_ours_to_read_is_left_alone(tmp_path, content, cause):
    (path := tmp_path / "journal").write_bytes(content)
    with pytest.raises(skysift.SkysiftError, match=cause):
        skysift.detect(write(tmp_path / "a.tif"), model=known(), journal=path)
    assert path.read_bytes() == content


def test_what_cannot_be_recognised_again_is_refused(tmp_path):
    with pytest.raises(skysift.SkysiftError, match="path or URL"):
        skysift.detect(paint(64, 64, []), model=known(), journal=tmp_path / "journal")
    with pytest.raises(skysift.SkysiftError, match="model from files"):
        skysift.detect(tmp_path / "a.tif", model=paint_model(), journal=tmp_path / "journal")


@pytest.mark.parametrize("rest", ["/a b.tif?key=secret", "/a.tif?key=secret\u00e9", "x/a.tif?key=secret"])
def test_a_url_that_cannot_be_asked_has_no_version_and_no_error_to_leak_from(rest):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert identity.of_version(f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}{rest}") is None
