import pytest
import torch
from torch import nn

from skysift.nn.targets import Targets
from skysift.training.config import Schedule
from skysift.training.loop import fit


class Lines(nn.Module):
    """Each weight has a loss of its own, whose gradient is 1."""

    def __init__(self):
        super().__init__()
        self.backbone, self.head = (nn.ParameterList(torch.zeros(1) for _ in "ab") for _ in "ab")

    def forward(self, images, targets):
        terms = zip(("class1", "box1", "class2", "oan"), self.parameters(), strict=True)
        return {name: weight.sum() for name, weight in terms}


class Nothing:
    def __init__(self, schedule):
        self.schedule = schedule

    def __getitem__(self, step):
        return torch.zeros(1), Targets(*torch.zeros(4, 1))


def test_the_backbones_rate_and_the_class_weight_scale_their_own_steps():
    plain = {"optimiser": "sgd", "weight_decay": 0, "average": False}
    schedule = Schedule(backbone_rate=0.1, class_weight=4, **plain)
    network = fit(Lines(), Nothing(schedule), 1, torch.device("cpu"), lambda _: None).network
    moves = torch.cat(list(network.parameters()))
    assert (moves / moves[-1]).tolist() == pytest.approx([0.4, 0.1, 4, 1])
