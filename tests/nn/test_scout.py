import pytest
import torch

from skysift.nn.config import ScoutConfig
from skysift.nn.scout import FAR_WEIGHT, OBJECT_WEIGHT, Scout
from tests.nn.test_network import targets_of


class Undecided(Scout):
    """Gives every cell a score of a half, so that its gradient is half of its weight."""

    def __init__(self):
        super().__init__(ScoutConfig(backbone={"name": "test_resnet"}, width=4), 1)
        self.logits = torch.zeros(1, 1, 16, 16, requires_grad=True)

    def forward(self, shrunk):
        return self.logits


def weights_of(targets):
    scout = Undecided()
    scout.loss(torch.zeros(1, 512, 512, 3), targets).backward()
    return scout.logits.grad[0, 0] * 2 * 256


def test_a_lone_object_and_a_far_false_alarm_weigh_most():
    centres = [(48, 48), (400, 48), (432, 48)]
    targets = targets_of([(*centre, 10, 5, 0) for centre in centres], [0] * 3, 1, 512, 1)
    targets.known[..., 60:, :4] = False
    weights = weights_of(targets)
    assert weights[1, 1] == pytest.approx(-1 - OBJECT_WEIGHT)
    assert weights[1, 12] == weights[1, 13] == pytest.approx(-1 - OBJECT_WEIGHT / 2)
    assert (weights[2, 2], weights[9, 9], weights[15, 0], weights[14, 1]) == (1, FAR_WEIGHT, 0, 1)


def test_a_window_without_objects_is_all_far():
    assert (weights_of(targets_of([], [], 1, 512, 1)) == FAR_WEIGHT).all()
