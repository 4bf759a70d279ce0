"""Which files are imagery, by their endings, and which format a file is in, by its first bytes."""

import os
import re
import sqlite3
import struct
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from skysift.errors import SkysiftError, some


def _suffixes(endings: str) -> frozenset[str]:
    return frozenset(f".{ending}" for ending in endings.split())


IMAGE_SUFFIXES = _suffixes(
    "tif tiff gtif btf cog vrt jp2 j2k jpx jpf png jpg jpeg jpe jfif webp avif bmp gif ppm pgm "
    "img ntf nitf nsf mbtiles bil bip bsq"
)
"""A GeoPackage is an image only if it holds a raster, so its ending is not among these: see `is_image`."""
VIDEO_SUFFIXES = _suffixes("mp4 m4v mov mkv webm avi ts mts m2ts mpg mpeg wmv flv mxf")
CONVERSIONS = {
    suffix: advice
    for endings, advice in {
        "heic heif hif jxl psd psb tga exr": "convert to JPEG or TIFF, as with ImageMagick's magick",
        "dng cr2 cr3 nef arw raf orf rw2 iiq 3fr": (
            "raw photos must be developed to JPEG or TIFF first, as with darktable-cli"
        ),
        "ecw sid ers pix kea mrf rsw pmtiles": "convert to GeoTIFF, as with QGIS or gdal_translate",
        "3gp ogv asf vob h264 h265 hevc mjpeg insv": "convert to MP4, as with ffmpeg",
    }.items()
    for suffix in _suffixes(endings)
}
"""What to do with imagery that cannot be decoded, by its ending."""

BITMAPS = ("PNG", "JPEG", "WEBP", "BMP", "AVIF", "GIF")
TILE_DATABASES = ("GPKG", "MBTiles")
_SIGNATURES = {
    "VRT": rb"[^\x00]*<VRTDataset",  # GDAL asks this first, too.
    "GTiff": rb"II[*+]\x00|MM\x00[*+]",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM....\x00\x00\x00\x00",
    "AVIF": rb"....ftyp(....){0,8}avi[fs]",
    "GIF": rb"GIF8[79]a",
    "PNM": rb"P[56]\s",
    "JP2OpenJPEG": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "HFA": rb"EHFA_HEADER_TAG\x00",
    "NITF": rb"NITF0|NSIF0",
    "GPKG": rb"SQLite format 3\x00.{52}GP",
    "MBTiles": rb"SQLite format 3\x00",
}
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' OR name = 'tiles'"
_HEIF = rb"....ftyp(hei|hev|mif1)"
_RAW_SUFFIXES = _suffixes("img bil bip bsq dat")


def is_image(path: Path) -> bool:
    """Whether a file that was found in a folder is meant as an image. A database of vectors is not."""
    suffix = path.suffix.lower()
    if suffix not in (".gpkg", ".mbtiles"):
        return suffix in IMAGE_SUFFIXES
    try:
        return bool(raster_tables(path))
    except SkysiftError:  # Whoever opens it next reports why.
        return True


def raster_tables(path: Path) -> list[str]:
    """The tables of a GeoPackage or MBTiles file that hold raster tiles."""
    # An immutable database is read without locks, and gets no journal files beside it.
    address = "file:" + quote(os.fsencode(path.absolute()), safe="")
    try:
        with closing(sqlite3.connect(f"{address}?immutable=1", uri=True)) as database:
            tables = {name for (name,) in database.execute(_TABLES)}
            if "gpkg_contents" in tables:
                query = "SELECT table_name FROM gpkg_contents WHERE lower(data_type) = 'tiles'"
                return sorted(name for (name,) in database.execute(query))
            if {"tiles", "metadata"} <= tables:
                query = "SELECT 1 FROM metadata WHERE name = 'format' AND value IN ('pbf', 'mvt')"
                return [] if database.execute(query).fetchone() else ["tiles"]
            return []
    except sqlite3.Error as error:
        raise SkysiftError(f"cannot read {path}: {error}") from error


def driver_of(path: Path) -> str:
    """GDAL's name for the file's format. GDAL is never left to guess: many of its formats are web clients."""
    try:
        if path.exists() and not path.is_file():
            raise SkysiftError(f"{path} is {'a folder' if path.is_dir() else 'a stream'}, not an image file")
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError as error:
        raise SkysiftError(f"cannot read {path}: {error.strerror}") from error
    if not start:
        raise SkysiftError(f"{path} is empty")
    suffix = path.suffix.lower()
    driver = next((name for name, sign in _SIGNATURES.items() if re.match(sign, start, re.DOTALL)), None)
    if driver == "GTiff" and (suffix in CONVERSIONS or _is_raw_photo(path, start)):
        raise _undecodable(path, ".dng")
    if driver in TILE_DATABASES:
        _check_one_raster(path)
    if driver:
        return driver
    if suffix in _RAW_SUFFIXES and (header := raw_header(path)):
        with header.open("rb") as file:
            return "ENVI" if file.read(4).upper() == b"ENVI" else "EHdr"
    if suffix in CONVERSIONS or re.match(_HEIF, start, re.DOTALL):
        raise _undecodable(path, suffix if suffix in CONVERSIONS else ".heic")
    if suffix in VIDEO_SUFFIXES:
        raise SkysiftError(
            f"{path} is a video, not an image: skysift detect and skysift.detect_video scan it"
        )
    raise SkysiftError(f"{path} is not a TIFF, JPEG, PNG or other image that skysift reads")


def raw_header(path: Path) -> Path | None:
    """The `.hdr` file that describes raw samples."""
    names = (f"{base}.{ending}" for base in (path.name, path.stem) for ending in ("hdr", "HDR"))
    return next((file for file in map(path.with_name, names) if os.path.isfile(file)), None)  # noqa: PTH113


def _undecodable(path: Path, suffix: str) -> SkysiftError:
    return SkysiftError(f"cannot decode {path}: {CONVERSIONS[suffix]}")


def _is_raw_photo(path: Path, start: bytes) -> bool:
    """Whether a TIFF's first image has DNG's version tag. That image is then only a preview."""
    order = "<" if start.startswith(b"II") else ">"
    try:
        version, offset = struct.unpack_from(f"{order}HI", start, 2)
        with path.open("rb") as file:
            file.seek(offset)
            (count,) = struct.unpack(f"{order}H", file.read(2))
            return version == 42 and (50706,) in struct.iter_unpack(f"{order}H10x", file.read(12 * count))
    except struct.error:  # GDAL reports the damage.
        return False


def _check_one_raster(path: Path) -> None:
    tables = raster_tables(path)
    if not tables:
        raise SkysiftError(f"{path} is a database that holds no raster, so it is not an image")
    if len(tables) > 1:
        raise SkysiftError(
            f"{path} holds {len(tables)} rasters ({some(tables)}): "
            "give each a file of its own, as with gdal_translate -sds"
        )
