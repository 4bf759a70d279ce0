"""Counting each object once: across tiles, across drone photos, and between two dates."""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

import skysift
from benchmarks import survey_inputs as inputs
from benchmarks.arguments import header, parser_for, row
from skysift.api.inputs import for_command
from skysift.api.running import Pipeline
from skysift.api.settings import Settings
from skysift.datasets.loading import read_dataset
from skysift.geo import georef
from skysift.objects.merging.stage import merge_sightings
from skysift.stream.parts import Result

LAYOUTS = {
    "2 x 2, overlapping": (2, 256, ()),
    "3 x 3, abutting": (3, 0, ()),
    "3 x 3, overlapping, 4 reprojected": (3, 128, ("EPSG:3857", "EPSG:4326", "EPSG:32633")),
    "2 x 2, abutting, 2 reprojected": (2, 0, ("EPSG:3857", "EPSG:32633")),
}
"""Tiles along a side, the pixels that they share, and the systems that every other one goes into."""
FLIGHTS = {
    "60% each way": ((0.6, 0.6), -90),
    "60% sideways, 80% forwards": ((0.6, 0.8), -90),
    "80% each way": ((0.8, 0.8), -90),
    "60% each way, tilted by 25 degrees": ((0.6, 0.6), -65),
}
"""The overlap sideways and forwards, and the camera's pitch."""
AIRBUS_GSD, PARKS_GSD = 0.5, 0.1
Rows = Iterator[tuple[object, ...]]


def tiles(args: argparse.Namespace, scratch: Path) -> Rows:
    yield "Scenes", "Tiles", "Whole", "Sightings", "Objects", "Difference", "Processor time over detection"
    sets = {
        "aircraft": ([rgb for rgb, _ in _airports(args)], AIRBUS_GSD, "plane"),
        "car parks": ([inputs.car_parks(args.data, args.split, 0.15, 360, 6)], 0.15, None),
    }
    for name, (scenes, gsd, classes) in sets.items():
        settings = Settings(args.model, classes)
        detect = partial(skysift.detect, model=args.model, classes=classes, gsd=gsd)
        whole, moved = (sum(len(detect(rgb[y:, x:])) for rgb in scenes) for x, y in ((0, 0), (13, 5)))
        yield name, "none, but moved by 13 and 5 px", whole, moved, moved, f"{moved / whole - 1:+.1%}", ""
        for layout, cuts in LAYOUTS.items():
            sightings = objects = 0
            seconds = np.zeros(2)
            for k, rgb in enumerate(scenes):
                inputs.cut_tiles(folder := scratch / f"{name} {k} {layout}", rgb, gsd, *cuts)
                found, merged, spent = _in_two_steps(folder, settings)
                sightings += sum(len(each.found) for each in found)
                objects += sum(len(each.objects) for each in merged)
                seconds += spent
                shutil.rmtree(folder)
            yield (
                name,
                layout,
                whole,
                sightings,
                objects,
                f"{objects / whole - 1:+.1%}",
                f"{seconds[1] / seconds[0]:.0%}",
            )


def flights(args: argparse.Namespace, scratch: Path) -> Rows:
    yield "Overlap", "Photos", "Unbroken", "Sightings", "Objects", "Difference", "Twice", "Median error"
    rgb = inputs.car_parks(args.data, args.split, PARKS_GSD, 512, 3)
    whole = len(skysift.detect(rgb, model=args.model, gsd=PARKS_GSD))
    for k, (name, (overlap, pitch)) in enumerate(FLIGHTS.items()):
        truth = inputs.fly(
            folder := scratch / f"flight {k}", rgb, PARKS_GSD, overlap, args.seed + k, pitch=pitch
        )
        scan = skysift.detect_each(folder, model=args.model)
        found = [each for each in scan if len(each)]
        centres = [each.boxes[:, :2].astype(float) for each in found]
        true = np.concatenate(
            [
                cv2.perspectiveTransform(c[None], truth[f.scene.name])[0]
                for c, f in zip(centres, found, strict=True)
            ]
        )
        lonlat = np.concatenate([georef.to_lonlat(f.scene, c) for c, f in zip(centres, found, strict=True)])
        told = georef.reproject(lonlat, georef.WGS84, inputs.CRS) - (inputs.WEST, inputs.NORTH)
        error, twice = np.median(np.linalg.norm(told - true, axis=1)), len(KDTree(true).query_pairs(1.0))
        counts = len(truth), whole, scan.summary()["sightings"], len(true), f"{len(true) / whole - 1:+.1%}"
        yield name, *counts, twice, f"{error:.2f} m"


def beach(args: argparse.Namespace, scratch: Path) -> Rows:
    yield "Photos", "Sightings", "Objects"
    scan = skysift.detect_each(args.data / "drone-photos" / "beach", model=args.model)
    found = skysift.Results(scan)
    yield (
        len(found),
        scan.summary()["sightings"],
        ", ".join(f"{n} {name}" for name, n in found.counts().items()),
    )


def dates(args: argparse.Namespace, scratch: Path) -> Rows:
    """A third of the labelled aircraft are painted out of each date."""
    yield "Changes", "Found", "Changes that the model can see", "Found", "Others", "Called changed"
    rng, tally = np.random.default_rng(args.seed), Counter[str]()
    for k, (rgb, corners) in enumerate(_airports(args)):
        fates = rng.permutation(np.resize(["stayed", "arrived", "left"], len(corners)))
        shift = 3 / AIRBUS_GSD * np.array([np.cos(k), np.sin(k)])
        before = inputs.painted_out(rgb, corners[fates == "arrived"])
        after = inputs.on_another_day(inputs.painted_out(rgb, corners[fates == "left"]), shift, k)
        paths = [
            inputs.write_geotiff(scratch / f"{name}.tif", each, inputs.placed(AIRBUS_GSD))
            for name, each in (("before", before), ("after", after))
        ]
        first, second = skysift.compare(*paths, model=args.model, classes="plane", sightings=True)
        centres = np.r_[first.boxes[:, :2], second.boxes[:, :2] - shift]
        said, ids = (np.r_[first.columns[name], second.columns[name]] for name in ("change", "id"))
        offsets = abs(centres - corners.mean(1)[:, None]) / np.ptp(corners, axis=1)[:, None]
        on, changed = (offsets < 0.3).all(2), fates != "stayed"
        present = (fates[:, None] == "left") == (np.arange(len(said)) < len(first))
        tally["changes"] += changed.sum()
        tally["seen"] += (on & present)[changed].any(1).sum()
        tally["found"] += (on & (fates[:, None] == said))[changed].any(1).sum()
        rest = ~(on & present)[changed].any(0)
        tally["others"] += len(set(ids[rest]))
        tally["false"] += len(set(ids[rest & np.isin(said, ("arrived", "left"))]))
    shares = [
        f"{tally[a] / tally[b]:.1%}"
        for a, b in (("found", "changes"), ("found", "seen"), ("false", "others"))
    ]
    yield tally["changes"], shares[0], tally["seen"], shares[1], tally["others"], shares[2]


def cost(args: argparse.Namespace, scratch: Path) -> Rows:
    """Processor time for each of the beach's photos at 20 megapixels. The first scan warms up."""
    yield "Photos", "Detection, a photo", "Merging, a photo"
    card = inputs.full_size_photos(args.data, args.folder)
    count, settings = len(list(card.iterdir())), Settings(args.model)
    _, both, alone = (_spent(card, settings, merging) / count for merging in (True, True, False))
    yield count, f"{alone:.2f} s", f"{both - alone:.2f} s"


def _airports(args: argparse.Namespace) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The shipped model trains on none of these, so their training split serves for tuning."""
    dataset = read_dataset(args.data / "airbus-aircraft", "val" if args.split == "val" else "train")
    for image in dataset.images[: args.scenes]:
        yield cv2.imread(str(image.image), cv2.IMREAD_COLOR_RGB), image.corners


def _scan(folder: Path, settings: Settings, merging: bool) -> Pipeline:
    plan = for_command([folder], settings)
    return Pipeline(plan if merging else plan._replace(stages=[]), settings)


def _spent(folder: Path, settings: Settings, merging: bool) -> float:
    started = time.process_time()
    list(_scan(folder, settings, merging).results())
    return time.process_time() - started


def _in_two_steps(folder: Path, settings: Settings) -> tuple[list[Result], list[Result], np.ndarray]:
    """The results before merging and after, and the processor's seconds for each step."""
    times, scan = [time.process_time()], _scan(folder, settings, merging=False)
    found = list(scan.results())
    times.append(time.process_time())
    merged = list(merge_sightings(found, scan.run))
    return found, merged, np.diff([*times, time.process_time()])


PARTS = {part.__name__: part for part in (tiles, flights, beach, dates, cost)}


def main() -> None:
    parser = parser_for("benchmarks.survey", __doc__, scenes=True)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--scenes", type=int, default=8, help="airports to tile and to compare")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    args.model = skysift.load(args.model)
    for name in args.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            rows = PARTS[name](args, Path(scratch))
            print(f"\n{name}\n")
            header(*next(rows))
            for cells in rows:
                row(*cells)


if __name__ == "__main__":
    main()
