"""Where pictures lie on the map of the report and of the review app (web/sheet.js).

Placed pictures within reach of each other share a site: one flat map. Each picture goes onto its site by one
perspective transform, which is exact for a camera over flat ground and for an image in the site's own CRS.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely

from skysift.geo import georef
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene

REACH = 1_000_000
"""Metres from a site's first picture. Further out, a flat map would bend the ground too much."""

_EXACT = 0.05
"""Pixels by which an affine transform may miss."""
_SAME_VIEW = 0.05
"""Photos whose middles are this share of their size apart show the same view."""
_FIT_STEPS, _HORIZON_STEPS = 8, 64


@dataclass(frozen=True)
class SiteMap:
    plane: Scene
    """An image without pixels whose grid is the map's: square cells, about as large as the pictures' own."""
    name: str
    members: list[int]


@dataclass(frozen=True)
class Layout:
    sites: list[SiteMap]
    places: list[dict[str, Any] | None]
    """For each scene that has a place, the `map` field that web/sheet.js describes."""
    outlines: list[np.ndarray | None]
    """(K, 2) pixels around the part of each scene that has a place."""


def lay_out(scenes: Sequence[Scene], hidden: Sequence[bool] | None = None) -> Layout:
    """`hidden` scenes get a place, but their imagery is no part of the mosaic."""
    outlines = [_outline(scene) for scene in scenes]
    middles = {k: outline.mean(0) for k, outline in enumerate(outlines) if outline is not None}
    places: list[dict[str, Any] | None] = [None] * len(scenes)
    sites = [_site(scenes, middles, members) for members in _groups(scenes, middles)]
    for number, site in enumerate(sites):
        matrices = {k: _fit(scenes[k], outlines[k], site.plane) for k in site.members}
        centres = np.array([_apply(matrices[k], middles[k]) for k in site.members])
        upward = centres[:, None] + np.array([[-1, 1], [-1, -1], [1, -1], [1, 1]]) / 2
        metres, _, azimuths = georef.measure(site.plane, upward, headed=True)
        photos = [k for k in site.members if not (scenes[k].transform or (hidden and hidden[k]))]
        cores = _cores({k: _apply(matrices[k], np.vstack([middles[k], outlines[k]])) for k in photos})
        for k, size, azimuth in zip(site.members, metres, azimuths, strict=True):
            place = {
                "site": number,
                "matrix": [float(f"{value:.11g}") for value in matrices[k].flat],
                "metres": float(f"{size:.5g}"),
                "north": round(-azimuth % 360, 1),
            }
            if not np.array_equal(outlines[k], corners(scenes[k])):
                place["outline"] = np.round(outlines[k], 1).tolist()
            places[k] = place | ({"core": cores[k].round(1).tolist()} if k in cores else {})
    return Layout(sites, places, outlines)


def corners(scene: Scene) -> np.ndarray:
    return np.array([(0, 0), (scene.width, 0), (scene.width, scene.height), (0, scene.height)], float)


def _grid(low: np.ndarray, high: np.ndarray, steps: int) -> np.ndarray:
    return np.stack(np.meshgrid(*np.linspace(low, high, steps + 1).T), -1).reshape(-1, 2)


def _outline(scene: Scene) -> Any:
    """All of the picture, or the part of it below the horizon; None if no part has a place."""
    if scene.placement is None:
        return None
    whole = corners(scene)
    if np.isfinite(georef.to_map(scene, whole)).all():
        return whole
    grid = _grid(whole[0], whole[2], _HORIZON_STEPS)
    ground = grid[np.isfinite(georef.to_map(scene, grid)).all(1)].astype(np.float32)
    hull = cv2.convexHull(ground)[:, 0].astype(float) if len(ground) else ground
    return hull if len(hull) >= 3 else None


def _lonlat(scenes: Sequence[Scene], middles: dict[int, np.ndarray], k: int) -> np.ndarray:
    return georef.to_lonlat(scenes[k], middles[k][None])[0]


def _direction(lonlat: np.ndarray) -> np.ndarray:
    lon, lat = np.radians(lonlat).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def _groups(scenes: Sequence[Scene], middles: dict[int, np.ndarray]) -> list[list[int]]:
    """Pictures on a local grid share a site only with others on that grid."""
    groups: dict[int | str | None, list[int]] = defaultdict(list)
    firsts = np.empty((0, 3))
    for k in middles:
        if not georef.on_earth(scenes[k]):
            groups[scenes[k].crs].append(k)
            continue
        direction = _direction(_lonlat(scenes, middles, k))
        distances = np.linalg.norm(firsts - direction, axis=1) * georef.RADIUS
        if distances.min(initial=np.inf) <= REACH:
            groups[int(distances.argmin())].append(k)
        else:
            groups[len(firsts)].append(k)
            firsts = np.vstack([firsts, direction])
    return list(groups.values())


def _site(scenes: Sequence[Scene], middles: dict[int, np.ndarray], members: list[int]) -> SiteMap:
    """Images of one CRS keep it, so that they abut exactly. Others get a conformal map of their own."""
    first, name = scenes[members[0]], "Local grid"
    crs, origin = str(first.crs), georef.to_map(first, middles[members[0]])
    if georef.on_earth(first):
        lonlat = np.array([_lonlat(scenes, middles, k) for k in members])
        x, y, z = _direction(lonlat).sum(0)
        lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        name = f"{abs(lat):.2f}° {'NS'[int(lat < 0)]}, {abs(lon):.2f}° {'EW'[int(lon < 0)]}"
        alike = all(scenes[k].transform and scenes[k].crs == crs for k in members)
        if not alike or (georef.full_turn(crs) and np.ptp(lonlat[:, 1]) > 1):
            crs, origin = f"+proj=stere +lat_0={lat:.6f} +lon_0={lon:.6f} +datum=WGS84", np.zeros(2)

    def plane(across: float, down: float) -> Scene:
        return Scene(name, 0, 0, placement=AffinePlacement(crs, (across, 0, origin[0], 0, -down, origin[1])))

    some = members[:: -(-len(members) // 32)]
    cell = np.median([georef.pixel_sizes(scenes[k], middles[k][None]).min() for k in some])
    probe = georef.full_turn(crs) * 1e-7 or 1
    steps = probe * cell / georef.pixel_sizes(plane(probe, probe), np.zeros((1, 2)))[0]
    return SiteMap(plane(*steps.tolist()), name, members)


def _fit(scene: Scene, outline: Any, plane: Scene) -> np.ndarray:
    """The (3, 3) transform from the scene's pixels to the plane's."""
    pixels = np.vstack([outline, _grid(outline.min(0), outline.max(0), _FIT_STEPS)])
    mapped = georef.to_pixels(plane, georef.to_map(scene, pixels), scene.crs)
    known = np.isfinite(mapped).all(1)
    pixels, mapped = pixels[known], mapped[known]
    ones = np.column_stack([pixels, np.ones(len(pixels))])
    affine = np.linalg.lstsq(ones, mapped)[0]
    if abs(ones @ affine - mapped).max() <= _EXACT:
        return np.vstack([affine.T.round(10), (0, 0, 1)])
    middle = mapped.mean(0)  # OpenCV fits in float32, which is too coarse far from the origin.
    matrix = cv2.findHomography(pixels, mapped - middle)[0]
    matrix = np.array([(1, 0, middle[0]), (0, 1, middle[1]), (0, 0, 1)]) @ matrix
    return matrix / (matrix[2] @ ones.mean(0))


def _apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def _cores(photos: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The ground that is nearer to each photo's middle than to any other's, where that photo lies on top.

    A photo is given as its middle and then its outline, on the plane.
    """
    distinct: list[int] = []
    middles = np.empty((0, 2))
    for k, points in photos.items():
        apart = np.linalg.norm(middles - points[0], axis=1).min(initial=np.inf)
        if apart > _SAME_VIEW * np.ptp(points, axis=0).min():
            distinct.append(k)
            middles = np.vstack([middles, points[0]])
    if len(distinct) < 2:
        return {}
    ground = [shapely.MultiPoint(photos[k]).convex_hull for k in distinct]
    around = shapely.box(*shapely.total_bounds(ground))
    cells = shapely.voronoi_polygons(shapely.MultiPoint(middles), extend_to=around, ordered=True)
    cores = shapely.intersection(shapely.get_parts(cells), ground)
    return {k: shapely.get_coordinates(core)[:-1] for k, core in zip(distinct, cores, strict=True)}
