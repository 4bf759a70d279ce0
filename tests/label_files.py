"""Small images and label files, for the tests of datasets."""

import json

import numpy as np
import rasterio
from affine import Affine
from PIL import Image
from pyproj import Transformer

SHIP = [[10, 20], [50, 22], [49, 32], [9, 30]]
SHIP_ROW = "10 20 50 22 49 32 9 30"
UTM = Affine(0.5, 0, 500000, 0, -0.5, 5000000)


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in values.items())


def picture(path, size=(200, 100), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (90, 120, 60)).save(path, **options)
    return path


def geotiff(path, size=(200, 100), transform=UTM, crs="EPSG:32633"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *size, 3, crs, transform, "uint8", compress="deflate") as file:
        file.write(np.full((3, size[1], size[0]), 90, np.uint8))
    return path


def dota_set(folder, rows=f"{SHIP_ROW} ship 0\n", name="a"):
    picture(folder / "images" / f"{name}.png")
    put(folder / "labelTxt" / f"{name}.txt", rows)
    return folder


def on_map(points, crs="EPSG:4326", transform=UTM):
    """Pixels of a `geotiff` as a closed ring in `crs`."""
    x, y = np.array([*points, points[0]], float).T
    east, north = transform.a * x + transform.c, transform.e * y + transform.f
    return np.transpose(Transformer.from_crs(32633, crs, always_xy=True).transform(east, north)).tolist()


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]


def feature(*rings, **properties):
    geometry = {"type": "Polygon", "coordinates": list(rings)}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def geojson(path, *features, **members):
    return put(path, {"type": "FeatureCollection", "features": list(features), **members})
