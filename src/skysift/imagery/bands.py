"""How a scene's samples become RGB: chosen once, when it is opened."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import reduce

import numpy as np

from skysift.errors import SkysiftError
from skysift.imagery.decoder import COLOURS, Decoder, Header
from skysift.imagery.pixels import pieces
from skysift.imagery.stretch import Stretch, fit_stretch

PATCH = 96
FILL_BELOW = -9998
"""Values under this are taken for undeclared nodata when the stretch is fitted."""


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
    if header.dtype.kind not in "buif":
        raise SkysiftError(f"{header.label} holds {header.dtype} values, which are not pixels")
    bands, notes = _bands(header, asked)
    alpha = next((k for k, role in enumerate(header.roles) if role == "alpha" and k not in bands), None)
    if alpha is not None and header.format not in ("PNG", "WEBP", "BMP") and _holds_imagery(decoder, alpha):
        notes.append(f"Band {alpha + 1} is marked as alpha but holds imagery, so it hides nothing.")
        alpha = None
    stretch = None
    if header.dtype != np.uint8 and header.palette is None:
        stretch = fit_stretch(_valid_sample(decoder, Rendering(bands, alpha)))
        notes.append(str(stretch))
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


def _bands(header: Header, asked: Sequence[int] | None) -> tuple[tuple[int, ...], list[str]]:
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
    data = [k for k, role in enumerate(roles) if role != "alpha"] or [0]
    if len(data) == 1 or header.palette is not None:
        return (data[0],), []
    if len(data) == 2:
        return (data[0],), [f"Read band {data[0] + 1} of {len(roles)} as grey; --bands picks another."]
    numbers = ",".join(str(k + 1) for k in data[:3])
    guess = f"Guessed bands {numbers} of {len(roles)} for red, green and blue; --bands picks others."
    return tuple(data[:3]), [guess]


def _holds_imagery(decoder: Decoder, band: int) -> bool:
    """GDAL marks the fourth band of an 8-bit TIFF as alpha by default, even where it is near infrared."""
    values = np.concatenate([patch.ravel() for patch, _ in _patches(decoder, [band], 3)])
    levels, counts = np.unique(values[values > 0], return_counts=True)
    return len(levels) >= 16 and counts[-1] < counts.sum() / 2


def _valid_sample(decoder: Decoder, rendering: Rendering) -> np.ndarray:
    """Values from patches across the scene; where those miss its imagery, from all of it."""
    header = decoder.header

    def usable(samples: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        valid = both(validity(samples, rendering, header.nodata), mask)
        values = samples[..., : len(rendering.bands)]
        values = values.reshape(-1, len(rendering.bands)) if valid is None else values[valid]
        values = values.compress(reduce(np.logical_or, (values != 0).T), 0).ravel()
        return values[_is_data(values, header.nodata) & (values > np.float64(FILL_BELOW))]

    found = [usable(*patch) for patch in _patches(decoder, rendering.decoded, 10)]
    width = header.width if header.striped else 1024
    total = sum(map(len, found))
    if total < PATCH**2 and max(header.width, header.height) > 10 * PATCH:
        for window in pieces(0, 0, header.width, header.height, width, max(2**20 // width, 1)):
            mask = decoder.mask(window) if header.masked else None
            found.append(usable(decoder.decode(window, rendering.decoded), mask)[::17])
            if (total := total + len(found[-1])) > 2**20:
                break
    return np.concatenate(found)


def _patches(
    decoder: Decoder, bands: Sequence[int], count: int
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Samples and masks of a grid of patches, placed by the scene's size alone so that layout has no say."""
    header = decoder.header
    columns = _spans(header.width, count)
    for y0, y1 in _spans(header.height, count):
        row = decoder.decode((0, y0, header.width, y1), bands) if header.striped else None
        for x0, x1 in columns:
            window = x0, y0, x1, y1
            samples = decoder.decode(window, bands) if row is None else row[:, x0:x1]
            yield samples, decoder.mask(window) if header.masked else None


def _spans(length: int, count: int) -> list[tuple[int, int]]:
    if length <= count * PATCH:
        return [(0, length)]
    starts = (int((k + 0.5) * length / count - PATCH / 2) for k in range(count))
    return [(start, start + PATCH) for start in starts]
