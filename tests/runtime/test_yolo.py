import pickle

import numpy as np
import pytest

import skysift
from skysift.geometry import hulls, to_corners
from skysift.runtime.parcel import Parcel
from tests.yolo_graphs import ANGLE, CELL, SIDES, speckled, write_yolo


def scattered(count, columns, rows):
    rng = np.random.default_rng(0)
    places = {0, columns * rows - 1, *rng.choice(columns * rows, count, replace=False).tolist()}
    return [(k % columns, k // columns, int(rng.integers(2)), rng.uniform(0.3, 1)) for k in sorted(places)]


def assert_finds(found, cells, angle):
    order = np.lexsort(found.boxes[:, :2].round().T)
    columns, rows, labels, scores = np.array(cells).T
    boxes = np.c_[(columns + 0.5) * CELL, (rows + 0.5) * CELL, np.tile([*SIDES, angle], (len(cells), 1))]
    np.testing.assert_allclose(found.boxes[order], boxes, atol=1e-3)
    np.testing.assert_allclose(found.scores[order], scores, atol=3e-3)
    assert found.labels[order].tolist() == labels.tolist()


@pytest.mark.parametrize("task", ["obb", "detect"])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"size": (64, 64)},
        {"batch": 3, "half": True},
        {"dynamic": True},
        {"rows": 50},
        {"rows": 50, "dynamic": True},
        {"rows": 50, "end2end": None, "args": {"nms": True}},
        {"rows": 50, "end2end": None, "args": None},
    ],
    ids=str,
)
def test_every_form_of_export_finds_each_object_once(tmp_path, task, form):
    cells = scattered(40, 56, 44)
    found = skysift.detect(speckled(896, 704, cells), model=write_yolo(tmp_path / "m.onnx", task, **form))
    assert found.classes == ("red", "green")
    assert_finds(found, cells, ANGLE if task == "obb" else 0)


def test_a_graph_that_lists_few_boxes_still_finds_a_crowd(tmp_path):
    cells = scattered(400, 40, 32)
    model = write_yolo(tmp_path / "m.onnx", size=(640, 512), rows=50)
    assert_finds(skysift.detect(speckled(640, 512, cells), model=model), cells, ANGLE)


def test_the_default_score_and_the_padding_are_ultralytics(tmp_path):
    model = skysift.load(write_yolo(tmp_path / "m.onnx"))
    image = speckled(320, 256, [(3, 3, 0, 0.24), (9, 3, 0, 0.26)])
    assert len(skysift.detect(image, model=model)) == 1
    assert len(skysift.detect(image, model=model, min_score=0.2)) == 2
    # Padded by 8 px above and below, the graph's cells begin 8 px into the image.
    shifted = speckled(320, 256, [(3, 3, 0, 1)])[8:-8]
    np.testing.assert_allclose(skysift.detect(shifted, model=model).boxes[:, :2], [[56, 48]])


def prob_iou(a, b):
    """By summing over a grid of points."""
    points = np.stack(np.mgrid[40:200:1.0, 40:200:1.0], -1)
    roots = []
    for box in (a, b):
        corners = to_corners(box)
        axes = np.stack([corners[1] - corners[0], corners[3] - corners[0]], 1)
        density = np.exp(-6 * (((points - box[:2]) @ np.linalg.inv(axes).T) ** 2).sum(-1))
        roots.append(np.sqrt(density / density.sum()))
    return 1 - np.sqrt(max(1 - (roots[0] * roots[1]).sum(), 0))


def test_oriented_boxes_are_suppressed_by_prob_iou_and_by_nothing_else(tmp_path):
    rng = np.random.default_rng(1)
    boxes = np.array([120, 120, 40, 20, 0.5]) + rng.normal(size=(24, 5)) * (4, 4, 5, 3, 0.3)
    scores, labels = np.linspace(0.9, 0.3, 24), rng.integers(2, size=24)
    raw = np.c_[boxes[:, :4], np.eye(2)[labels] * scores[:, None], boxes[:, 4]].T[None]
    found = skysift.detect(speckled(320, 256, []), model=write_yolo(tmp_path / "m.onnx", raw=raw))
    kept = [
        k
        for k in range(24)
        if not any(labels[j] == labels[k] and prob_iou(boxes[j], boxes[k]) > 0.7 for j in range(k))
    ]
    assert 4 < len(kept) < 20
    np.testing.assert_allclose(found.scores, scores[kept], atol=1e-6)


def test_upright_boxes_are_suppressed_greedily_and_end_at_the_image(tmp_path):
    # Each overlaps the next by 0.82, and the third the first by 0.67.
    raw = np.array([[x, 100, 100, 40, score, 0] for x, score in ((40, 0.9), (50, 0.8), (60, 0.7))]).T[None]
    found = skysift.detect(speckled(320, 256, []), model=write_yolo(tmp_path / "m.onnx", "detect", raw=raw))
    np.testing.assert_allclose(hulls(found.boxes), [[0, 80, 90, 120], [10, 80, 110, 120]], atol=1e-4)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"task": "segment"}, "its task is 'segment'"),
        ({"names": None}, "lacks the metadata"),
        ({"names": "red, green"}, "metadata cannot be read"),
        ({"names": {0: "red"}}, "output of shape"),
        ({"names": {0: "red"}, "dynamic": True}, "output of shape"),
        ({"head": "RTDETRDecoder"}, "RT-DETR"),
        ({"raw": np.full((1, 7, 9), np.nan)}, "not a number"),
    ],
)
def test_other_graphs_are_refused_in_one_line(tmp_path, form, words):
    with pytest.raises(skysift.SkysiftError, match=words) as caught:
        skysift.detect(speckled(64, 64, []), model=write_yolo(tmp_path / "m.onnx", **form))
    assert "\n" not in str(caught.value)


def test_files_that_are_no_graphs_are_refused(tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    for name, words in (
        ("text.onnx", "cannot load"),
        ("gone.onnx", "cannot read"),
        ("best.pt", "yolo export"),
    ):
        with pytest.raises(skysift.SkysiftError, match=words):
            skysift.load(tmp_path / name)


def test_a_model_is_known_by_its_contents_and_travels_without_its_file(tmp_path):
    first, same = (skysift.load(write_yolo(tmp_path / name)) for name in ("a.onnx", "b.onnx"))
    stale = skysift.load(tmp_path / "a.onnx")
    assert first.fingerprint == same.fingerprint != skysift.load().fingerprint
    parcel = pickle.dumps(Parcel.of(first))
    assert skysift.load(write_yolo(tmp_path / "a.onnx", half=True)).fingerprint != first.fingerprint
    with pytest.raises(skysift.SkysiftError, match="has changed"):
        Parcel.of(stale)
    cells = [(2, 3, 1, 0.8)]
    assert_finds(skysift.detect(speckled(99, 99, cells), model=pickle.loads(parcel).load()), cells, ANGLE)
