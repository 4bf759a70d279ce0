"""Where an image lies, and how large its pixels are on the ground."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.camera import Camera
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from skysift.imagery.decoder import Header
from skysift.imagery.inputs import is_url, shown, stem
from skysift.imagery.orientation import upright_size, upright_transform
from skysift.imagery.tags import Tags, read_tags, time_taken

MIN_HEIGHT = 2.0
"""Metres. A drone that reports less is on the ground, or flies over ground that lies below its take-off."""
_ROLLS = {3: 180, 6: -90, 8: 90}
"""What standing a picture upright adds to its camera's roll, by EXIF orientation."""
_UNPLACED = "so results are in pixels only"


class Location(NamedTuple):
    scene: Scene
    pixel_size: tuple[float, float] | None
    """Metres per pixel along x and y. A photo's pixels count as square, also in an oblique view."""
    notes: tuple[str, ...]


def locate(
    source: Any,
    header: Header,
    name: str | None = None,
    gsd: float | None = None,
    ground_height: float | None = None,
) -> Location:
    """Place an image by its georeferencing, or else by its camera's tags.

    `gsd` overrides the metres per pixel, and with that a camera's height. `ground_height` is in metres above
    the take-off point, or above sea level for a photo that records only its altitude.
    """
    if ground_height is not None and not math.isfinite(ground_height):
        raise SkysiftError(f"the ground's height must be a number of metres, not {ground_height}")
    given = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
    path = shown(given) if is_url(given) else Path(given) if os.path.isfile(given) else None  # noqa: PTH113
    name, transform = name or (stem(path) if path else "image"), upright_transform(header)
    placement = AffinePlacement(header.crs, transform) if header.crs and transform else None
    mapped = placement is not None and header.format == "GTiff"  # It is no photo, so Pillow need not load.
    tagged = not mapped and not header.untagged
    tags = read_tags(path, header.format) if isinstance(path, Path) and tagged else Tags()
    scene = Scene(
        name, *upright_size(header), path, placement, taken=tags.taken or time_taken(header.metadata)
    )
    size, notes = None, header.notes
    if placement is None:
        camera, remarks = _camera(tags, header, gsd, ground_height)
        if camera and (own := camera.gsd):
            scene, size = replace(scene, placement=camera if tags.position else None), (own, own)
        notes += remarks
    else:
        try:
            size = georef.pixel_size(scene)
        except SkysiftError as error:
            scene, notes = replace(scene, placement=None), (f"{error}. Results are in pixels only.",)
    if gsd is not None:
        aspect = math.sqrt(size[0] / size[1]) if size and abs(size[0] / size[1] - 1) > 0.01 else 1
        size = gsd * aspect, gsd / aspect
    return Location(scene, size, notes)


def _camera(
    tags: Tags, header: Header, gsd: float | None, ground_height: float | None
) -> tuple[Camera | None, tuple[str, ...]]:
    """The camera, at longitude and latitude 0 if the tags give no position, and what was missing."""
    if tags.position is None and tags.height is None:  # Nothing says that a drone took it.
        return None, ()
    if tags.focal is None or tags.cropped:
        fault = "It was cropped after it was taken" if tags.cropped else "Its tags give no focal length"
        return None, (f"{fault}, {_UNPLACED}.",)
    level = tags.altitude if tags.height is None and ground_height is not None else tags.height
    height = 1.0 if gsd is not None else None if level is None else level - (ground_height or 0)
    if height is None:
        advice = "--gsd" if tags.altitude is None else "--ground-height, in metres above sea level,"
        return None, (f"Its tags give no height above the ground, {_UNPLACED}; {advice} would place it.",)
    if gsd is None and height < MIN_HEIGHT:
        return None, (f"Its tags put the camera at or below the ground, {_UNPLACED}; see --ground-height.",)
    # A sensor is wider than high, so a file that is stored on its side has been turned since it was taken.
    turned = _ROLLS.get(header.orientation, 0) if header.width >= header.height else 0
    size = upright_size(header)
    angles = tags.yaw or 0, -90 if tags.pitch is None else tags.pitch, (tags.roll or 0) + turned
    lon, lat = tags.position or (0, 0)
    camera = Camera(lon, lat, height, *angles, tags.focal * max(size), size)
    if camera.gsd is None:
        return None, (f"Its camera points at or above the horizon, {_UNPLACED}.",)
    notes = []
    if tags.position_error:
        camera = replace(camera, position_error=abs(tags.position_error))
    if tags.pitch is None:
        camera = replace(camera, tilt_error=10)
        notes.append("Its tags give no camera angle, so it is taken to look straight down.")
    if tags.position is None:
        notes.append(f"Its tags give no position, {_UNPLACED}.")
    elif tags.yaw is None:
        camera = replace(camera, yaw_error=180)
        notes.append("Its tags give no heading, so north is taken to be up unless other photos overlap it.")
    return camera.with_gsd(gsd) if gsd else camera, tuple(notes)
