"""The app, as a user works it in Chromium and in Firefox."""

import io

import numpy as np
import pandas as pd
import pytest

from skysift.review.project import Project, Unsaved
from tests.browsers import one_browser
from tests.report.pages import coloured
from tests.review.projects import RED, decision, start, write_image

SCREEN = 1280, 720
HOSTILE = "<img src=x onerror=window.hacked=1>"


@pytest.fixture
def tab(client, visit):
    return visit(client.url, SCREEN)


def press(tab, *keys):
    for key in keys:
        tab.press(key)
    saved(tab)


def saved(tab):
    tab.until("!app.store.pending.length")
    tab.settle()


def at(tab, x, y):
    """Where a pixel of the first image is on the screen."""
    point = f"app.map.sheet.places[0].toSheet({x}, {y})"
    on_map = tab.run(f"(([x, y]) => Object.values(app.map.leaflet.latLngToContainerPoint([-y, x])))({point})")
    return np.round(tab.box("#map")[:2] + on_map).astype(int).tolist()


def middle(tab, selector):
    box = tab.box(selector)
    return np.round(box[:2] + box[2:] / 2).astype(int).tolist()


def verdicts(client):
    """By the x and y of each decided box."""
    rows = client.rows("decisions").values()
    return {tuple(np.round(row["box"][:2], -1)): row["label"] if row["accepted"] else None for row in rows}


def test_one_key_decides_a_chip_and_moves_on_and_everything_undoes(tab, client, visit):
    assert "to accept" in tab.text("#welcome")
    assert tab.texts(".chip .name") == ["red"] * 4 + ["green"]
    assert len(coloured(tab.pixels("#map"), (255, 0, 255))) > 1000
    press(tab, "a", "r", "2")
    assert verdicts(client) == {(100, 100): 0, (300, 100): None, (500, 100): 1}
    assert tab.texts(".chip .badge") == ["✓", "✕", "✓"]
    assert tab.text("#tally") == "2 accepted · 2 to check · 1 rejected"
    assert tab.each(".chip", "Boolean(it.ariaCurrent)").index(True) == 3
    press(tab, "Shift+A")
    assert len(verdicts(client)) == 5 and "Nothing left to check" in tab.text("#no-chips")
    press(tab, "Control+z", "Control+z", "Control+Shift+Z")
    assert len(verdicts(client)) == 3 and tab.text("#saved") == "✓ Saved"
    press(visit(client.url, SCREEN), *["Control+z"] * 4)
    assert not verdicts(client) and tab.text("#tally") == "0 accepted · 5 to check · 0 rejected"


def test_a_box_is_drawn_moved_resized_turned_and_deleted(tab, client):
    def box():
        [row] = client.rows("decisions").values()
        return row["box"]

    press(tab, "d")
    tab.type(HOSTILE)
    press(tab, "Enter")
    tab.drag(at(tab, 260, 270), at(tab, 340, 330))
    tab.mouse(*at(tab, 288, 316))
    saved(tab)
    assert box() == pytest.approx([300, 300, 40, 30, -12, 16], abs=1.5)
    assert HOSTILE in tab.texts("#classes .name") and tab.run("window.hacked") is None
    press(tab, "v")
    tab.mouse(*at(tab, 300, 300))
    tab.drag(at(tab, 300, 300), at(tab, 320, 260))
    saved(tab)
    assert box() == pytest.approx([320, 260, 40, 30, -12, 16], abs=2)
    tab.drag(middle(tab, ".turn"), at(tab, 400, 260))
    saved(tab)
    assert box() == pytest.approx([320, 260, 50, 0, 0, 20], abs=2.5)
    tab.drag(middle(tab, "[data-handle='[1,1]']"), at(tab, 390, 300))
    saved(tab)
    assert box() == pytest.approx([330, 270, 60, 0, 0, 30], abs=3.5)
    press(tab, "Delete")
    assert not client.rows("decisions")

    tab.run("document.querySelector('#classes .rename').click()")
    tab.type("boat")
    press(tab, "Enter")
    assert client.rows("classes")[0] == {"name": "boat"} and tab.texts(".chip .name")[0] == "boat"


@one_browser
def test_ground_can_be_marked_after_upright_boxes_were_drawn(tab, client):
    press(tab, "d")
    tab.type("crate")
    press(tab, "Enter")
    tab.page.keyboard.down("Shift")
    for x in (240, 340):
        tab.drag(at(tab, x, 280), at(tab, x + 40, 320))
    tab.page.keyboard.up("Shift")
    press(tab, "g")
    tab.drag(at(tab, 200, 200), at(tab, 420, 360))
    saved(tab)
    assert verdicts(client) == {(260, 300): 2, (360, 300): 2} and len(client.rows("ground")) == 1


@one_browser
def test_marking_ground_accepts_what_is_shown_and_says_nothing_of_unticked_classes(tab, client):
    tab.click("#classes label:nth-child(2) input")
    press(tab, "g")
    tab.drag(at(tab, 250, 20), at(tab, 620, 490))
    saved(tab)
    assert verdicts(client) == {(300, 100): 0, (500, 100): 0}
    [piece] = client.rows("ground").values()
    assert piece["labels"] == [0]
    np.testing.assert_allclose(piece["ring"][::2], [[250, 20], [620, 490]], atol=1.5)
    tab.mouse(*at(tab, 400, 250))
    saved(tab)
    assert not client.rows("ground") and len(verdicts(client)) == 2

    tab.click("#open-export")
    tab.until("document.querySelector('#formats input')")
    tab.click("[value='.csv']")
    with tab.page.expect_download() as download:
        tab.click("#export")
    assert download.value.suggested_filename == "project.csv"
    table = pd.read_csv(io.BytesIO(download.value.path().read_bytes()))
    assert sorted(table["status"]) == ["accepted"] * 2 + ["unchecked"] * 2


@one_browser
def test_another_tabs_edits_show_and_are_never_overwritten(tab, client):
    client.decide(client.detections()[1], accepted=False)
    tab.until("document.getElementById('tally').textContent.endsWith('1 rejected')")
    held = []
    tab.page.route("**/api/edit", lambda route: held.append(route), times=1)
    tab.press("a")
    tab.until("document.getElementById('saved').textContent === 'Saving…'")
    client.decide(client.detections()[0], label=1)
    held[0].continue_()
    saved(tab)
    assert "Could not accept 1 box, because it was changed in another tab" in tab.text("#toasts")
    tab.until("document.querySelector('.chip .name').textContent === 'green'")
    assert verdicts(client) == {(100, 100): 1, (300, 100): None}
    assert all("409" in fault for fault in tab.faults())


@one_browser
def test_a_full_disk_and_a_lost_server_are_shown_and_stop_the_editing(tab, client, review, monkeypatch):
    def full(*_):
        raise Unsaved("cannot save in project: database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Project, "_apply", full)
        tab.press("a")
        tab.until("!document.getElementById('alarm').hidden")
        tab.press("a")
        assert "disk is full. Not saved: accept 1 box." in tab.text("#alarm")
        assert tab.text("#saved") == "1 edit not saved" and "paused" in tab.text("#toasts")
    saved(tab)
    assert verdicts(client) == {(100, 100): 0} and not tab.text("#alarm")
    review.close()
    tab.until("!document.getElementById('alarm').hidden")
    assert "The server has stopped. All your edits are saved." in tab.text("#alarm")
    tab.go("about:blank")
    assert all("Failed to load resource" in fault for fault in tab.faults())


@one_browser
def test_teach_says_what_it_needs_runs_offers_ground_and_drops_a_round(teacher, tab, client):
    tab.click("#steps [value=teach]")
    assert tab.each("#teach", "it.disabled") == [True] and "Draw or accept" in tab.text("#obstacle")
    press(tab, "g")
    tab.drag(at(tab, 200, 200), at(tab, 60, 60))
    press(tab, "Escape")
    tab.until("!document.getElementById('teach').disabled")
    tab.click("#teach")
    tab.until("document.getElementById('teaching').innerText.includes('Learning')")
    teacher.go.set()
    tab.until("!document.getElementById('task').hidden")
    assert "AP50 0.50" in tab.text("#rounds") and "scored below" in tab.text("#rounds")
    press(tab, "c")
    tab.until("document.querySelector('#patches .done')")
    assert verdicts(client) == {(100, 100): 0, (500, 400): 0}
    tab.click("#rounds button")
    tab.until("app.news.round.id === 0")
    assert "Dropped" in tab.text("#rounds") and len(verdicts(client)) == 2


@one_browser
def test_estimate_offers_the_commonest_class(tab):
    press(tab, "2", "2")
    tab.click("#steps [value=estimate]")
    assert tab.each("#counted :checked", "it.text") == ["green"]


@one_browser
def test_estimate_walks_through_its_cells_to_a_total(tab, client):
    client.change("decisions", 5, decision([300, 300, 30, 10, 0]))
    tab.click("#steps [value=estimate]")
    tab.click("#draw-sample")
    tab.until("!document.getElementById('task').hidden")
    assert "more cell" in tab.text("#estimate-sentence")
    while task := tab.text("#task span"):
        press(tab, "c")
        assert tab.text("#task span") != task
    assert tab.text("#estimate-sentence") == f"{len(RED) + 1} reds, all counted"
    assert (500, 400) not in verdicts(client)


@one_browser
def test_names_of_images_and_projects_are_text_and_an_empty_scan_says_what_to_do(tmp_path, visit):
    inputs = [
        write_image(tmp_path / f"{HOSTILE}{k}.tif", np.full((64, 64, 3), 90, np.uint8), 900 * k)
        for k in (0, 1)
    ]
    with start(inputs, tmp_path / HOSTILE) as review:
        tab = visit(review.url, SCREEN)
        tab.until("document.getElementById('no-chips').innerText.includes('Nothing was found')")
        assert tab.text("#title") == HOSTILE and tab.texts("#images .name") == [
            f"{HOSTILE}{k}" for k in (0, 1)
        ]
        assert tab.run("window.hacked") is None
        tab.go("about:blank")
