"""One zoom for a whole scene, for a model that records no zoom for each class."""

import math
from typing import NamedTuple

from skysift.errors import SkysiftError
from skysift.imagery import Raster
from skysift.runtime.bundle import Manifest

MAX_ENLARGEMENT = 4.0
HOPELESS = 8.0
"""A scene this many times coarser than anything that the model was trained on is refused."""
SQUARE = 1.05
"""Ground pixels whose sides differ by less than this are left as they are."""
NEAR = 1.1
"""A scene within this factor of the resolution that the user states for a model is left as it is."""
MAX_REDUCTION = 8.0
"""An image that would shrink more than this to fit a model is a scene, not a photograph like its own."""
MAX_WHOLE = 2.0
"""A fitted image that is enlarged by more than this is too large for one window."""


class Sizing(NamedTuple):
    """What a raster's width and height are multiplied by, before a model sees it."""

    fx: float = 1
    fy: float = 1
    notes: tuple[str, ...] = ()
    fitted: bool = False
    """Whether the image was fitted to the model's size, to be seen as one window."""

    def view(self, raster: Raster, scale: float) -> Raster:
        fx, fy = self.fx * scale, self.fy * scale
        return raster if fx == fy == 1 else raster.resampled(fx, fy)


def choose_sizing(raster: Raster, manifest: Manifest, model_gsd: float | None = None) -> Sizing:
    """Fit the whole image to a model that was trained so, and otherwise go by ground resolution.

    `model_gsd` is the resolution that the user says the model was trained at.
    """
    if working := manifest.working_scale:
        model_gsd = model_gsd or working.gsd
        if not (model_gsd and raster.pixel_size):
            note = f"Scanned at {working.zoom:.3g} times its size, as the model was trained."
            return Sizing(working.zoom, working.zoom, (note,) if working.zoom != 1 else ())
    if manifest.resize is None:
        return _by_resolution(raster, manifest.gsd, model_gsd)
    factor, size = fitting(raster, manifest.resize), "{} x {} px".format(*manifest.resize)
    if factor * MAX_REDUCTION >= 1:
        return Sizing(factor, factor, (f"Scaled to fit {size}, as the model was trained.",), fitted=True)
    sizing = _by_resolution(raster, manifest.gsd, model_gsd)
    note = f"Scanned in windows: to fit the model's {size}, it would shrink over {MAX_REDUCTION:g} times."
    return sizing._replace(notes=(note, *sizing.notes))


def fitting(raster: Raster, sides: tuple[int, int]) -> float:
    """The largest factor at which `raster` fits within a longer and a shorter side."""
    size = raster.width, raster.height
    return min(sides[0] / max(size), sides[1] / min(size))


def coarse_zoom(name: str, gsd: float, known: tuple[float, float]) -> float:
    """For a scene beyond a model's range: the zoom to half its coarse end, where most objects were seen."""
    if gsd > HOPELESS * known[1]:
        raise SkysiftError(
            f"{name}: the model's objects cannot be seen at {gsd:.3g} m per pixel, as it "
            f"knows {known[0]:g} to {known[1]:g} m; if that resolution is wrong, give --gsd"
        )
    return min(2 * gsd / known[1], MAX_ENLARGEMENT)


def _by_resolution(raster: Raster, known: tuple[float, float] | None, model_gsd: float | None) -> Sizing:
    """`known` is the model's range of metres per pixel.

    A finer scene is reduced to the range's geometric middle, and a coarser one is enlarged. Oblong ground
    pixels are made square.
    """
    if raster.pixel_size is None:
        return Sizing()
    sides = raster.pixel_size
    gsd = target = math.sqrt(sides[0] * sides[1])
    if model_gsd is not None:
        if max(gsd / model_gsd, model_gsd / gsd) > NEAR:
            target = max(model_gsd, gsd / MAX_ENLARGEMENT)
    elif known is not None:
        if gsd < known[0] * 0.99:
            target = round(math.sqrt(known[0] * known[1]), 3)
        elif gsd > known[1] * 1.01:
            target = gsd / coarse_zoom(raster.scene.name, gsd, known)
    if target == gsd and max(sides) / min(sides) < SQUARE:
        return Sizing()
    note = "Resampled to square pixels." if target == gsd else f"Resampled to {target:.3g} m per pixel."
    return Sizing(sides[0] / target, sides[1] / target, (note,))
