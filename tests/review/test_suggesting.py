import numpy as np
import shapely

from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.geometry import to_corners
from skysift.review.lessons import Lesson
from skysift.review.suggesting import suggest


def crowds(*places, size=(2000, 2000)):
    """Five boxes at each x and y, with that score."""
    rows = np.array([[x + 12 * k, y, 10, 10, 0, score] for x, y, score in places for k in range(5)]).reshape(
        -1, 6
    )
    return Detections(rows[:, :5], rows[:, 5], np.zeros(len(rows), int), ("rock",), Scene("scene", *size))


def holds(patch, x, y):
    return patch.x0 <= x < patch.x1 and patch.y0 <= y < patch.y1


def test_doubt_comes_before_certainty_and_bare_ground_last():
    found = crowds((300, 300, 0.95), (1500, 300, 0.42), (300, 1500, 0.07))
    patches = suggest([found], [Lesson("a.tif")], 0.4, 6)
    assert holds(patches[0], 1520, 300) and "Unsure of 5 spots" in patches[0].reason
    assert holds(patches[1], 320, 300) and patches[-1].reason == "Not checked yet"
    grounds = [shapely.Polygon(patch.outline) for patch in patches]
    assert len(patches) == 6 and shapely.union_all(grounds).area == sum(shapely.area(grounds))


def test_what_the_user_has_answered_is_not_asked_again():
    found = crowds((300, 300, 0.4), (1500, 300, 0.4), (900, 1500, 0.3))
    checked = [np.array([[0, 0], [700, 0], [700, 700], [0, 700]])]
    [patch] = suggest(
        [found], [Lesson("a.tif", rejected=to_corners(found.boxes[5:10]), checked=checked)], 0.4, 1
    )
    assert holds(patch, 920, 1500)
    assert suggest([crowds(size=(700, 700))], [Lesson("a.tif", checked=checked)], 0.4) == []


def test_patches_spread_over_the_images_and_stay_on_them():
    found = [crowds((300, 300, 0.4), (1500, 300, 0.4)), crowds((20, 50, 0.35), size=(120, 90))]
    patches = suggest(found, [Lesson("a.tif"), Lesson("b.tif")], 0.4, 3)
    assert [patch.image for patch in patches] == [0, 1, 0]
    assert patches[1].outline.max(0).tolist() == [120, 90]
