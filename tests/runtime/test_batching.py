"""Batches across threads, and regions in few shapes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import skysift
from skysift.geometry import iou
from skysift.runtime.batching import SIDES, Batcher, BatchingModel
from tests.scan.paint import paint, paint_model


def gathering(batch_size=8, pixels=10**7):
    plain = paint_model(batch_size=batch_size)
    one = plain.engine.scout
    plain.engine.scout = lambda images: np.concatenate([one(image[None]) for image in images])
    return BatchingModel(plain.manifest, plain.engine, pixels)


def held(batcher):
    """Occupies the batcher's one thread until the event is set."""
    began, release = threading.Event(), threading.Event()
    batcher.submit(lambda _: [began.set() or release.wait(30)], "hold", [np.zeros((1, 1))])
    assert began.wait(30)
    return release


def test_what_comes_while_it_is_busy_runs_together_by_kind_and_shape_within_the_limits():
    batcher, batches = Batcher(images=8, pixels=100, threads=1), []
    jobs = [("a", 2)] * 11 + [("b", 2)] * 2 + [("a", 6)] * 3 + [("a", 20)] * 2

    def submit(k):
        kind, side = jobs[k]

        def work(images):
            batches.append((kind, side, len(images)))
            return [image.max() for image in images]

        return batcher.submit(work, kind, [np.full((side, side), k)])[0]

    release = held(batcher)
    with ThreadPoolExecutor(4) as threads:
        futures = list(threads.map(submit, range(len(jobs))))
    release.set()
    assert [future.result(30) for future in futures] == list(range(len(jobs)))
    small = [("a", 2, 1), ("a", 2, 2), ("a", 2, 8)]
    assert sorted(batches) == [*small, ("a", 6, 1), ("a", 6, 2), ("a", 20, 1), ("a", 20, 1), ("b", 2, 2)]


def test_a_long_queue_takes_turns_with_the_others():
    batcher, order = Batcher(images=1, pixels=100, threads=1), []
    release = held(batcher)
    futures = [
        batcher.submit(lambda _, kind=kind: [order.append(kind)], kind, [np.zeros((1, 1))])[0]
        for kind in "aaab"
    ]
    release.set()
    [future.result(30) for future in futures]
    assert order == list("abaa")


@pytest.mark.parametrize(
    ("work", "error"), [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: [1], ValueError)]
)
def test_an_error_reaches_all_of_its_batch_and_no_other(work, error):
    batcher, images = Batcher(8, 100, 1), [np.zeros((1, 1))] * 2
    bad, good = batcher.submit(work, "bad", images), batcher.submit(list, "good", images)
    assert all(isinstance(future.exception(30), error) for future in bad)
    assert all(future.result(30) is images[0] for future in good)


def test_its_threads_end_with_the_model():
    before, model = set(threading.enumerate()), gathering()
    model.detect([paint(64, 64, [])] * 9, 0.3)
    started = set(threading.enumerate()) - before
    del model
    for thread in started:
        thread.join(30)
    assert started and not any(thread.is_alive() for thread in started)


def test_images_that_pad_to_one_shape_share_a_batch_and_keep_their_own_boxes():
    model = gathering()
    images = [paint(60 + k, 64, [(20 + k, 30, 20, 10, 0)] if k != 2 else []) for k in range(4)]
    predictions = model.detect(images, 0.3, oan=0.5)
    assert [prediction and round(prediction.found.boxes[0, 0]) for prediction in predictions] == [
        20,
        21,
        None,
        23,
    ]
    assert model.engine.trunk_pixels == [4 * 64 * 64]


def test_a_scan_finds_every_object_in_few_shapes_whatever_the_batches():
    rng = np.random.default_rng(0)
    centres = 500 * np.indices((10, 8)).reshape(2, -1).T + rng.uniform(200, 300, (80, 2))
    boxes = np.c_[centres, rng.uniform(20, 250, (80, 2)), rng.uniform(-1, 1, 80)]
    image = paint(5010, 4003, boxes)
    alone, together = (skysift.detect(image, model=gathering(size)) for size in (1, 32))
    np.testing.assert_array_equal(alone.boxes, together.boxes)
    assert len(together) == len(boxes) and iou(boxes, together.boxes).max(1).min() > 0.85
    windows = together.report.windows
    inner = windows[(windows[:, :2] > 0).all(1) & (windows[:, 2:] < (5010, 4003)).all(1)]
    assert len(inner) > 20 and set((inner[:, 2:] - inner[:, :2]).flat) <= set(SIDES)
