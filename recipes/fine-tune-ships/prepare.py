"""Write about 200 ships of hrsc2016/train as an analyst would have them: GeoJSON drawn over GeoTIFFs.

Usage: python recipes/fine-tune-ships/prepare.py HRSC2016 FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

from skysift.datasets.loading import read_dataset
from skysift.demo.scene import write_scene
from skysift.geo import georef
from skysift.imagery import open_raster, read_scene

SHIPS = 200
GSD = 0.8
"""A stand-in: the images state no resolution, and no place."""


def main(source: Path, folder: Path) -> None:
    images, ships = read_dataset(source, "train").images, 0
    for k in np.random.default_rng(0).permutation(len(images)):
        image, path = images[k], folder / f"{images[k].name}.tif"
        if not 0 < len(image.names) <= SHIPS - ships:
            continue
        ships += len(image.names)
        with open_raster(image.image) as raster:
            write_scene(raster.read(0, 0, raster.width, raster.height).rgb, path, GSD)
        rings = georef.to_lonlat(read_scene(path), image.corners[:, [0, 1, 2, 3, 0]]).tolist()
        shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
        features = [
            {"type": "Feature", "properties": {"class": "ship"}, "geometry": shape} for shape in shapes
        ]
        path.with_suffix(".geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": features})
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
