"""Scans, rounds of Teach and estimates, through the server."""

import threading

import numpy as np
import pytest
import shapely

import skysift
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from skysift.review import overlaps, worker
from skysift.review.teaching import process
from tests.review.projects import ALL, GREEN, LEFT, RED, Client, Refused, decision, ground, start, write_image
from tests.scan.paint import PaintEngine, paint, paint_model


def test_boxes_show_while_a_large_image_is_scanned_and_keep_their_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_PREVIEW_SECONDS", 0)
    go, calls = threading.Event(), iter(range(99))

    def find(pixels):
        assert not next(calls) or go.wait(60)
        return tuple(PaintEngine().head([pixels[None]], 0)[:2])

    boxes = np.array([[x, 100, 40, 20, 0] for x in (200, 700, 1200, 1700)])
    image = write_image(tmp_path / "long.tif", paint(1900, 256, boxes))
    with start(image, tmp_path / "project", model=skysift.load(find, tile=512)) as review:
        client = Client(review.url)
        status = client.until(lambda _: len(client.detections()))["status"]
        early = client.detections()
        assert not status["scanned"] and len(early) < 4
        with pytest.raises(Refused, match="still running"):
            client.export(".csv")
        go.set()
        client.idle()
        assert set(early[:, 1]) < set(client.detections()[:, 1]) and len(client.detections()) == 4


def test_an_image_that_fails_is_named_and_can_be_tried_again(image, tmp_path):
    model, problems = paint_model(), [OSError("the drive was unplugged")]
    trunk = model.engine.trunk

    def flaky(images):
        if problems:
            raise problems.pop()
        return trunk(images)

    model.engine.trunk = flaky
    with start([image, write_image(tmp_path / "b.tif", east=900)], tmp_path / "p", model=model) as review:
        [failure] = (client := Client(review.url)).idle()["status"]["failures"]
        assert "yard.tif" in failure and "unplugged" in failure and len(client.detections()) == 5
        with pytest.raises(Refused, match="needs every image scanned"):
            client.ask("sample", label=0)
        client.ask("retry")
        assert not client.idle()["status"]["failures"] and len(client.detections()) == 10


def test_other_settings_start_a_round_and_decisions_overrule_its_boxes(client, review, image, tmp_path):
    client.change("decisions", 5, decision(RED[0] + [8, 2, 10, 0, 0]))
    client.change("decisions", 6, decision(RED[1], accepted=False))
    client.change("decisions", 7, decision(RED[2] * [1, 1, 0.4, 0.4, 1], accepted=False))
    client.change("ground", 1, ground(ALL, labels=[1]))
    review.close()
    with start(image, tmp_path / "project", min_score=0.5) as again:
        news = (client := Client(again.url)).idle()
        found = client.detections()
    assert news["status"]["round"] == 1
    assert np.isin(found[:, 1], news["guidance"]["overruled"]).tolist() == [True, True, False, False, True]


def test_a_round_is_taught_shown_and_dropped_and_changes_no_decision(client, teacher, tmp_path):
    assert "Draw or accept" in client.news()["guidance"]["obstacle"]
    client.change("classes", 0, {"name": "boat"}, before={"name": "red"})
    client.change("decisions", 5, decision(RED[0]))
    client.change("decisions", 6, decision(RED[1], accepted=False))
    client.change("decisions", 7, decision(GREEN[0] * [1, 1, 0.3, 0.3, 1], label=1, accepted=False))
    client.change("ground", 1, ground([[0, 0], [90, 0], [90, 512], [0, 512]]))
    client.change("ground", 2, ground(LEFT, labels=[1]))
    before = client.ask("project")["tables"]
    client.ask("teach")
    client.until(lambda status: status["activity"]["words"] == "Learning")
    with pytest.raises(Refused, match="being taught already"):
        client.ask("teach")
    [lesson] = teacher.calls[0]["lessons"]
    assert lesson.names.tolist() == ["boat"]
    assert [len(lesson.rejected), len(lesson.checked), len(lesson.unsure)] == [1, 1, 1]
    teacher.go.set()
    client.until(lambda status: status["round"] == 1)
    news = client.idle()
    assert "AP50 0.50" in news["status"]["rounds"][1]["taught"]["summary"]
    assert news["status"]["rounds"][1]["model"][0] == "models/round-1"
    assert client.detections()[:, [2, 4, 5]].round().tolist() == [[0, 500, 400]]
    assert client.ask("project")["tables"] == before

    patch = news["guidance"]["patches"][0]
    client.change("ground", 3, ground(patch["rings"][0]))
    assert not patch["done"] and client.news()["guidance"]["patches"][0]["done"]
    for number, imagenet in (2, False), (3, True):
        client.ask("teach", imagenet=imagenet)
        client.until(lambda status, number=number: status["round"] == number and not status["activity"])
    assert [call["previous"] for call in teacher.calls] == [None, tmp_path / "project/models/round-1", None]
    assert teacher.calls[2]["start"] is None

    for number in 3, 2, 1:
        client.ask("round", id=number, kept=False)
    assert client.idle()["status"]["round"] == 0 and len(client.detections()) == 5
    with pytest.raises(Refused, match="only round"):
        client.ask("round", id=0, kept=False)


def test_a_round_that_is_cancelled_or_fails_leaves_the_results(client, teacher):
    client.ask("teach")
    client.until(lambda status: status["activity"]["words"] == "Learning")
    client.ask("cancel")
    assert client.idle()["status"]["problem"] is None
    teacher.error = "out of memory"
    teacher.go.set()
    client.ask("teach")
    status = client.idle()["status"]
    assert (status["problem"], len(status["rounds"]), len(client.detections())) == ("out of memory", 1, 5)


def test_without_pytorch_it_says_what_to_install(client, monkeypatch):
    monkeypatch.setitem(process.require_torch.__globals__, "find_spec", lambda _: None)
    client.change("decisions", 5, decision(RED[0]))
    assert "torch" in client.news()["guidance"]["obstacle"]


def test_an_estimate_of_overlapping_images_ends_at_the_true_count(tmp_path):
    rgb = paint(640, 512, RED)
    inputs = [
        write_image(tmp_path / f"{k}.tif", rgb[:, x : x + 440], east=x / 2) for k, x in enumerate((0, 200))
    ]
    with start(inputs, tmp_path / "project") as review:
        (client := Client(review.url)).idle()
        client.ask("sample", label=0)
        for row in client.detections():
            client.decide(row)
        client.change("decisions", 5, decision([400, 300, 30, 10, 0], image=1))
        for number in range(20):
            [estimate] = client.news()["guidance"]["estimates"]
            if not (cell := estimate["next"]):
                break
            assert (estimate["cells"], estimate["total"]) == (number, None)
            client.change("ground", number, last := ground(cell["rings"][0], [0], cell["image"]))
        assert (estimate["detected"], estimate["sentence"]) == (4, "5 reds, all counted")
        client.change("ground", number - 1, None, before=last)
        assert client.news()["guidance"]["estimates"][0]["cells"] == number - 1


@pytest.mark.parametrize("seed", range(3))
def test_each_piece_of_ground_belongs_to_one_image(seed):
    rng = np.random.default_rng(seed)
    shapes = np.column_stack([rng.integers(0, 600, (6, 2)), rng.integers(100, 700, (6, 2))])[[0, *range(6)]]
    scenes = [
        Scene(str(k), w, h, placement=AffinePlacement("EPSG:32633", (1, 0, 500_000 + x, 0, -1, 5e6 - y)))
        for k, (x, y, w, h) in enumerate(shapes.tolist())
    ]
    frames = shapely.box(*shapes[:, :2].T, *(shapes[:, :2] + shapes[:, 2:]).T)
    parts = [
        frame if own is None else shapely.transform(own, shape[:2].__add__)
        for own, frame, shape in zip(overlaps.own_ground(scenes), frames, shapes, strict=True)
    ]
    whole = shapely.union_all(frames).area
    assert [shapely.area(parts).sum(), shapely.union_all(parts).area] == pytest.approx([whole] * 2, rel=1e-3)
