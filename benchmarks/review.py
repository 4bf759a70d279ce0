"""The review app in Chromium: its start, its speed with 100,000 boxes, and the time that Teach takes.

    python -m benchmarks.review [--parts start,crowd,teach]

Each part runs the real command, with a browser that is open already. It needs Playwright and Chromium.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks import scenes
from benchmarks.arguments import header, parser_for, row
from benchmarks.report import frame_times, pan, random_boxes
from skysift.api.running import explained
from skysift.datasets.formats.review import boxes_of
from skysift.datasets.loading import read_dataset
from skysift.review import images, project
from skysift.review.rounds import Proposals
from skysift.review.session import Session
from skysift.runtime.loading import load
from skysift.scan.pipeline import Scanner
from skysift.stream.sources import ImageSource, Reading

BOXES, PRESSES, TAUGHT = 100_000, 60, 20
_PAINTED = """[...document.querySelectorAll(".imagery canvas")].some((canvas) => {
    const small = new OffscreenCanvas(16, 16).getContext("2d");
    small.drawImage(canvas, 0, 0, 16, 16);
    return small.getImageData(0, 0, 16, 16).data.some(Boolean);
})"""
_TIME_KEYS = """() => {
    window.delays = [];
    document.addEventListener("keyup", async () => {
        const painted = () => document.querySelector(".chip[aria-current] canvas")
            .getContext("2d").getImageData(10, 10, 1, 1).data[3];
        do await new Promise(requestAnimationFrame); while (!painted());
        setTimeout(() => delays.push(performance.now() - pressed));
    });
}"""
"""Until the frame after the one in which the next chip is marked and has its pixels."""
_STAMP_KEYS = "addEventListener('keydown', (event) => (window.pressed = event.timeStamp), true)"


@contextmanager
def reviewing(page: Page, *arguments: object) -> Iterator[None]:
    command = [sys.executable, "-m", "skysift", "review", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
            yield
        finally:
            page.goto("about:blank")
            server.terminate()


def until(page: Page, condition: str) -> None:
    while not page.evaluate(condition):
        page.wait_for_timeout(40)


def at_rest(page: Page) -> None:
    page.wait_for_timeout(500)
    until(page, "document.body.dataset.ready === '' && !app.imagery.waiting")


def start(page: Page, image: Path, folder: Path) -> None:
    started = time.perf_counter()
    with reviewing(page, image, "-o", folder):
        for words, condition in (
            ("the first imagery", _PAINTED),
            ("the first boxes", "app.table.selection.rows.length"),
            ("all of the scene, while it is scanned", "!app.imagery.waiting"),
        ):
            until(page, condition)
            row(f"From the command to {words}", f"{time.perf_counter() - started:.1f} s")


def crowd(page: Page, image: Path, folder: Path, cache: Path) -> None:
    """The boxes are random, and are stored as a finished scan."""
    source, found = ImageSource(image, Reading()), random_boxes(image, BOXES)
    project.create(folder, [source.scene])
    with closing(project.Project(folder)) as opened:
        [own] = images.gather(opened, [source], Reading(), explained)
        Session(opened, [own], "auto").begin(Scanner(load(), min_score=0.3), {})
        opened.put_scan(0, 0, own.version, [], Proposals.of(0, found.corners, found.labels, found.scores))
    if cache.exists():
        shutil.copytree(cache, folder / cache.name)
    with reviewing(page, "-o", folder):
        at_rest(page)
        page.click("#dismiss")
        for zoom in (1, 4, 16):
            median, slow = np.percentile(frame_times(page, lambda page: pan(page, 630, 430, 250)), [50, 95])
            row(f"Panning {BOXES:,} boxes at {zoom}x", f"{median:.0f} ms a frame; 95% under {slow:.0f} ms")
            page.evaluate("void app.map.leaflet.zoomIn(2, { animate: false })")
            at_rest(page)
        page.evaluate(_TIME_KEYS)
        for _ in range(PRESSES):
            page.keyboard.press("a")
            page.wait_for_timeout(300)
        median, slow = np.percentile(page.evaluate("delays"), [50, 95])
        row("From a key press to the next chip", f"{median:.0f} ms; 95% under {slow:.0f} ms")


def teach(page: Page, data: Path, folder: Path) -> None:
    """The first images of drone-cars are labelled in full under a new name, until there are 20 boxes."""
    labelled = read_dataset(data / "drone-cars", "train").images
    with reviewing(page, *(each.image for each in labelled), "-o", folder):
        at_rest(page)
        page.evaluate("app.actions.nameClass(99, 'vehicle')")
        drawn = 0
        for number, each in enumerate(labelled):
            if drawn < TAUGHT:
                drawn += len(each.corners)
                page.evaluate(
                    """([image, boxes]) => {
                        for (const box of boxes) app.actions.draw(image, 99, box);
                        const rings = [app.map.sheet.places[image].pixels];
                        app.actions.markGround([{ image, rings }], [99]);
                    }""",
                    [number, boxes_of(each.corners).tolist()],
                )
        page.click("#steps [value=teach]")
        until(page, "!document.getElementById('teach').disabled")
        started = time.perf_counter()
        page.click("#teach")
        until(page, "app.news.status.problem || (app.news.round.taught && app.news.detections.length)")
        if problem := page.evaluate("app.news.status.problem"):
            sys.exit(problem)
        row(f"Teach, from {drawn} boxes to the first new results", f"{time.perf_counter() - started:.0f} s")
        until(page, "app.news.status.scanned")
        row(f"The same, to all {len(labelled)} images rescanned", f"{time.perf_counter() - started:.0f} s")


def main() -> None:
    parser = parser_for("benchmarks.review", __doc__, scenes=True)
    parser.add_argument("--parts", default="start,crowd,teach")
    parser.add_argument("--browser", default="chromium")
    options = parser.parse_args()
    if not (browser := shutil.which(options.browser)):
        parser.error(f"no browser named {options.browser}")
    sparse = scenes.build("sparse", options.data, options.split, options.folder, options.seed)
    image = sparse.folder / "images" / "sparse.tif"
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser)
        page, folder = chromium.new_page(viewport={"width": 1366, "height": 768}), Path(scratch)
        page.add_init_script(_STAMP_KEYS)
        header("What", "Time")
        if "start" in options.parts:
            start(page, image, folder / "start")
        if "crowd" in options.parts:
            crowd(page, image, folder / "crowd", folder / "start" / ".cache")
        if "teach" in options.parts:
            teach(page, options.data, folder / "teach")


if __name__ == "__main__":
    main()
