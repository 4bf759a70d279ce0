"""A stand-in model with a record of sizes: red objects are 4 m long, and green ones 40 m."""

import numpy as np

from skysift.imagery import open_raster
from skysift.runtime.bundle import ClassSize, ZoomRecord
from skysift.runtime.model import Model
from skysift.scan.pipeline import Scanner
from tests.scan.paint import PaintEngine, paint_model


class Myopic(PaintEngine):
    """Misses objects under 11 px long, and doubts those under 20 or over 200."""

    def head(self, maps, min_score):
        columns = super().head(maps, min_score)
        lengths = columns[0][:, 2:4].max(1)
        columns[1][(lengths < 20) | (lengths > 200)] = 0.13
        return [column[lengths >= 11] for column in columns]


def size(length, pixels, **fields):
    spread = np.array([0.9, 1, 1.1])
    return ClassSize(
        lengths=tuple(length * spread),
        widths=tuple(length / 2 * spread),
        aspects=tuple(2 * spread),
        usual=pixels,
        fair=0.8 * pixels,
        best=pixels,
        faint=0.4 * pixels,
        **{"limits": (length / 2.5, length * 2.5), "pixel_limits": (5, None)} | fields,
    )


def sized_model(engine=None, unit="metres", gsd=(0.05, 1), **classes):
    record = ZoomRecord(unit=unit, largest=200, classes={"red": size(4, 32), "green": size(40, 64)} | classes)
    manifest = paint_model().manifest.model_copy(update={"zoom": record, "gsd": gsd})
    return Model(manifest, engine or Myopic())


def boxes_at(places, length, gsd):
    """Boxes of `length` metres, at `places` in metres."""
    return np.array([(x / gsd, y / gsd, length / gsd, length / 2 / gsd, 0.3) for x, y in places])


def scan(image, gsd=None, model=None, **settings):
    with open_raster(image, gsd=gsd) as raster:
        return Scanner(model or sized_model(), **settings).scan(raster)
