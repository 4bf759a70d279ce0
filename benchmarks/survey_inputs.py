"""Tiles and drone flights made from one picture of the ground, so that what they show is known."""

import csv
import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyproj
import rasterio
from PIL import ExifTags, Image
from rasterio import warp
from rasterio.transform import Affine
from scipy.spatial.transform import Rotation

from skysift.files import staging

CRS, WEST, NORTH = "EPSG:32632", 500_000.0, 5_000_000.0
"""The ground's top-left corner is on the zone's middle meridian, where grid north is true north."""
START = datetime(2024, 5, 1, 10)


class Shot(NamedTuple):
    """A camera, in metres east and north of the ground's top-left corner, and in DJI's angles."""

    east: float
    north: float
    height: float
    yaw: float
    pitch: float = -90
    roll: float = 0


def placed(gsd: float, x: float = 0, y: float = 0) -> Affine:
    """The transform of an image whose corner is pixel (x, y) of the ground."""
    return Affine(gsd, 0, WEST + x * gsd, 0, -gsd, NORTH - y * gsd)


def write_geotiff(path: Path, rgb: np.ndarray, transform: Affine, crs: str = CRS, **options: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = {"width": rgb.shape[1], "height": rgb.shape[0], "count": 3, "dtype": "uint8", "tiled": True}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **shape, **options) as file:
        file.write(rgb.transpose(2, 0, 1))
    return path


def reprojected(rgb: np.ndarray, transform: Affine, crs: str) -> tuple[np.ndarray, Affine]:
    """The north-up image in another CRS, with a black collar."""
    (height, width), (gsd, _, west, _, _, north) = rgb.shape[:2], transform[:6]
    bounds = west, north - height * gsd, west + width * gsd, north
    target, width, height = warp.calculate_default_transform(CRS, crs, width, height, *bounds)
    result = np.zeros((3, height, width), np.uint8)
    systems = {"src_transform": transform, "src_crs": CRS, "dst_transform": target, "dst_crs": crs}
    warp.reproject(np.maximum(rgb, 1).transpose(2, 0, 1), result, **systems, resampling=warp.Resampling.cubic)
    return result.transpose(1, 2, 0), target


def cut_tiles(
    folder: Path, rgb: np.ndarray, gsd: float, across: int, overlap: int, systems: tuple[str, ...] = ()
) -> list[Path]:
    """A grid of tiles that share `overlap` pixels. Every other one goes into the next of `systems`."""
    xs, ys = (np.linspace(0, side, across + 1).astype(int) for side in rgb.shape[1::-1])
    paths = []
    for k, (row, column) in enumerate(np.ndindex(across, across)):
        x, y = max(xs[column] - overlap // 2, 0), max(ys[row] - overlap // 2, 0)
        tile, transform = (
            rgb[y : ys[row + 1] + overlap // 2, x : xs[column + 1] + overlap // 2],
            placed(gsd, x, y),
        )
        path = folder / f"tile_{row}_{column}.tif"
        if systems and k % 2:
            crs = systems[k // 2 % len(systems)]
            paths.append(write_geotiff(path, *reprojected(tile, transform, crs), crs, nodata=0))
        else:
            paths.append(write_geotiff(path, tile, transform))
    return paths


def car_parks(data: Path, split: str, gsd: float, side: int, across: int, skip: int = 0) -> np.ndarray:
    """A patchwork of the DOTA tiles with most cars, each brought to `gsd` and cut to `side` pixels."""
    with (data / "dota-tiles" / "gsd.csv").open() as file:
        known = {name: float(value) for name, value in list(csv.reader(file))[1:] if value}
    cars = {
        path.stem: path.read_text().count("small-vehicle")
        for path in sorted((data / "dota-tiles" / split / "labelTxt").iterdir())
        if side * gsd / 512 <= known.get(path.stem.split("_")[0], 0) <= 0.3
    }
    pieces = []
    for name in sorted(cars, key=lambda name: -cars[name] / known[name.split("_")[0]] ** 2)[skip:][
        : across**2
    ]:
        rgb = cv2.imread(str(data / "dota-tiles" / split / "images" / f"{name}.webp"), cv2.IMREAD_COLOR_RGB)
        factor = known[name.split("_")[0]] / gsd
        rgb = cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        start = (len(rgb) - side) // 2
        pieces.append(rgb[start : start + side, start : start + side])
    return np.vstack([np.hstack(pieces[k : k + across]) for k in range(0, across**2, across)])


def grid_flight(
    extent: tuple[float, float], view: tuple[float, float], height: float, overlap: tuple[float, float]
) -> Iterator[Shot]:
    """Strips north and south over `extent` metres. Photos show `view` metres; `overlap` is side, forward."""
    steps = [
        math.ceil(side / (seen * (1 - share))) + 1
        for side, seen, share in zip(extent, view, overlap, strict=True)
    ]
    for strip, east in enumerate(np.linspace(0, extent[0], steps[0])):
        for north in np.linspace(-extent[1], 0, steps[1])[:: -1 if strip % 2 else 1]:
            yield Shot(east, north, height, 180 * (strip % 2))


def ground_to_photo(shot: Shot, focal: float, size: tuple[int, int]) -> np.ndarray:
    """The homography from metres east and north to pixels, by an aircraft's north, east and down axes."""
    body = Rotation.from_euler("ZYX", [shot.yaw, shot.pitch, shot.roll], degrees=True).as_matrix()
    offsets = np.array([[0, 1, -shot.north], [1, 0, -shot.east], [0, 0, shot.height]])
    return np.array([[size[0] / 2, focal, 0], [size[1] / 2, 0, focal], [1, 0, 0]]) @ body.T @ offsets


def photograph(rgb: np.ndarray, gsd: float, shot: Shot, focal: float, size: tuple[int, int]) -> np.ndarray:
    to_metres = np.array([[gsd, 0, gsd / 2], [0, -gsd, -gsd / 2], [0, 0, 1]])
    matrix = (
        np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]) @ ground_to_photo(shot, focal, size) @ to_metres
    )
    return cv2.warpPerspective(rgb, matrix, size, flags=cv2.INTER_CUBIC, borderValue=(96, 104, 80))


def write_photo(
    path: Path, rgb: np.ndarray, shot: Shot, film: int, taken: datetime, quality: int = 85
) -> Path:
    """A JPEG with a DJI drone's tags. `film` is the focal length's 35 mm equivalent."""
    lon, lat = pyproj.Proj(CRS)(WEST + shot.east, NORTH + shot.north, inverse=True)
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.FocalLengthIn35mmFilm: film,
        ExifTags.Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}",
    }
    lat, lon = ((value // 1, value * 60 % 60 // 1, round(value * 3600 % 60, 4)) for value in (lat, lon))
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: lat, 3: "E", 4: lon}
    names = "RelativeAltitude", "GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree"
    tags = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in zip(names, shot[2:], strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path, quality=quality, exif=exif, xmp=f"<rdf:Description {tags}/>".encode())
    return path


def fly(
    folder: Path,
    rgb: np.ndarray,
    gsd: float,
    overlap: tuple[float, float],
    seed: int = 0,
    size: tuple[int, int] = (900, 600),
    pitch: float = -90,
) -> dict[str, np.ndarray]:
    """Photograph the ground at its own resolution, with the errors of a real flight.

    Returns each photo's true homography from pixels to metres east and north, by its name.

    The drone wanders and shakes. Its GPS is off by 1.5 m, half of the variance being the same for the whole
    flight; its yaw by 2 degrees, and by 180 along the second strip; and its tilt by 1 degree. The ground is
    3% further off than the tags say. Photos are blurred, exposed differently and compressed.
    """
    rng, focal, truth = np.random.default_rng(seed), size[0] * 24 / 36, {}
    extent, view = (rgb.shape[1] * gsd, rgb.shape[0] * gsd), (size[0] * gsd, size[1] * gsd)
    plan, drift = list(grid_flight(extent, view, focal * gsd, overlap)), rng.normal(0, 0.75, 2)
    second = sorted({shot.east for shot in plan})[1]
    for k, planned in enumerate(plan):
        true = Shot(*(planned._replace(pitch=pitch) + rng.normal(0, (1, 1, 0.5, 3, 1, 1))))
        errors = rng.normal(0, (0.75, 0.75, 0.3, 2, 0, 0)) + np.r_[drift, -0.03 * true.height, 0, 0, 0]
        told = Shot(*(true + errors)[:3], true.yaw + errors[3] + 180 * (planned.east == second), pitch)
        photo = cv2.GaussianBlur(photograph(rgb, gsd, true, focal, size), (0, 0), rng.uniform(0.3, 0.8))
        photo = (photo * rng.uniform(0.9, 1.1) + rng.normal(0, 2, photo.shape)).clip(0, 255).astype(np.uint8)
        write_photo(folder / f"DJI_{k:04}.JPG", photo, told, 24, START + timedelta(seconds=3 * k))
        truth[f"DJI_{k:04}"] = np.linalg.inv(ground_to_photo(true, focal, size))
    return truth


def painted_out(rgb: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The image with each of the (N, 4, 2) boxes filled in from the ground around it."""
    mask = np.zeros(rgb.shape[:2], np.uint8)
    for quad in corners:
        cv2.fillConvexPoly(mask, quad.round().astype(np.int32), 1)
    return cv2.inpaint(rgb, cv2.dilate(mask, np.ones((5, 5), np.uint8)), 3, cv2.INPAINT_TELEA)


def on_another_day(rgb: np.ndarray, shift: tuple[float, float], seed: int = 0) -> np.ndarray:
    """The image moved by `shift` pixels, in duller and warmer light, blurred, noisy and compressed."""
    matrix = np.array([[1, 0, shift[0]], [0, 1, shift[1]]], float)
    moved = cv2.warpAffine(
        rgb, matrix, rgb.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    light = (cv2.GaussianBlur(moved, (0, 0), 0.5) / np.float32(255)) ** 1.25 * np.float32(
        [220, 205, 185]
    ) + 15
    light += 2 * np.random.default_rng(seed).standard_normal(light.shape, np.float32)
    _, jpeg = cv2.imencode(".jpg", light.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


def full_size_photos(data: Path, folder: Path) -> Path:
    """The beach's photos at 20 megapixels, made under `folder` unless they are there already."""
    if not (card := folder / "photos").is_dir():
        with staging(card) as scratch:
            for k, photo in enumerate(sorted((data / "drone-photos" / "beach").glob("*.JPG"))):
                enlarged_photo(photo, scratch / photo.name, 20e6, k)
    return card


def enlarged_photo(source: Path, target: Path, pixels: float, seed: int) -> None:
    """A photo with its tags, brought to a camera's full size, with the grain that makes such files large."""
    with Image.open(source) as photo:
        factor = math.sqrt(pixels / (photo.width * photo.height))
        rgb = cv2.resize(np.asarray(photo), None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        grain = np.random.default_rng(seed).integers(0, 9, (*rgb.shape[:2], 1), np.uint8).repeat(3, 2)
        tags = {name: photo.info[name] for name in ("exif", "xmp")}
    target.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(cv2.add(rgb, grain)).save(target, quality=95, subsampling="4:2:2", **tags)
