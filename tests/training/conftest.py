import pytest
import torch


@pytest.fixture
def without_onednn(monkeypatch):
    """With AVX2, oneDNN corrupts memory in the gradient of a strided 1x1 convolution of under 8 channels.

    No real backbone is that narrow, but `speck_net` is.
    """
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
