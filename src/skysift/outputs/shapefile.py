"""Detections as a Shapefile, in the scenes' own CRS."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from skysift.files import atomic, head
from skysift.geo.scene import Scene
from skysift.outputs import gis
from skysift.stream.parts import Add, Run

check = gis.check
_SIDECARS = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx")


def targets(path: Path, scenes: Sequence[Scene]) -> list[Path]:
    """The files that writing replaces or removes."""
    return [path, *map(path.with_suffix, _SIDECARS)]


def is_ours(path: Path) -> bool:
    """Any file of a Shapefile is, if its table has our fields."""
    if not (table := path.with_suffix(".dbf")).is_file():
        return False
    start = head(table)
    names = (start[k : k + 11].partition(b"\0")[0].decode("latin-1") for k in range(32, len(start), 32))
    return set(gis.FIELDS) <= set(names)


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    with gis.workshop(path, run) as (rows, folder):
        yield rows.add
        gis.write_layer(folder / "boxes.shp", "boxes", rows.crs, "Polygon", rows.batches())
        with atomic(path) as scratch:
            for file in folder.iterdir():
                shutil.copyfile(file, scratch if file.suffix == ".shp" else scratch.with_suffix(file.suffix))
            for sidecar in targets(path, run.scenes)[1:]:  # An earlier file's index would corrupt this one.
                sidecar.unlink(missing_ok=True)
    if others := [layer.name for layer in run.layers if layer.with_boxes]:
        run.notes.append(f"A Shapefile holds only the boxes: write .gpkg for the {' and '.join(others)} too.")
