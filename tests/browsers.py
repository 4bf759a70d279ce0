"""One small interface to Chromium, through Playwright, and to a stock Firefox, through Marionette.

SKYSIFT_BROWSER and SKYSIFT_FIREFOX name a Chromium and a Firefox, which must then be there.
"""

import gc
import json
import os
import shutil

import cv2
import numpy as np
import pytest

_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
_LEAN = ["--disable-gpu", "--disable-software-rasterizer"]
"""Without a card, Chromium would emulate one."""
_SPARED = [
    "dom.ipc.processPrelaunch.enabled",
    "fission.autostart",
    "extensions.webextensions.remote",
    "network.process.enabled",
    "media.rdd-process.enabled",
    "browser.newtab.preload",
    "browser.newtabpage.enabled",
]
"""Each would start a further process of Firefox."""
_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "app.update.disabledForTesting": True,
}
"""Beyond Marionette's own preferences, which turn off Firefox's background services."""


one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
"""For what no browser does its own way, as it may layout, painting, input and policy."""


def launch(name, folder):
    kind, variable, usual = {
        "chromium": (Chromium, "SKYSIFT_BROWSER", ["chromium"]),
        "firefox": (Firefox, "SKYSIFT_FIREFOX", ["firefox-esr", "firefox"]),
    }[name]
    named = os.environ.get(variable)
    path = next(filter(None, map(shutil.which, [named] if named else usual)), None)
    if not path and not named:
        pytest.skip(f"needs {usual[0]} on PATH, or another in {variable}")
    assert path, f"no browser named {named}"
    return kind(path, folder)


class Tab:
    def open(self, page, size=(1200, 800)):
        """`page` is a file or a URL."""
        self.resize(*size)
        self.go(page if isinstance(page, str) else page.as_uri())
        self.until("document.body.dataset.ready !== undefined")
        return self.settle()

    def until(self, condition):
        assert self.run(f"""new Promise((done) => {{
            const start = performance.now();
            const look = () => ({condition}) ? done(true)
                : performance.now() > start + 25000 ? done(false) : setTimeout(look, 10);
            look();
        }})"""), f"never true: {condition}; {self.faults()}"

    def settle(self):
        self.run(_FRAMES)
        self.until("!document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')")
        self.run(_FRAMES)
        return self

    def each(self, selector, expression):
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => {expression})")

    def texts(self, selector):
        """Of the elements that are shown."""
        found = self.each(selector, "it.checkVisibility() && [it.innerText.toWellFormed()]")
        return [each[0] for each in found if each]

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def box(self, selector):
        """Left, top, width and height."""
        return np.array(
            self.each(selector, "((r) => [r.x, r.y, r.width, r.height])(it.getBoundingClientRect())")[0]
        )

    def set(self, selector, value):
        """Move a slider, or pick from a menu."""
        events = "['input', 'change'].map((name) => it.dispatchEvent(new Event(name, {bubbles: true})))"
        assert self.each(selector, f"(it.value = {json.dumps(value)}, {events})")
        self.settle()

    def click(self, selector, at=None):
        """With the mouse, so that whatever covers the element gets the click."""
        self.run(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        self.mouse(*np.round(box[:2] + (box[2:] / 2 if at is None else at)).astype(int).tolist())
        self.settle()

    def focus(self, selector):
        self.run(f"document.querySelector({json.dumps(selector)}).focus()")

    def pixels(self, selector):
        """RGB of what is on the screen."""
        x, y, width, height = self.settle().box(selector).round().astype(int)
        screen = cv2.imdecode(np.frombuffer(self.screenshot(), np.uint8), cv2.IMREAD_COLOR)
        return screen[y : y + height, x : x + width, ::-1].astype(int)


class Chromium(Tab):
    """Playwright starts it with its background networking off."""

    narrowest = 360

    def __init__(self, path, folder):
        from playwright.sync_api import sync_playwright

        self._playwright = sync_playwright().start()
        chromium = self._playwright.chromium.launch(executable_path=path, args=_LEAN)
        self.page = chromium.new_page(reduced_motion="reduce")
        self._faults, self._url = [], None
        self.page.on("pageerror", self._faults.append)
        self.page.on("console", lambda message: message.type == "error" and self._faults.append(message.text))
        self.page.on(
            "request", lambda request: request.url.startswith(self._url) or self._faults.append(request.url)
        )
        self.page.on("dialog", lambda dialog: dialog.accept())

    def go(self, url):
        self.page.goto("about:blank")
        self._url = url
        self.page.goto(url)

    def run(self, expression):
        return self.page.evaluate(expression)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def mouse(self, x, y):
        self.page.mouse.click(x, y)

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def press(self, key):
        self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def screenshot(self):
        return self.page.screenshot()

    def faults(self):
        """Errors on the console, breaches of the page's policy and requests, since the last call."""
        faults, self._faults[:] = list(self._faults), []
        return faults

    def close(self):
        self._playwright.stop()


class Firefox(Tab):
    narrowest = 500

    def __init__(self, path, folder):
        from marionette_driver.marionette import Marionette

        prefs = _OFFLINE | dict.fromkeys(_SPARED, False) | {"ui.prefersReducedMotion": 1}
        self.driver = Marionette(
            bin=path,
            app="fxdesktop",
            port=0,
            headless=True,
            prefs=prefs,
            gecko_log=str(folder / "gecko.log"),
            workspace=str(folder),
        )
        self.driver.start_session()

    def go(self, url):
        self.driver.navigate(url)

    def run(self, expression):
        return self.driver.execute_script(f"return ({expression})", sandbox=None)

    def resize(self, width, height):
        inner, outer = self.run("[innerWidth, innerHeight]"), self.driver.window_rect
        if inner != [width, height]:
            more = {"width": width - inner[0], "height": height - inner[1]}
            self.driver.set_window_rect(**{side: outer[side] + change for side, change in more.items()})

    def mouse(self, x, y):
        pointer = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        pointer.pointer_move(x, y, duration=0).click().perform()

    def drag(self, start, end):
        pointer = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        pointer.pointer_move(*start, duration=0).pointer_down().pointer_move(*end, duration=0)
        pointer.pointer_up().perform()

    def press(self, key):
        """Named as Playwright does, such as "Control+z"."""
        from marionette_driver.keys import Keys

        keys = self.driver.actions.sequence("key", "keyboard")
        names = [name.replace("Arrow", "arrow_").replace("Enter", "return") for name in key.split("+")]
        codes = [name if len(name) == 1 else getattr(Keys, name.upper()) for name in names]
        for code in codes:
            keys.key_down(code)
        for code in reversed(codes):
            keys.key_up(code)
        keys.perform()

    def type(self, text):
        self.driver.actions.sequence("key", "keyboard").send_keys(text).perform()

    def screenshot(self):
        return self.driver.screenshot(format="binary", full=False)

    def faults(self):
        script = """
            const errors = Services.console.getMessageArray().filter((message) =>
                message instanceof Ci.nsIScriptError && !(message.flags & message.warningFlag)
                && /^(file:|http:)/.test(message.sourceName));
            Services.console.reset();
            return errors.map(String);"""
        with self.driver.using_context("chrome"):
            return self.driver.execute_script(script)

    def close(self):
        self.driver.quit()
        self.driver.cleanup()
        del self.driver
        gc.collect()  # Its profiles tidy up when they go, which fails once Python is ending.
