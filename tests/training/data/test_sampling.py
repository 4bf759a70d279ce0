import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skysift.geometry import iou
from skysift.training.config import Augmentation, Schedule
from skysift.training.data.chips import Chip
from skysift.training.data.corpus import load_corpus
from skysift.training.data.sampling import RandomWindows
from skysift.training.data.views import Pose, cut_view
from tests.scan.paint import PaintEngine, paint

NOT_ROUND = np.array([False, False])


def chip_of(boxes, difficult=None, labelled=(True, True), area=None):
    boxes = np.reshape(boxes, (-1, 5)).astype(float)
    difficult = np.zeros(len(boxes), bool) if difficult is None else np.array(difficult)
    return Chip("chip", 400, 400, boxes, np.zeros(len(boxes), int), difficult, np.array(labelled), area, None)


def write_dataset(folder, images):
    """`images` maps names to (pixels, label text)."""
    (folder / "images").mkdir(parents=True)
    (folder / "labelTxt").mkdir()
    for name, (rgb, text) in images.items():
        cv2.imwrite(str(folder / "images" / f"{name}.png"), rgb[..., ::-1])
        (folder / "labelTxt" / f"{name}.txt").write_text(text)
    return folder


@given(angle=st.floats(0, 7), scale=st.floats(0.7, 1.5), mirror=st.booleans())
def test_labels_follow_the_pixels(angle, scale, mirror):
    boxes = [(150, 170, 90, 40, 0.4), (250, 240, 70, 50, 2)]
    pose = Pose(np.array([200.3, 199.1]), angle, scale, mirror)
    view = cut_view(paint(400, 400, boxes), chip_of(boxes), pose, (384, 400), NOT_ROUND)
    painted = PaintEngine().head([view.rgb[None]], 0)[0]
    overlaps = iou(view.boxes, painted)
    assert overlaps.shape == (2, 2) and overlaps.max(1).min() > 0.9
    assert abs(view.boxes[:, :2] - painted[overlaps.argmax(1), :2]).max() < 0.8


def test_a_right_angle_turn_does_not_blur():
    pixels = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    view = cut_view(pixels, chip_of([]), Pose(np.array([200.2, 199.9]), math.pi / 2), (400, 400), NOT_ROUND)
    np.testing.assert_array_equal(view.rgb, np.rot90(pixels, -1))


def test_a_box_cropped_across_two_edges_keeps_its_angle():
    chip = chip_of([(110, 104, 80, 20, math.radians(20))])
    view = cut_view(paint(400, 400, []), chip, Pose(np.array([200, 200])), (200, 200), NOT_ROUND)
    assert view.boxes[0, 4] == pytest.approx(math.radians(20)) and 40 < view.boxes[0, 2] < 70


def test_round_objects_stay_upright():
    chip, pose = chip_of([(200, 200, 50, 50, 0)]), Pose(np.array([200, 200]), 0.7)
    assert cut_view(paint(400, 400, []), chip, pose, (200, 200), np.array([True, False])).boxes[0, 4] == 0


def test_what_was_not_labelled_is_not_known():
    left_half = (np.array([(0, 0), (200, 0), (200, 400), (0, 400)], float),)
    chip = chip_of([(100, 100, 10, 6, 0)], difficult=[True], labelled=(True, False), area=left_half)
    view = cut_view(paint(400, 400, []), chip, Pose(np.array([200, 200])), (400, 400), NOT_ROUND)
    assert not len(view.boxes) and not view.known[1].any()
    assert view.known[0, 20:, :24].all() and not view.known[0, :, 26:].any() and not view.known[0, 12, 12]


def test_each_dataset_teaches_only_its_own_classes(tmp_path):
    image, square = paint(300, 300, []), "10 10 50 10 50 50 10 50"
    ships = write_dataset(tmp_path / "ships", {"a": (image, f"{square} ship 0")})
    cars = write_dataset(tmp_path / "cars", {"a": (image, f"{square} car 0")})
    (tmp_path / "ground").mkdir()
    cv2.imwrite(str(tmp_path / "ground" / "field.png"), image)
    corpus = load_corpus([ships, cars, tmp_path / "ground"], tmp_path / "spool")
    assert corpus.classes == ("ship", "car")
    assert [chip.labelled.tolist() for chip in corpus.train] == [[True, False], [False, True], [True, True]]


def test_val_is_never_read_and_calib_is_never_trained_on(tmp_path):
    for split in ("train", "calib", "val"):
        write_dataset(tmp_path / "set" / split, {split: (paint(64, 64, []), "1 1 30 1 30 30 1 30 ship 0")})
    (tmp_path / "set" / "val" / "images" / "val.png").write_bytes(b"not an image")
    corpus = load_corpus([tmp_path / "set"], tmp_path / "spool")
    assert [[chip.name.split("@")[0] for chip in chips] for chips in (corpus.train, corpus.calib)] == [
        ["train"],
        ["calib"],
    ]


def test_a_large_image_is_cut_into_chips_and_some_are_held_out(tmp_path):
    boxes = [(x, y, 60, 30, 0) for x in (500, 1500, 2500) for y in (500, 1500)]
    text = "\n".join(
        f"{x - 30} {y - 15} {x + 30} {y - 15} {x + 30} {y + 15} {x - 30} {y + 15} ship" for x, y, *_ in boxes
    )
    corpus = load_corpus(
        [write_dataset(tmp_path / "set", {"a": (paint(3200, 2000, boxes), text)})], tmp_path / "spool"
    )
    assert (len(corpus.train), len(corpus.calib)) == (5, 1)
    for chip in corpus.train + corpus.calib:
        assert iou(chip.boxes, PaintEngine().head([np.array(corpus.pixels(chip))[None]], 0)[0]) > 0.9


def test_batches_depend_on_seed_and_step_alone(drawn_dataset, tmp_path):
    corpus, schedule = load_corpus([drawn_dataset], tmp_path / "spool"), Schedule(batch=4, windows=(256, 512))
    first, second = (RandomWindows(corpus, schedule, Augmentation()) for _ in range(2))
    assert [first[step][0].shape for step in (0, 1)] == [(4, 256, 256, 3), (1, 512, 512, 3)]
    assert first[6][0].equal(second[6][0]) and first[6][1].boxes.equal(second[6][1].boxes)
    assert not first[6][0].equal(first[8][0])
