"""The gate that a scan learns, on a stand-in for the scout whose features are each cell's colours."""

import json
import shutil

import cv2
import numpy as np
import pytest

import skysift
from skysift.runtime import foreign
from skysift.runtime.features import FeatureSource
from skysift.runtime.foreign import ForeignModel
from skysift.runtime.model import padded
from skysift.scan import journal
from skysift.scan.learning import gate
from tests.yolo_graphs import speckled, write_yolo

SIDE, TILE = 4096, 256
RED, GREEN = 0, 1


class Colours:
    """It sees only the channels in `sees`, and has scores for the classes that it `knows`."""

    width, int8 = 9, False

    def __init__(self, sees=(RED, GREEN), knows=()):
        self.sees, self.source, self.calls = sees, FeatureSource(None, knows, "The scout is a stand-in."), 0

    def channel(self, name):
        return self.source.classes.index(name) if name in self.source.classes else None

    def __call__(self, shrunk, names):
        self.calls += 1
        peaks = cv2.dilate(padded(shrunk, 16), np.ones((16, 16), np.uint8), anchor=(0, 0))[::16, ::16]
        codes = np.zeros((*peaks.shape[:2], self.width), np.int8)
        for channel in self.sees:
            codes[..., 1 + channel :: 2] = peaks[..., channel, None] // 4
        if self.source.classes:
            codes[..., 0] = np.where(codes.any(2), 0, -80)
        return codes


@pytest.fixture
def net(monkeypatch):
    net = Colours()
    monkeypatch.setattr(ForeignModel, "feature_net", lambda *_: net)
    return net


def find(pixels):
    cells = pixels[8::16, 8::16].astype(int)
    rows, columns, labels = np.nonzero(cells[..., :2] - cells[..., 2:] > 60)
    corners = 16 * np.c_[columns, rows]
    return np.c_[corners + 2, corners + 14], cells[rows, columns, labels] / 255, labels


def town(seed=0, side=SIDE, label=RED, score=0.9):
    """A crowd that fills a corner, with an object in each of its sites."""
    rng, span = np.random.default_rng(seed), range(0, side * 5 // 16 // 16, 8)
    return [(x + rng.integers(1, 7), y + rng.integers(1, 7), label, score) for x in span for y in span]


def strays(count, label=RED, score=0.9, seed=1, side=SIDE):
    places = np.random.default_rng(seed).integers(side // 40, side // 16, size=(count, 2))
    return [(x, y, label, score) for x, y in places]


def scan(cells, function=find, side=SIDE, **options):
    model = skysift.load(function, classes=["red", "green"], tile=TILE)
    return skysift.detect(speckled(side, side, cells), model=model, **options)


def places(found):
    return sorted(
        (int(x // 16), int(y // 16), int(k))
        for (x, y), k in zip(found.boxes[:, :2], found.labels, strict=True)
    )


def expected(cells):
    return sorted({cell[:3] for cell in cells})


@pytest.mark.parametrize("knows", [(), ("red", "green")])
def test_it_skips_most_ground_and_keeps_the_objects_that_stand_alone(net, knows):
    net.source = net.source._replace(classes=knows)
    cells = town() + strays(10) + strays(3, score=0.3, seed=2)
    found = scan(cells)
    assert places(found) == expected(cells) and found.report.scanned < 0.7
    assert found.report.gate == "scout" and found.report.audit.windows


def test_a_few_objects_vouch_for_nothing(net):
    cells = strays(4)
    found = scan(cells)
    assert places(found) == expected(cells) and found.report.scanned == 1


def test_one_crowd_is_no_more_evidence_than_the_few_places_that_it_covers(net):
    crowd = [(x, y, RED, 0.9) for x in range(16) for y in range(16)]
    assert scan(crowd).report.scanned == 1


def test_features_that_show_nothing_lose_nothing(net):
    net.sees, cells = (), town() + strays(10)
    assert places(scan(cells)) == expected(cells)


def test_a_class_that_the_scout_does_not_know_is_learnt_beside_one_that_it_does(net):
    net.source, cells = net.source._replace(classes=("red",)), town() + strays(25, GREEN)
    found = scan(cells)
    assert places(found) == expected(cells) and found.report.scanned < 0.6


def test_a_class_that_no_feature_shows_keeps_the_scan_going(net):
    net.sees, cells = (RED,), town() + strays(40, GREEN)
    assert places(scan(cells)) == expected(cells)


def test_a_named_class_that_was_never_met_stops_all_skipping(net):
    model = skysift.load(find, classes=["red", "green", "blue"], tile=TILE)
    found = skysift.detect(speckled(SIDE, SIDE, town()), model=model, classes=["red", "blue"])
    assert found.report.scanned == 1


def test_a_crowded_scene_is_not_scouted(net):
    cells = [(x, y, RED, 0.9) for x in range(2, 96, 6) for y in range(2, 96, 6)]
    found = scan(cells, side=1536)
    np.testing.assert_array_equal(found.boxes, scan(cells, side=1536, gate="off").boxes)
    assert not net.calls


def test_boxes_that_only_packed_windows_give_are_not_reported(net):
    def fanciful(pixels):
        boxes, scores, labels = find(pixels)
        if (pixels == foreign.FILL).any():
            return np.r_[boxes, [[40, 40, 52, 52]]], np.r_[scores, 0.9], np.r_[labels, GREEN]
        return boxes, scores, labels

    cells = town() + strays(5)
    assert places(scan(cells, fanciful)) == expected(cells)


def test_weak_objects_that_stand_alone_are_kept_among_false_leads(net):
    def fanciful(pixels):
        boxes, scores, labels = find(pixels)
        if (pixels == foreign.FILL).any():
            return np.r_[boxes, [[4, 4, 16, 16]]], np.r_[scores, 0.45], np.r_[labels, RED]
        return boxes, scores, labels

    cells = town() + strays(12, score=0.3)
    assert places(scan(cells, fanciful)) == expected(cells)


def test_a_scene_with_too_many_features_to_hold_is_learnt_in_strips(net, monkeypatch):
    monkeypatch.setattr(gate, "MOST_BYTES", 50_000)
    cells = town() + strays(10)
    found = scan(cells)
    assert places(found) == expected(cells) and found.report.scanned < 0.8


def test_only_the_area_of_interest_is_scanned(net):
    shapely, cells = pytest.importorskip("shapely"), town() + strays(20)
    found = scan(cells, aoi=shapely.box(0, 0, 2048, SIDE))
    assert places(found) == [cell for cell in expected(cells) if cell[0] < 128]
    assert found.report.windows[:, 0].max() < 2048


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, cells = tmp_path_factory.mktemp("folder"), []
    for k in range(8):
        cells.append(town(k, 2048) + strays(2, seed=k, side=2048))
        cv2.imwrite(str(folder / f"{k}.png"), speckled(2048, 2048, cells[-1])[..., ::-1])
    return folder, cells


def test_learning_carries_on_across_a_folder_whatever_the_workers(net, folder, monkeypatch):
    runs = []
    for cores in ("1", "5"):
        monkeypatch.setenv("SKYSIFT_CORES", cores)
        runs.append(
            list(skysift.detect_each(folder[0], model=skysift.load(find, classes=["r", "g"], tile=TILE)))
        )
    assert [places(each) for each in runs[0]] == [expected(cells) for cells in folder[1]]
    assert runs[0][0].report.scanned > 0.7 and runs[0][-1].report.scanned < 0.5
    for one, other in zip(*runs, strict=True):
        np.testing.assert_array_equal(one.report.windows, other.report.windows)


def test_an_interrupted_folder_resumes_to_the_same_result(net, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "GRACE", 0)
    images = sorted(folder[0].iterdir())[:4]
    model = skysift.load(write_yolo(tmp_path / "m.onnx", size=(TILE, TILE)))
    whole = list(skysift.detect_each(images, model=model))
    with pytest.raises(KeyboardInterrupt):
        for k, _ in enumerate(skysift.detect_each(images, model=model, journal=tmp_path / "j")):
            if k == 1:
                raise KeyboardInterrupt
    run = skysift.detect_each(images, model=model, journal=tmp_path / "j")
    for resumed, first in zip(run, whole, strict=True):
        np.testing.assert_array_equal(resumed.report.windows, first.report.windows)
        np.testing.assert_array_equal(resumed.boxes, first.boxes)
    assert run.summary()["resumed"] > 100 and whole[-1].report.scanned < 0.7


def test_a_saved_gate_needs_no_evidence_from_the_next_scene(tmp_path):
    graph, image = write_yolo(tmp_path / "m.onnx", size=(TILE, TILE), license="AGPL-3.0"), tmp_path / "a.png"
    cv2.imwrite(str(image), speckled(SIDE, SIDE, town() + strays(10))[..., ::-1])
    first = skysift.detect(image, model=graph, gate="imagenet", save_model=tmp_path / "saved")
    graph.unlink()
    cells = strays(3, seed=5, side=2048)
    found = skysift.detect(speckled(2048, 2048, cells), model=tmp_path / "saved")
    assert places(found) == expected(cells) and found.report.scanned < 0.4
    assert (
        skysift.detect(speckled(1024, 1024, []), model=tmp_path / "saved", min_score=0.1).report.scanned == 1
    )
    terms = found.provenance.terms
    assert terms == first.provenance.terms and "AGPL" in terms and "ImageNet" in terms and "DOTA" not in terms

    with pytest.raises(skysift.SkysiftError, match="already holds a model"):
        skysift.detect(image, model=tmp_path / "saved", save_model=tmp_path / "saved")
    shutil.copy(image, tmp_path / "saved" / "evidence.npz")
    with pytest.raises(skysift.SkysiftError, match=r"cannot read .*evidence"):
        skysift.load(tmp_path / "saved")


def test_a_function_s_gate_is_saved_without_it(tmp_path):
    scan(strays(3, side=1024), side=1024, save_model=tmp_path / "gate")
    model = skysift.load(find, scout=tmp_path / "gate")
    assert model.classes == ("red", "green") and model.saved.evidence.total == 3
    assert "Research use only" in json.loads((tmp_path / "gate" / "model.json").read_text())["terms"]


@pytest.mark.parametrize("options", [{"save_model": "anywhere"}, {"gate": "imagenet"}], ids=str)
def test_a_model_with_its_own_scout_refuses_the_options_of_a_learnt_gate(options):
    with pytest.raises(skysift.SkysiftError, match="an ONNX export or a function"):
        skysift.detect(np.zeros((64, 64, 3), np.uint8), **options)
