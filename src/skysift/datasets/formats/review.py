"""A project of `skysift review`, read as labels. `skysift.review.project` writes it."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.reading import Part, Report, check_size
from skysift.datasets.tree import PROJECT_FILE
from skysift.errors import SkysiftError, plural, some
from skysift.imagery.inputs import is_url

FORMAT = 1
PATIENCE = 5
"""Seconds to wait for another program to let go of the file."""
BOX = "x, y, ux, uy, vx, vy"
"""A stored box: its centre, and half of it along itself and across, in its image's pixels."""

_SIGNS = np.array([(1, -1, -1), (1, 1, -1), (1, 1, 1), (1, -1, 1)])


class StoredImage(NamedTuple):
    id: int
    name: str
    location: Path | str
    """A URL has lost its password and its query."""
    width: int
    height: int


class Checked(NamedTuple):
    """Ground where the user has accepted every object of some classes."""

    ring: np.ndarray
    labels: frozenset[int]

    @property
    def shape(self) -> shapely.Geometry:
        return shapely.make_valid(shapely.Polygon(self.ring), method="structure", keep_collapsed=False)


@dataclass(frozen=True, eq=False)
class Decisions:
    """What the user has said about one image."""

    ids: np.ndarray
    labels: np.ndarray
    """(N,) the ids of classes."""
    accepted: np.ndarray
    """(N,) false for a rejected box."""
    corners: np.ndarray
    ground: Sequence[Checked]

    def checked_for(self, labels: Any) -> list[Checked]:
        """Ground that was checked before a class was added says nothing of that class."""
        return [piece for piece in self.ground if piece.labels.issuperset(labels)]


def corners_of(boxes: Any) -> np.ndarray:
    """(N, 4, 2) corners of (N, 6) stored boxes."""
    return _SIGNS @ np.asarray(boxes, np.float64).reshape(-1, 3, 2)


def boxes_of(corners: np.ndarray) -> np.ndarray:
    """(N, 6) stored boxes of (N, 4, 2) parallelograms."""
    return (_SIGNS.T @ corners / 4).reshape(-1, 6)


def connect(file: Path) -> sqlite3.Connection:
    """It may write, since SQLite must undo the half edit that a killed run left."""
    try:
        database = sqlite3.connect(
            f"{file.absolute().as_uri()}?mode=rw", timeout=PATIENCE, uri=True, check_same_thread=False
        )
    except sqlite3.Error as error:
        raise SkysiftError(f"cannot open {file}: {error}") from error
    try:
        version = read_setting(database, "format")
    except sqlite3.Error as error:
        database.close()
        raise SkysiftError(f"cannot read {file} as a project of skysift review: {error}") from error
    if version != FORMAT:
        database.close()
        raise SkysiftError(f"{file} has project format {version}; this skysift reads format {FORMAT}")
    return database


def read_setting(database: sqlite3.Connection, name: str) -> Any:
    row = database.execute("SELECT value FROM review_settings WHERE name = ?", [name]).fetchone()
    return row and json.loads(row[0])


def read_images(database: sqlite3.Connection, folder: Path) -> list[StoredImage]:
    rows = database.execute("SELECT id, name, location, width, height FROM review_images ORDER BY id")
    return [StoredImage(k, name, located(json.loads(place), folder), *size) for k, name, place, *size in rows]


def located(places: Sequence[str], folder: Path) -> Path | str:
    """A file is stored by its path from the project and from the root, so that either may be moved."""
    if is_url(places[0]):
        return places[0]
    paths = [(folder / place).resolve() for place in places]
    return next((path for path in paths if path.exists()), paths[-1])


def read_classes(database: sqlite3.Connection) -> dict[int, str]:
    return dict(database.execute("SELECT id, name FROM review_classes ORDER BY id"))


def read_decisions(database: sqlite3.Connection) -> defaultdict[int, Decisions]:
    """By image. One that has none gives empty arrays."""
    boxes, ground = defaultdict(list), defaultdict(list)
    for image, *row in database.execute(f"SELECT image, id, label, accepted, {BOX} FROM review_decisions"):
        boxes[image].append(row)
    for image, ring, labels in database.execute("SELECT image, ring, labels FROM review_ground ORDER BY id"):
        ground[image].append(Checked(np.array(json.loads(ring)), frozenset(json.loads(labels))))

    def gathered(rows: Sequence[Any] = (), pieces: Sequence[Checked] = ()) -> Decisions:
        table = np.array(rows, np.float64).reshape(-1, 9)
        ids, labels, accepted = table[:, :3].astype(np.int64).T
        return Decisions(ids, labels, accepted > 0, corners_of(table[:, 3:]), pieces)

    return defaultdict(gathered, {k: gathered(boxes[k], ground[k]) for k in sorted({*boxes, *ground})})


def find_part(folder: Path) -> Part:
    with _reading(folder / PROJECT_FILE) as database:
        images = [each.location for each in read_images(database, folder)]
    return Part(
        "review", folder, [path for path in images if isinstance(path, Path)], [folder / PROJECT_FILE]
    )


def read(part: Part, report: Report) -> Dataset:
    with _reading(part.labels[0]) as database:
        stored, names = read_images(database, part.folder), read_classes(database)
        decisions, reading = read_decisions(database), read_setting(database, "reading")
    labels = sorted({label for each in decisions.values() for label in each.labels[each.accepted].tolist()})
    if not labels:
        raise SkysiftError(f"{part.folder} has no accepted box yet; accept or draw some in skysift review")
    images, outside, stale = [], 0, []
    for each in (each for each in stored if each.id in decisions):
        own = decisions[each.id]
        try:
            if not (isinstance(each.location, Path) and each.location.is_file()):
                raise SkysiftError(
                    f"{part.folder} labels {each.location}, which is not a file here; give skysift review "
                    "a copy of it under the same name"
                )
            check_size(part.labels[0], each.location, each.width, each.height)
        except SkysiftError as error:
            report(str(error))
            continue
        pieces = own.checked_for(labels)
        ground = shapely.union_all([shapely.Polygon(), *(piece.shape for piece in pieces)])
        outside += int((~shapely.intersects_xy(ground, *own.corners[own.accepted].mean(1).T)).sum())
        stale += [each.name] * (len(pieces) < len(own.ground))
        if (image := _image(each, own, ground, labels, names, reading.get("gsd"))).area != ():
            images.append(image)
    notes = ["only the ground that was marked as checked, and that under decided boxes, counts as labelled"]
    if outside:
        notes.append(
            f"{plural(outside, 'accepted object')} outside checked ground: "
            "around those, misses and false alarms are unknown, so a score is too high"
        )
    if stale:
        notes.append(f"left out ground that was not checked for all of the classes, in {some(stale)}")
    if reading.get("bands"):
        notes.append("the project was reviewed with --bands, but its images are read here with their own")
    return Dataset(part.folder, tuple(images), tuple(names[label] for label in labels), tuple(notes))


@contextmanager
def _reading(file: Path) -> Iterator[sqlite3.Connection]:
    """In one transaction, as the app may be saving edits meanwhile."""
    try:
        with closing(connect(file)) as database:
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise SkysiftError(f"cannot read {file}: {error}") from error


def _image(
    image: StoredImage,
    own: Decisions,
    ground: shapely.Geometry,
    labels: Sequence[int],
    names: dict[int, str],
    gsd: float | None,
) -> LabelledImage:
    """A box that was rejected as some other class may yet hold one of these, so it is not empty ground."""
    decided = shapely.polygons(own.corners[np.isin(own.labels, labels)])
    known = shapely.union_all([ground, *decided]) & shapely.box(0, 0, image.width, image.height)
    rings = tuple(shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(known)))
    kept = [names[label] for label in own.labels[own.accepted].tolist()]
    return labelled(image.name, Path(image.location), own.corners[own.accepted], kept, gsd=gsd, area=rings)
