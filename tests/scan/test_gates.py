import json

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import skysift
from skysift.demo.scene import write_scene
from skysift.geo import georef
from skysift.geometry import iou
from skysift.imagery import read_scene
from skysift.runtime.model import Model
from skysift.scan import coordinator
from skysift.scan.plan import MARGIN, MAX_SIDE, plan
from skysift.scan.policy import WindowPolicy
from skysift.scan.windows import CELL, Window
from tests.scan.paint import paint, paint_model

SPARSE = np.array(
    [(300, 400, 60, 20, 0.4), (2050, 2040, 30, 12, 1), (4000, 900, 90, 50, 2), (4600, 3900, 24, 10, 0)]
)


def scattered(count, side):
    step = side // int(count**0.5)
    return np.array(
        [(x, y, 30, 12, x + y) for x in range(90, side - 50, step) for y in range(90, side - 50, step)], float
    )


def geotiff(path, pixels, gsd=0.25, **profile):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(gsd, 0, 500_000, 0, -gsd, 5_000_000)}
    height, width, bands = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, bands, dtype="uint8", compress="packbits", **place, **profile
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


@given(seed=st.integers(0, 2**31), density=st.sampled_from([0.001, 0.01, 0.1, 0.6, 1]))
def test_regions_hold_every_active_cell_with_its_margin(seed, density):
    scene, block = Window(0, 0, 6000, 3001), Window(2048, 2048, 4096, 3001)
    active = np.random.default_rng(seed).random((30, 64)) < density
    regions = plan(active, block, scene)
    for row, column in np.argwhere(active)[:: 1 + int(density * 20)].tolist():
        x, y = block.x0 + column * CELL, block.y0 + row * CELL
        needed = Window(x, y, x + CELL, y + CELL).grown(MARGIN, scene)
        assert any(needed.grown(0, region) == needed for region in regions)
    assert all(
        r.grown(0, scene) == r
        and max(r.width, r.height) <= MAX_SIDE + 2 * MARGIN
        and r.x0 % 32 == r.y0 % 32 == 0
        for r in regions
    )
    assert sum(region.area for region in regions) <= min(
        active.sum() * (CELL + 2 * MARGIN) ** 2 * 1.7, 1.4 * block.area
    )


def test_regions_overlap_widely_where_they_cut_active_ground():
    scene, active = Window(0, 0, 4096, 4096), np.zeros((64, 64), bool)
    active[10:12, 4:64] = True
    left, right = sorted(plan(active, Window(0, 0, 2048, 2048), scene))
    assert (left.x0, left.y0, left.x1 - right.x0, right.x1) == (128 - 32, 320 - 32, 128, 2048 + 64)


def test_small_classes_get_more_context():
    model, areas = paint_model(), []
    for side in (12, 90):
        sized = Model(model.manifest.model_copy(update={"sizes": {"red": side}}), model.engine)
        found = skysift.detect(paint(3000, 2000, [(1008, 1008, 20, 10, 0)]), model=sized, classes="red")
        areas.append(Window(*found.report.windows[0]))
    assert areas == [Window(928, 928, 1088, 1088), Window(960, 960, 1056, 1056)]


def test_the_scout_finds_everything_on_little_ground():
    model = paint_model()
    found = skysift.detect(paint(5000, 4200, SPARSE), model=model)
    assert len(found) == 4 and iou(SPARSE, found.boxes).max(1).min() > 0.8
    assert found.report.scanned <= sum(model.engine.trunk_pixels) / (5000 * 4200) < 0.03
    assert found.report.audit.windows > 0 and found.report.audit.missed == found.report.audit.lowered == 0


def test_other_classes_are_empty_ground():
    image = paint(
        4096, 4096, scattered(400, 4096), channel=1, canvas=paint(4096, 4096, [(200, 200, 40, 20, 0)])
    )
    found = skysift.detect(image, model=paint_model(), classes=["Red"])
    assert found.counts() == {"red": 1} and found.classes == ("red",)
    assert found.report.scanned < 0.03


def test_the_result_does_not_depend_on_the_workers(monkeypatch):
    image, runs = paint(5000, 3000, scattered(100, 3000), visibility=0.05), []
    for cores, batch_size in ((0, 1), (6, 4)):
        monkeypatch.setattr(coordinator, "cores", lambda cores=cores: cores)
        runs.append(skysift.detect(image, model=paint_model(batch_size=batch_size)))
    np.testing.assert_array_equal(runs[0].boxes, runs[1].boxes)
    np.testing.assert_array_equal(runs[0].report.windows, runs[1].report.windows)


def test_oan_skips_the_head_within_a_batch():
    model = paint_model(batch_size=4)
    images = [paint(64, 64, [(20 + k, 30, 20, 10, 0)] if k in (1, 2, 9) else []) for k in range(12)]
    results = model.detect(images, 0.3, oan=0.5)
    assert {k: round(seen.found.boxes[0, 0]) for k, seen in enumerate(results) if seen} == {
        1: 21,
        2: 22,
        9: 29,
    }
    assert sorted(model.engine.head_batches) == [1, 2] and len(model.engine.trunk_pixels) == 3


@pytest.mark.parametrize("gate", ["scout", "off"])
def test_no_network_runs_on_transparent_ground(tmp_path, gate):
    rgba = np.dstack(
        [paint(4096, 2048, [(970, 500, 40, 20, 0), (3000, 500, 40, 20, 0)]), np.zeros((2048, 4096), np.uint8)]
    )
    rgba[:, :1000, 3] = 255
    model = paint_model()
    found = skysift.detect(geotiff(tmp_path / "half.tif", rgba, alpha="yes"), model=model, gate=gate)
    assert found.boxes[:, :2].round().tolist() == [[970, 500]]
    assert sum(model.engine.trunk_pixels) < 2 * 1000 * 2048
    model = paint_model()
    assert not skysift.detect(geotiff(tmp_path / "none.tif", 0 * rgba, alpha="yes"), model=model, gate=gate)
    assert not model.engine.trunk_pixels


def test_overviews_give_the_same_boxes(tmp_path):
    path = geotiff(tmp_path / "scene.tif", paint(5000, 4200, SPARSE), tiled=True)
    plain = skysift.detect(path, model=paint_model())
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4], rasterio.enums.Resampling.average)
    np.testing.assert_allclose(skysift.detect(path, model=paint_model()).boxes, plain.boxes, atol=1e-3)


@pytest.mark.parametrize("gate", ["scout", "off"])
def test_an_area_of_interest_limits_the_scan_and_counts_per_polygon(tmp_path, gate):
    path = geotiff(tmp_path / "scene.tif", paint(5000, 4200, SPARSE))
    rings = {
        "north": [(0, 0), (600, 0), (600, 600), (0, 600)],
        "bare": [(1900, 2100), (2200, 2100), (2050, 2400)],
    }
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [georef.to_lonlat(read_scene(path), np.array([*ring, ring[0]])).tolist()],
            },
        }
        for name, ring in rings.items()
    ]
    (tmp_path / "area.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    found = skysift.detect(path, model=paint_model(), gate=gate, aoi=tmp_path / "area.geojson")
    assert found.boxes[:, :2].round().tolist() == [[300, 400]]
    assert {name: sum(counts.values()) for name, counts in found.report.areas.items()} == {
        "north": 1,
        "bare": 0,
    }
    assert found.report.scanned < 0.3


@pytest.mark.parametrize(("gsd", "pixels"), [(0.05, 512 * 256), (0.3, 2048 * 1024), (0.5, 5120 * 2560)])
def test_a_scene_is_brought_to_the_models_resolution(gsd, pixels):
    box, model = np.array([[900, 500, 400, 160, 0.5]]), paint_model(gsd=(0.1, 0.4))
    found = skysift.detect(paint(2048, 1024, box), model=model, gsd=gsd, gate="off")
    assert len(found) == 1 and iou(box, found.boxes) > 0.95
    assert pixels <= sum(model.engine.trunk_pixels) < 2.2 * pixels
    assert any("Resampled" in note for note in found.report.notes) == (gsd != 0.3)


def test_objects_keep_their_true_size_where_pixels_are_oblong(tmp_path):
    squashed = cv2.resize(
        paint(1200, 1200, [(600, 600, 400, 100, np.radians(45))]), (1200, 600), interpolation=cv2.INTER_AREA
    )
    path = geotiff(tmp_path / "oblong.tif", squashed)
    with rasterio.open(path, "r+") as file:
        file.transform = rasterio.Affine(0.25, 0, 500_000, 0, -0.5, 5_000_000)
    skysift.save(skysift.detect(path, model=paint_model())[0], tmp_path / "found.geojson")
    (feature,) = json.loads((tmp_path / "found.geojson").read_text())["features"]
    measured = [feature["properties"][key] for key in ("length_m", "width_m", "azimuth")]
    assert measured == pytest.approx([100, 25, 135], abs=0.7)


def test_a_scene_far_too_coarse_is_refused(tmp_path):
    write_scene(paint(64, 64, []), tmp_path / "coarse.tif", gsd=10)
    with pytest.raises(skysift.SkysiftError, match="cannot be seen at 10 m"):
        skysift.detect(tmp_path / "coarse.tif", model=paint_model(gsd=(0.1, 0.9)))


def test_flat_ground_is_not_scouted():
    model, seen = paint_model(), []
    scout, model.engine.scout = model.engine.scout, lambda shrunk: seen.append(shrunk.size) or scout(shrunk)
    water = np.random.default_rng(0).integers(0, 4, (2100, 4200, 3), np.uint8) * np.uint8([0, 0, 2])
    # Its edges are those of cells, so that no cell on its own shows it.
    found = skysift.detect(paint(0, 0, [(1056, 1056, 64, 64, 0)], canvas=water), model=model)
    assert len(found) == 1 and not found.report.audit.missed and sum(seen) < water.size / 400


@pytest.mark.parametrize(("side", "windows"), [(4096, 4), (8192, 1)])
def test_in_8_bits_a_full_block_of_a_large_scene_is_one_window(side, windows):
    policy, active = WindowPolicy(0.1, lean=True), np.ones((64, 64), bool)
    active[::9, ::9] = False
    assert len(policy.block_regions(active, Window(0, 0, 2048, 2048), Window(0, 0, side, side))) == windows
