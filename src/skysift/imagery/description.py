"""What `skysift info` says of an image or a video."""

from contextlib import closing
from pathlib import Path

from skysift.geo import georef
from skysift.imagery.decoder import truncated
from skysift.imagery.inputs import is_video
from skysift.imagery.locating import locate
from skysift.imagery.opening import open_decoder

_FORMATS = {"GTiff": "TIFF", "JP2OpenJPEG": "JPEG 2000", "WEBP": "WebP"}


def describe_raster(path: Path | str) -> dict[str, str]:
    """Facts about the file by heading, without decoding it. A truncated file is refused."""
    if is_video(path):
        return _describe_video(path)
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
        "ground resolution": _resolution(size),
        "overviews": ", ".join(overviews) or "none",
        "mask": ", ".join(kind for kind, present in masks.items() if present) or "none",
    }
    return facts | ({"notes": " ".join(notes)} if notes else {})


def _describe_video(path: Path | str) -> dict[str, str]:
    from skysift.imagery.video import Video

    with Video(path) as video:
        if video.truncated:
            raise truncated(str(path))
        return {
            "format": f"{video.codec} video",
            "size": f"{video.scene.width} x {video.scene.height} pixels, as shown",
            "frames": f"about {video.length:,}" if video.length else "not stated",
            "frames per second": f"{float(video.rate):.5g}",
        } | ({"notes": " ".join(video.notes)} if video.notes else {})


def _resolution(size: tuple[float, float] | None) -> str:
    if size is None:
        return "unknown"
    sides = size if abs(size[0] / size[1] - 1) > 0.01 else size[:1]
    return " x ".join(f"{side:.3g}" for side in sides) + " m per pixel"
