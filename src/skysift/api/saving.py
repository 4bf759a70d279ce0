"""Saving detections as a table, a map layer, a picture or a page."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import Raster, open_raster
from skysift.outputs.results import check_output, write_results
from skysift.report import picture

PAGES = (".html", ".htm")


def save(
    found: Detections | Sequence[Detections],
    path: str | Path,
    format: str | None = None,
    *,
    image: Any = None,
) -> None:
    """Write detections in the format of `path`'s ending, or with `format="dota"` as a folder of Task1 files.

    A picture or page shows the scene's own file, or `image`: pass the array that was scanned. With several
    scenes, each one's picture has the scene's name added to `path`'s.
    """
    found, path = [found] if isinstance(found, Detections) else found, Path(path)
    if image is not None and len(found) > 1 and path.suffix.lower() in PAGES:
        raise SkysiftError("image= is one image, and these detections are of several: save each on its own")
    write(found, path, format, lambda scene: scene.path if image is None else image)


def write(
    found: Sequence[Detections], path: Path, format: str | None, source: Callable[[Scene], Any]
) -> None:
    """`source` gives a scene's image, for the outputs that show it."""
    scenes, ending = [each.scene for each in found], path.suffix.lower()
    check_saveable(path, format, scenes)

    def reopen(each: Detections) -> Raster:
        if (image := source(each.scene)) is None:
            raise SkysiftError("these detections came from no file: pass the image to draw on as image=")
        return open_raster(image, bands=each.report.bands if each.report else None)

    if ending in PAGES:
        from skysift.report.page import write_page

        write_page(found, path, reopen)
    elif ending in picture.ENDINGS:
        for each, target in zip(found, picture_paths(path, scenes), strict=True):
            with reopen(each) as raster:
                picture.draw(each, raster, target)
    else:
        write_results(found, path, format)


def check_saveable(
    path: Path, format: str | None, scenes: Sequence[Scene], inputs: Sequence[Path] = ()
) -> None:
    """Refuse, before a scan, an output that `save` could not write after it."""
    if path.suffix.lower() in PAGES:
        from skysift.report.page import check_scenes

        check_scenes(scenes)
    targets = picture_paths(path, scenes) if path.suffix.lower() in picture.ENDINGS else [path]
    for k, target in enumerate(targets):
        if k == 0 or target.exists():
            check_output(target, format, scenes, inputs=inputs, also=(*picture.ENDINGS, *PAGES))


def picture_paths(path: Path, scenes: Sequence[Scene]) -> list[Path]:
    if len(scenes) == 1:
        return [path]
    return [path.with_name(f"{path.stem}-{scene.name.replace('/', '-')}{path.suffix}") for scene in scenes]
