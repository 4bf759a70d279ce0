"""Bringing a scene to a ground resolution that the model knows."""

import math

from skysift.errors import SkysiftError
from skysift.imagery import Raster

MAX_ENLARGEMENT = 4.0
HOPELESS = 8.0
"""A scene this many times coarser than anything that the model was trained on is refused."""
SQUARE = 1.05
"""Ground pixels whose sides differ by less than this are left as they are."""


def at_model_resolution(raster: Raster, known: tuple[float, float] | None) -> tuple[Raster, tuple[str, ...]]:
    """The view of `raster` to scan, and a note if it is not the raster itself.

    `known` is the model's range of metres per pixel. A finer scene is reduced to the range's geometric
    middle. A coarser one is enlarged to half its coarse end, where most objects were seen. Oblong ground
    pixels are made square.
    """
    if raster.pixel_size is None:
        return raster, ()
    sides = raster.pixel_size
    gsd = target = math.sqrt(sides[0] * sides[1])
    if known is not None:
        finest, coarsest = known
        if gsd > HOPELESS * coarsest:
            raise SkysiftError(
                f"{raster.scene.name}: the model's objects cannot be seen at {gsd:.3g} m per pixel, as it "
                f"knows {finest:g} to {coarsest:g} m; if that resolution is wrong, give --gsd"
            )
        if gsd < finest * 0.99:
            target = round(math.sqrt(finest * coarsest), 3)
        elif gsd > coarsest * 1.01:
            target = max(coarsest / 2, gsd / MAX_ENLARGEMENT)
    if target == gsd and max(sides) / min(sides) < SQUARE:
        return raster, ()
    was = f"{gsd:.3g}" if max(sides) / min(sides) < SQUARE else f"{sides[0]:.3g} x {sides[1]:.3g}"
    return raster.resampled(sides[0] / target, sides[1] / target), (
        f"Resampled from {was} to {target:.3g} m per pixel.",
    )
