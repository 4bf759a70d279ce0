"""Which files are imagery, by their endings, and which format a file is in, by its first bytes."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from skysift.errors import SkysiftError


def _suffixes(endings: str) -> frozenset[str]:
    return frozenset(f".{ending}" for ending in endings.split())


IMAGE_SUFFIXES = _suffixes(
    "tif tiff gtif btf cog vrt jp2 j2k jpx jpf png jpg jpeg jpe jfif webp avif bmp gif ppm pgm "
    "img ntf nitf nsf mbtiles bil bip bsq pix"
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
        "ecw sid ers kea mrf rsw pmtiles": "convert to GeoTIFF, as with QGIS or gdal_translate",
        "3gp ogv asf vob h264 h265 hevc mjpeg insv": "convert to MP4, as with ffmpeg",
    }.items()
    for suffix in _suffixes(endings)
}
"""What to do with imagery that cannot be decoded, by its ending."""

BITMAPS = ("PNG", "JPEG", "WEBP", "BMP")
_SIGNATURES = {
    "GTiff": rb"II[*+]\x00|MM\x00[*+]",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM....\x00\x00\x00\x00",
    "JP2OpenJPEG": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "VRT": rb"[^\x00]*<VRTDataset",
}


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
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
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
    if suffix in CONVERSIONS:
        raise SkysiftError(f"cannot decode {path}: {CONVERSIONS[suffix]}")
    for driver, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return driver
    if suffix in VIDEO_SUFFIXES:
        raise SkysiftError(
            f"{path} is a video, not an image: skysift detect and skysift.detect_video scan it"
        )
    raise SkysiftError(f"{path} is not a TIFF, VRT, JPEG 2000, PNG, JPEG, WebP or BMP image")
