"""The HTML report with 100,000 boxes: its size, the time to write and to open it, and its frame times.

    python -m benchmarks.report IMAGE

The boxes are random, and the imagery is IMAGE's. It needs Playwright (in the `dev` extra) and Chromium.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

import skysift
from skysift.detections import Detections
from skysift.imagery import read_scene

FRAMES = 60
_RECORD = """() => {
    const times = (window.frameTimes = []);
    const tick = (now) => window.frameTimes === times && (times.push(now), requestAnimationFrame(tick));
    requestAnimationFrame(tick);
}"""
_SLIDE = """async (frames) => {
    const slider = document.getElementById("score");
    for (let k = frames; k--; ) {
        slider.value = Number(slider.min) + (k % 10) / 100;
        slider.dispatchEvent(new Event("input"));
        await new Promise(requestAnimationFrame);
    }
}"""
"""Near the slider's low end, where most boxes are drawn."""


def random_boxes(image: Path, count: int) -> Detections:
    """Vehicles and ships in size, in 15 classes: half of them scattered and half in 20 crowds."""
    scene, rng = read_scene(image), np.random.default_rng(0)
    extent = np.array([scene.width, scene.height])
    centres = rng.random((count, 2)) * extent
    centres[::2] = rng.normal(centres[rng.integers(20, size=count)], extent / 40)[::2].clip(0, extent)
    lengths = rng.uniform(12, 60, count)
    boxes = np.column_stack([centres, lengths, lengths / 2.5, rng.uniform(-1.5, 1.5, count)])
    classes = tuple(f"class {k}" for k in range(15))
    return Detections(boxes, rng.uniform(0.3, 1, count), rng.integers(15, size=count), classes, scene)


def frame_times(page: Page, action: Callable[[Page], None]) -> np.ndarray:
    """In milliseconds, while `action` runs."""
    page.evaluate(_RECORD)
    action(page)
    return np.diff(page.evaluate("frameTimes"))


def pan(page: Page, x: int = 800, y: int = 300, reach: int = 400) -> None:
    page.mouse.move(x, y)
    page.mouse.down()
    for turn in np.linspace(0, 2 * np.pi, FRAMES):
        page.mouse.move(x + reach * np.sin(turn), y + reach / 2 * np.sin(2 * turn))
    page.wait_for_timeout(100)  # Let go at rest, or the map glides on.
    page.mouse.up()


def slide(page: Page) -> None:
    page.evaluate(_SLIDE, FRAMES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", type=Path)
    parser.add_argument("--boxes", type=int, default=100_000)
    parser.add_argument("--browser", default="chromium")
    options = parser.parse_args()
    if not (browser := shutil.which(options.browser)):
        parser.error(f"no browser named {options.browser}")
    found = random_boxes(options.image, options.boxes)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        path, started = Path(scratch, "report.html"), time.perf_counter()
        skysift.save(found, path)
        print(f"{len(found):,} boxes on {found.scene.width:,} x {found.scene.height:,} pixels")
        print(f"{path.stat().st_size / 1e6:.1f} MB, written in {time.perf_counter() - started:.1f} s")
        page = playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": 1366, "height": 800}
        )
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.locator("body[data-ready]").wait_for()
        page.locator(".leaflet-tile:not(.leaflet-tile-loaded)").first.wait_for(state="detached")
        print(f"Opened and painted in {time.perf_counter() - started:.1f} s\n")
        print("| Zoom | Action | Median frame, ms | 95th percentile, ms |\n|---|---|---|---|")
        for zoom in (1, 4, 16):
            for action in (pan, slide):
                median, slow = np.percentile(frame_times(page, action), [50, 95])
                print(f"| {zoom}x | {action.__name__} | {median:.0f} | {slow:.0f} |")
            for _ in range(2):
                page.click(".leaflet-control-zoom-in", force=True)
                page.wait_for_timeout(600)


if __name__ == "__main__":
    main()
