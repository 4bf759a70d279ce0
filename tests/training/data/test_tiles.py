from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

from skysift import SkysiftError
from skysift.datasets.labels import Dataset, labelled
from skysift.geometry import iou, to_corners
from skysift.training import run
from skysift.training.config import Tiling, build_config
from skysift.training.data.chips import Chip, Intake
from skysift.training.data.corpus import load_corpus
from skysift.training.data.tiles import grid
from skysift.training.ranks import ALONE, Ranks
from tests.scan.paint import PaintEngine, paint


def painted(folder, width, height, boxes, headings=None, name="a"):
    """One image of red boxes. With headings, each has a blue nose."""
    rgb, boxes = paint(width, height, boxes, visibility=0), np.array(boxes, float)
    for (x, y, *sides, _), heading in zip(boxes, headings, strict=True) if headings is not None else ():
        if not np.isnan(heading):
            nose = np.array([x, y]) + 0.3 * max(sides) * np.array([np.cos(heading), np.sin(heading)])
            cv2.circle(rgb, nose.round().astype(int).tolist(), 8, (255, 0, 255), -1)
    cv2.imwrite(str(folder / f"{name}.png"), rgb[..., ::-1])
    image = labelled(name, folder / f"{name}.png", to_corners(boxes), ["red"] * len(boxes), headings=headings)
    return Dataset(Path(name), (image,), ("red",))


def batches(data, folder, recipe=None, ranks=ALONE, **settings):
    config = build_config(recipe, {"hold_out": 0, **settings})
    return run.sampler(load_corpus(data, folder / "spool", intake=run.intake(config)), config, ranks)


@pytest.mark.parametrize(("rate", "side", "overlap"), [(1, 1024, 500), (0.5, 2048, 1000), (1.5, 682, 333)])
def test_the_grid_keeps_what_shapely_says_is_mostly_inside(rate, side, overlap):
    boxes = np.random.default_rng(0).uniform([0, 0, 20, 20, -2], [4000, 1500, 400, 200, 2], (25, 5))
    chip = Chip("a", 4000, 3000, boxes, np.zeros(25, int), np.zeros(25, bool), np.ones(1, bool), None, None)
    shapes, wanted = shapely.polygons(to_corners(boxes)), {}
    xs, ys = ({min(start, n - side) for start in range(0, n - overlap, side - overlap)} for n in (4000, 3000))
    for x, y in ((x, y) for x in xs for y in ys):
        inside = shapely.area(shapely.intersection(shapes, shapely.box(x, y, x + side, y + side)))
        if rows := np.flatnonzero(inside >= 0.7 * shapely.area(shapes)).tolist():
            wanted[x, y] = rows
    tiles = grid(chip, 1024, Tiling(mode="grid", overlap=500, rates=(rate,)))
    assert {(tile.x, tile.y): tile.rows.tolist() for tile in tiles} == wanted and len(wanted) > 2


def test_an_epoch_shows_each_tile_once_and_cut_objects_whole(tmp_path):
    # The second hangs 20% out of the first column of tiles, and the third 60%.
    boxes = [(100, 100, 60, 30, 0), (994, 300, 100, 30, 0), (1032, 500, 80, 30, 0), (2500, 2000, 40, 30, 0)]
    data = [painted(tmp_path, 2600, 2100, boxes)]
    tiles = batches(data, tmp_path, "oan-dota-v1.0", schedule={"batch": 1})
    assert tiles.steps == 12 * 3
    for epoch in (0, 1):
        lengths = [sorted(tiles[3 * epoch + k][1].boxes[:, 2].round().tolist()) for k in range(3)]
        assert sorted(lengths) == [[40], [60, 100], [80, 100]]


def test_held_out_images_are_scored_in_chips_though_kept_whole(tmp_path):
    boxes = [(x, y, 60, 30, 0.5) for x in (300, 1400) for y in (200, 1500)]
    data = [painted(tmp_path, 1700, 1600, boxes, name=name) for name in "abc"]
    data = [Dataset(Path(), tuple(each.images[0] for each in data), ("red",))]
    corpus = load_corpus(data, tmp_path / "spool", intake=Intake(whole=True))
    assert [(chip.width, chip.height) for chip in corpus.train + corpus.calib] == [(1700, 1600)] * 2 + [
        (850, 800)
    ] * 4
    for chip in corpus.train + corpus.calib:
        assert (
            iou(chip.boxes, PaintEngine().head([np.array(corpus.pixels(chip))[None]], 0)[0]).max(1).min()
            > 0.9
        )


def test_oans_flips_are_the_four_mirrorings(tmp_path):
    data = [painted(tmp_path, 200, 256, [(50, 30, 60, 20, 0)])]
    settings = {"schedule": {"batch": 32, "windows": [256]}, "tiling": {"overlap": 0}}
    images, targets = batches(data, tmp_path, "oan-dota-v1.0", **settings)[0]
    assert set(map(tuple, targets.boxes[:, :2].round().tolist())) == {
        (50, 30),
        (206, 30),
        (50, 226),
        (206, 226),
    }
    assert (images[:, 128, [0, -1]].amax(1) == images.new_tensor([124, 116, 104])).all()


@pytest.mark.parametrize(
    ("recipe", "tiling", "shape", "length"),
    [
        ("ts4net-hrsc2016", {"resize": [500, 300]}, (320, 448), 45),
        ("ts4net-dota", {"rates": [0.5]}, (1024, 1024), 60),
    ],
)
def test_labels_follow_scaled_and_turned_pixels(tmp_path, recipe, tiling, shape, length):
    data = [painted(tmp_path, 1100, 800, [(520, 500, 120, 70, 0.4), (700, 400, 120, 80, 2)])]
    images, targets = batches(data, tmp_path, recipe, tiling=tiling)[0]
    assert images.shape == (4, *shape, 3) and targets.boxes[:, 2].tolist() == pytest.approx(
        [length] * 8, abs=0.3
    )
    for k, image in enumerate(images.numpy()):
        seen = PaintEngine().head([image[None]], 0)[0]
        assert iou(targets.boxes[targets.windows == k].double().numpy(), seen).max(1).min() > 0.85


def test_ranks_split_the_very_batch_that_one_process_gets(tmp_path):
    data = [painted(tmp_path, 900, 256, [(x, 100, 50, 20, x) for x in range(100, 900, 150)])]
    settings = {"schedule": {"batch": 3, "windows": [256]}, "tiling": {"overlap": 64}}
    whole, *shares = (
        batches(data, tmp_path, "ts4net-dota", ranks, **settings)[5][0]
        for ranks in (ALONE, Ranks(0, 2), Ranks(1, 2))
    )
    np.testing.assert_array_equal(whole, np.concatenate(shares))


@pytest.mark.parametrize("mode", ["random", "grid", "whole"])
def test_headings_point_at_the_nose_however_the_picture_is_cut(tmp_path, mode):
    rng = np.random.default_rng(1)
    headings = rng.uniform(0, 2 * np.pi, 39)
    boxes = [
        (100 + k % 13 * 125, 100 + k // 13 * 125, 70, 60, heading % np.pi)
        for k, heading in enumerate(headings)
    ]
    settings = {
        "network": {"heading": True},
        "tiling": {"mode": mode},
        "schedule": {"batch": 6, "windows": [512]},
        "augmentation": {"colour": 0, "round_classes": ["red"]},
    }
    images, targets = batches([painted(tmp_path, 1700, 450, boxes, headings)], tmp_path, **settings)[0]
    x, y, w, h, angle = targets.boxes.numpy().T
    assert ((angle >= 0) & (angle < 2 * np.pi + 1e-5)).all()
    whole = (
        (abs(w / h - 70 / 60) < 1e-2)
        & (np.minimum(x, y) > w)
        & (x + w < images.shape[2])
        & (y + w < images.shape[1])
    )
    columns, rows = ((c + 0.3 * w * way(angle))[whole].astype(int) for c, way in ((x, np.cos), (y, np.sin)))
    assert whole.sum() > 15 and (images.numpy()[targets.windows[whole], rows, columns, 2] > 200).all()


def test_objects_without_a_heading_are_not_learnt_and_a_set_without_any_is_refused(tmp_path):
    boxes, intake = [(50, 50, 40, 20, 0), (150, 50, 40, 20, 0)], Intake(headed=True, learn_difficult=True)
    corpus = load_corpus(
        [painted(tmp_path, 200, 100, boxes, np.array([np.pi, np.nan]))], tmp_path / "s", intake=intake
    )
    assert (
        corpus.train[0].difficult.tolist() == [False, True] and "1 objects have no heading" in corpus.notes[0]
    )
    with pytest.raises(SkysiftError, match="have no headings"):
        load_corpus([painted(tmp_path, 200, 100, boxes)], tmp_path / "s", intake=intake)


def test_an_upright_detector_is_scored_against_hulls(tmp_path):
    data = [painted(tmp_path, 200, 200, [(100, 100, 100 * 2**0.5, 0.01, np.pi / 4)])]
    corpus = batches(data, tmp_path, network={"arch": "retinanet"}).corpus
    wanted = [[(50, 50), (150, 50), (150, 150), (50, 150)]]
    np.testing.assert_allclose(corpus.labels_of(corpus.train).images[0].corners, wanted, atol=0.01)
