"""Drone clips with known tracks, flown over real imagery.

The ground is a mosaic of DOTA tiles, whose labelled vehicles are the parked ones. Two roads are drawn across
it, and vehicles cut from other tiles drive along them, slow down, and pass under trees. The camera shakes,
blurs and changes its exposure. Its telemetry has a consumer drone's errors, and no heading or gimbal pitch.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import shapely

from skysift.datasets.labels import LabelledImage
from skysift.datasets.loading import read_dataset
from skysift.files import staging
from skysift.geo.camera import Camera, metres_per_degree
from skysift.geometry import from_corners, to_corners
from skysift.imagery import open_raster

VEHICLES = ("small-vehicle", "large-vehicle")
TILE, COLUMNS, ROWS = 512, 6, 5
GSD = 0.125
SIZE = (960, 540)
FOCAL = 24 / 43.27 * np.hypot(*SIZE)
ORIGIN = np.array([11.5, 48.1])
"""The longitude and latitude of the mosaic's top left."""
LANE = 28
ROADS = (
    [(0, 1024), (1536, 1024), (1536, 512), (3072, 512)],
    [(0, 1536), (2048, 1536), (2048, 1024), (3072, 1024)],
)


class Route(NamedTuple):
    rate: int
    stops: list[tuple[float, float, float, float, float, float]]
    """Seconds; x and y of the ground in the middle of the view; height, yaw and pitch."""


ROUTES = {
    "return": Route(  # Along a road, about turn, and back.
        15,
        [
            (0, 750, 1250, 76, 90, -90),
            (9, 1900, 1250, 76, 90, -90),
            (13, 1950, 1200, 80, 270, -90),
            (22, 750, 1200, 80, 270, -90),
        ],
    ),
    "circuit": Route(  # Around a block without retracing its steps, and over the start again.
        5,
        [
            (0, 700, 700, 76, 0, -90),
            (14, 2300, 700, 76, 10, -90),
            (24, 2300, 1850, 70, 100, -90),
            (38, 800, 1850, 76, 180, -90),
            (48, 750, 750, 82, 200, -90),
            (54, 1400, 700, 82, 200, -90),
        ],
    ),
    "oblique": Route(  # Tilts up, flies forwards, hovers and backs away.
        10,
        [
            (0, 700, 1300, 70, 80, -85),
            (3, 850, 1300, 62, 80, -60),
            (12, 1900, 1250, 62, 100, -60),
            (17, 1900, 1250, 62, 100, -60),
            (27, 800, 1250, 62, 90, -60),
        ],
    ),
}


@dataclass(frozen=True)
class Truth:
    """One row for each vehicle in each frame that shows any of it."""

    frame: np.ndarray
    id: np.ndarray
    boxes: np.ndarray
    clear: np.ndarray
    """False where the frame, a tile's edge, a road or a tree hides part of it."""
    speed: np.ndarray
    lonlat: np.ndarray


class _Lane(NamedTuple):
    seconds: np.ndarray
    states: np.ndarray
    """(K, 4) x, y, heading and speed, at those seconds after a vehicle sets off."""


def build_flight(name: str, data: Path, split: str, folder: Path, seed: int) -> tuple[Path, Truth]:
    """The clip, with its .SRT beside it, made under `folder` unless it is there already."""
    path = folder / f"{name}-{split}-{seed}.mp4"
    if not path.exists():
        with staging(folder) as scratch:
            rng = np.random.default_rng([seed, list(ROUTES).index(name)])
            _fly(ROUTES[name], _tiles(data, split, rng), rng, scratch / path.name)
    with np.load(path.with_suffix(".npz")) as arrays:
        return path, Truth(**arrays)


def _tiles(data: Path, split: str, rng: np.random.Generator) -> list[LabelledImage]:
    """Those whose cars are of about the right size for `GSD`, in random order."""
    tiles = [
        tile
        for tile in read_dataset(data / "dota-tiles", split).images
        if (cars := tile.names == VEHICLES[0]).sum() >= 3
        and 28 <= np.median(from_corners(tile.corners[cars])[:, 2]) <= 48
    ]
    return [tiles[k] for k in rng.permutation(len(tiles))]


def _pixels(tile: LabelledImage) -> np.ndarray:
    with open_raster(tile.image) as raster:
        return raster.read(0, 0, TILE, TILE).rgb


def _vehicles(tile: LabelledImage) -> tuple[np.ndarray, np.ndarray]:
    """Their boxes, and which the tile holds whole."""
    corners = tile.corners[np.isin(tile.names, VEHICLES)].astype(float)
    return from_corners(corners), (abs(corners - TILE / 2) < TILE / 2 - 1).all((1, 2))


def _rounded(points: list[tuple[int, int]]) -> np.ndarray:
    line = shapely.get_coordinates(shapely.segmentize(shapely.LineString(points), 2))
    return cv2.GaussianBlur(line, (1, 201), 0, sigmaY=30, borderType=cv2.BORDER_REPLICATE)


def _ground(
    tiles: list[LabelledImage], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mosaic with its roads, its parked vehicles' boxes, and which of those are clear."""
    cells = np.array([(x, y) for y in range(ROWS) for x in range(COLUMNS)]) * TILE
    ground = np.vstack([np.hstack([*map(_pixels, tiles[k::ROWS])]) for k in range(ROWS)])
    ordered = [tile for k in range(ROWS) for tile in tiles[k::ROWS]]
    boxes, whole = zip(*map(_vehicles, ordered), strict=True)
    parked = np.concatenate([each + np.r_[cell, 0, 0, 0] for each, cell in zip(boxes, cells, strict=True)])
    roads = [_rounded(road) for road in ROADS]
    paved = np.zeros(ground.shape[:2], np.uint8)
    cv2.polylines(paved, [road.astype(np.int32) for road in roads], False, 1, 4 * LANE + 6)
    grain = cv2.GaussianBlur(rng.normal(0, 25, paved.shape).astype(np.float32), (0, 0), 2)
    ground[paved > 0] = (105 + grain[paved > 0, None]).clip(0, 255)
    cv2.polylines(ground, [road.astype(np.int32) for road in roads], False, (200, 200, 195), 1, cv2.LINE_AA)
    tarmac = shapely.buffer(shapely.MultiLineString(roads), 2 * LANE + 3)
    outlines = shapely.polygons(to_corners(parked))
    clear, shown = np.concatenate(whole) & ~shapely.intersects(tarmac, outlines), ~tarmac.contains(outlines)
    return ground, parked[shown], clear[shown]


def _lanes(rng: np.random.Generator) -> list[_Lane]:
    """Two each way on each road. Speeds run from 8 to 16 m/s, and fall to a crawl at one place."""
    lanes = []
    for road in map(_rounded, ROADS):
        for line in road, road[::-1]:
            heading = np.unwrap(np.arctan2(*np.gradient(line, axis=0).T[::-1]))
            for offset in LANE / 2, 3 * LANE / 2:
                points = line + offset * np.c_[-np.sin(heading), np.cos(heading)]
                metres = np.r_[0, np.hypot(*np.diff(points, axis=0).T).cumsum()] * GSD
                braking = np.sqrt(3**2 + 2 * 2.0 * abs(metres - rng.uniform(80, 300)))
                bend = cv2.blur(abs(np.gradient(heading, metres))[:, None], (1, 101))[:, 0]
                speed = np.minimum(np.minimum(rng.uniform(8, 16), braking), np.sqrt(3 / (bend + 1e-6)))
                lanes.append(_Lane(np.cumsum(np.gradient(metres) / speed), np.c_[points, heading, speed]))
    return lanes


def _sprites(tiles: list[LabelledImage]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Vehicles that fit a lane, facing along x with a soft-edged margin: their RGBA and their two sides."""
    sprites = []
    for tile in tiles:
        rgb, (boxes, whole) = _pixels(tile), _vehicles(tile)
        for x, y, w, h, angle in boxes[whole & (boxes[:, 2] > 26) & (boxes[:, 2:4] < (60, 24)).all(1)]:
            size = np.array([round(w) + 6, round(h) + 6])
            cut = cv2.warpAffine(
                rgb, _pose(x, y, angle, size), size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            )
            alpha = cv2.blur(np.pad(np.full(size[::-1] - 4, 255, np.uint8), 2), (3, 3))
            sprites.append((np.dstack([cut, alpha]), np.array([w, h])))
    return sprites


def _pose(x: float, y: float, angle: float, size: np.ndarray) -> np.ndarray:
    """(2, 3) from a sprite's pixels to the ground's, as OpenCV counts them."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.c_[turn, (x - 0.5, y - 0.5) - turn @ (size - 1) / 2]


def _paste(canvas: np.ndarray, rgba: np.ndarray, pose: np.ndarray) -> None:
    reach = max(rgba.shape)
    left, top = (pose @ (rgba.shape[1] / 2, rgba.shape[0] / 2, 1) - reach).astype(int).clip(0)
    if (part := canvas[top : top + 2 * reach, left : left + 2 * reach]).size:
        moved = cv2.warpAffine(rgba, pose - [[0, 0, left], [0, 0, top]], part.shape[1::-1])
        part[:] = part + (moved[..., :3] - part.astype(np.float32)) * (moved[..., 3:] / 255)


def _wander(rng: np.random.Generator, count: int, frames: float, sigma: float) -> np.ndarray:
    """Noise that changes over about so many `frames`."""
    kernel = np.exp(-0.5 * (np.arange(-int(3 * frames) - 1, int(3 * frames) + 2) / frames) ** 2)
    noise = rng.normal(0, sigma, count + len(kernel) - 1)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def _cameras(route: Route, rng: np.random.Generator) -> list[Camera]:
    stops = np.array(route.stops, float)
    times = np.arange(stops[-1, 0] * route.rate + 1) / route.rate
    path = np.stack([np.interp(times, stops[:, 0], values) for values in stops.T[1:]], 1)
    path = cv2.blur(path, (1, route.rate | 1), borderType=cv2.BORDER_REPLICATE)
    shake = np.stack([_wander(rng, len(times), route.rate / 8, 0.4) for _ in range(3)], 1)
    cameras = []
    for (x, y, height, yaw, pitch), jolt in zip(path, shake, strict=True):
        back = height / np.tan(np.radians(pitch))
        camera = Camera(*ORIGIN, height, *np.add(jolt, (yaw, pitch, 0)), FOCAL, SIZE, distortion=-0.02)
        east, north = x * GSD + back * np.sin(np.radians(yaw)), -y * GSD + back * np.cos(np.radians(yaw))
        cameras.append(camera.moved(east, north))
    return cameras


def _lonlat(points: np.ndarray) -> np.ndarray:
    return ORIGIN + points * (GSD, -GSD) / metres_per_degree(ORIGIN[1])


def _view(canvas: np.ndarray, camera: Camera, after: Camera, rate: int) -> np.ndarray:
    """What a camera sees in 1/100 s, while it moves towards `after`."""
    step = 10
    grid = (np.stack(np.meshgrid(*(np.arange(-1, side // step + 1) for side in SIZE)), -1) + 0.5) * step
    start, end = (
        (each.to_map(grid) - ORIGIN) * metres_per_degree(ORIGIN[1]) / (GSD, -GSD) - 0.5
        for each in (camera, after)
    )
    views = []
    for share in np.array([-1, 0, 1]) / 3 * rate / 100:
        where = cv2.resize((start + share * (end - start)).astype(np.float32), None, fx=step, fy=step)
        views.append(cv2.remap(canvas, where[step:-step, step:-step], None, cv2.INTER_LINEAR))
    return np.mean(views, 0, np.float32)


def _fly(route: Route, tiles: list[LabelledImage], rng: np.random.Generator, path: Path) -> None:
    ground, parked, parked_clear = _ground(tiles[: COLUMNS * ROWS], rng)
    sprites, cameras = _sprites(tiles[COLUMNS * ROWS :]), _cameras(route, rng)
    traffic = [
        (lane, start)
        for lane in _lanes(rng)
        for start in np.cumsum(2.8 + rng.exponential(4, 60)) - lane.seconds[-1]
        if start < route.stops[-1][0]
    ]
    looks = [sprites[k] for k in np.resize(rng.permutation(len(sprites)), len(traffic))]
    trees = np.array([(1200, 1024), (1700, 1536), (2048, 1250)]) + rng.normal(0, 15, (3, 2))
    leaves = cv2.GaussianBlur(rng.normal(0, 60, (110, 110)), (0, 0), 1.5)[..., None] + (50, 75, 45)
    crown = np.dstack([leaves.clip(0), cv2.circle(np.zeros((110, 110)), (55, 55), 52, 255, -1)])
    exposure, rows = np.exp(_wander(rng, len(cameras), 3 * route.rate, 0.1)), []
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", route.rate, {"crf": "25", "preset": "veryfast"})
        stream.cctx.width, stream.cctx.height, stream.cctx.thread_count = *SIZE, 1
        for number, camera in enumerate(cameras[:-1]):
            canvas, moving = ground.copy(), []
            for k, ((lane, start), (rgba, sides)) in enumerate(zip(traffic, looks, strict=True)):
                if 0 <= (age := number / route.rate - start) <= lane.seconds[-1]:
                    x, y, heading, speed = (np.interp(age, lane.seconds, each) for each in lane.states.T)
                    _paste(canvas, rgba, _pose(x, y, heading, np.array(rgba.shape[1::-1])))
                    moving.append((x, y, *sides, heading, len(parked) + k, speed))
            for x, y in trees:
                _paste(canvas, crown.astype(np.uint8), _pose(x, y, 0, np.array([110, 110])))
            rgb = _view(canvas, camera, cameras[number + 1], route.rate) * exposure[number]
            frame = av.VideoFrame.from_ndarray(rgb.clip(0, 255).astype(np.uint8))
            frame.pts, frame.time_base = number, Fraction(1, route.rate)
            container.mux(stream.encode(frame))

            every = np.r_[np.c_[parked, np.arange(len(parked)), np.zeros(len(parked))], moving]
            corners = camera.to_pixels(_lonlat(to_corners(every[:, :5])))
            inside = ((corners >= 0) & (corners <= SIZE)).all(-1)
            open_sky = np.linalg.norm(every[:, None, :2] - trees, axis=-1).min(1) > 52 + every[:, 2] / 2
            clear = np.r_[parked_clear, np.ones(len(moving), bool)] & open_sky & inside.all(1)
            shown = inside.any(1)
            ids, speeds = every[shown, 5].astype(int), every[shown, 6]
            where = from_corners(corners[shown])
            rows.append((0 * ids + number, ids, where, clear[shown], speeds, _lonlat(every[shown, :2])))
        container.mux(stream.encode())
    columns = map(np.concatenate, zip(*rows, strict=True))
    np.savez(path.with_suffix(".npz"), **dict(zip(Truth.__annotations__, columns, strict=True)))
    path.with_suffix(".SRT").write_text(_telemetry(cameras[:-1], route.rate, rng))


def _telemetry(cameras: list[Camera], rate: int, rng: np.random.Generator) -> str:
    """As a Mavic 3 writes it, with GPS that wanders by 1.5 m and heights that are out by about 5%."""
    east, north, up = (_wander(rng, len(cameras), 10 * rate, sigma) for sigma in (1.06, 1.06, 0.5))
    start, scale, cues = datetime(2024, 5, 1), rng.normal(1, 0.05), []
    for k, camera in enumerate(cameras):
        fix = camera.moved(east[k], north[k])
        begin, end = (f"{start + timedelta(seconds=n / rate):%H:%M:%S,%f}"[:-3] for n in (k, k + 1))
        cues.append(
            f"{k + 1}\n{begin} --> {end}\n[focal_len: 24.00] [latitude: {fix.lat:.6f}] "
            f"[longitude: {fix.lon:.6f}] [rel_alt: {camera.height * scale + up[k]:.3f} abs_alt: 600.000]\n"
        )
    return "\n".join(cues)
