"""Clips of painted vehicles on rough ground, under a camera that looks straight down."""

import json
from functools import cache

import cv2
import numpy as np
import shapely

from skysift.geo.camera import metres_per_degree
from skysift.geometry import to_corners
from tests.clips import subrip, write_clip

SIZE, RATE = (320, 192), 10
GSD, ORIGIN = 0.25, np.array([11.5, 48.1])
"""Of the ground, whose top faces north; and the longitude and latitude of its top left."""
HEIGHT = GSD * SIZE[0] * 24 / 34.6
"""At which a 24 mm lens gives that resolution."""


@cache
def ground(width=1000, height=500, seed=0):
    """Too dull for the painted detector or its scout."""
    noise = np.random.default_rng(seed).integers(0, 150, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(noise * np.uint8([1, 1, 0]), (width, height))


def film(path, views, vehicles, size=SIZE, rate=RATE, land=None):
    """A view is the x and y of its middle on the ground, and its yaw. `vehicles` gives a frame's boxes on the
    ground; a sixth number of 1 gives one the class green."""

    def frame(number, x, y, yaw):
        canvas = (ground() if land is None else land).copy()
        for box in vehicles(number):
            corners = to_corners(np.subtract(box[:5], (0.5, 0.5, 1, 1, 0))).round().astype(np.int32)
            cv2.fillConvexPoly(canvas, corners, (195, 230, 255) if any(box[5:]) else (230, 195, 255))
        turn = cv2.getRotationMatrix2D((x - 0.5, y - 0.5), yaw, 1)
        turn[:, 2] += np.divide(size, 2) - (x, y)
        return cv2.warpAffine(canvas, turn, size)

    frames = [frame(number, *map(float, view)) for number, view in enumerate(views)]
    times = [round(1000 * k / rate) for k in range(len(frames))]
    return write_clip(path, frames, times, "ffv1", "bgr0")


def lonlat(points):
    return ORIGIN + np.multiply(points, (GSD, -GSD)) / metres_per_degree(ORIGIN[1])


def write_telemetry(clip, views, more=f"[rel_alt: {HEIGHT:.1f}]"):
    """Without a heading or a tilt, unless `more` has them."""
    cues = [
        f"2024-05-01 10:00:{k / RATE:06.3f} [latitude: {lat:.7f}] [longitude: {lon:.7f}] {more}"
        for k, (lon, lat) in enumerate(lonlat(np.array(views)[:, :2]))
    ]
    clip.with_suffix(".SRT").write_text(subrip(cues, RATE))


def write_shapes(path, **shapes):
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": shapely.geometry.mapping(shape)}
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
