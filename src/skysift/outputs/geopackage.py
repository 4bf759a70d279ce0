"""Detections as layers of a GeoPackage, in the scenes' own CRS. Whatever else the file holds is kept."""

import json
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from skysift.errors import SkysiftError
from skysift.files import atomic, head
from skysift.geo.scene import Scene
from skysift.outputs import features, gis
from skysift.stream.parts import Add, Run

LAYER = "detections"
"""That of the boxes. A stage's layers have it before their names."""
PATIENCE = 5
"""Seconds to wait for another program to let go of the file."""
_BY_US = ", written by skysift"
"""After its name in a layer's description, so that a renamed copy is the user's."""
_REGISTERS = (
    "metadata_reference",
    "data_columns",
    "extensions",
    "ogr_contents",
    "geometry_columns",
    "contents",
)
"""The `gpkg_` tables that list layers."""


def check(path: Path, scenes: Sequence[Scene]) -> None:
    gis.check(path, scenes)
    if _is_database(path):
        with _locked(path) as database:
            _layers(database)


def is_ours(path: Path) -> bool:
    """Whether writing would lose nothing of anyone else's."""
    if not _is_database(path):
        return False
    with _locked(path) as database:
        return _layers(database).get(LAYER, True)


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    with gis.workshop(path, run) as (rows, folder):
        yield rows.add
        draft = folder / "draft.gpkg"
        if _is_database(path):
            # GDAL changes a copy, which then replaces the content in one transaction, under the same lock.
            with _locked(path) as database:
                _copy_others(database, draft, run, path)
                _write(draft, rows, run)
                with closing(sqlite3.connect(draft)) as changed:
                    changed.backup(database)
            return
        _write(draft, rows, run)
        with atomic(path) as scratch:
            shutil.copyfile(draft, scratch)
            for ending in ("wal", "shm", "journal"):  # Those of a deleted file would corrupt this one.
                path.with_name(f"{path.name}-{ending}").unlink(missing_ok=True)


def _write(draft: Path, rows: gis.Rows, run: Run) -> None:
    def options(name: str) -> dict:
        # Older readers warn about later versions, which add nothing that is used here.
        return {"dataset_options": {"VERSION": "1.2"}, "layer_options": {"DESCRIPTION": name + _BY_US}}

    origin = {"skysift": json.dumps(features.origin(run))}
    gis.write_layer(
        draft, LAYER, rows.crs, "Polygon", rows.batches(), layer_metadata=origin, **options(LAYER)
    )
    for layer in run.layers:
        import shapely

        name, kinds = f"{LAYER}_{layer.name}", {shape.geom_type for shape in layer.shapes if shape}
        batch = shapely.to_wkb(layer.shapes), layer.fields
        kind = kinds.pop() if len(kinds) == 1 else "Unknown"
        gis.write_layer(draft, name, layer.crs, kind, iter([batch]), **options(name))


def _copy_others(database: sqlite3.Connection, draft: Path, run: Run, path: Path) -> None:
    """Copy the database to `draft`, without our earlier layers and those that this run's replace."""
    layers, wanted = _layers(database), {LAYER, *(f"{LAYER}_{layer.name}" for layer in run.layers)}
    if not run.overwrite and (taken := sorted(name for name in wanted if not layers.get(name, True))):
        raise SkysiftError(
            f"{path} has a layer {taken[0]!r} that skysift did not write: rename it, or give --overwrite"
        )
    with closing(sqlite3.connect(draft)) as copy:
        database.backup(copy)
        copy.execute("PRAGMA secure_delete = ON")
        tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
        for name in (name for name, ours in layers.items() if ours or name in wanted):
            _drop(copy, name, tables)
        copy.commit()


def _drop(database: sqlite3.Connection, layer: str, tables: set[str]) -> None:
    own = "WHERE lower(table_name) = ?"
    columns = database.execute(f"SELECT column_name FROM gpkg_geometry_columns {own}", [layer]).fetchall()
    for table in (layer, *(f"rtree_{layer}_{column}" for (column,) in columns)):
        database.execute(f"DROP TABLE IF EXISTS {_quoted(table)}")
    if "gpkg_metadata_reference" in tables:
        records = f"SELECT md_file_id FROM gpkg_metadata_reference {own}"
        database.execute(f"DELETE FROM gpkg_metadata WHERE id IN ({records})", [layer])
    for register in (f"gpkg_{name}" for name in _REGISTERS if f"gpkg_{name}" in tables):
        database.execute(f"DELETE FROM {register} {own}", [layer])


def _layers(database: sqlite3.Connection) -> dict[str, bool]:
    """Whether skysift wrote each layer, by its name in lower case. Without a description, its fields tell."""
    layers = database.execute("SELECT lower(table_name), description FROM gpkg_contents").fetchall()
    fields = tuple(name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [LAYER]))
    return {
        name: description == name + _BY_US or (name == LAYER and fields == ("fid", "geom", *gis.FIELDS))
        for name, description in layers
    }


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_database(path: Path) -> bool:
    return path.is_file() and head(path, 16) == b"SQLite format 3\0"


@contextmanager
def _locked(path: Path) -> Iterator[sqlite3.Connection]:
    """The database, locked against other programs. SQLite first undoes a crashed program's half edit."""
    try:
        with closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            yield database
    except sqlite3.Error as error:
        busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
        cause = "another program is using it; close it there" if busy else f"{error}; choose another name"
        raise SkysiftError(f"cannot change the GeoPackage {path}: {cause}") from error
