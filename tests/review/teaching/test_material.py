from dataclasses import replace

import numpy as np
import pytest
import shapely

from skysift.review.lessons import Lesson
from skysift.review.teaching import pieces
from skysift.review.teaching.material import prepare
from skysift.review.teaching.rounds import History, ground_of
from skysift.review.teaching.scale import working_scale
from skysift.training.config import Augmentation, Schedule
from skysift.training.data.sampling import RandomWindows
from tests.review.teaching.crates import lesson_of, rows_of_crates, square, yard


def test_no_unlabelled_crate_is_ever_taught_as_empty(tmp_path):
    """One lies far off, one across the edge of the checked ground, and one is undecided inside it."""
    places = [(60, 60), (700, 300), (760, 300), (292, 100), (150, 200)]
    corners = yard(tmp_path / "a.png", places)
    fields = {
        "checked": [square(0, 0, 300, 300)],
        "unsure": corners[4:],
        "rejected": [square(690, 400, 730, 440)],
    }
    corpus = prepare(
        [lesson_of(tmp_path / "a.png", corners[:2], **fields)], History(), tmp_path / "spool"
    ).corpus
    plain = Augmentation(colour=0, transplant=0, mosaic=False)
    batches, taught, empty = RandomWindows(corpus, Schedule(batch=1, windows=(256,)), plain), 0, 0
    for step in range(60):
        [rgb], targets = batches[step]
        bright = (abs(rgb.numpy()[..., 0] - 250.0) < 2).reshape(32, 8, 32, 8).all((1, 3))
        known = targets.known[0, 0].numpy()
        for y, x in np.argwhere(bright & known) * 8 + 4:
            assert np.hypot(*(targets.boxes[:, :2].numpy() - (x, y)).T).min(initial=99) < 25
        taught, empty = taught + len(targets.boxes), empty + (known & ~bright).sum()
    assert taught > 30 and empty > 10_000


def test_a_rejected_box_is_taught_as_empty_and_the_ground_around_it_is_not(tmp_path):
    corners = yard(tmp_path / "a.png", [(60, 60)])
    lesson = lesson_of(tmp_path / "a.png", corners, rejected=[square(690, 400, 730, 440)])
    chips = prepare([lesson], History(), tmp_path / "spool").corpus.train
    [chip] = [chip for chip in chips if not chip.occupied]
    assert shapely.Polygon(chip.area[0]).area == 1600 and len(chip.area) == 1


def test_a_huge_rejected_box_says_nothing_of_the_crates_in_it(tmp_path):
    corners = yard(tmp_path / "a.png", [(60, 60), (550, 150)])
    lesson = lesson_of(tmp_path / "a.png", corners[:1], rejected=[square(500, 100, 900, 500)])
    chips = prepare([lesson], History(), tmp_path / "spool").corpus.train
    assert sorted(shapely.Polygon(chip.area[0]).area for chip in chips) == pytest.approx([24**2, 48**2])


def test_a_box_that_was_taught_alone_is_not_held_out_once_its_ground_is_checked(tmp_path):
    lesson = rows_of_crates(tmp_path / "a.png")
    history = prepare(
        [replace(lesson, corners=lesson.corners[::3], names=lesson.names[::3], checked=[])],
        History(),
        tmp_path / "spool",
    ).history
    assert not prepare([lesson], history, tmp_path / "spool").corpus.calib


def test_a_fifth_is_held_out_and_no_later_round_is_scored_on_ground_that_was_taught(tmp_path):
    lesson = rows_of_crates(tmp_path / "a.png")
    corpus, _, first = prepare([lesson], History(), tmp_path / "spool")
    assert (corpus.datasets[0]["objects"], sum((~chip.difficult).sum() for chip in corpus.calib)) == (18, 6)
    held = ground_of(first.held_out, lesson)
    assert held.area == 2 * 256**2 and not (held & ground_of(first.taught, lesson)).area
    # The same ground, marked afresh in other shapes, and a second image.
    again = [
        replace(lesson, checked=[square(0, 0, 512, 512), square(300, 0, 1024, 512)]),
        rows_of_crates(tmp_path / "b.png"),
    ]
    second = prepare(again, first, tmp_path / "spool").history
    assert not (ground_of(second.held_out, lesson) & ground_of(first.taught, lesson)).area
    assert ground_of(second.taught, lesson).covers(ground_of(first.taught, lesson))
    assert ground_of(second.held_out, again[1]).area > 0


def test_a_class_is_never_mostly_held_out(tmp_path):
    lesson = rows_of_crates(tmp_path / "a.png")
    lesson = replace(lesson, names=np.repeat(list("abcdefgh"), 3))
    assert not prepare([lesson], History(), tmp_path / "spool").corpus.calib


def test_too_much_ground_is_thinned_and_said_so(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "MOST_PIECES", 4)
    lesson = lesson_of(
        tmp_path / "a.png", yard(tmp_path / "a.png", [(900, 400)]), checked=[square(-50, -50, 2000, 600)]
    )
    corpus = prepare([lesson], History(), tmp_path / "spool").corpus
    assert (
        len(corpus.train) == 4
        and corpus.datasets[0]["objects"] == 1
        and "50% of the ground" in corpus.notes[0]
    )


@pytest.mark.parametrize(("width", "height", "zoom"), [(24, 24, 1), (10, 10, 2), (2, 2, 4), (1000, 5, 0.2)])
def test_objects_are_brought_to_a_size_that_the_detector_learns_well(width, height, zoom):
    scale = working_scale([Lesson("a", [square(0, 0, width, height)], ["crate"])], [None])
    assert (scale.zoom, scale.gsd) == (zoom, None)


def test_large_objects_do_not_shrink_the_small_ones_of_their_class_too_far():
    corners = [square(0, 0, side, side) for side in (34, 34, 100, 100, 100)]
    assert working_scale([Lesson("a", corners, ["crate"] * 5)], [None]).zoom == 0.5


def test_images_of_two_resolutions_show_their_objects_at_one_size(tmp_path):
    lessons = [
        lesson_of(path := tmp_path / f"{side}.png", yard(path, [(100, 100)], side=side), gsd=2.4 / side)
        for side in (24, 96)
    ]
    corpus, scale, _ = prepare(lessons, History(), tmp_path / "spool")
    for chip in corpus.train:
        [[x, y, *sides, _]] = chip.boxes
        assert sides == pytest.approx([2.4 / scale.gsd] * 2, rel=0.01)
        assert corpus.pixels(chip)[int(y), int(x), 0] == 250
