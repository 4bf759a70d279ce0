import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skysift.datasets.formats.task_files import pool, read_results
from skysift.datasets.loading import read_dataset
from skysift.errors import SkysiftError
from skysift.evaluation.scoring import score
from tests.boxes import CLASSES, dataset, detections, labelled, squares, unpack_devkit


def test_every_class_equals_the_devkit(data, tmp_path):
    labels, expected = unpack_devkit(data, "labelTxt", tmp_path)
    truth, results = read_dataset(labels), read_results(unpack_devkit(data, "results", tmp_path)[0])
    for metric in ("voc07", "voc12"):
        wanted = {name: aps[metric] for name, aps in expected["ap_of_results"].items()}
        assert score(truth, results, metric).ap == pytest.approx(wanted, abs=1e-6)


def crowded_case(seed):
    """Overlapping objects, some difficult, with noisy and repeated detections whose scores often tie."""
    random = np.random.default_rng(seed)
    images, runs = [], []
    for name in "abcd":
        boxes = random.uniform([0, 0, 20, 15, -1.5], [120, 120, 60, 40, 1.5], (25, 5))
        labels = random.integers(0, 2, 25)
        images.append(labelled(boxes, labels, random.random(25) < 0.15, name))
        rows = random.integers(0, 25, 60)
        noisy = boxes[rows] + random.normal(0, [3, 3, 2, 2, 0.1], (60, 5))
        runs.append(detections(noisy, random.random(60).round(1), labels[rows], name))
    return dataset(*images), runs


class TurnedCOCOeval(COCOeval):
    """pycocotools' matching and averaging, on shapely's overlap of the turned boxes."""

    def computeIoU(self, image, category):
        found = sorted(self._dts[image, category], key=lambda each: -each["score"])[: self.params.maxDets[-1]]
        truth = self._gts[image, category]
        a = shapely.polygons([each["corners"] for each in found])[:, None]
        b = shapely.polygons([each["corners"] for each in truth])
        whole = np.where(
            [each["iscrowd"] for each in truth], shapely.area(a), shapely.area(shapely.union(a, b))
        )
        return shapely.area(shapely.intersection(a, b)) / whole


def coco_entry(image, name, corners, **rest):
    box = [*corners.min(0), *np.ptp(corners, axis=0)]
    return {"image_id": image, "category_id": CLASSES.index(name), "bbox": box, "corners": corners, **rest}


@pytest.mark.parametrize(
    ("upright", "cap", "seed"), [(True, 100, 0), (True, 12, 1), (False, 100, 2), (False, 12, 3)]
)
def test_coco_equals_pycocotools(upright, cap, seed):
    truth, runs = crowded_case(seed)
    objects = [
        coco_entry(k, name, corners, iscrowd=int(hard), area=1)
        for k, image in enumerate(truth.images)
        for name, corners, hard in zip(image.names, image.corners, image.difficult, strict=True)
    ]
    found = [
        coco_entry(k, name, corners, score=value)
        for k, run in enumerate(runs)
        for name, corners, value in zip(run.names, run.corners, run.scores, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": k} for k in range(4)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [each | {"id": k + 1} for k, each in enumerate(objects)],
    }
    coco.createIndex()
    oracle = (COCOeval if upright else TurnedCOCOeval)(coco, coco.loadRes(found), "bbox")
    oracle.params.maxDets = [cap]
    oracle.evaluate()
    oracle.accumulate()
    wanted = oracle.eval["precision"][..., 0, 0].mean(1)

    scores = score(truth, runs, "coco", upright=upright, cap=cap)
    for ours, theirs in ((scores.ap, wanted.mean(0)), (scores.ap50, wanted[0]), (scores.ap75, wanted[5])):
        assert [ours[name] for name in CLASSES] == pytest.approx(theirs, abs=1e-9)
    assert any("cap of" in note for note in scores.notes) == (cap < 100)
    assert json.loads(json.dumps(scores.as_json()))["map50"] == pytest.approx(wanted[0].mean())


@pytest.mark.parametrize(
    ("box", "voc", "coco50"),
    [((50, 50, 20, 20, 0), 1, 1), ((58, 50, 20, 20, 0), 0, 0), ((45, 50, 10, 20, 0), 0, 1)],
    ids=["same", "8 px apart", "IoU exactly 0.5"],
)
def test_overlap_is_exact(box, voc, coco50):
    truth, runs = dataset(labelled(squares(50))), [detections([box])]
    assert score(truth, runs).map == voc
    assert score(truth, runs, "coco").ap50 == {"car": coco50}


def test_voc_gives_no_second_choice():
    truth, runs = dataset(labelled(squares(50, 54))), [detections(squares(50, 51), [0.9, 0.8])]
    assert score(truth, runs, "voc12").map == 0.5
    assert score(truth, runs, "coco").ap50["car"] == 1


def test_voc07_misses_a_recall_of_exactly_three_tenths():
    xs = range(50, 550, 50)
    assert score(dataset(labelled(squares(*xs))), [detections(squares(*xs[:3]))]).map == pytest.approx(3 / 11)


def test_difficult_objects_count_for_nothing_unless_asked():
    truth = dataset(labelled(squares(50, 150), difficult=[True, False]))
    runs = [detections(squares(50, 50, 150), [0.9, 0.8, 0.7])]
    assert score(truth, runs, "voc12").map == 1
    strict = score(truth, runs, "voc12", difficult=False)
    assert strict.map == pytest.approx(0.5 + 0.5 * 2 / 3)
    assert strict.as_json()["counts"] == {"car": {"objects": 2, "right": 2, "wrong": 1}}


def test_upright_voc_adds_a_pixel_and_is_used_for_task_2():
    truth, runs = dataset(labelled(squares(50))), [detections([(45, 50, 10, 20, 0)])]
    assert score(truth, runs, upright=True).map == 1
    assert score(truth, replace(pool(runs), upright=True)).map == 1


def test_what_cannot_be_scored_is_named():
    truth = dataset(labelled(squares(50, 150), [0, 1]), classes=(*CLASSES, "bridge"))
    runs = [
        detections(squares(50, 300), labels=[1, 0], classes=("plane", "Car")),
        detections(squares(50), scene="z"),
    ]
    scores = score(truth, runs)
    assert scores.ap == {"car": 1, "ship": 0}
    assert [note.rpartition(": ")[2] for note in scores.notes] == [
        "z.",
        "plane.",
        "ship.",
        "car (1), ship (1).",
    ]


def test_false_alarms_count_only_on_labelled_ground():
    outer, hole = (
        np.array(shapely.box(*box).exterior.coords) for box in ((0, 0, 400, 100), (130, 10, 170, 90))
    )
    truth = dataset(labelled(squares(50), area=(outer, hole)))
    assert score(truth, [detections(squares(500, 150, 300, 50), [0.9, 0.8, 0.7, 0.6])]).map == 0.5


@pytest.mark.parametrize("metric", ["voc07", "voc12", "coco"])
@pytest.mark.parametrize("runs", [[], [detections([])], [detections([(50, 50, 0, 0, 0)])]])
def test_finding_nothing_scores_zero(metric, runs):
    assert score(dataset(labelled(squares(50)), labelled([], name="b")), runs, metric).map == 0


@pytest.mark.parametrize(
    ("objects", "scene", "metric", "message"),
    [
        ([], "a", "voc07", "no labelled objects"),
        (squares(50), "a__1__0___0", "voc07", "no image of the results.*skysift merge"),
        (squares(50), "a", "f1", "voc07, voc12, coco"),
    ],
)
def test_meaningless_scores_are_refused(objects, scene, metric, message):
    with pytest.raises(SkysiftError, match=message):
        score(dataset(labelled(objects)), [detections(squares(50), scene=scene)], metric)
