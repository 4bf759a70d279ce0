"""A project's images: matching them with a run's inputs, and opening them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from skysift.datasets.formats.review import StoredImage
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import Raster, open_raster
from skysift.imagery.inputs import is_url, shown
from skysift.review.project import Project
from skysift.scan import identity
from skysift.stream.sources import ImageSource, Reading


@dataclass(frozen=True, eq=False)
class ProjectImage:
    id: int
    scene: Scene
    location: Path | str
    reading: Reading
    problem: str | None = None
    """Why it cannot be read. Its decisions stay in the project."""

    def open(self) -> Raster:
        if self.problem:
            raise SkysiftError(self.problem)
        return open_raster(self.location, name=self.scene.name, **self.reading._asdict())

    @cached_property
    def version(self) -> str | None:
        """Changes with its pixels, and with how they are read. None where there is no telling."""
        version = identity.of_version(self.location)
        return version and identity.digest([version, list(self.reading)])


def gather(
    project: Project,
    given: Sequence[ImageSource],
    reading: Reading,
    explain: Callable[[Exception, Path | str], SkysiftError],
) -> list[ProjectImage]:
    """All of the project's images, in the order of their ids, once the `given` ones have been added."""
    stored, sources = project.images(), dict[int, ImageSource]()
    with project.transaction():
        for image, source in _matched(stored, given):
            sources[image.id] = source
            if image not in stored:
                project.put_image(image)
    images = []
    for image in project.images():
        scene, location, problem = Scene(image.name, image.width, image.height), image.location, None
        try:
            source = sources.get(image.id) or ImageSource(location, reading)
            if (size := (source.scene.width, source.scene.height)) != (image.width, image.height):
                raise SkysiftError(
                    f"{shown(location)} is {size[0]}x{size[1]} now, "
                    f"and was reviewed at {image.width}x{image.height}"
                )
            scene = replace(source.scene, name=image.name)
            location = source.location if is_url(location) else location
        except Exception as error:
            problem = str(explain(error, location))
        images.append(ProjectImage(image.id, scene, location, reading, problem))
        project.scenes[image.id] = scene
    return images


def _matched(
    stored: Sequence[StoredImage], given: Sequence[ImageSource]
) -> Iterator[tuple[StoredImage, ImageSource]]:
    """An input is a stored image if it lies there, or has the file name and size of one that is gone."""
    places = [
        shown(each.location) if is_url(each.location) else Path(each.location).resolve() for each in given
    ]
    known, wanted = {image.location: image for image in stored}, set(places)
    gone = [each for each in stored if each.location not in wanted and not Path(each.location).exists()]
    moved = {(Path(each.location).name, each.width, each.height): each for each in gone}
    names, ids = {image.name.casefold() for image in stored}, count(len(stored))
    for place, source in zip(places, given, strict=True):
        size = source.scene.width, source.scene.height
        if not (image := known.get(place) or moved.pop((Path(place).name, *size), None)):
            name = stem = source.scene.name.encode(errors="replace").decode()
            for number in count(2):
                if name.casefold() not in names:
                    break
                name = f"{stem}_{number}"
            names.add(name.casefold())
            image = StoredImage(next(ids), name, place, *size)
        yield image._replace(location=place), source
