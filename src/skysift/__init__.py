"""Find oriented objects in huge aerial and satellite images, by not looking where nothing is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skysift import geometry
from skysift.detections import Detections, Results
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.version import VERSION

if TYPE_CHECKING:
    from skysift.api.calibration import calibrate
    from skysift.api.comparison import compare
    from skysift.api.datasets import convert, info, merge, split
    from skysift.api.detection import detect, detect_each, detect_video
    from skysift.api.evaluation import evaluate, evaluate_gate
    from skysift.api.models import export, import_checkpoint
    from skysift.api.reviewing import open_review
    from skysift.api.saving import read, save
    from skysift.api.training import train
    from skysift.runtime.loading import load
    from skysift.runtime.model import Model

__version__ = VERSION
__all__ = [
    "Detections",
    "Model",
    "Results",
    "Scene",
    "SkysiftError",
    "calibrate",
    "compare",
    "convert",
    "detect",
    "detect_each",
    "detect_video",
    "evaluate",
    "evaluate_gate",
    "export",
    "geometry",
    "import_checkpoint",
    "info",
    "load",
    "merge",
    "open_review",
    "read",
    "save",
    "split",
    "train",
]

_HOMES = {
    "api.calibration": ("calibrate",),
    "api.comparison": ("compare",),
    "api.datasets": ("convert", "info", "merge", "split"),
    "api.detection": ("detect", "detect_each", "detect_video"),
    "api.evaluation": ("evaluate", "evaluate_gate"),
    "api.models": ("export", "import_checkpoint"),
    "api.reviewing": ("open_review",),
    "api.saving": ("read", "save"),
    "api.training": ("train",),
    "runtime.loading": ("load",),
    "runtime.model": ("Model",),
}


def __getattr__(name: str) -> Any:
    """Each function's libraries load on first use, which keeps start-up short."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"skysift.{home}"), name)
    raise AttributeError(f"module 'skysift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
