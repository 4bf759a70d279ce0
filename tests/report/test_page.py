"""The HTML report, as a user sees it in Chromium and in Firefox."""

import base64
import json
import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
import shapely
from pyproj import Transformer

import skysift
from skysift.detections import Audit, Provenance, ScanReport
from skysift.geo.aoi import AreaOfInterest
from skysift.geo.scene import Scene
from skysift.report import collecting
from tests.browsers import one_browser
from tests.report.pages import inked, make, result, scattered, write, write_tiff

HOSTILE = "</script><img src=x onerror=window.hacked=1><!--$data"


def on_map(tab, x, y, size=(800, 600)):
    """Where a pixel of the only scene is in the map's element, before any pan or zoom."""
    frame = tab.box("#map")[2:]
    return (
        (frame / 2 + (np.array([x, y]) - np.array(size) / 2) * 0.96 * (frame / size).min())
        .round()
        .astype(int)
    )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Four boxes on grey. The left half was scanned, and only its upper half is hot."""
    folder = tmp_path_factory.mktemp("report")
    scene = write_tiff(folder / "port.tif", np.full((3, 600, 800), 128, np.uint8))
    heat = np.array([[9, -1], [0, -1]], np.float16)
    scan = ScanReport("scout", 1.0, 0.5, np.array([[0, 0, 400, 600]]), Audit(7, 2, 1), heat=heat)
    skysift.save(make(scene, report=scan), folder / "report.HTML")
    return folder / "report.HTML"


@one_browser
def test_the_page_states_the_counts_and_the_audit(report, visit):
    tab = visit(report)
    assert tab.texts("#classes .name") == ["plane", "ship", "tank"]
    assert tab.texts("#classes .count") == ["2", "1", "1"]
    assert re.search("50.0%.*7 samples.*2 objects", tab.text("#summary"), re.S)
    text = report.read_text("utf-8")
    assert str(report.parent) not in text and "Redistribution and use in source and binary forms" in text


def test_the_policy_blocks_requests_and_errors_are_noticed(report, visit):
    tab = visit(report)
    blocked = tab.run("""new Promise((done) => {
        document.addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
        window.fetch("data:,x").then(() => done("fetched"), () => {});
    })""")
    assert blocked == "connect-src"
    tab.settle().faults()
    tab.run("document.getElementById('total').remove()")
    tab.set("#score", "0.5")
    assert tab.faults()


def test_filters_drive_the_map_the_counts_and_the_gallery(report, visit):
    tab = visit(report)

    def state():
        rgb = tab.pixels("#map")
        return tab.text("#total"), [k for k in range(3) if len(inked(rgb, k))], tab.texts(".chip .name")

    assert state() == ("4", [0, 1, 2], ["plane", "ship", "plane", "tank"])
    tab.set("#score", "0.7")  # In float32 the third score is just under this.
    assert state() == ("3", [0, 1], ["plane", "ship", "plane"])
    assert tab.texts("#classes .count") == ["2", "1", "0"]
    tab.click("#classes input")
    assert state() == ("1", [1], ["ship"])
    tab.click("#none")
    assert state() == ("0", [], [])
    tab.click("#all")
    tab.set("#order", "weakest")
    assert tab.texts(".chip .quiet") == ["0.70", "0.80", "0.90"]


def test_a_box_is_drawn_in_place_and_a_click_tells_what_it_is(report, visit):
    tab = visit(report)
    outline = inked(tab.pixels("#map"), 1)
    corners = cv2.boxPoints(((600, 450), (120, 50), np.degrees(0.5)))
    for extreme in (np.min, np.max):
        assert abs(extreme(outline, 0) - on_map(tab, *extreme(corners, 0))).max() <= 2
    tab.until("document.querySelector('.chip canvas').getContext('2d').getImageData(9, 9, 1, 1).data[3]")
    assert np.median(chip := tab.pixels(".chip canvas")) == 128 and len(inked(chip, 0))
    tab.click("#map", on_map(tab, 640, 470))
    lon, lat = Transformer.from_crs(32633, 4326, always_xy=True).transform(500_300, 5e6 - 225)
    for fact in ("ship", "0.800", "60.0 \u00d7 25.0 m", "118.7°", f"{lat:.6f}, {lon:.6f}", "at 600, 450"):
        assert fact in tab.text(".facts")
    tab.set("#score", "0.85")
    assert not tab.texts(".facts")


def test_layers_show_heat_and_skipped_ground(report, visit):
    tab = visit(report)

    def quarters():
        rgb, spots = tab.pixels("#map"), ((350, 250), (350, 350), (450, 350))
        return [rgb[y : y + 10, x : x + 10] for x, y in (on_map(tab, *spot) for spot in spots)]

    tab.click("#show-heat")
    hot, cold, unscored = quarters()
    assert hot[0, 0, 0] > 200 > 80 > hot[0, 0, 2] and (cold == 128).all() and (unscored == 128).all()
    assert "searched in full" in tab.text("#legend")
    tab.click("#show-heat")
    tab.click("#show-skipped")
    _, scanned, skipped = quarters()
    assert (scanned == 128).all() and np.median(skipped) < 95


@one_browser
def test_a_scan_that_found_nothing_says_what_it_sought_and_where(tmp_path, visit):
    """On black water, the area of interest is the left half, and its lower half was skipped."""
    scan = ScanReport("scout", 1.0, 0.25, np.array([[0, 0, 400, 300]]))
    found = make(Scene("marina", 800, 600), [], [], [], report=scan)
    days = {f"{datetime.now(UTC).astimezone():%Y-%m-%d}"}
    path = write(
        tmp_path / "r.html",
        [result(found, (0, 0, 0))],
        provenance=Provenance("9.9", "dota-light", "For research only", ("plane",), 0.35),
        aoi=AreaOfInterest(shapely.box(-50, -50, 400, 900)),
        failures=["cannot read /home/jo/day/b.tif: it is cut short"],
    )
    days.add(f"{datetime.now(UTC).astimezone():%Y-%m-%d}")
    tab = visit(path)
    assert tab.text("#absent") == "Sought, and none found: plane." and tab.text("#score-value") == "0.35"
    assert re.search(
        f"({'|'.join(days)}).*dota-light.*For research only.*0.35.*9.9", tab.text("#about"), re.S
    )
    assert tab.text("#warning") == "1 input failed"
    assert tab.text("#failures") == "cannot read b.tif: it is cut short"
    size = tab.box("#map")
    tab.click("#show-skipped")
    assert (tab.box("#map") == size).all()
    rgb, spots = tab.pixels("#map"), ((100, 100), (100, 400), (600, 100), (390, 100))
    scanned, skipped, outside, edge = (
        rgb[y : y + 20, x : x + 20] for x, y in (on_map(tab, *s) for s in spots)
    )
    assert scanned.max() == 0 and skipped.max() > 100
    assert outside.min() > 30 and np.ptp(outside, (0, 1)).max() == 0
    assert (abs(edge - (255, 224, 102)) < 40).all(-1).any(1).all()


@one_browser
def test_counts_per_image_follow_the_filters_and_sort(tmp_path, visit):
    labels = {"a10": (0, 0, 0, 1), "a9": (1, 1, 2, 2), "b": (0, 0, 2, 2)}
    found = [make(Scene(name, 800, 600), labels=each) for name, each in labels.items()]
    tab = visit(write(tmp_path / "r.html", [result(each[: 4 - (k == 1)]) for k, each in enumerate(found)]))

    def listed():
        return list(zip(tab.texts(".images .name"), map(int, tab.texts(".images .count")), strict=True))

    assert listed() == [("a10", 4), ("b", 4), ("a9", 3)]
    tab.click("#none")
    tab.click("#classes [title=ship] input")
    assert listed() == [("a9", 2), ("a10", 1), ("b", 0)]
    tab.set("#score", "0.85")
    tab.set("#images select", "fewest")
    assert listed() == [("a10", 0), ("b", 0), ("a9", 1)]
    tab.click("#all")
    tab.set("#images select", "name")
    assert listed() == [("a9", 1), ("a10", 1), ("b", 1)] and tab.text("#total") == "3"
    tab.click(".images button")
    assert tab.text("#total") == "1" and tab.texts(".chip .name") == ["ship"]
    tab.click("#picked")
    assert tab.text("#total") == "3"


@one_browser
def test_what_the_audit_found_is_marked_and_further_columns_are_told(tmp_path, visit):
    columns = {"id": [1234, 2, 3, 4], "audit": [True, False, False, False], "area": ["Quay", "", "", ""]}
    found = make(Scene("a", 800, 600)).with_columns(**columns, error_m=[1.234, 0, 0, np.nan], _own=7)
    tab = visit(write(tmp_path / "r.html", [result(found, (0, 0, 0))]))
    rgb = tab.pixels("#map")
    rings = [
        rgb[y - 50 : y + 50, x - 50 : x + 50].min(-1).max()
        for x, y in (on_map(tab, x, 150) for x in (200, 600))
    ]
    assert rings[0] > 200 > 100 > rings[1]
    assert tab.texts(".chip .badge") == ["audit"] and tab.texts("#finders .count") == ["3", "1"]
    tab.click(".chip")
    assert re.search("no. 1234.*the audit.*Quay.*Error.1.23 m.Pixels", tab.text(".facts"), re.S)
    tab.click(".chip:last-child")
    assert tab.texts(".facts dt") == ["Score", "Object", "Pixels"]


def test_a_low_screen_hides_no_class_and_nothing_covers_a_description(tmp_path, visit):
    """The lengths are just under where a first rounding would carry them over."""
    scene = write_tiff(
        tmp_path / "a.tif", np.zeros((3, 600, 800), np.uint8), crs='LOCAL_CS["a",UNIT["metre",1]]'
    )
    boxes = [(780, 20 + 30 * k, 8.898, 4.498, 0) for k in range(18)]
    found = make(scene, boxes, np.linspace(0.9, 0.5, 18), range(18), classes=tuple("abcdefghijklmnopqr"))
    tab = visit(write(tmp_path / "r.html", [result(found)]), (1024, 650))
    uncovered = """((r) => [2, r.width - 2].every((x) => [3, r.height - 3].every((y) =>
        it.contains(document.elementFromPoint(r.x + x, r.y + y)))))(it.getBoundingClientRect())"""
    assert tab.each("#classes label", uncovered) == [True] * 18
    tab.click("#map", on_map(tab, 780, 20))
    assert all(tab.each(".facts dt, .facts dd", uncovered))
    assert "4.4 \u00d7 2.2 m" in tab.text(".facts") and "9 \u00d7 4 at" in tab.text(".facts")
    assert tab.box(".chosen")[[0, 2]].sum() < tab.box(".card")[0]


def test_printing_shows_the_whole_scene_wherever_the_map_is(report, visit):
    tab = visit(report)
    tab.click(".chip")
    assert not len(inked(tab.pixels("#map"), 1))
    url = tab.run(
        "(dispatchEvent(new Event('beforeprint')), document.querySelector('#printed canvas').toDataURL())"
    )
    rgba = cv2.imdecode(
        np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), cv2.IMREAD_UNCHANGED
    )
    rgb = rgba[..., 2::-1].astype(int)
    assert all(len(inked(rgb, label)) for label in range(3))
    ground = np.ptp(np.argwhere((rgb == 128).all(-1)), 0)
    assert ground[1] / ground[0] == pytest.approx(800 / 600, rel=0.01)


@one_browser
def test_paper_gets_that_picture_and_no_controls(report, visit, browser):
    tab = visit(report)
    browser.page.emulate_media(media="print")
    try:
        tab.run("dispatchEvent(new Event('beforeprint'))")
        assert tab.each("#printed canvas, #map, #toolbar", "it.checkVisibility()") == [False, False, True]
        assert tab.text("#printed .scale") and tab.texts("#classes .name") == ["plane", "ship", "tank"]
    finally:
        browser.page.emulate_media(media="screen")


def test_the_keyboard_finds_a_chip_on_the_map_at_phone_width(report, visit, browser):
    tab = visit(report, (browser.narrowest, 700))
    assert tab.run("document.documentElement.scrollWidth") <= browser.narrowest
    tab.focus("#order")
    for key in ("Tab", "ArrowRight", "Enter"):
        tab.press(key)
    assert "ship" in tab.settle().text(".facts")
    mark, card = tab.box(".chosen"), tab.box(".card")
    assert mark[2] > 60 and abs(mark[0] + mark[2] / 2 - browser.narrowest / 2) < 40
    assert mark[1] + mark[3] / 2 < card[1]
    tab.press("Escape")
    assert not tab.texts(".facts")
    tab.focus("#map")
    tab.press("Enter")
    assert "ship" in tab.text(".facts")


def test_hostile_names_are_text(tmp_path, visit):
    scene = Scene(HOSTILE, 800, 600, "https://example.invalid/secret-folder/a.tif")
    scan = ScanReport("off", 1.0, 1.0, np.zeros((0, 4)), notes=(HOSTILE,))
    first = make(scene, classes=(HOSTILE, "b", "\udcff"), report=scan).with_columns(**{HOSTILE: HOSTILE})
    found = [first, replace(first, scene=replace(scene, name="other"), classes=("b", "c", HOSTILE))]
    provenance = Provenance(HOSTILE, HOSTILE, HOSTILE, (HOSTILE,), 0.1)
    tab = visit(
        write(tmp_path / "r.html", list(map(result, found)), failures=[HOSTILE], provenance=provenance)
    )
    tab.click(".chip")
    for place in (
        "#classes",
        "#images",
        "#summary",
        "#failures",
        "#about",
        ".chip",
        ".facts strong",
        ".facts dl",
    ):
        assert HOSTILE in tab.text(place)
    assert tab.texts("#classes .count") == ["3", "3", "1", "1"]
    tab.click(".images [title=other]")
    assert tab.texts("#classes .count") == ["1", "2", "0", "1"]
    assert not tab.each("img", "1") and tab.run("window.hacked") is None
    assert "secret-folder" not in (tmp_path / "r.html").read_text("utf-8")


@one_browser
@pytest.mark.parametrize("angle", [0, np.pi])
def test_a_heading_puts_a_mark_at_the_nose(tmp_path, visit, angle):
    found = make(Scene("a", 800, 600), [(400, 300, 200, 100, angle)], [0.9], [0], headed=True)
    skysift.save(found, tmp_path / "r.html", image=np.zeros((600, 800, 3), np.uint8))
    tab = visit(tmp_path / "r.html")
    ink = inked(tab.pixels("#map"), 0)
    inside = ink[((ink > on_map(tab, 305, 255)) & (ink < on_map(tab, 495, 345))).all(1)]
    assert len(inside) and (np.cos(angle) * (inside[:, 0] - on_map(tab, 400, 300)[0]) > 0).all()


@one_browser
@pytest.mark.parametrize("shape", [(1, 50_000), (50_000, 1), (1, 1)])
def test_a_strip_with_nothing_found_is_shown(tmp_path, visit, shape):
    tab = visit(
        write(tmp_path / "r.html", [result(make(Scene("a", *shape[::-1]), [], [], []), (250, 0, 250))])
    )
    assert tab.text("#total") == "0" and not tab.texts("#show-heat")
    rgb = tab.pixels("#map")
    assert (rgb[..., 0] - rgb[..., 1] > 100).any()


@one_browser
def test_chosen_bands_and_nodata(tmp_path, visit):
    samples = np.zeros((5, 600, 800), np.uint8) + np.uint8([10, 20, 40, 120, 220])[:, None, None]
    samples[:, :, 400:] = 255
    scan = ScanReport("off", 1.0, 1.0, np.zeros((0, 4)), bands=(5, 4, 3))
    skysift.save(make(write_tiff(tmp_path / "a.tif", samples, nodata=255), report=scan), tmp_path / "r.html")
    tab = visit(tmp_path / "r.html")
    rgb = tab.pixels("#map")
    assert abs(rgb[tuple(on_map(tab, 300, 300)[::-1])] - (220, 120, 40)).max() < 5
    assert (rgb[tuple(on_map(tab, 500, 300)[::-1])] == rgb[1, -1]).all()


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Noise is the worst case for JPEG. Reduction would blur the stripes under two boxes."""
    image = np.tile(np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8), (10, 10, 1))
    found = scattered(Scene("noise", 10_000, 10_000), 100_000)
    for k, (at, score) in enumerate([(2048, 1), (7000, 0.05)]):
        image[at - 64 : at + 64, at - 64 : at + 64] = 255 * (np.arange(128) % 2)[:, None]
        found.boxes[k], found.scores[k] = (at, at, 20, 10, 0), score
    return found, write(tmp_path_factory.mktemp("crowd") / "r.html", [result(found, image)])


@one_browser
def test_a_crowd_on_noise_fills_the_page_with_sharp_chips(crowd, visit):
    found, path = crowd
    assert 28_000_000 < path.stat().st_size < 30_000_000
    tab = visit(path)
    assert tab.text("#total") == "100,000" and "There was room for" in tab.text("#limits")
    assert len(inked(tab.pixels("#map"), 0)) > 50_000
    for order, score in ("best", "1.00"), ("weakest", "0.05"):
        tab.set("#order", order)
        tab.until("document.querySelector('.chip canvas').getContext('2d').getImageData(9, 9, 1, 1).data[3]")
        assert (
            tab.texts(".chip .quiet")[0] == score
            and tab.pixels(".chip canvas")[10:30, 4:-4].std(1).min() > 40
        )
    tab.set("#score", "0.5")
    passing = found.scores[found.scores.round(6) >= 0.5]
    assert tab.text("#total") == f"{len(passing):,}" and tab.texts(".chip .quiet")[0] == "0.50"
    assert "reduced" in tab.texts(".badge")
    tab.click("#sharp")
    assert not tab.texts(".badge")
    tab.run("document.getElementById('chips').scrollLeft = 1e6")
    tab.until("document.querySelectorAll('.chip').length > 40")


@one_browser
def test_the_command_writes_one_page_for_a_folder(drawn_dataset, tmp_path, visit):
    options = ["-o", tmp_path / "r.html", "--stats", tmp_path / "s.json"]
    subprocess.run(
        [sys.executable, "-m", "skysift", "detect", drawn_dataset / "images", *options], check=True
    )
    counts = json.loads((tmp_path / "s.json").read_text())["counts"]
    tab = visit(tmp_path / "r.html")
    names, shown = (tab.texts(f"#classes .{part}") for part in ("name", "count"))
    assert counts and dict(zip(names, map(int, shown), strict=True)) == counts
    assert tab.text("h1") == "5 images" and str(drawn_dataset) not in (tmp_path / "r.html").read_text()


@one_browser
def test_past_the_limits_the_page_says_what_it_kept(tmp_path, monkeypatch, visit):
    monkeypatch.setattr(collecting, "MAX_BOXES", 10)
    found = [scattered(Scene(f"s{k}", 40, 30), 4 * (k > 997), k) for k in range(1002)]
    tab = visit(write(tmp_path / "r.html", list(map(result, found))))
    assert tab.text("h1") == "1,000 images" and "s1001" in tab.texts(".images .name")
    assert re.search("Of 1,002 images.*Of 16 objects, it holds 10", tab.text("#limits"), re.S)
    best = np.sort(np.concatenate([each.scores for each in found]))[::-1][:10]
    assert tab.texts(".chip .quiet") == [f"{score:.2f}" for score in best]
