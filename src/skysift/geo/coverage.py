"""How much of each polygon of an area of interest the images of a run show."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import shapely

from skysift.geo import georef
from skysift.geo.aoi import AreaOfInterest
from skysift.geo.footprint import footprint
from skysift.geo.layers import Layer, in_pixels
from skysift.geo.scene import Scene


class Coverage:
    def __init__(self, aoi: AreaOfInterest) -> None:
        self._aoi = aoi
        self._ground: dict[str, list[shapely.Geometry]] = {}
        """By image, what it shows in the coordinates of each of the area's layers."""

    def add(self, scene: Scene, data: np.ndarray | None) -> None:
        """`data` is a grid of cells over the scene, false where it has none."""
        holes = shapely.Polygon() if data is None else _outline(~data, scene)
        self._ground[scene.name] = [_ground(scene, holes, layer) for layer in self._aoi.layers]

    def shares(self, images: Collection[str]) -> dict[str, float]:
        """By polygon's name, from 0 to 1, for these images."""
        grounds = [self._ground[name] for name in images if name in self._ground]
        seen, whole, names = Counter[str](), Counter[str](), iter(self._aoi.names)
        for k, layer in enumerate(self._aoi.layers):
            tree = shapely.STRtree([ground[k] for ground in grounds])
            for shape, name in zip(layer.shapes, names, strict=False):
                near = tree.geometries[tree.query(shape, "intersects")]
                whole[name] += shape.area
                seen[name] += shapely.union_all(shapely.intersection(near, shape)).area if len(near) else 0
        return {name: round(seen[name] / area, 4) if area else 0 for name, area in whole.items()}


def _ground(scene: Scene, holes: shapely.Geometry, layer: Layer) -> shapely.Geometry:
    if scene.placement is None:
        shown = shapely.box(0, 0, scene.width, scene.height).difference(holes)
        upward = not np.array_equal(
            *map(shapely.get_coordinates, (layer.shapes, in_pixels(layer.shapes, None, scene)))
        )
        return shapely.transform(shown, lambda points: points * (1, -1 if upward else 1))
    outline = footprint(scene, layer.crs)
    if holes.is_empty or not scene.transform:
        return outline
    crs = layer.crs if layer.crs and georef.on_earth(scene) else scene.crs

    def placed(points: np.ndarray) -> np.ndarray:
        return georef.reproject(georef.to_map(scene, points), scene.crs, crs)

    holes = shapely.transform(shapely.segmentize(holes, max(scene.width, scene.height) / 32), placed)
    return outline.difference(shapely.make_valid(holes, method="structure", keep_collapsed=False))


def _outline(cells: np.ndarray, scene: Scene) -> shapely.Geometry:
    """The true cells, in pixels. Those on the rim reach past the scene's edge, to leave no sliver."""
    cells = np.pad(cells, 1, mode="edge")
    rows, edges = np.nonzero(np.diff(np.pad(cells, ((0, 0), (1, 1)))))
    runs = shapely.box(edges[::2] - 1, rows[::2] - 1, edges[1::2] - 1, rows[::2])
    size = np.array([scene.width, scene.height]) / (np.array(cells.shape[::-1]) - 2)
    return shapely.transform(shapely.union_all(runs), lambda points: points * size)
