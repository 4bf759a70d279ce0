"""The config that mmrotate stores in a checkpoint, as a network's settings. Its text is parsed, never run."""

import ast
import math
from typing import Any

from skysift.errors import SkysiftError
from skysift.nn.grids import MEAN, STD

MAX_CONFIG = 1_000_000
"""Characters. mmrotate's own configs have about 10,000."""

_ARCHITECTURES = {
    "RotatedRetinaNet": "retinanet-o",
    "RotatedFasterRCNN": "faster-rcnn-o",
    "RoITransformer": "roi-transformer",
    "S2ANet": "s2anet",
    "OrientedRCNN": "oriented-rcnn",
}
_RESIZED = ("HRSCDataset", "SARDataset")
"""The datasets whose images mmrotate scales whole."""
_BACKBONES = {("ResNet", depth): f"resnet{depth}" for depth in (18, 34, 50, 101, 152)} | {
    ("ResNeXt", 50): "resnext50_32x4d"
}
_FIXED: dict[str, tuple[Any, ...]] = {
    # Settings that change a detector's output but none of its weights' shapes, and the values that we have.
    "style": ("pytorch",),
    "dilations": ([1, 1, 1, 1],),
    "strides": ([1, 2, 2, 2], [4, 8, 16, 32, 64], [8, 16, 32, 64, 128]),
    "relu_before_extra_convs": (False,),
    "center_offset": (0,),
    "finest_scale": (56,),
    "aligned": (True,),
    "clockwise": (True,),
    "sample_num": (2,),
    "add_ctr_clamp": (False,),
    "target_means": ([0] * 4, [0] * 5, [0] * 6),
}
_HEADS = ("RotatedRetinaHead", "RotatedATSSHead", "ODMRefineHead", "RotatedShared2FCBBoxHead")


def parse(text: str) -> dict[str, Any]:
    """The assignments of a config. What is not a literal or a call of dict stays as text."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
            return {keyword.arg: value(keyword.value) for keyword in node.keywords}
        if isinstance(node, ast.List | ast.Tuple):
            return [value(item) for item in node.elts]
        try:
            return ast.literal_eval(node)
        except ValueError:
            return ast.unparse(node)

    if len(text) > MAX_CONFIG:
        raise SkysiftError(f"its config is over the limit of {MAX_CONFIG:,} characters")
    lines = (line for line in ast.parse(text).body if isinstance(line, ast.Assign))
    return {ast.unparse(line.targets[0]): value(line.value) for line in lines}


def from_config(config: dict[str, Any]) -> dict[str, Any]:
    """The fields of a NetworkConfig. A setting that would give other boxes than mmrotate's is refused."""
    model = config["model"]
    if model["type"] not in _ARCHITECTURES:
        raise SkysiftError(f"it is a {model['type']}; skysift imports {', '.join(_ARCHITECTURES)}")
    _refuse_others(model, "model")
    pixels = config.get("img_norm_cfg", {})
    for key, ours in {"mean": list(MEAN), "std": list(STD), "to_rgb": True}.items():
        _require(f"img_norm_cfg.{key}", pixels.get(key, ours), (ours,))
    body = model["backbone"]
    _require("the backbone", (body["type"], body.get("depth")), tuple(_BACKBONES))
    arch = _ARCHITECTURES[model["type"]]
    fields = _two_stage(model) if "roi_head" in model else _dense(model)
    fields["layers"]["width"] = model["neck"]["out_channels"]
    return {"arch": arch, "backbone": {"name": _BACKBONES[body["type"], body["depth"]]}, **fields}


def whole_image_size(config: dict[str, Any]) -> tuple[int, int] | None:
    if config.get("dataset_type") not in _RESIZED:
        return None
    sides = next(step["img_scale"] for step in config["data"]["test"]["pipeline"] if "img_scale" in step)
    return max(sides), min(sides)


def from_keys(keys: list[str], angles: str | None) -> dict[str, Any]:
    """The fields of a NetworkConfig for weights that came without a config: those of mmrotate's DOTA models.

    Oriented R-CNN has the same keys as Faster R-CNN-O, and is told from it by the caller.
    """

    def has(start: str) -> bool:
        return any(key.startswith(start) for key in keys)

    marks = {"odm_head.": "s2anet", "roi_head.bbox_head.1.": "roi-transformer", "rpn_head.": "faster-rcnn-o"}
    marks["bbox_head.retina_"] = "retinanet-o"
    if not (arch := next((name for start, name in marks.items() if has(start)), None)):
        raise SkysiftError(f"its weights are not those of mmrotate 0.x's {', '.join(_ARCHITECTURES)}")
    fields = {"arch": arch, "backbone": {"name": "resnet101" if has("backbone.layer3.6.") else "resnet50"}}
    if arch != "retinanet-o":
        _require("the angle convention", angles, (None, "le135" if arch == "s2anet" else "le90"))
        return fields
    if angles is None:
        raise SkysiftError("it holds no config to give its angle convention: add --angles le90, le135 or oc")
    others: dict[str, dict[str, Any]] = {"le135": {"stds": [[1, 1, 1, 1, math.pi]]}, "oc": {}}
    return fields | ({"coder": "le135", **others[angles]} if angles in others else {})


def _dense(model: dict[str, Any]) -> dict[str, Any]:
    names = ["bbox_head"] if "bbox_head" in model else ["fam_head", "odm_head"]
    heads, training = [model[name] for name in names], model.get("train_cfg") or {}
    generator, loss = heads[0]["anchor_generator"], heads[0].get("loss_bbox", {})
    octave = generator.get("scales_per_octave")
    scales = generator.get("scales") or [
        generator["octave_base_scale"] * 2 ** (k / octave) for k in range(octave)
    ]
    stages = [training.get(name.replace("head", "cfg"), training) for name in names]
    return {
        "layers": {"depth": heads[0]["stacked_convs"]},
        "anchors": {"scales": scales, "ratios": generator["ratios"]},
        "stages": [_stage(stage, 0.4) for stage in stages],
        "beta": loss.get("beta", 0),
        **_coders(heads, refined=len(heads) > 1),
    }


def _two_stage(model: dict[str, Any]) -> dict[str, Any]:
    rpn, heads = model["rpn_head"], _listed(model["roi_head"]["bbox_head"])
    oriented, generator = model["type"] == "OrientedRCNN", rpn["anchor_generator"]
    coders = _coders(heads, refined=oriented or len(heads) > 1)
    if oriented:
        _require("the RPN's angle convention", rpn["bbox_coder"].get("angle_range"), ("le90",))
    _require("the RPN's stds", rpn["bbox_coder"]["target_stds"], ([1] * 4 + [0.5] * 2 * oriented,))
    _require(
        "each earlier stage's reg_class_agnostic", all(h["reg_class_agnostic"] for h in heads[:-1]), (True,)
    )
    testing, training = model["test_cfg"]["rpn"], model.get("train_cfg") or {}
    stages = _listed(training.get("rcnn", [{}] * len(heads)))
    layer = _listed(model["roi_head"]["bbox_roi_extractor"])[0]["roi_layer"]
    return coders | {
        "layers": {},
        "anchors": {"scales": generator["scales"], "ratios": generator["ratios"]},
        "stages": [_stage(stage, 0.5) for stage in stages],
        "proposals": {
            "per_level": [training.get("rpn_proposal", testing)["nms_pre"], testing["nms_pre"]],
            "nms": testing["nms"]["iou_threshold"],
            "kept": testing["max_per_img"],
            "samples": training.get("rpn", {}).get("sampler", {}).get("num", 256),
        },
        "rois": {
            "hidden": heads[0]["fc_out_channels"],
            "samples": stages[0].get("sampler", {}).get("num", 512),
            "grid": layer.get("sampling_ratio", 0),
            "per_class": not heads[-1]["reg_class_agnostic"],
        },
    }


def _stage(training: dict[str, Any], negative: float) -> dict[str, Any]:
    assigner = training.get("assigner", {})
    return {
        "assigner": "atss" if "ATSS" in assigner.get("type", "") else "max-iou",
        "positive": assigner.get("pos_iou_thr", 0.5),
        "negative": assigner.get("neg_iou_thr", negative),
    }


def _coders(heads: list[dict[str, Any]], refined: bool) -> dict[str, Any]:
    """Conventions decode alike from upright anchors. They matter once a rotated box is `refined`."""
    kinds, stds = set(), []
    for head in heads:
        coder = head["bbox_coder"]
        _require("the head", head["type"], _HEADS)
        _require("the box coder", coder["type"], ("DeltaXYWHAOBBoxCoder", "DeltaXYWHAHBBoxCoder"))
        swaps = coder.get("edge_swap", False)
        if refined:
            _require("angle_range", coder.get("angle_range"), ("le90" if swaps else "le135",))
            _require("proj_xy", coder.get("proj_xy", coder["type"] == "DeltaXYWHAHBBoxCoder"), (True,))
        *others, angle = coder["target_stds"]
        kinds.add("edge-swap" if swaps else "le135")
        stds.append([*others, angle * (coder["norm_factor"] * math.pi if coder.get("norm_factor") else 1)])
    _require("the number of box codings", len(kinds), (1,))
    return {"coder": kinds.pop(), "stds": stds}


def _refuse_others(node: Any, where: str) -> None:
    for key, value in (
        node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else [])
    ):
        if key in _FIXED:
            _require(f"{where}.{key}", value, _FIXED[key])
        _refuse_others(value, f"{where}.{key}")


def _require(name: str, value: Any, allowed: tuple[Any, ...]) -> None:
    if value not in allowed:
        choices = " or ".join(str(choice) for choice in allowed if choice is not None)
        raise SkysiftError(f"{name} is {value}, where skysift has only {choices}")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
