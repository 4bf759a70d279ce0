"""What `skysift info` says of an image or a video."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.resolution import SOURCES, Resolution, stated_resolution
from skysift.geo.scene import Scene
from skysift.imagery.decoder import truncated
from skysift.imagery.inputs import is_video
from skysift.imagery.locating import locate
from skysift.imagery.opening import open_decoder, open_raster
from skysift.imagery.raster import Raster

_FORMATS = {"GTiff": "TIFF", "JP2OpenJPEG": "JPEG 2000", "WEBP": "WebP"}
MOST_ESTIMATED = 64e6
"""Only a picture of up to so many pixels is decoded for an estimate of its resolution."""

Estimator = Callable[[Raster], Resolution]


def describe_raster(path: Path | str, estimator: Estimator | None = None) -> dict[str, str]:
    """Facts about the file by heading. A truncated file is refused.

    An image is decoded only for `estimator`, which is asked where the file states no resolution.
    """
    if is_video(path):
        return _describe_video(path, estimator)
    with closing(open_decoder(path)) as source:
        source.verify()
        header = source.header
        overviews = [f"{level.header.width} x {level.header.height}" for level in source.overviews]
    scene, size, notes = locate(path, header)
    turned = f", upright (EXIF orientation {header.orientation})" if header.orientation != 1 else ""
    masks = {
        "mask band": header.masked,
        "alpha": "alpha" in header.roles,
        f"nodata {header.nodata or 0:g}": header.nodata is not None,
    }
    facts = {
        "format": _FORMATS.get(header.format, header.format),
        "size": f"{scene.width} x {scene.height} pixels{turned}",
        "bands": f"{len(header.roles)} ({', '.join(header.roles)})",
        "type": str(header.dtype),
        "layout": header.layout,
        "CRS": georef.crs_name(scene) or "none",
        "ground resolution": _resolution(scene, size, lambda: open_raster(path), estimator),
        "overviews": ", ".join(overviews) or "none",
        "mask": ", ".join(kind for kind, present in masks.items() if present) or "none",
    }
    return facts | ({"notes": " ".join(notes)} if notes else {})


def _describe_video(path: Path | str, estimator: Estimator | None) -> dict[str, str]:
    from skysift.imagery.video import Video

    with Video(path) as video:
        if video.truncated:
            raise truncated(str(path))
        with closing(video.frames()) as frames:
            first = next(frames, None)
            size = (first.gsd, first.gsd) if first and first.gsd else None
            resolution = first and _resolution(first.scene, size, lambda: open_raster(first.rgb()), estimator)
        return {
            "format": f"{video.codec} video",
            "size": f"{video.scene.width} x {video.scene.height} pixels, as shown",
            "frames": f"about {video.length:,}" if video.length else "not stated",
            "frames per second": f"{float(video.rate):.5g}",
            "ground resolution at the start": resolution or "unknown",
        } | ({"notes": " ".join(video.notes)} if video.notes else {})


def _resolution(
    scene: Scene, size: tuple[float, float] | None, opener: Callable[[], Raster], estimator: Estimator | None
) -> str:
    resolution = stated_resolution(scene, size, given=False)
    if size is None and estimator and scene.width * scene.height <= MOST_ESTIMATED:
        # A file whose pixels need options to be read, such as --bands, can still be described.
        with suppress(SkysiftError), opener() as raster:
            resolution = estimator(raster)
    if resolution.gsd is None:
        return "unknown"
    sides = size if size and abs(resolution.aspect - 1) > 0.01 else (resolution.gsd,)
    where = " halfway up the ground" if resolution.slope else ""
    return f"{' x '.join(f'{side:.3g}' for side in sides)} m per pixel{where}, {SOURCES[resolution.source]}"
