"""Settings that define a network. The defaults are the papers' own."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """Frozen, typed settings in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class BackboneConfig(Settings):
    name: str = "resnet50.tv_in1k"
    """Any timm name."""
    drop: tuple[str, ...] = ()
    """Trailing modules to leave out, such as a last widening that only a classifier needs."""


class LayerConfig(Settings):
    """The convolutions of the FPN and the heads."""

    width: int = Field(default=256, ge=1)
    depth: int = Field(default=2, ge=1)
    """Convolutions per branch."""
    light: bool = False
    """Depthwise-separable convolutions with batch norm, and 1x1 outputs."""


class StageConfig(Settings):
    """How one stage of a dense head picks its samples."""

    assigner: Literal["atss", "max-iou"]
    positive: float = Field(default=0.6, gt=0, le=1)
    negative: float = Field(default=0.5, gt=0, le=1)
    """Max-IoU's two thresholds."""
    min_side: float = Field(default=0, ge=0)
    """ATSS treats thinner objects as this wide, so that an object between anchor centres still gets one."""


class OanConfig(Settings):
    width: int = Field(default=256, ge=1)
    hidden: int = Field(default=512, ge=1)
    weight: float = Field(default=4, ge=0)
    """The paper's lambda."""
    k: float = Field(default=4, gt=0)
    """The divisor of the adaptive threshold."""


class ScoutConfig(Settings):
    backbone: BackboneConfig = BackboneConfig(
        name="mobilenetv4_conv_small.e2400_r224_in1k", drop=("blocks.3", "blocks.4")
    )
    width: int = Field(default=96, ge=1)


class NetworkConfig(Settings):
    arch: Literal["ts4net"] = "ts4net"
    backbone: BackboneConfig = BackboneConfig()
    layers: LayerConfig = LayerConfig()
    stages: tuple[StageConfig, ...] = Field(
        default=(StageConfig(assigner="atss"), StageConfig(assigner="max-iou")), min_length=1
    )
    coder: Literal["le135", "continuous"] = "le135"
    cascade: bool = False
    """Each stage also reads the box features of the one before."""
    iou_loss: float = Field(default=0, ge=0)
    """The weight of 1 - IoU beside smooth L1."""
    iou_scores: bool = False
    """Train scores toward the box's IoU rather than toward 1."""
    oan: OanConfig = OanConfig()
    scout: ScoutConfig = ScoutConfig()
