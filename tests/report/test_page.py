"""The HTML report, as a user sees it in Chromium. SKYSIFT_BROWSER names a browser that must then be there."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from playwright.sync_api import sync_playwright
from pyproj import Transformer

import skysift
from skysift.detections import Audit, Detections, ScanReport
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import open_raster, read_scene
from skysift.outputs.features import colour
from skysift.report import mosaic, page

HOSTILE = "</script><img src=x onerror=window.hacked=1><!--$data"
BOXES = [(200, 150, 80, 40, 0), (600, 450, 120, 50, 0.5), (600, 150, 60, 30, -1), (200, 450, 60, 60, 0)]


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("SKYSIFT_BROWSER")
    path = shutil.which(named or "chromium")
    if not path and not named:
        pytest.skip("needs chromium on PATH, or another in SKYSIFT_BROWSER")
    assert path, f"no browser named {named}"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a report. Any error on its console, a breach of its policy included, or any request fails."""
    context = browser.new_context(viewport={"width": 1200, "height": 800}, reduced_motion="reduce")
    tab, faults, opened = context.new_page(), [], []
    tab.on("pageerror", faults.append)
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("request", lambda request: request.url in opened or faults.append(request.url))

    def visit(path):
        opened.append(path.as_uri())
        tab.goto(path.as_uri())
        tab.locator("body[data-ready]").wait_for(state="attached")
        return settled(tab)

    visit.faults = faults
    yield visit
    context.close()
    assert not faults


def settled(tab):
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    tab.locator(".leaflet-tile:not(.leaflet-tile-loaded)").first.wait_for(state="detached")
    return tab


def seen(locator):
    """RGB of what is on the screen."""
    settled(locator.page)
    return cv2.imdecode(np.frombuffer(locator.screenshot(), np.uint8), cv2.IMREAD_COLOR)[..., ::-1].astype(
        int
    )


def inked(rgb, label):
    return np.argwhere((abs(rgb - colour(label)) < 40).all(-1))[:, ::-1]


def on_map(tab, x, y, size=(800, 600)):
    """Where a pixel of the only scene is in the map's element, before any pan or zoom."""
    frame = tab.locator("#map").bounding_box()
    frame = np.array([frame["width"], frame["height"]])
    return (
        (frame / 2 + (np.array([x, y]) - np.array(size) / 2) * 0.96 * (frame / size).min())
        .round()
        .astype(int)
    )


def make(scene, boxes=BOXES, scores=(0.9, 0.8, 0.7, 0.4), labels=(0, 1, 0, 2), **more):
    boxes, more = np.array(boxes, np.float32).reshape(-1, 5), {"classes": ("plane", "ship", "tank")} | more
    return Detections(boxes, np.array(scores, np.float32), np.array(labels, int), scene=scene, **more)


def scattered(scene, count, seed=0):
    rng = np.random.default_rng(seed)
    boxes = rng.random((count, 5)) * [scene.width, scene.height, 30, 10, 1] + [0, 0, 10, 5, 0]
    return make(scene, boxes, rng.uniform(0.1, 1, count), rng.choice(3, count, p=[0.9, 0.099, 0.001]))


def data_of(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def write_tiff(path, samples, **profile):
    count, height, width = samples.shape
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5e6)} | profile
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=samples.dtype, **profile) as file:
        file.write(samples)
    return read_scene(path)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Four boxes on grey. The left half was scanned, and only its upper half is hot."""
    folder = tmp_path_factory.mktemp("report")
    scene = write_tiff(folder / "port.tif", np.full((3, 600, 800), 128, np.uint8))
    heat = np.array([[9, -1], [0, -1]], np.float16)
    scan = ScanReport("scout", 1.0, 0.5, np.array([[0, 0, 400, 600]]), Audit(7, 2, 1), heat=heat)
    skysift.save(make(scene, report=scan), folder / "report.HTML")
    return folder / "report.HTML"


def test_the_page_states_the_counts_and_the_audit(report, visit):
    tab = visit(report)
    assert tab.locator("#classes .name").all_inner_texts() == ["plane", "ship", "tank"]
    assert tab.locator("#classes .count").all_inner_texts() == ["2", "1", "1"]
    summary = tab.inner_text("#summary")
    assert "50.0%" in summary and "7 samples" in summary and "2 objects" in summary
    text = report.read_text("utf-8")
    assert str(report.parent) not in text and "Redistribution and use in source and binary forms" in text


def test_the_policy_blocks_requests(report, visit):
    tab = visit(report)
    blocked = tab.evaluate("""new Promise((done) => {
        document.addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
        fetch("data:,x").then(() => done("fetched"), () => {});
    })""")
    assert blocked == "connect-src"
    settled(tab)
    visit.faults.clear()


def test_filters_drive_the_map_the_counts_and_the_gallery(report, visit):
    tab = visit(report)

    def state():
        rgb = seen(tab.locator("#map"))[:, :700]
        drawn = [label for label in range(3) if len(inked(rgb, label))]
        return tab.inner_text("#total"), drawn, tab.locator(".chip .name").all_inner_texts()

    assert state() == ("4", [0, 1, 2], ["plane", "ship", "plane", "tank"])
    tab.fill("#score", "0.7")  # In float32 the third score is just under this.
    assert state() == ("3", [0, 1], ["plane", "ship", "plane"])
    assert tab.locator("#classes .count").all_inner_texts() == ["2", "1", "0"]
    tab.get_by_role("checkbox", name="plane").uncheck()
    assert state() == ("1", [1], ["ship"])
    tab.click("#none")
    assert state() == ("0", [], [])
    tab.click("#all")
    tab.select_option("#order", "weakest")
    assert settled(tab).locator(".chip .quiet").all_inner_texts() == ["0.70", "0.80", "0.90"]


def test_a_box_is_drawn_in_place_and_a_click_tells_what_it_is(report, visit):
    tab = visit(report)
    outline = inked(seen(tab.locator("#map"))[:, :700], 1)
    corners = cv2.boxPoints(((600, 450), (120, 50), np.degrees(0.5)))
    for extreme in (np.min, np.max):
        assert abs(extreme(outline, 0) - on_map(tab, *extreme(corners, 0))).max() <= 2
    x, y = on_map(tab, 640, 470).tolist()
    tab.click("#map", position={"x": x, "y": y})
    lon, lat = Transformer.from_crs(32633, 4326, always_xy=True).transform(500_300, 5e6 - 225)
    for fact in ("ship", "0.800", "60.0 \u00d7 25.0 m", "118.7°", f"{lat:.6f}, {lon:.6f}", "at 600, 450"):
        assert fact in tab.inner_text(".facts")
    tab.fill("#score", "0.85")
    tab.locator(".facts").wait_for(state="detached")


def test_layers_show_heat_and_skipped_ground(report, visit):
    tab = visit(report)

    def quarters():
        rgb = seen(tab.locator("#map"))
        return [rgb[tuple(on_map(tab, x, y)[::-1])] for x, y in ((350, 250), (350, 350), (450, 350))]

    tab.check("#show-heat")
    hot, cold, unscored = quarters()
    assert hot[0] > 200 > 80 > hot[2] and (cold == 128).all() and (unscored == 128).all()
    tab.uncheck("#show-heat")
    tab.check("#show-skipped")
    _, scanned, skipped = quarters()
    assert (scanned == 128).all() and skipped.max() < 80


def test_the_keyboard_finds_a_chip_on_the_map_at_phone_width(report, visit):
    tab = visit(report)
    tab.set_viewport_size({"width": 360, "height": 700})
    assert settled(tab).evaluate("document.documentElement.scrollWidth") == 360
    tab.focus("#order")
    for key in ("Tab", "ArrowRight", "Enter"):
        tab.keyboard.press(key)
    assert "ship" in tab.inner_text(".facts")
    mark, frame = (settled(tab).locator(name).bounding_box() for name in (".chosen", "#map"))
    assert mark["width"] > 60 and abs(mark["x"] + mark["width"] / 2 - frame["width"] / 2) < 40
    tab.keyboard.press("Escape")
    assert not tab.locator(".facts").count()
    tab.press("#map", "Enter")
    assert "ship" in tab.inner_text(".facts")


def test_hostile_names_are_text(tmp_path, visit):
    scene = Scene(HOSTILE, 800, 600, "https://example.invalid/secret-folder/a.tif")
    scan = ScanReport("off", 1.0, 1.0, np.zeros((0, 4)), notes=(HOSTILE,), areas={HOSTILE: {HOSTILE: 1}})
    first = make(scene, classes=(HOSTILE, "b", "\udcff"), report=scan)
    found = [first, replace(first, scene=replace(scene, name="other"), classes=("b", "c", HOSTILE))]
    page.write_page(found, tmp_path / "r.html", lambda _: open_raster(np.zeros((600, 800, 3), np.uint8)))
    tab = visit(tmp_path / "r.html")
    tab.locator(".chip").first.click()
    for place in ("#classes", "#scene", "#summary", ".chip", ".facts strong", ".facts dl"):
        assert HOSTILE in tab.locator(place).first.text_content()
    assert tab.locator("#classes .count").all_inner_texts() == ["3", "3", "1", "1"]
    tab.select_option("#scene", "1")
    assert settled(tab).locator("#classes .count").all_inner_texts() == ["1", "2", "0", "1"]
    assert not tab.locator("img").count() and tab.evaluate("window.hacked") is None
    assert "secret-folder" not in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("angle", [0, np.pi])
def test_a_heading_puts_a_mark_at_the_nose(tmp_path, visit, angle):
    found = make(Scene("a", 800, 600), [(400, 300, 200, 100, angle)], [0.9], [0], headed=True)
    skysift.save(found, tmp_path / "r.html", image=np.zeros((600, 800, 3), np.uint8))
    tab = visit(tmp_path / "r.html")
    ink = inked(seen(tab.locator("#map")), 0)
    inside = ink[((ink > on_map(tab, 305, 255)) & (ink < on_map(tab, 495, 345))).all(1)]
    assert len(inside) and (np.cos(angle) * (inside[:, 0] - on_map(tab, 400, 300)[0]) > 0).all()


@pytest.mark.parametrize("shape", [(1, 50_000), (50_000, 1), (1, 1)])
def test_a_strip_with_nothing_found_is_shown(tmp_path, visit, shape):
    image = np.full((*shape, 3), (250, 0, 250), np.uint8)
    skysift.save(make(Scene("a", *shape[::-1]), [], [], []), tmp_path / "r.html", image=image)
    tab = visit(tmp_path / "r.html")
    assert tab.inner_text("#total") == "0" and tab.is_disabled("#show-heat")
    assert (abs(seen(tab.locator("#map")) - (250, 0, 250)) < 30).all(-1).any()


def test_chosen_bands_and_nodata(tmp_path, visit):
    samples = np.zeros((5, 600, 800), np.uint8) + np.uint8([10, 20, 40, 120, 220])[:, None, None]
    samples[:, :, 400:] = 255
    scan = ScanReport("off", 1.0, 1.0, np.zeros((0, 4)), bands=(5, 4, 3))
    skysift.save(make(write_tiff(tmp_path / "a.tif", samples, nodata=255), report=scan), tmp_path / "r.html")
    tab = visit(tmp_path / "r.html")
    rgb = seen(tab.locator("#map"))
    assert abs(rgb[tuple(on_map(tab, 300, 300)[::-1])] - (220, 120, 40)).max() < 5
    assert rgb[tuple(on_map(tab, 500, 300)[::-1])].max() < 5


def test_a_crowd_on_noise_stays_under_the_limit_with_sharp_chips(tmp_path, visit):
    """Noise is the worst case for JPEG. The stripes under the best box are lost at any reduction."""
    image = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8)
    image = np.tile(image, (10, 10, 1))
    image[1984:2112, 1984:2112] = 255 * (np.arange(128) % 2)[:, None]
    found = scattered(Scene("noise", 10_000, 10_000), 100_000)
    found.boxes[0], found.scores[0] = (2048, 2048, 20, 10, 0), 1
    skysift.save(found, tmp_path / "r.html", image=image)
    assert (tmp_path / "r.html").stat().st_size < 30_000_000
    tab = visit(tmp_path / "r.html")
    assert tab.inner_text("#total") == "100,000" and "There was room for" in tab.inner_text("#limits")
    assert len(inked(seen(tab.locator("#map")), 0)) > 50_000
    stripes = seen(tab.locator(".chip canvas").first)[10:30, 4:-4]
    assert stripes.std(1).min() > 40
    tab.fill("#score", "0.5")
    assert settled(tab).inner_text("#total") == f"{(found.scores.round(6) >= 0.5).sum():,}"
    tab.evaluate("document.getElementById('chips').scrollLeft = 1e6")
    tab.locator(".chip").nth(40).wait_for()


@pytest.mark.parametrize("overviews", [False, True])
def test_tiles_hold_the_scenes_own_pixels(tmp_path, monkeypatch, overviews):
    monkeypatch.setattr(mosaic, "OVERVIEW_PIXELS", 200_000)
    rgb = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 25, 3), np.uint8), (4501, 2203))
    scene = write_tiff(tmp_path / "a.tif", rgb.transpose(2, 0, 1), tiled=True)
    if overviews:
        with rasterio.open(scene.path, "r+") as file:
            file.build_overviews([2, 4], rasterio.enums.Resampling.average)
    boxes = [(2048, 2048, 50, 20, 1), (4500, 2202, 30, 30, 0), (900, 900, 500, 300, 0), (0, 0, 9, 9, 0)]
    skysift.save(make(scene, boxes), tmp_path / "r.html")
    finest = np.full(rgb.shape[:2], 99)
    for x0, y0, x1, y1, step, jpeg in data_of(tmp_path / "r.html")["scenes"][0]["tiles"]:
        tile = cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        expected = rgb[y0:y1, x0:x1][step // 2 :: step, step // 2 :: step].astype(int)
        assert abs(tile[: len(expected), : expected.shape[1]] - expected).mean() < 4
        finest[y0:y1, x0:x1] = step
    assert finest.max() == 8 and finest[600:1200, 600:1200].max() == 4
    assert finest[2016:2080, 2016:2080].max() == finest[-30:, -30:].max() == finest[:30, :30].max() == 1


def test_rare_classes_and_weak_scores_get_chips_too():
    found = scattered(Scene("a", 60_000, 60_000), 20_000)
    [plan] = mosaic.plan([found], 15_000_000)
    pictured = found[plan.chips > 0]
    assert 300 < len(pictured) < 2_000 and pictured.counts()["tank"] == found.counts()["tank"]
    planes = pictured.scores[pictured.labels == 0]
    assert planes.max() == found.scores[found.labels == 0].max() and planes.min() < 0.2


def test_the_command_writes_one_page_for_a_folder(drawn_dataset, tmp_path, visit):
    options = ["-o", tmp_path / "r.html", "--stats", tmp_path / "s.json"]
    subprocess.run(
        [sys.executable, "-m", "skysift", "detect", drawn_dataset / "images", *options], check=True
    )
    counts = json.loads((tmp_path / "s.json").read_text())["counts"]
    tab = visit(tmp_path / "r.html")
    names, shown = (tab.locator(f"#classes .{part}").all_inner_texts() for part in ("name", "count"))
    assert counts and dict(zip(names, map(int, shown), strict=True)) == counts
    assert tab.inner_text("h1") == "5 images" and str(drawn_dataset) not in (tmp_path / "r.html").read_text()


def test_past_the_limits_the_page_says_what_it_kept(tmp_path, monkeypatch, visit):
    monkeypatch.setattr(page, "MAX_BOXES", 10)
    found = [scattered(Scene(f"s{k}", 40, 30), 4 * (k > 997), k) for k in range(1002)]
    page.write_page(found, tmp_path / "r.html", lambda _: open_raster(np.zeros((30, 40, 3), np.uint8)))
    tab = visit(tmp_path / "r.html")
    assert tab.inner_text("h1") == "1,000 images" and "s1001 (" in tab.text_content("#scene")
    assert re.search("Of 1,002 images.*Of 16 objects, it holds 10", tab.inner_text("#limits"), re.S)
    best = np.sort(np.concatenate([each.scores for each in found]))[::-1][:10]
    assert tab.locator(".chip .quiet").all_inner_texts() == [f"{score:.2f}" for score in best]


@pytest.mark.parametrize(
    ("scenes", "message"),
    [([Scene("a", 9, 9)], "image="), ([Scene("a", 9, 9, frame=0)], "still images"), ([], "at least one")],
)
def test_refusals_leave_no_file(tmp_path, scenes, message):
    with pytest.raises(SkysiftError, match=message):
        skysift.save([make(scene) for scene in scenes], tmp_path / "r.html")
    assert not list(tmp_path.iterdir())
