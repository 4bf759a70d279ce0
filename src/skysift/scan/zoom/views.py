"""Choosing the zooms at which a scene is scanned, from its resolution and the classes sought.

The main view shows the smallest class no larger than it needs, and no smaller than the detector can glimpse.
Classes that are too small there get an enlarged view, and those that may be too large get a reduced one. An
oblique photo is cut into bands of about one resolution, each with its own views.
"""

import math
import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.resolution import Resolution
from skysift.imagery import Raster
from skysift.runtime.bundle import ClassSize, Manifest, ZoomRecord
from skysift.scan.passes import Role
from skysift.scan.resolution import MAX_ENLARGEMENT, MAX_WHOLE, SQUARE, Sizing, choose_sizing, coarse_zoom

VISIBLE = 7
"""An object of fewer pixels than this is seldom found, however far it is enlarged."""
WORTHWHILE = 1.15
"""A zoom that is nearer than this factor to another is not worth its own view."""
CLEARLY = 1.35
"""The same, for reducing by a resolution that is only estimated."""
SHARED = 1.6
"""Classes whose enlargements lie within this factor share a view."""
REDUCTION = 4
"""The reduced view is this many times smaller than the main one."""
OVERSIZED = 0.9
"""It takes over from this share of the length of the largest objects that the detector finds well."""
BAND = 1.6
"""The resolution varies by this factor at most within a band of an oblique photo."""
DEPTH, FARTHEST = 2.5, 100
"""In multiples of the distance to a photo's nearest ground: how far it is always scanned, and how far at
most. In between, the scan ends where the smallest class would need enlarging: such ground is seen from the
side, and mostly hidden."""


class ViewSpec(NamedTuple):
    """A scene at one zoom. With the scene and the scanner, it decides the result of every task."""

    fx: float
    fy: float
    labels: tuple[int, ...]
    """The classes sought in it."""
    role: Role = "main"
    whole: bool = False
    """Whether the model sees it as one window."""
    ruler: Resolution | None = None
    """The scene's resolution in the unit of the model's class sizes, where those apply."""
    band: tuple[float, float] | None = None
    """In an oblique photo, it covers the ground that has from so many to so many pixels per unit."""
    oversized: float | None = None
    """Where there is a reduced view, it adds the objects that are this many pixels long in the main one."""
    undersized: tuple[int, ...] = ()
    """In a main view, the classes that enlarged views follow for."""
    record: int | None = None
    """A checksum of those sizes, so that a journal can tell when they have changed."""
    number: int | None = None
    """For the only view of a scale, that scale's number, by which a journal knows it."""


class Plan(NamedTuple):
    scales: list[list[ViewSpec]]
    """For each of the user's scales, its views. Each main view is followed by those that it guides."""
    notes: tuple[str, ...]


def plan_views(
    raster: Raster,
    resolution: Resolution,
    manifest: Manifest,
    labels: Sequence[int],
    scales: Sequence[float],
    model_gsd: float | None = None,
) -> Plan:
    record = manifest.zoom
    ruler = _in_units(resolution, record, model_gsd) if record else None
    notes = _unheeded(resolution, manifest, model_gsd)
    if record is None or ruler is None or manifest.resize is not None:
        sizing = choose_sizing(raster, manifest, model_gsd)
        views = [[_only_view(sizing, labels, scale, k)] for k, scale in enumerate(scales)]
        return Plan(views, (*sizing.notes, *notes))

    assert ruler.gsd is not None
    sizes = {k: record.classes.get(manifest.classes[k]) for k in labels}
    known = manifest.gsd if record.unit == "metres" else None
    stretch = math.sqrt(ruler.aspect) if max(ruler.aspect, 1 / ruler.aspect) >= SQUARE else 1
    bands = _bands(raster, ruler, known, sizes.values()) if ruler.slope else [(ruler.gsd, None)]
    crc, specs, estimated = zlib.crc32(record.model_dump_json().encode()), [], ruler.source == "pixels"
    for gsd, band in bands:
        zooms = _zooms(gsd, sizes, record.largest, _least_zoom(raster, gsd, known, ruler), estimated)
        oversized = OVERSIZED * record.largest if zooms[-1][1] == "reduced" else None
        enlarged = tuple(k for _, role, sought in zooms if role == "enlarged" for k in sought)
        for zoom, role, sought in zooms:
            spec = ViewSpec(zoom * stretch, zoom / stretch, sought, role, False, ruler, band, oversized)
            specs.append(spec._replace(undersized=enlarged if role == "main" else (), record=crc))
    views = [[spec._replace(fx=spec.fx * scale, fy=spec.fy * scale) for spec in specs] for scale in scales]

    least = VISIBLE * bands[0][0]
    if unseen := [manifest.classes[k] for k, size in sizes.items() if size and size.lengths[1] < least]:
        notes += (f"Too small to count at this resolution: {', '.join(unseen)}.",)
    span = max(raster.width, raster.height) * ruler.gsd
    if all(size and span < size.lengths[0] for size in sizes.values()):
        notes += ("The whole image is shorter than the objects sought: check that its resolution is right.",)
    if (last := bands[-1][1]) and ruler.pixels_per_metre(_corners(raster)).min() * 1.01 < last[0]:
        notes += ("The sky, and ground too far away to see objects on, were left out.",)
    return Plan(views, notes)


def _only_view(sizing: Sizing, labels: Sequence[int], scale: float, number: int) -> ViewSpec:
    whole = sizing.fitted and scale <= MAX_WHOLE
    return ViewSpec(sizing.fx * scale, sizing.fy * scale, tuple(labels), whole=whole, number=number)


def _unheeded(resolution: Resolution, manifest: Manifest, model_gsd: float | None) -> tuple[str, ...]:
    """A note, if only one of the scene and the model has a resolution, so that it cannot set the zoom."""
    if manifest.resize:
        note = "--gsd does not change the zoom of a model that was trained on whole images."
        return (note,) if resolution.source == "given" else ()
    working, record = manifest.working_scale, manifest.zoom
    zoomed = model_gsd or (record and record.unit == "metres")
    if resolution.gsd is None and zoomed and not working:
        return ("The resolution is unknown, so it was scanned at its own size; --gsd would state it.",)
    if resolution.source in ("given", "camera") and not (zoomed or manifest.gsd or (working and working.gsd)):
        what = "--gsd" if resolution.source == "given" else "The photo's resolution"
        return (f"{what} does not set the zoom, as the model records none; state that with --model-gsd.",)
    return ()


def _in_units(resolution: Resolution, record: ZoomRecord, model_gsd: float | None) -> Resolution | None:
    """`resolution` with the record's unit in place of the metre, if the two can be related."""
    if record.unit == "metres":
        return resolution if resolution.gsd else None
    if model_gsd and resolution.gsd:
        slope = resolution.slope and tuple(term * model_gsd for term in resolution.slope)
        return resolution._replace(gsd=resolution.gsd / model_gsd, slope=slope)  # type: ignore[arg-type]
    return Resolution("pixels", resolution.relative, resolution.aspect) if resolution.relative else None


def _least_zoom(raster: Raster, gsd: float, known: tuple[float, float] | None, ruler: Resolution) -> float:
    """A scene that is coarser than any that the model knows is enlarged whole, or its scout is blind."""
    if known is None or gsd <= known[1] * 1.01 or ruler.source == "pixels":
        return 0
    return coarse_zoom(raster.scene.name, gsd, known)


def _zooms(
    gsd: float, sizes: dict[int, ClassSize | None], largest: float, least: float, estimated: bool
) -> list[tuple[float, Role, tuple[int, ...]]]:
    """The zooms for ground of one resolution, each with its role and classes.

    A resolution that is only `estimated` enlarges the smallest class alone, and reduces only a picture that
    is clearly too fine. An error then costs little.
    """
    measured = {k: size for k, size in sizes.items() if size}
    usual, fair, best = (
        {k: getattr(size, mark) * gsd / size.lengths[1] for k, size in measured.items()}
        for mark in ("usual", "fair", "best")
    )
    by_size, main = sorted(measured, key=lambda k: measured[k].lengths[1]), 1.0
    if by_size:
        main = max(best[by_size[0]], usual[by_size[0]], *fair.values())
    main = main if main * (CLEARLY if estimated else WORTHWHILE) < 1 else 1
    if not estimated and (visible := [k for k in by_size if measured[k].lengths[1] / gsd >= VISIBLE]):
        size = measured[visible[0]]
        glimpsed = min((size.faint or size.fair / 2) * gsd / size.lengths[1], MAX_ENLARGEMENT)
        main = glimpsed if glimpsed > WORTHWHILE else main
    main = _rounded(max(main, least))
    zooms: list[tuple[float, Role, tuple[int, ...]]] = [(main, "main", tuple(sizes))]

    wanted = {
        k: min(best[k], MAX_ENLARGEMENT)
        for k in sorted(by_size[:1] if estimated else by_size)
        if fair[k] > main * 1.01 and measured[k].lengths[2] / gsd >= VISIBLE
    }
    while wanted and (zoom := max(wanted.values())) > main * WORTHWHILE:
        zooms.append((_rounded(zoom), "enlarged", tuple(k for k in wanted if wanted[k] * SHARED >= zoom)))
        wanted = {k: own for k, own in wanted.items() if k not in zooms[-1][2]}

    if large := tuple(k for k, size in measured.items() if _longest(size) * main / gsd > largest):
        zooms.append((main / REDUCTION, "reduced", large))
    return zooms


def _longest(size: ClassSize) -> float:
    """A length that few of the class exceed. Labels that overflowed their images understate it."""
    return size.lengths[2] * (1 if size.limits[1] else REDUCTION)


def _bands(
    raster: Raster, ruler: Resolution, known: tuple[float, float] | None, sizes: Iterable[ClassSize | None]
) -> list[tuple[float, tuple[float, float] | None]]:
    """Each band's resolution and its range of pixels per unit, nearest first."""
    corners = ruler.pixels_per_metre(_corners(raster))
    near = float(corners.max())
    needed = max((max(size.fair, size.usual) / size.lengths[1] for size in sizes if size), default=0)
    far = max(corners.min(), min(needed, near / DEPTH), 1 / known[1] if known else 0, near / FARTHEST)
    if far >= near:
        raise SkysiftError(
            f"{raster.scene.name}: by its camera's tags, even the nearest ground is too far away for the "
            f"model, at {1 / near:.3g} m per pixel; if that is wrong, give --gsd"
        )
    edges = np.geomspace(near, far, math.ceil(math.log(near / far, BAND)) + 1).tolist()
    return [(1 / math.sqrt(high * low), (low, high)) for high, low in pairwise(edges)]


def _corners(raster: Raster) -> np.ndarray:
    return np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (raster.width, raster.height)


def _rounded(zoom: float) -> float:
    """To three digits, so that the photos of a flight are not told apart by their last bits."""
    return float(f"{zoom:.3g}")
