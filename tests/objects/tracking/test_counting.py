import numpy as np
import pytest
import shapely

import skysift
from skysift.errors import SkysiftError
from tests.clips import read_clip
from tests.flying import film, lonlat, write_shapes, write_telemetry
from tests.scan.paint import paint_model

VIEWS = [(260 + 3 * k, 250, 0) for k in range(30)]
FIRST = np.array([100, 154])
"""The first frame's top left, on the ground."""
GATE = shapely.LineString([(300, 160), (300, 220), (300, 340)])
YARD = shapely.box(262, 200, 342, 250)


def vehicles(k):
    """One drives east through the yard, a green one west, and one shakes on the line."""
    return [
        (180 + 8 * k, 220, 32, 14, 0),
        (390 - 6 * k, 270, 32, 14, 0, 1),
        (298 + 4 * (k % 2), 310, 32, 14, 0),
    ]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return film(tmp_path_factory.mktemp("counting") / "a.mkv", VIEWS, vehicles)


@pytest.mark.parametrize("space", ["pixels", "map", "pixels, with telemetry"])
def test_crossings_entries_and_time_are_counted_on_the_ground(clip, tmp_path, space):
    (path := tmp_path / "a.mkv").write_bytes(clip.read_bytes())
    if space != "pixels":
        write_telemetry(path, VIEWS)
    gate, yard = shapely.transform([GATE, YARD], lonlat if space == "map" else lambda xy: xy - FIRST)
    lines, aoi = (
        write_shapes(tmp_path / "l.geojson", gate=gate),
        write_shapes(tmp_path / "p.geojson", yard=yard),
    )
    scan = skysift.detect_video(path, model=paint_model(), lines=lines, aoi=aoi)
    frames, summary = list(scan), scan.summary()
    assert summary["lines"] == {"gate": {"to_left": {"red": 1}, "to_right": {"green": 1}}}
    assert f"Across gate, going {'east' if space == 'map' else 'right'}: 1 red" in summary["notes"]
    assert summary["visits"] == {
        "yard": {"red": {"objects": 1, "entries": 1, "seconds": pytest.approx(1, abs=0.11)}}
    }
    assert (summary["objects"], summary["areas"], summary["covered"]) == (
        1,
        {"yard": {"red": 1}},
        {"yard": 1},
    )
    assert [found.columns["area"].tolist() for found in frames[::5]] == [[], [], [], ["yard"], ["yard"], []]


def test_the_marked_video_has_the_line_where_the_ground_is_and_trails_behind_what_moves(clip, tmp_path):
    gate = shapely.transform(GATE, lambda xy: xy - FIRST)
    list(skysift.detect_video(clip, model=paint_model(), lines=gate, marked=tmp_path / "m.mp4"))
    rgb = read_clip(tmp_path / "m.mp4")[-1][1].astype(int)
    left = FIRST[0] + 3 * 29
    assert abs(rgb[178, :, 2].argmax() - (300 - left)) <= 1  # The ground has no blue.
    drawn = abs(rgb - read_clip(clip)[-1][1]).max(2)[:, 350 - left]
    assert drawn[64:69].max() > 50 > drawn[154:159].max()


def test_a_line_that_is_never_in_view_is_named(clip):
    scan = skysift.detect_video(
        clip, model=paint_model(), lines=shapely.LineString([(0, 900), (90, 900)]), every=15
    )
    assert list(scan) and "Across 1: never in view" in scan.summary()["notes"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lines": YARD}, "expected a line"),
        (
            {"lines": shapely.transform(GATE, lonlat)},
            "pixels of the first frame of a, as that video has no pos",
        ),
        ({"aoi": shapely.box(5e5, 5e6, 5e5 + 90, 5e6 + 90)}, "pixels of the first frame"),
        ({"lines": GATE, "track": False}, "--lines is for tracked videos"),
    ],
)
def test_shapes_that_cannot_be_counted_at_are_refused(clip, options, cause):
    with pytest.raises(SkysiftError, match=cause):
        next(skysift.detect_video(clip, model=paint_model(), **options))
