"""A model on disk: a folder with `model.json`, safetensors weights and ONNX graphs. No pickles."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from skysift.errors import SkysiftError, first_problem
from skysift.runtime.candidates import NMS_IOU

FORMAT = 1
MANIFEST = "model.json"
WEIGHTS = "weights.safetensors"
DETECTOR = "detector.onnx"
"""Another tool's graph, beside the scout that was fitted to it."""
EVIDENCE = "evidence.npz"
"""What a scan learnt about such a detector, beside the scout whose features it learnt on."""
SHIPPED = Path(__file__).parent.parent / "models"
DEFAULT_MODEL = "dota-light"


def _unset(value: object) -> bool:
    """Later fields are written only if set, so that an older model keeps the digest that journals hold."""
    return value is None


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    min_score: float = Field(ge=0, le=1)
    """The default lowest score of a reported box."""
    oan: float | None = Field(default=None, ge=0, le=1)
    """None for a model without a trained OAN head."""
    scout: dict[str, float] = {}
    """Empty for a model without a trained scout."""
    together: float = Field(default=1, ge=1)
    """The factor on the scout's thresholds when every class is sought."""
    recall: float = Field(default=0.995, gt=0, le=1)
    """The share of objects that the scout's thresholds were calibrated to keep."""
    unlearnt: tuple[str, ...] = ()
    """Classes of which a fitted scout saw too few examples. Seeking one by name scans everything."""
    false_alarms: float | None = Field(default=None, ge=0, exclude_if=_unset)
    """Boxes of `min_score` or more per megapixel of empty ground, which the audit discounts."""


Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Spread = tuple[Length, Length, Length]
"""The 5th, 50th and 95th percentile."""
Limits = tuple[Length, Length | None]
"""The least and the most that is credible. There is no most if the largest labels overflowed their images."""


class ClassSize(BaseModel):
    """How large a class's objects are, and how many pixels long they must be for the detector."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    lengths: Spread
    widths: Spread
    """Both in the unit of the `ZoomRecord`."""
    aspects: Spread
    """Length over width."""
    limits: Limits
    """Of the length, in the same unit."""
    pixel_limits: Limits
    """Of the length in pixels, for scenes whose resolution is unknown."""
    usual: Length
    """The median length in pixels in the model's own images."""
    fair: Length
    """Objects with fewer pixels than this are found clearly less often, and are worth enlarging."""
    best: Length
    """What a scan brings them to. More pixels gain nothing."""
    faint: Length | None = None
    """From this many pixels, nearly every object gets at least a faint box, which says where to enlarge."""


class ZoomRecord(BaseModel):
    """What a scan chooses its zooms by."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    unit: Literal["metres", "pixels"]
    """Pixels of the training images, if those stated no resolution."""
    largest: Length
    """The length in pixels of the largest objects that the detector was seen to find well."""
    classes: dict[str, ClassSize]
    """Those with enough labels to measure."""


class WorkingScale(BaseModel):
    """The one size at which a model saw its training images, and is shown any other."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    zoom: Length
    """What the images' sides were multiplied by. It serves where a resolution is unknown."""
    gsd: Length | None = None
    """Their metres per pixel after that, if known."""


class Manifest(BaseModel):
    """The contents of `model.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    classes: tuple[str, ...] = Field(min_length=1)
    bands: tuple[str, ...] = ("red", "green", "blue")
    normalisation: dict[str, tuple[float, ...]]
    """For the record: the graphs take 8-bit pixels and apply it themselves."""
    gsd: tuple[float, float] | None = None
    """The finest and coarsest metres per pixel seen in training, where the data stated them."""
    sizes: dict[str, float] = {}
    """Each class's typical side in pixels: the root of its median area."""
    resize: tuple[int, int] | None = None
    """For a model trained on whole images: the longer and the shorter side that each is scaled to fit."""
    headed: bool = False
    """Whether angles span the full circle, with the w side along the way that the object faces."""
    nms: float = Field(default=NMS_IOU, gt=0, le=1)
    """The IoU above which two boxes of a class are one object."""
    rivals: bool = True
    """Whether the weaker of two classes on one object is demoted."""
    trims: bool = False
    """Whether a box ends at the image's edge, rather than where the cut object would."""
    upright: bool = False
    """Whether it finds upright boxes."""
    thresholds: Thresholds
    architecture: dict[str, Any]
    training: dict[str, Any] = {}
    terms: str = ""
    scores: dict[str, Any] = {}
    zoom: ZoomRecord | None = Field(default=None, exclude_if=_unset)
    """Without it, all classes are sought at one zoom."""
    working_scale: WorkingScale | None = Field(default=None, exclude_if=_unset)
    """That one zoom, for a model that knows no other."""

    @property
    def foreign(self) -> bool:
        """Whether the detector is another tool's."""
        return self.architecture.get("arch") in ("ultralytics", "function")

    @model_validator(mode="after")
    def _one_threshold_per_class(self) -> Self:
        scout = self.thresholds.scout
        if scout and (set(scout) != set(self.classes) or min(scout.values()) <= 0):
            raise ValueError("thresholds.scout needs a value above 0 for each class")
        return self


def find_model(model: str | Path) -> Path:
    """The folder of a model given by path or by the name of a shipped one."""
    for folder in (Path(model), SHIPPED / model):
        if (folder / MANIFEST).is_file():
            return folder
    if Path(model).suffix.lower() == ".pt":
        raise SkysiftError(f"cannot use {model}: export it first, with yolo export model={model} format=onnx")
    names = ", ".join(sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}")))
    raise SkysiftError(f"{model} is neither a folder with a {MANIFEST} nor a shipped model ({names})")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format") if isinstance(fields, dict) else None
        if version != FORMAT:
            raise SkysiftError(f"{path} has model format {version}; this skysift reads format {FORMAT}")
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise SkysiftError(f"{path}: {first_problem(error)}") from error
    except (OSError, ValueError) as error:
        raise SkysiftError(f"cannot read {path}: {error}") from error


def write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
