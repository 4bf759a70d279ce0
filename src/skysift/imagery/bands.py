"""How a scene's samples become RGB: chosen once, when it is opened."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import reduce

import numpy as np

from skysift.errors import SkysiftError
from skysift.imagery import glare
from skysift.imagery.decoder import COLOURS, Decoder, Header
from skysift.imagery.formats import BITMAPS, TILE_DATABASES
from skysift.imagery.sampling import PATCH, everything, patches
from skysift.imagery.stretch import Stretch, fit_stretch

FILL_BELOW = -9998
"""Values under this are taken for undeclared nodata when the stretch is fitted."""

_TRUE_ALPHA = (*BITMAPS, *TILE_DATABASES, "PIL")


@dataclass(frozen=True)
class Rendering:
    bands: tuple[int, ...]
    """One or three, counted from 0."""
    alpha: int | None = None
    stretch: Stretch | None = None
    nodata: float | None = None
    """A value that is nodata wherever it stands."""
    nodata_grey: int | None = None
    """The grey level of a nodata value that real ground can have too."""
    notes: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[object, ...]:
        stretch = self.stretch and astuple(self.stretch)
        return self.bands, self.alpha, stretch, self.nodata, self.nodata_grey

    @property
    def decoded(self) -> tuple[int, ...]:
        return self.bands if self.alpha is None else (*self.bands, self.alpha)


def choose_rendering(decoder: Decoder, asked: Sequence[int] | None) -> Rendering:
    header = decoder.header
    bands, notes = choose_bands(header, asked)
    alpha = next((k for k, role in enumerate(header.roles) if role == "alpha" and k not in bands), None)
    if alpha is not None and header.format not in _TRUE_ALPHA and _holds_imagery(decoder, alpha):
        notes.append(f"Band {alpha + 1} is marked as alpha but holds imagery, so it hides nothing.")
        alpha = None
    stretch = None
    if header.dtype != np.uint8 and header.palette is None:
        stretch = _fitted(decoder, Rendering(bands, alpha))
        notes.append(str(stretch))
    elif header.bits and header.palette is None:
        stretch = Stretch(0, 2**header.bits - 1)
    nodata, grey = header.nodata, None
    if nodata is not None and header.palette is None and 0 <= nodata <= (stretch.white if stretch else 255):
        grey = int(stretch(np.array([nodata]))[0]) if stretch else int(nodata)
        nodata = None
    return Rendering(bands, alpha, stretch, nodata, grey, tuple(notes))


def validity(samples: np.ndarray, rendering: Rendering, nodata: float | None) -> np.ndarray | None:
    """(H, W) of where the decoded `samples` are opaque and some band has data; None if that is certain."""
    valid = None
    if nodata is not None or samples.dtype.kind == "f":
        valid = np.zeros(samples.shape[:2], bool)
        for k in range(len(rendering.bands)):
            valid |= _is_data(samples[..., k], nodata)
    if rendering.alpha is not None:
        valid = both(valid, samples[..., -1] > 0)
    return valid


def both(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
    return b if a is None else a if b is None else a & b


def _is_data(values: np.ndarray, nodata: float | None) -> np.ndarray:
    if values.dtype.kind != "f":
        return np.ones(values.shape, bool) if nodata is None else values != nodata
    with np.errstate(over="ignore"):
        return np.isfinite(values) & (values != values.dtype.type(np.nan if nodata is None else nodata))


def choose_bands(header: Header, asked: Sequence[int] | None) -> tuple[tuple[int, ...], list[str]]:
    """The bands to show, counted from 0, and notes on any guess."""
    if header.dtype.kind not in "buif":
        raise SkysiftError(f"{header.label} holds {header.dtype} values, which are not pixels")
    roles = header.roles
    if asked is not None:
        if len(asked) not in (1, 3):
            raise SkysiftError(f"give one band, or three as red, green and blue, not {len(asked)}")
        for band in asked:
            if not 1 <= band <= len(roles):
                raise SkysiftError(f"{header.label} has no band {band}: its bands are 1 to {len(roles)}")
        return tuple(int(band) - 1 for band in asked), []
    if set(COLOURS) <= set(roles):
        return tuple(roles.index(colour) for colour in COLOURS), []
    if {"red", "green"} <= set(roles):
        red, green = roles.index("red"), roles.index("green")
        return (red, green, green), [f"It has no blue band, so green (band {green + 1}) stands in for blue."]
    data = [k for k, role in enumerate(roles) if role != "alpha"] or [0]
    if len(data) == 1 or header.palette is not None:
        return (data[0],), []
    if len(data) == 2:
        return (data[0],), [f"Read band {data[0] + 1} of {len(roles)} as grey; --bands picks another."]
    numbers = ",".join(str(k + 1) for k in data[:3])
    guess = f"Guessed bands {numbers} of {len(roles)} for red, green and blue; --bands picks others."
    return tuple(data[:3]), [guess]


def _holds_imagery(decoder: Decoder, band: int) -> bool:
    """GDAL marks the fourth band of an 8-bit TIFF as alpha by default, even where it is near infrared.

    True alpha is fully opaque on most of what it shows. Zeros tell nothing: infrared has them on water.
    """
    for search in patches(decoder, [band], 3), patches(decoder, [band], 10), everything(decoder, [band]):
        values = np.empty(0, decoder.header.dtype)
        for samples, _ in search:
            if len(values := np.concatenate([values, samples[samples > 0]])) > 9 * PATCH**2:
                break
        if len(values) >= PATCH**2:
            break
    if not len(values):
        return False
    top = values.max()
    full = top == 1 or top >= min(2 ** (decoder.header.bits or 8) - 1, 255)
    return bool(not full or np.count_nonzero(values == top) < len(values) / 2)


def _fitted(decoder: Decoder, rendering: Rendering) -> Stretch:
    """Fitted to patches across the scene. It is searched more closely if those miss its ground."""
    header, bands = decoder.header, rendering.decoded
    seen = [_look(header, rendering, *patch) for patch in patches(decoder, bands, 10)]
    if max(header.width, header.height) > 10 * PATCH:
        if (total := sum(len(values) for values, _ in seen)) < PATCH**2:
            for piece in everything(decoder, bands):
                values, cells = _look(header, rendering, *piece)
                seen.append((values[::17], cells))
                if (total := total + len(values) // 17) > 2**20:
                    break
        elif glare.is_featureless(np.concatenate([cells for _, cells in seen])):
            closer = (_look(header, rendering, *patch) for patch in patches(decoder, bands, 30))
            seen += [(values, cells) for values, cells in closer if not glare.is_featureless(cells)]
    values, cells = map(np.concatenate, zip(*seen, strict=True))
    return fit_stretch(values, glare.ground_span(cells))


def _look(
    header: Header, rendering: Rendering, samples: np.ndarray, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """A patch's valid values, flat, and the measures of its cells."""
    count = len(rendering.bands)
    planes = [samples[..., k] for k in range(count)]
    valid = reduce(np.logical_or, (plane != 0 for plane in planes))
    if (declared := both(validity(samples, rendering, header.nodata), mask)) is not None:
        valid &= declared
    values = samples[..., :count].reshape(-1, count).compress(valid.ravel(), 0).ravel()
    if not len(values):
        return values, glare.measure(np.empty((0, 0)))
    with np.errstate(all="ignore"):
        cells = glare.measure(np.where(valid, reduce(np.maximum, planes).astype(np.float32), np.nan))
    return values[_is_data(values, header.nodata) & (values > np.float64(FILL_BELOW))], cells
