import os
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings

from skysift.cli import main
from skysift.demo.scene import draw_scene
from tests.browsers import launch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real labelled imagery; tests that need it are skipped without it."""
    folder = Path(os.environ.get("SKYSIFT_DATA", ""))
    if not (folder / "dota-tiles").is_dir():
        pytest.skip("set SKYSIFT_DATA to the folder of real imagery")
    return folder


@pytest.fixture(scope="session")
def drawn_dataset(tmp_path_factory):
    """A small DOTA-format dataset of drawn scenes, with no splits."""
    folder = tmp_path_factory.mktemp("drawn")
    (folder / "images").mkdir()
    (folder / "labelTxt").mkdir()
    for seed in range(100, 105):
        rgb, truth = draw_scene(768, 768, 1, seed)
        cv2.imwrite(str(folder / "images" / f"{truth.name}.png"), rgb[..., ::-1])
        rows = np.c_[truth.corners.reshape(-1, 8).round(2).astype(str), truth.names]
        np.savetxt(folder / "labelTxt" / f"{truth.name}.txt", rows, "%s")
    return folder


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs a command line in an empty folder, and returns its exit status, output and errors."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["skysift", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """It closes with its module, since an idle Firefox finds work of its own."""
    tab = launch(request.param, tmp_path_factory.mktemp(request.param))
    yield tab
    tab.close()


@pytest.fixture
def visit(browser):
    """Opens a page. Any error on its console fails the test, a breach of its policy included."""
    browser.faults()
    yield browser.open
    faults = browser.faults()
    browser.go("about:blank")
    assert not faults
