"""The GPU's engine, and the choice of it, with the CPU device standing in for a card."""

from functools import partial

import numpy as np
import pytest
import torch

import skysift
from skysift.runtime import gpu, loading, proving, torch_engine
from skysift.runtime.gpu import GpuEngine
from skysift.runtime.torch_engine import TorchEngine
from tests.nn.test_detectors import every_arch, model_of, noise, tiny

CPU = torch.device("cpu")


def answers(engine, images):
    objectness, maps = engine.trunk(images)
    return [engine.scout(images), objectness, *engine.head(maps, 0.0)]


def fail(error):
    def run(*_):
        raise error

    return run


@pytest.fixture
def card(monkeypatch):
    """A machine with a driver. What is put in the returned list is done to the network on its card."""
    faults, real = [], torch_engine.load_network

    def load_network(*arguments):
        network = real(*arguments)
        for fault in faults:
            fault(network)
        return network

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(loading.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch_engine, "pick_device", lambda _: CPU)
    monkeypatch.setattr(torch_engine, "load_network", load_network)
    monkeypatch.setattr(proving, "SIDES", (320,))
    return faults


def test_a_sound_card_is_taken(card):
    model = skysift.load()
    assert (model.engine.arithmetic, model.notes) == ("gpu", ())


def without_cudnn_kernels(_, images):
    if torch.backends.cudnn.enabled:
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")


def full(_, images):
    if images[0].shape[1] > 256:
        raise torch.OutOfMemoryError


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (
            lambda net: net.backbone.register_forward_pre_hook(without_cudnn_kernels),
            "no kernel image is available.",
        ),
        (lambda net: net.backbone.register_forward_pre_hook(full), "out of memory."),
        (lambda net: net.scout.output.bias.data.add_(3), "differ from the CPU's."),
        (lambda net: net.head.boxes[-1].output.bias.data.add_(1), "differ from the CPU's."),
        (fail(ImportError("libcudnn.so.9: cannot open")), "cannot open."),
    ],
    ids=["old", "full", "scores", "boxes", "library"],
)
def test_a_faulty_card_gives_way_to_the_cpu_and_the_scan_says_so(card, fault, reason):
    card.append(fault)
    model = skysift.load()
    (note,) = model.notes
    assert model.engine.arithmetic != "gpu" and note.startswith("Ran on the CPU") and note.endswith(reason)
    assert note in skysift.detect(np.zeros((64, 64, 3), np.uint8), model=model).report.notes


def test_half_of_the_extra_gives_way_to_the_cpu_unless_cuda_was_asked_for(card, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loading, "find_spec", lambda name: name != "safetensors")
        assert "needs the torch extra" in skysift.load().notes[0]
    card.append(fail(RuntimeError("operator torchvision::nms does not exist")))
    with pytest.raises(skysift.SkysiftError, match=r"does not exist\); use --device cpu"):
        skysift.load(device="cuda")


def test_training_passes_over_a_card_that_cannot_convolve(monkeypatch):
    real, lines = torch_engine._convolved, []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for error, chosen in ((0, "cuda"), (1, "cpu")):
        monkeypatch.setattr(torch_engine, "_convolved", lambda d, e=error: real("cpu") + e * (d == "cuda"))
        assert torch_engine.pick_device("auto", lines.append).type == chosen
    monkeypatch.setattr(torch_engine, "_convolved", fail(RuntimeError("no kernel image")))
    assert torch_engine.pick_device("auto", lines.append).type == "cpu"
    assert "differ" in lines[0] and "no kernel image" in lines[1]


def test_a_shape_that_keeps_coming_gets_cudnn_whatever_the_host_has_set(monkeypatch, request):
    monkeypatch.setattr(torch_engine, "CUDNN_AT", 3)
    conv = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = "ieee"
    network, seen = tiny("ts4net"), []
    network.scout.register_forward_pre_hook(lambda *_: seen.append(torch.backends.cudnn.enabled))
    engine = GpuEngine(network, CPU)
    for side in (32, 32, 32, 64):
        engine.scout(noise(1, side, side).numpy())
    assert seen == [False, False, True, False] and torch.backends.cudnn.enabled


@every_arch
def test_an_overflow_in_the_head_is_an_error_not_empty_ground(arch):
    network = tiny(arch)
    engine = GpuEngine(network, CPU)
    maps = engine.trunk(noise(1, 64, 64).numpy())[1]
    assert len(engine.head(maps, 0.0)[0])
    last = [name for name in network.class_outputs() if name.startswith("head.") and "scores" in name][-1]
    network.get_parameter(last).data.fill_(torch.nan)
    engine = GpuEngine(network, CPU)
    with pytest.raises(skysift.SkysiftError, match="overflows"):
        engine.head(maps, 0.0)


def test_an_overflow_in_the_trunk_is_an_error():
    network = tiny("ts4net")
    network.backbone.gain.fill_(torch.inf)
    with pytest.raises(skysift.SkysiftError, match="overflows"):
        GpuEngine(network, CPU).trunk(noise(1, 32, 32).numpy())


def test_a_network_in_training_is_left_as_it_was():
    network = tiny("ts4net").train()
    before = {key: value.clone() for key, value in network.state_dict().items()}
    engine = GpuEngine(network, CPU)
    answers(engine, noise(2, 64, 64).numpy())
    assert all(module.training and not module._forward_hooks for module in network.modules())
    assert all(parameter.requires_grad for parameter in network.parameters())
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("arch", ["ts4net", "s2anet", "oriented-rcnn", "faster-rcnn"])
def test_an_image_gets_the_same_boxes_alone_and_in_a_batch(arch):
    network, images = tiny(arch), list(noise(4, 64, 96).numpy())
    model = gpu.gpu_model(model_of(TorchEngine(network, CPU), network).manifest, network, CPU)
    trunk, sizes = model.engine.trunk, []
    model.engine.trunk = lambda batch: sizes.append(len(batch)) or trunk(batch)
    maps = trunk(np.stack(images))[1]
    boxes, scores, _, owners = model.engine.head(maps, 0.0)
    for k, (image, prediction) in enumerate(zip(images, model.detect(images, 1.0), strict=True)):
        objectness, maps = trunk(image[None])
        np.testing.assert_allclose(prediction.objectness, objectness[0], atol=1e-5)
        own = model.engine.head(maps, 0.0)
        # Sorted, since boxes that score alike may change places.
        np.testing.assert_allclose(np.sort(boxes[owners == k, :4], 0), np.sort(own[0][:, :4], 0), atol=1e-2)
        np.testing.assert_allclose(np.sort(scores[owners == k]), np.sort(own[1]), atol=1e-5)
    assert sizes == [4]
