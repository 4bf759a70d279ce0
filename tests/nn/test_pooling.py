import pytest
import torch

from skysift.nn.pooling import pool_upright

STRIDES = (4, 8, 16, 32)


@pytest.mark.parametrize("grid", [0, 2])
@pytest.mark.parametrize("count", [0, 80])
def test_pooling_for_training_equals_torchvisions(grid, count):
    torch.manual_seed(0)
    maps = [torch.randn(2, 3, 512 // stride, 640 // stride) for stride in STRIDES]
    rois = torch.rand(count, 5) ** torch.tensor([1, 1, 2, 2, 1]) * torch.tensor([640, 512, 700, 700, 0])
    windows = torch.randint(2, (count,))
    wanted = pool_upright(maps, STRIDES, rois, windows, grid)
    pooled = pool_upright([level.requires_grad_() for level in maps], STRIDES, rois, windows, grid)
    torch.testing.assert_close(pooled, wanted, atol=1e-4, rtol=0)
    assert all(level is not None for level in torch.autograd.grad(pooled.sum(), maps))
