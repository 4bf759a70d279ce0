"""A project on disk: a folder with one GeoPackage (schema.sql), the models that were taught, and a cache."""

import json
import os
import secrets
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.formats import review as stored
from skysift.datasets.formats.review import BOX, Decisions, StoredImage
from skysift.datasets.tree import PROJECT_FILE
from skysift.errors import SkysiftError
from skysift.files import atomic, check_writable
from skysift.geo.scene import Scene
from skysift.imagery.inputs import is_url, shown
from skysift.review import layers
from skysift.review.edits import Change, ClassChange, ClassRow, Conflict, DecisionRow, Edit, GroundRow
from skysift.review.rounds import Proposals, StoredRound

UNDO_DEPTH = 500
"""How many of the latest edits a page that has just opened can undo."""
_COLUMNS = {"classes": "name", "decisions": f"image, label, accepted, {BOX}", "ground": "image, ring, labels"}


class Unsaved(SkysiftError):
    """The file could not be used, as when the disk is full. Nothing was changed, and a later try may work."""


def exists(folder: Path) -> bool:
    return (folder / PROJECT_FILE).is_file()


def check_new(folder: Path) -> None:
    """A new project takes an empty folder, so that none of the user's files is ever replaced."""
    check_writable(folder, folder=True)
    if folder.is_dir() and any(not file.name.startswith(".") for file in folder.iterdir()):
        raise SkysiftError(f"{folder} holds other files and is not a project: name a new or an empty folder")


def create(folder: Path, scenes: Sequence[Scene]) -> None:
    try:
        with atomic(folder / PROJECT_FILE) as scratch, closing(sqlite3.connect(scratch)) as database:
            database.executescript("BEGIN;" + files(__package__).joinpath("schema.sql").read_text("utf-8"))
            settings = {"format": stored.FORMAT, "map": layers.register(database, scenes), "reading": {}}
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            database.executemany("INSERT INTO review_settings VALUES (?, ?)", rows)
            database.commit()
    except sqlite3.Error as error:
        raise SkysiftError(f"cannot write in {folder}: {error}") from error


class Project:
    """Any thread may call it. What a method has changed is on the disk when it returns."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._turn = folder.absolute(), threading.RLock()
        self.scenes: dict[int, Scene] = {}
        """By image. They place its shapes on the map, so the caller gives them before any edit."""
        with ExitStack() as resources:
            self._database = resources.enter_context(closing(stored.connect(folder / PROJECT_FILE)))
            resources.enter_context(closing(_claim(folder)))
            self._database.executescript(
                "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON"
            )
            self._map = self.setting("map")
            self.close = resources.pop_all().close

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """No other thread reads or writes meanwhile. One inside another is part of it."""
        with self._turn:
            if self._database.in_transaction:
                yield self._database
                return
            try:
                with self._database:
                    self._database.execute("BEGIN")
                    yield self._database
            except sqlite3.IntegrityError as error:
                raise Conflict("a class that it names is gone, or one that it removes is in use") from error
            except sqlite3.Error as error:
                raise Unsaved(f"cannot save in {self.folder.name}: {error}") from error

    def setting(self, name: str) -> Any:
        with self.transaction() as database:
            return stored.read_setting(database, name)

    def set_setting(self, name: str, value: Any) -> None:
        if self.setting(name) != value:
            with self.transaction() as database:
                database.execute("REPLACE INTO review_settings VALUES (?, ?)", [name, json.dumps(value)])

    def places(self, location: Path | str) -> list[str]:
        """How a file or URL is stored; `skysift.datasets.formats.review.located` finds it again."""
        if is_url(location):
            return [shown(location)]
        path, places = Path(location).resolve(), []
        with suppress(ValueError):  # On another drive.
            places.append(Path(os.path.relpath(path, self.folder.resolve())).as_posix())
        return [*places, str(path)]

    def images(self) -> list[StoredImage]:
        with self.transaction() as database:
            return stored.read_images(database, self.folder)

    def put_image(self, image: StoredImage) -> None:
        """Add an image, or note its new location."""
        with self.transaction() as database:
            database.execute(
                "INSERT INTO review_images VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET location = excluded.location",
                image._replace(location=json.dumps(self.places(image.location))),
            )

    def classes(self) -> dict[int, str]:
        with self.transaction() as database:
            return stored.read_classes(database)

    def labels_for(self, names: Sequence[str]) -> dict[str, int]:
        """The class of each name. Those that the project lacks are added."""
        with self.transaction():
            classes = self.classes()
            known = {name.casefold(): k for k, name in classes.items()}
            changes: list[Change] = []
            for name in names:
                if name.casefold() not in known:
                    known[name.casefold()] = k = max(known.values(), default=-1) + 1
                    changes.append(ClassChange(table="classes", id=k, before=None, after=ClassRow(name=name)))
            if changes:
                self.save(Edit(key=secrets.randbits(52), words="", changes=changes))
            return {name: known[name.casefold()] for name in names}

    def decisions(self) -> defaultdict[int, Decisions]:
        with self.transaction() as database:
            return stored.read_decisions(database)

    def revision(self) -> int:
        with self.transaction() as database:
            return database.execute("SELECT coalesce(max(revision), 0) FROM review_edits").fetchone()[0]

    def edits_since(self, revision: int) -> list[Any]:
        with self.transaction() as database:
            rows = database.execute(
                "SELECT edit FROM review_edits WHERE revision > ? ORDER BY revision", [revision]
            )
            return [json.loads(edit) for (edit,) in rows]

    def snapshot(self) -> dict[str, Any]:
        """The rows that edits change, by table and id, and the latest edits."""
        with self.transaction() as database:
            tables = {
                table: [
                    [k, _fields(table, row)]
                    for k, *row in database.execute(f"SELECT id, {columns} FROM review_{table}")
                ]
                for table, columns in _COLUMNS.items()
            }
            revision = self.revision()
            return {
                "revision": revision,
                "tables": tables,
                "history": self.edits_since(revision - UNDO_DEPTH),
            }

    def save(self, edit: Edit) -> None:
        with self.transaction() as database:
            if database.execute("SELECT 1 FROM review_edits WHERE key = ?", [edit.key]).fetchone():
                return
            for change, shape in zip(edit.changes, self._shapes(edit.changes), strict=True):
                self._apply(change, shape)
            if any(change.table == "classes" for change in edit.changes):
                self._check_classes()
            database.execute(
                "INSERT INTO review_edits VALUES (NULL, ?, ?)", [edit.key, edit.model_dump_json()]
            )

    def rounds(self) -> list[StoredRound]:
        with self.transaction() as database:
            rows = database.execute("SELECT id, kept, about FROM review_rounds ORDER BY id").fetchall()
        return [StoredRound(id=k, kept=kept, **json.loads(about)) for k, kept, about in rows]

    def put_round(self, round: StoredRound) -> None:
        with self.transaction() as database:
            database.execute(
                "INSERT INTO review_rounds VALUES (?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET kept = excluded.kept",
                [round.id, round.kept, round.model_dump_json(exclude={"id", "kept"})],
            )

    def scans(self, round: int) -> dict[int, tuple[str | None, list[str], Proposals]]:
        """For each image that the round has scanned: its version then, the scan's notes, and the boxes."""
        own = f"SELECT key, label, score, {BOX} FROM review_detections WHERE round = ? AND image = ?"
        with self.transaction() as database:
            rows = database.execute("SELECT image, version, notes FROM review_scans WHERE round = ?", [round])
            return {
                image: (
                    version,
                    json.loads(notes),
                    Proposals.of_rows(database.execute(own, [round, image]).fetchall()),
                )
                for image, version, notes in rows.fetchall()
            }

    def put_scan(
        self, round: int, image: int, version: str | None, notes: Sequence[str], found: Proposals
    ) -> None:
        shapes = layers.geometries(found.corners, self.scenes[image], *self._map)
        rows = [(round, image, *row, shape) for row, shape in zip(found.rows.tolist(), shapes, strict=True)]
        with self.transaction() as database:
            database.execute("DELETE FROM review_detections WHERE round = ? AND image = ?", [round, image])
            database.executemany(f"INSERT INTO review_detections VALUES (NULL{', ?' * 12})", rows)
            database.execute(
                "REPLACE INTO review_scans VALUES (?, ?, ?, ?)", [round, image, version, json.dumps(notes)]
            )

    def samples(self) -> dict[int, str]:
        """The estimates' samples as JSON, by class."""
        with self.transaction() as database:
            return dict(database.execute("SELECT label, sample FROM review_samples"))

    def put_sample(self, label: int, sample: str) -> None:
        with self.transaction() as database:
            database.execute("REPLACE INTO review_samples VALUES (?, ?)", [label, sample])

    def _shapes(self, changes: Sequence[Change]) -> Iterator[bytes | None]:
        """Each changed row's shape on the map. The boxes of one image are placed together."""
        for (table, image), group in groupby(
            changes, lambda each: (each.table, getattr(each.after, "image", None))
        ):
            rows: list[Any] = [change.after for change in group]
            if image is None:
                yield from [None] * len(rows)
            elif image not in self.scenes:
                raise Conflict(f"the project has no image {image}")
            elif table == "decisions":
                yield from layers.geometries(
                    stored.corners_of([row.box for row in rows]), self.scenes[image], *self._map
                )
            else:
                for row in rows:
                    yield from layers.geometries(np.array([row.ring]), self.scenes[image], *self._map)

    def _apply(self, change: Change, shape: bytes | None) -> None:
        table, columns, execute = f"review_{change.table}", _COLUMNS[change.table], self._database.execute
        now = execute(f"SELECT {columns} FROM {table} WHERE id = ?", [change.id]).fetchone()
        if (now and _fields(change.table, now)) != (change.before and change.before.model_dump(mode="json")):
            raise Conflict("it was changed in another tab")
        values: list[Any]
        match change.after:
            case None:
                execute(f"DELETE FROM {table} WHERE id = ?", [change.id])
                return
            case ClassRow(name=name):
                values = [name]
            case DecisionRow(image=image, label=label, accepted=accepted, box=box):
                values = [image, label, accepted, *box, shape]
            case GroundRow(image=image, ring=ring, labels=labels):
                values = [image, json.dumps(ring), json.dumps(labels), shape]
        execute(f"REPLACE INTO {table} VALUES (?{', ?' * len(values)})", [change.id, *values])

    def _check_classes(self) -> None:
        classes = self.classes()
        if len({name.casefold() for name in classes.values()}) < len(classes):
            raise Conflict("another class has that name")
        lists = self._database.execute("SELECT DISTINCT labels FROM review_ground")
        used = {k for (labels,) in lists for k in json.loads(labels)}
        if not used.union(*(each.labels.values() for each in self.rounds())) <= set(classes):
            raise Conflict("that class is in use")


def _fields(table: str, row: Sequence[Any]) -> Mapping[str, Any]:
    """A stored row as the page has it."""
    if table == "decisions":
        return {"image": row[0], "label": row[1], "accepted": bool(row[2]), "box": list(row[3:])}
    if table == "ground":
        return {"image": row[0], "ring": json.loads(row[1]), "labels": json.loads(row[2])}
    return {"name": row[0]}


def _claim(folder: Path) -> sqlite3.Connection:
    """A lock on the folder until this is closed, or its process ends. SQLite's locks work on every system."""
    try:
        lock = sqlite3.connect(folder / ".lock", timeout=0, check_same_thread=False)
    except sqlite3.Error as error:
        raise SkysiftError(f"cannot write in {folder}: {error}") from error
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise SkysiftError(
                f"{folder} is open in another skysift review: use that one, or stop it"
            ) from error
        raise SkysiftError(f"cannot write in {folder}: {error}") from error
    return lock
