import cv2
import numpy as np

from skysift.objects.registration import features, match
from tests.surveys import ground


def test_points_match_through_a_turn_and_a_zoom():
    grey, matrix = ground(200, 200)[..., 0], cv2.getRotationMatrix2D((100, 100), 140, 1.3)
    first, second = match(features(grey), features(cv2.warpAffine(grey, matrix, (200, 200))))
    errors = np.linalg.norm((first - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5 - second, axis=1)
    assert len(errors) > 50 and np.median(errors) < 0.3


def test_unrelated_and_blank_pictures_do_not_match():
    own = features(ground(200, 200)[..., 0])
    assert match(own, features(ground(200, 200, seed=1)[..., 0])) is None
    assert match(own, features(np.zeros((200, 200), np.uint8))) is None
