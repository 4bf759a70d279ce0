"""SKYSIFT_BROWSER and SKYSIFT_FIREFOX name a Chromium and a Firefox, which must then be there."""

import os
import shutil

import pytest

from tests.report.browsers import Chromium, Firefox

BROWSERS = {
    "chromium": (Chromium, "SKYSIFT_BROWSER", ["chromium"]),
    "firefox": (Firefox, "SKYSIFT_FIREFOX", ["firefox-esr", "firefox"]),
}


@pytest.fixture(scope="package", params=BROWSERS)
def browser(request, tmp_path_factory):
    kind, variable, usual = BROWSERS[request.param]
    named = os.environ.get(variable)
    path = next(filter(None, map(shutil.which, [named] if named else usual)), None)
    if not path and not named:
        pytest.skip(f"needs {usual[0]} on PATH, or another in {variable}")
    assert path, f"no browser named {named}"
    tab = kind(path, tmp_path_factory.mktemp(request.param))
    yield tab
    tab.close()


@pytest.fixture
def visit(browser):
    """Opens a report. Any error on its console fails the test, a breach of its policy included."""
    browser.faults()
    yield browser.open
    assert not browser.faults()
