"""Training settings, and how a preset, a recipe file and the command line combine into them."""

from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator, model_validator

from skysift.errors import SkysiftError, first_problem, suggestion
from skysift.nn.architectures import ARCHITECTURES
from skysift.nn.config import NetworkConfig, Settings
from skysift.nn.grids import OAN_CELL
from skysift.nn.presets import PRESETS, preset_network
from skysift.training.data.pasting import ROOTED
from skysift.training.recipes import read_recipes

FINE_TUNING = {"schedule": {"steps": 500, "batch": 8, "windows": [384], "learning_rate": 5e-4}}
"""Defaults when starting from a trained model: short enough for a laptop."""
NEW_HEADINGS = {"schedule": {"steps": 1000, "learning_rate": 3e-3}}
"""A model without headings has learnt to ignore which end is the front, and must move further."""
FIXED_TILES = {"scale": (1, 1), "mosaic": False, "empty": 0, "transplant": 0, "paste": 0, "weather": 0}
"""The augmentation that only random windows can have, turned off."""
RECIPE_KEYS = ("preset", "by_arch", "extends")
"""What a recipe may hold beside the fields of `TrainConfig`."""
ARCHS = tuple(ARCHITECTURES)


class Schedule(Settings):
    epochs: float = Field(default=50, gt=0)
    """An epoch shows every fixed tile once, or as many pixels in random windows as the images have."""
    steps: int | None = Field(default=None, ge=1)
    """Takes the place of `epochs`."""
    minutes: float | None = Field(default=None, gt=0)
    """Run through the schedule in this time if its steps would take longer. Such a run is not repeatable."""
    batch: int = Field(default=16, ge=1)
    windows: tuple[int, ...] = Field(default=(512,), min_length=1)
    """Window sides, used in turn. `batch` is for the first; the others get as many pixels per step."""
    learning_rate: float = Field(default=1e-3, gt=0)
    backbone_rate: float = Field(default=1, gt=0)
    """The factor on that for the detector's backbone."""
    class_weight: float = Field(default=1, gt=0)
    """The factor on the detector's class losses."""
    weight_decay: float = Field(default=0.05, ge=0)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    warm_up: int = Field(default=500, ge=1)
    """The rate rises in a straight line over this many steps, or a tenth of the run if that is shorter."""
    warm_up_from: float = Field(default=0, ge=0, le=1)
    """The share of the rate at which it starts."""
    decay: Literal["cosine", "steps"] = "cosine"
    """Along a cosine to 1%, or to a tenth at each of `decay_at`."""
    decay_at: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (8 / 12, 11 / 12)
    """Shares of the run, so that they move with its length."""
    average: bool = True
    """The model is a moving average of the weights, not the last ones."""
    half: bool = True
    """Convolve in 16 bits on a device that is built for it. Weights, geometry and losses keep 32."""
    echo: int = Field(default=1, ge=1, le=4)
    """Show each batch so many times, a quarter turn further each time: for a card that outruns the CPU."""
    compile: bool = False
    """Fuse the kernels with `torch.compile`, which takes a minute or two for each window size."""
    validations: int = Field(default=4, ge=0)
    """How many times to score on held-out images along the way."""
    seed: int = Field(default=0, ge=0)

    @field_validator("windows")
    @classmethod
    def _whole_cells(cls, sides: tuple[int, ...]) -> tuple[int, ...]:
        if any(side % OAN_CELL or side < 256 for side in sides):
            raise ValueError(f"sides must be multiples of {OAN_CELL}, from 256 up")
        return sides


def _ordered(scale: tuple[float, float]) -> tuple[float, float]:
    if not 0 < scale[0] <= scale[1]:
        raise ValueError("give the smallest and the largest factor, both above 0")
    return scale


Scale = Annotated[tuple[float, float], AfterValidator(_ordered)]


class Augmentation(Settings):
    flip: bool = True
    """Mirror half of the views, left to right."""
    rotate: float = Field(default=0.6, ge=0, le=1)
    """The chance of a turn by any angle; otherwise the turn is one of `turns`."""
    turns: tuple[Literal[0, 90, 180, 270], ...] = Field(default=(0, 90, 180, 270), min_length=1)
    """With `flip`, 0 and 180 make horizontal and vertical flips that are independent."""
    scale: Scale = (0.6, 1.5)
    """Factors near 1 are the commonest. Within the range, tiny objects are enlarged and huge ones reduced."""
    colour: float = Field(default=0.8, ge=0, le=1)
    """The chance of other light, haze, sharpness and noise."""
    weather: float = Field(default=0, ge=0, le=1)
    """The chance of thick haze or deep shade, and again of snow on empty ground."""
    mosaic: bool = True
    """Fill a window from several images."""
    empty: float = Field(default=0.15, ge=0, lt=1)
    """The share of views taken from images without objects, where there are any."""
    transplant: float = Field(default=0.05, ge=0, le=1)
    """The chance that a view is of empty ground with a few objects pasted in, out of their setting."""
    paste: float = Field(default=0, ge=0, le=1)
    """The chance that objects of other images are pasted into a view, with every class equally likely."""
    rooted_classes: tuple[str, ...] = ROOTED
    """Classes that are never pasted, since their setting makes them what they are."""
    round_classes: tuple[str, ...] = ("storage-tank", "roundabout")
    """Classes whose boxes stay upright however the picture turns."""


class DatasetSettings(Settings):
    """How random windows are drawn from one dataset."""

    share: float | None = Field(default=None, gt=0, lt=1)
    """Of all views. The datasets without one split the rest by their areas."""
    scale: Scale | None = None
    """In place of `augmentation.scale`, for imagery that is finer or coarser than the rest."""


class Tiling(Settings):
    mode: Literal["random", "grid", "whole"] = "random"
    """Windows from anywhere; a fixed grid of tiles, of the side in `schedule.windows`; or whole images."""
    overlap: int = Field(default=200, ge=0)
    rates: tuple[Annotated[float, Field(ge=0.1, le=4)], ...] = Field(default=(1,), min_length=1)
    """There is a grid at each of these scales."""
    keep: float = Field(default=0.7, ge=0.5, le=1)
    """An object with this share of its area in a tile is kept whole. Any other is background there."""
    resize: tuple[Annotated[int, Field(ge=64, le=8192)], Annotated[int, Field(ge=64, le=8192)]] = (1333, 800)
    """The two sides that whole images are scaled to fit, in training and in detection."""


class TrainConfig(Settings):
    network: NetworkConfig = NetworkConfig()
    schedule: Schedule = Schedule()
    augmentation: Augmentation = Augmentation()
    datasets: dict[str, DatasetSettings] = Field(default_factory=dict)
    """By the name of the dataset's folder."""
    tiling: Tiling = Tiling()
    classes: tuple[str, ...] = ()
    """Learn only these classes. The objects of others are background."""
    learn_difficult: bool = False
    """Learn difficult objects like any other, rather than as neither object nor background."""
    hold_out: float = Field(default=0.1, ge=0, le=0.5)
    """The share of images set aside from a dataset that has no calib split."""
    train_scout: bool = True
    """Without a scout, a step is an eighth cheaper, and the model scans every tile until one is fitted."""
    renew: tuple[Literal["head", "oan", "scout"], ...] = ()
    """The parts of a fine-tuned model that start afresh. Their settings may then change."""
    pretrained: bool = True
    """Start the backbones from timm's ImageNet weights, which it downloads."""
    recall: float = Field(default=0.995, gt=0, lt=1)
    """The share of the detector's finds that the scout is calibrated to keep."""
    nms: float | None = Field(default=None, gt=0, lt=1)
    """The IoU above which two boxes are one object; by default the starting model's, or else the papers'."""
    terms: str = ""
    """Recorded in the model: what its training data allows."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        """Refuse a setting that would have no effect."""
        mode, windows = self.tiling.mode, self.schedule.windows
        for key, needs in {"overlap": "grid", "rates": "grid", "keep": "grid", "resize": "whole"}.items():
            if mode != needs and getattr(self.tiling, key) != getattr(Tiling(), key):
                raise ValueError(f'tiling.{key} needs tiling.mode = "{needs}"')
        for key, off in FIXED_TILES.items():
            if mode != "random" and getattr(self.augmentation, key) != off:
                raise ValueError(f'augmentation.{key} needs tiling.mode = "random"')
        if mode != "random" and self.datasets:
            raise ValueError('datasets needs tiling.mode = "random"')
        if mode != "random" and len(windows) > 1:
            raise ValueError('several schedule.windows need tiling.mode = "random"')
        if self.schedule.echo > 1 and (mode == "whole" or len(set(self.augmentation.turns)) < 4):
            raise ValueError("schedule.echo needs square windows, and all four augmentation.turns")
        if mode == "grid" and self.tiling.overlap > 0.9 * windows[0]:
            raise ValueError(f"tiling.overlap may be at most 90% of the window, which is {windows[0]}")
        return self

    @property
    def resize(self) -> tuple[int, int] | None:
        """The longer and the shorter side, for a model that sees whole images."""
        return (max(self.tiling.resize), min(self.tiling.resize)) if self.tiling.mode == "whole" else None


def build_config(
    recipe: str | Path | None, overrides: dict[str, Any], network: dict[str, Any] | None = None
) -> TrainConfig:
    """A preset, or the `network` of the model to fine-tune, under a `recipe`, under `overrides`.

    Each of the recipe's files comes with its `by_arch` table for the detector in use.
    """
    files = read_recipes(recipe) if recipe else []
    for path, fields in files:
        _check_keys(path, fields)
    stated = reduce(_overlaid, [*(fields for _, fields in files), overrides])
    where, preset = f"{recipe}: " if recipe else "", stated.get("preset", "light")
    if not isinstance(preset, str) or preset not in PRESETS:
        raise SkysiftError(f"{where}unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    arch = stated.get("network", {}).get("arch", (network or {}).get("arch", NetworkConfig().arch))
    _check_arch(arch, "")
    layers = [{"network": network, **FINE_TUNING} if network else {"network": preset_network(preset, arch)}]
    if network and not network.get("heading") and stated.get("network", {}).get("heading"):
        layers.append(NEW_HEADINGS)
    if stated.get("tiling", {}).get("mode", "random") != "random":
        layers.append({"augmentation": FIXED_TILES})
    for _, fields in files:
        layers += [_own(fields), fields.get("by_arch", {}).get(arch, {})]
    try:
        return TrainConfig.model_validate(reduce(_overlaid, [*layers, overrides]))
    except ValidationError as error:
        raise SkysiftError(where + first_problem(error)) from error


def _own(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in RECIPE_KEYS}


def _check_arch(arch: Any, where: str) -> None:
    if arch not in ARCHS:
        hint = suggestion(str(arch), ARCHS)
        raise SkysiftError(f"{where}unknown arch {arch!r}{hint}; choose from {', '.join(ARCHS)}")


def _check_keys(path: Path, fields: dict[str, Any]) -> None:
    """Name the file that holds an unknown key, even in the table of a detector that is not in use."""
    tables = fields.get("by_arch", {})
    if not isinstance(tables, dict):
        raise SkysiftError(f"{path}: by_arch must hold a table for each detector")
    for arch in tables:
        _check_arch(arch, f"{path}: by_arch: ")
    for place, table in [((), _own(fields)), *((("by_arch", arch), table) for arch, table in tables.items())]:
        try:
            TrainConfig.model_validate(table)
        except ValidationError as error:
            # Values are judged once all the layers are together.
            for problem in error.errors():
                loc = list(map(str, problem["loc"]))
                if problem["type"] == "model_type":
                    raise SkysiftError(f"{path}: {'.'.join([*place, *loc])} must be a table") from error
                if problem["type"] == "extra_forbidden":
                    hint = suggestion(loc[-1], [*_keys_under(loc[:-1]), *(() if loc[1:] else RECIPE_KEYS)])
                    raise SkysiftError(f"{path}: unknown setting {'.'.join([*place, *loc])}{hint}") from error


def _overlaid(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    # `drop` belongs to the backbone that was named beside it, and `steps` would outrank a later `epochs`.
    stale = {
        old
        for new, old in (("name", "drop"), ("epochs", "steps"))
        if top.get(new, base.get(new)) != base.get(new)
    }
    merged = {key: value for key, value in base.items() if key not in stale}
    for key, value in top.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _overlaid(merged[key], value) if nested else value
    return merged


def _keys_under(parents: list[str]) -> list[str]:
    model: Any = TrainConfig
    for key in parents:
        if container := get_origin(model):
            model = get_args(model)[container is dict]
        else:
            model = model.model_fields[key].annotation
    assert issubclass(model, BaseModel)
    return list(model.model_fields)
