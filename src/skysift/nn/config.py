"""Settings that define a network. The defaults are the papers' own."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from skysift.nn.architectures import ARCHITECTURES, TWO_STAGE, Arch, overlaid


class Settings(BaseModel):
    """Frozen, typed settings in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class BackboneConfig(Settings):
    name: str = "resnet50.tv_in1k"
    """Any timm name."""
    drop: tuple[str, ...] = ()
    """Trailing modules to leave out, such as a last widening that only a classifier needs."""
    frozen: bool = False
    """As in the papers: the stem and the first stage do not learn, and batch norms keep their statistics."""


class LayerConfig(Settings):
    """The convolutions of the FPN and the heads."""

    width: int = Field(default=256, ge=1)
    depth: int = Field(default=2, ge=1)
    """Convolutions per branch."""
    light: bool = False
    """Depthwise-separable convolutions with batch norm, and 1x1 outputs."""


class AnchorConfig(Settings):
    """Each cell has an anchor for every ratio, scale and angle, in that order."""

    ratios: tuple[PositiveFloat, ...] = Field(default=(1.0,), min_length=1)
    """Height over width."""
    scales: tuple[PositiveFloat, ...] = Field(default=(4.0,), min_length=1)
    """In strides."""
    angles: tuple[float, ...] = Field(default=(0.0,), min_length=1)
    """In degrees."""

    @property
    def count(self) -> int:
        return len(self.ratios) * len(self.scales) * len(self.angles)


class StageConfig(Settings):
    """How one stage picks its samples."""

    assigner: Literal["atss", "max-iou"]
    positive: float = Field(default=0.6, gt=0, le=1)
    negative: float = Field(default=0.5, gt=0, le=1)
    """Max-IoU's two thresholds."""
    min_side: float = Field(default=0, ge=0)
    """ATSS treats thinner objects as this wide, so that an object between anchor centres still gets one."""


class ProposalConfig(Settings):
    """The region proposal network of a two-stage detector."""

    oriented: bool = False
    """Propose rotated boxes, by midpoint offsets."""
    per_level: tuple[PositiveInt, PositiveInt] = (2000, 2000)
    """How many anchors of each level enter NMS, in training and in testing."""
    nms: float = Field(default=0.7, gt=0, le=1)
    kept: PositiveInt = 2000
    confident: float = Field(default=0.8, gt=0, le=1)
    """In testing, a proposal that scores above this passes both counts, so that no crowd is cut short."""
    samples: PositiveInt = 256
    border: bool = False
    """Also train the anchors that cross the window's edge."""


class RoiConfig(Settings):
    hidden: PositiveInt = 1024
    samples: PositiveInt = 512
    grid: int = Field(default=0, ge=0)
    """Samples along each side of an upright RoI's bin; 0 is one per feature cell. Rotated RoIs take 2."""
    extend: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """Factors on a rotated RoI's w and h, for pooling only."""
    per_class: bool = False
    """The last stage regresses a box for each class."""
    mean_scores: bool = True
    """Report the mean of the stages' logits rather than the last stage's."""
    beta: float = Field(default=1, ge=0)


class OanConfig(Settings):
    stage: Literal["C2", "C3", "C4", "C5"] = "C5"
    """The backbone map that it reads."""
    cell: Literal[32, 64, 128, 256, 512, 1024] = 64
    """In pixels. 1024 is one cell per tile: R2-CNN's patch classifier."""
    labels: Literal["centre", "iof"] = "centre"
    width: int = Field(default=256, ge=1)
    hidden: int = Field(default=512, ge=1)
    weight: float = Field(default=4, ge=0)
    """The paper's lambda. At 0 the detector trains without OAN, and has no such gate."""
    k: float = Field(default=4, gt=0)
    """The divisor of the adaptive threshold."""
    threshold: float | None = Field(default=None, gt=0, lt=1)
    """A fixed threshold in place of the adaptive one."""

    @property
    def stride(self) -> int:
        return 2 ** int(self.stage[1])


class ScoutConfig(Settings):
    backbone: BackboneConfig = BackboneConfig(
        name="mobilenetv4_conv_small.e2400_r224_in1k", drop=("blocks.3", "blocks.4")
    )
    width: int = Field(default=96, ge=1)


class NetworkConfig(Settings):
    """What is left unsaid comes from the architecture's entry in `ARCHITECTURES`, or else from here."""

    arch: Arch = "ts4net"
    backbone: BackboneConfig = BackboneConfig()
    layers: LayerConfig = LayerConfig()
    anchors: AnchorConfig = AnchorConfig()
    stages: tuple[StageConfig, ...] = Field(
        default=(StageConfig(assigner="atss"), StageConfig(assigner="max-iou")), min_length=1
    )
    """The stages of a dense head, or the RoI stages of a two-stage one."""
    coder: Literal["le135", "edge-swap", "upright", "continuous"] = "le135"
    stds: tuple[tuple[PositiveFloat, ...], ...] = ()
    """Per stage, what its targets are divided by; the last row serves later stages. Angles are in radians."""
    beta: float = Field(default=1 / 9, ge=0)
    """Of the smooth L1 loss of a dense head or an RPN; 0 is plain L1."""
    clip: bool = False
    """Keep reported boxes in their window: upright ones wholly, rotated ones by their centres."""
    heading: bool = False
    """Angles over the full circle, from labels that say which way each object faces."""
    cascade: bool = False
    """Each stage also reads the box features of the one before."""
    iou_loss: float = Field(default=0, ge=0)
    """The weight of 1 - IoU beside smooth L1."""
    iou_scores: bool = False
    """Train scores toward the box's IoU rather than toward 1."""
    iou_slack: float = Field(default=0, ge=0)
    """For that IoU, both boxes' sides grow by this many pixels. A pixel's error then costs a tiny object's
    score little more than a large one's, so that one threshold suits both."""
    longest: tuple[PositiveFloat | None, ...] = ()
    """Per class, the longest object in pixels that training showed, which training itself records. A dense
    head's anchors of over twice that size never learnt the class's boxes, and do not report it."""
    shared_align: bool = False
    """One AlignConv for all of S2ANet's levels."""
    proposals: ProposalConfig = ProposalConfig()
    rois: RoiConfig = RoiConfig()
    oan: OanConfig = OanConfig()
    scout: ScoutConfig = ScoutConfig()

    @property
    def two_stage(self) -> bool:
        return self.arch in TWO_STAGE

    @property
    def upright(self) -> bool:
        """Whether it learns and reports the objects' upright hulls."""
        return self.coder == "upright"

    @property
    def nms(self) -> float:
        return 0.5 if self.upright else 0.1

    def parts(self) -> dict[str, Any]:
        """The settings that each part's weights depend on. The features are the backbone and the FPN."""
        own = self.model_dump(exclude={"backbone": {"frozen"}, "iou_slack": True, "longest": True})
        features = own.pop("arch"), own.pop("backbone"), self.layers.width, self.layers.light
        return {"features": features, "oan": own.pop("oan"), "scout": own.pop("scout"), "head": own}

    @model_validator(mode="before")
    @classmethod
    def _under_architecture(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return overlaid(ARCHITECTURES.get(str(fields.get("arch")), {}), fields)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        """Refuse a setting that would have no effect, or that the architecture cannot honour."""
        applies = {
            ("proposals", "rois"): self.two_stage,
            ("iou_loss", "iou_scores"): not self.two_stage,
            ("iou_slack",): self.iou_scores,
            ("heading", "cascade"): self.arch == "ts4net",
            ("shared_align",): self.arch == "s2anet",
        }
        for name in (name for names, used in applies.items() if not used for name in names):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} does not apply to {self.arch}")
        if self.arch == "s2anet" and (
            len(self.stages) != 2 or self.anchors.count > 1 or self.layers.width % 8
        ):
            raise ValueError("s2anet has two stages, one anchor per cell, and a width that 8 divides")
        if self.two_stage and (self.coder == "continuous" or self.anchors.angles != (0,)):
            raise ValueError(f"{self.arch} takes neither the continuous coder nor turned anchors")
        if self.two_stage and any(stage.assigner == "atss" for stage in self.stages):
            raise ValueError("RoI stages assign by max-iou")
        if self.upright and (self.anchors.angles != (0,) or self.proposals.oriented):
            raise ValueError("the upright coder needs upright anchors and proposals")
        if self.heading and self.coder not in ("le135", "continuous"):
            raise ValueError("heading needs the le135 or the continuous coder")
        size = {"upright": 4, "continuous": 0}.get(self.coder, 5)
        if any(len(row) != size for row in self.stds):
            raise ValueError(f"the {self.coder} coder takes {size or 'no'} stds per stage")
        return self
