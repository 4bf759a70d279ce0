"""What must hold for every architecture."""

import numpy as np
import pytest
import torch

import skysift
from benchmarks.agreement import agreement, as_rows
from skysift.geometry import paired_iou
from skysift.nn.architectures import ARCHITECTURES
from skysift.nn.config import NetworkConfig
from skysift.nn.network import Network
from skysift.runtime.bundle import Manifest, Thresholds
from skysift.runtime.model import Model
from skysift.runtime.onnx_engine import OnnxEngine
from skysift.runtime.torch_engine import TorchEngine
from skysift.training.export.graphs import export
from tests.nn.test_network import parameters, targets_of

TINY = {"name": "test_resnet"}
SIZES = {
    "ts4net": 36_318_312,
    "retinanet-o": 36_641_012,
    "faster-rcnn-o": 41_363_556,
    "roi-transformer": 55_352_511,
    "s2anet": 38_825_320,
    "oriented-rcnn": 41_365_098,
    "retinanet": 37_968_692,
    "faster-rcnn": 41_753_056,
}
BOXES = torch.tensor([[40, 44, 56, 24, 0.5], [92, 84, 30, 48, -0.3]])
every_arch = pytest.mark.parametrize("arch", ARCHITECTURES)


def tiny(arch, classes=3, **fields):
    torch.manual_seed(0)
    small = {"rois": {"hidden": 32, "samples": 32}, "proposals": {"per_level": [60, 60], "kept": 100}}
    config = NetworkConfig(
        arch=arch,
        backbone=TINY,
        layers={"width": 32, "depth": 1},
        oan={"width": 8, "hidden": 8},
        scout={"backbone": TINY | {"drop": ["layer4"]}, "width": 8},
        **(small if NetworkConfig(arch=arch).two_stage else {}) | fields,
    )
    return Network(config, classes)


def noise(*shape):
    return torch.randint(0, 255, (*shape, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def model_of(engine, network, oan=0.0):
    thresholds = Thresholds(min_score=0.3, oan=oan, scout=dict.fromkeys("abc", 1e-3))
    fields = {"normalisation": {}, "architecture": {}, "nms": network.config.nms, "rivals": False}
    return Model(Manifest(classes=tuple("abc"), thresholds=thresholds, **fields), engine)


@every_arch
def test_sizes_are_the_published_ones(arch):
    config = NetworkConfig(arch=arch)
    with torch.device("meta"):
        network = Network(config, 80 if config.upright else 15)
    assert parameters(network.backbone, network.neck, network.head) == SIZES[arch]
    assert parameters(network.oan) == 4_850_945


@every_arch
def test_a_head_learns_two_boxes_and_onnx_finds_the_same(arch, tmp_path):
    network, image, targets = (
        tiny(arch),
        noise(1, 128, 128),
        targets_of(BOXES.numpy(), [0, 0], batch=1, side=128),
    )
    truth = targets.upright() if network.config.upright else targets
    with torch.no_grad():
        maps = [torch.randn_like(x) for x in network.eval().run_trunk(image)[1:]]
    optimiser = torch.optim.Adam([*network.neck.parameters(), *network.head.parameters()], 4e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 100)
    for _ in range(100):
        optimiser.zero_grad()
        sum(network.head.losses(network.neck(maps), truth).values()).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        boxes, scores, labels, _ = network.run_head(torch.tensor(0.05), *maps)
    ious = paired_iou(boxes, truth.boxes[labels.clamp(max=1)]) * (labels < 2)
    for own in (labels == 0, labels == 1):
        assert ious[(scores * own).argmax()] > 0.4 and ious[own & (scores > 0.3)].max() > 0.8

    export(network, tmp_path)
    engines, other = (
        (OnnxEngine(tmp_path), TorchEngine(network, torch.device("cpu"))),
        noise(1, 96, 160).numpy(),
    )
    trunks = [engine.trunk(other) for engine in engines]
    np.testing.assert_allclose(trunks[0][0], trunks[1][0], atol=1e-5)
    maps = [torch.randn_like(x).numpy() for x in trunks[1][1]]
    lowest = float(np.sort(engines[1].head(maps, 0.0)[1])[-61:-59].mean())
    ours, theirs = (np.column_stack(engine.head(maps, lowest)[:3]) for engine in engines)
    assert agreement(ours, theirs).same and len(ours) == 60
    assert len(engines[0].head(maps, 1.0)[0]) == 0


@every_arch
def test_every_gate_runs_and_a_closed_one_spares_the_neck_and_head(arch):
    network, calls, strip = tiny(arch).eval(), [], noise(32, 1300).numpy()
    for part in (network.neck, *(m for m in network.head.modules() if isinstance(m, torch.nn.Conv2d))):
        part.register_forward_hook(lambda *_: calls.append(1))
    engine = TorchEngine(network, torch.device("cpu"))
    assert len(skysift.detect(strip, model=model_of(engine, network, oan=1.0), gate="oan")) == 0
    assert not calls
    lowest = 0.2 if network.config.two_stage else 0.01
    gates = "scout", "oan", "off"
    found = [skysift.detect(strip, model=model_of(engine, network), gate=g, min_score=lowest) for g in gates]
    assert calls and all(map(len, found))
    assert agreement(as_rows(found[1]), as_rows(found[2])).same


@every_arch
@pytest.mark.parametrize(
    "boxes",
    [[], [[100, 100, 1000, 0.01, 0], [64, 64, 0, 0, 0], [-10, 250, 80, 60, 1], [64, 64, 32, 32, 0]]],
    ids=["no object", "odd objects"],
)
def test_losses_and_gradients_are_finite_under_autocast(arch, boxes):
    network = tiny(arch)
    with torch.autocast("cpu", torch.bfloat16):
        total = sum(network(noise(2, 96, 96), targets_of(boxes, [0] * len(boxes), side=96)).values())
    total.backward()
    assert total.isfinite() and total > 0
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


@every_arch
def test_a_class_that_is_not_labelled_is_not_taught_as_background(arch):
    network, targets = tiny(arch), targets_of([], [], side=96)
    targets.known[:, 2] = False
    sum(network(noise(2, 96, 96), targets).values()).backward()
    for name, rows in network.class_outputs().items():
        if name.endswith("bias") and ".boxes." not in name:
            pushed_down = network.get_parameter(name).grad.view(rows.groups, -1).sum(0) > 0
            assert pushed_down[:3].tolist() == [True, True, False]


@every_arch
def test_fine_tuning_keeps_the_outputs_of_classes_by_name(arch):
    parent, child = tiny(arch).eval(), tiny(arch, 4).eval()
    for weight in child.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    child.inherit(parent, ["c", "new", "a", "b"], ["a", "b", "c"])
    for name, rows in child.class_outputs().items():
        if name.endswith("scores.bias") and rows.background:
            child.get_parameter(name).data[1] = -99
    with torch.no_grad():
        old, new = (
            n.run_head(torch.tensor(1e-6), *n.run_trunk(noise(1, 64, 64))[1:]) for n in (parent, child)
        )
    for ours, theirs in zip(new[:2], old[:2], strict=True):
        torch.testing.assert_close(ours[new[2] == 0], theirs[old[2] == 2], atol=1e-3, rtol=1e-4)
    assert (old[2] == 2).any()


def test_confident_proposals_pass_the_counts():
    network = tiny("oriented-rcnn").eval()
    with torch.no_grad():
        pyramid = network.neck(network.backbone(noise(1, 256, 256))[1:])
        assert len(network.head.rpn.propose(network.head.rpn(pyramid), testing=True)[0]) == 100
        network.head.rpn.branch.output.bias[::7] = 5
        assert len(network.head.rpn.propose(network.head.rpn(pyramid), testing=True)[0]) > 1500


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"arch": "s2anet", "heading": True}, "heading does not apply to s2anet"),
        ({"rois": {"samples": 8}}, "rois does not apply to ts4net"),
        ({"arch": "oriented-rcnn", "stages": [{"assigner": "atss"}]}, "assign by max-iou"),
        ({"arch": "retinanet", "stds": [[1, 1, 1, 1, 1]]}, "takes 4 stds"),
    ],
)
def test_settings_that_cannot_apply_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        NetworkConfig(**fields)


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"stages": [{"assigner": a}, {"assigner": b}]}
            for a in ("atss", "max-iou")
            for b in ("atss", "max-iou")
        ),
        {"stages": [{"assigner": "max-iou", "positive": 0.5, "negative": 0.4}]},
        {"arch": "retinanet-o", "anchors": {"angles": [0, 30, 60]}},
        {"heading": True},
        {"heading": True, "coder": "continuous"},
    ],
)
def test_ts4nets_ablations_train_each_stage(fields):
    network = tiny(**{"arch": "ts4net"} | fields)
    losses = network(noise(1, 128, 128), targets_of(BOXES.numpy(), [0, 0], batch=1, side=128))
    assert len(losses) == 2 + 2 * len(network.config.stages) and all(
        0 < loss < 100 for loss in losses.values()
    )
