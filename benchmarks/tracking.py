"""Tracking: clips with known tracks, against stock trackers, and real traffic at two frames a second."""

import csv
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.flights import ORIGIN, ROUTES, VEHICLES, Truth, build_flight
from skysift.detections import Detections
from skysift.geo import georef
from skysift.geo.camera import metres_per_degree
from skysift.geometry import from_hulls, hulls, iou

PEERS = Path(__file__).parent / "peers"
MATCH = 0.5
MOVING = 2.0
"""Metres a second from which a speed's error is measured as a share of it."""


@dataclass(frozen=True)
class Table:
    """A row for each box of a clip."""

    frame: np.ndarray
    id: np.ndarray
    boxes: np.ndarray
    score: np.ndarray
    followed: np.ndarray
    speed: np.ndarray
    lonlat: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Table:
        return Table(*(getattr(self, field.name)[rows] for field in fields(self)))


def table_of(frames: Iterable[Detections]) -> Table:
    def columns(found: Detections) -> Sequence[np.ndarray]:
        blank, centres = np.full(len(found), np.nan), found.boxes[:, :2]
        lonlat = georef.to_lonlat(found.scene, centres) if found.scene.placement else centres * np.nan
        own, number = found.columns, np.full(len(found), found.scene.frame)
        return (
            number,
            own["id"],
            found.boxes,
            found.scores,
            own["followed"],
            own.get("speed_mps", blank),
            lonlat,
        )

    return Table(*map(np.concatenate, zip(*map(columns, frames), strict=True)))


def matches(truth: Truth | Table, found: Table, least: float = MATCH) -> np.ndarray:
    """For each box its row of the truth, or -1: in each frame, the pairs that overlap most in all."""
    rows = np.full(len(found.id), -1)
    for frame in np.unique(found.frame):
        ours, theirs = np.flatnonzero(found.frame == frame), np.flatnonzero(truth.frame == frame)
        overlap = iou(found.boxes[ours].astype(float), truth.boxes[theirs])
        i, j = linear_sum_assignment(np.where(overlap >= least, overlap, 0), maximize=True)
        good = overlap[i, j] >= least
        rows[ours[i[good]]] = theirs[j[good]]
    return rows


def score(truth: Truth, found: Table) -> Counter[str]:
    """Counts that add up over clips. As in MOTChallenge, a box on a vehicle that is partly hidden is neither
    right nor wrong, and nor is a track that is mostly on one which is never in clear view."""
    rows, loose = matches(truth, found), matches(truth, found, 0.1)
    hit = (rows >= 0) & truth.clear[rows]
    excused = ~hit & (loose >= 0) & ~truth.clear[loose]
    pairs = np.zeros((truth.id.max() + 1, found.id.max() + 1), int)
    np.add.at(pairs, (truth.id[rows[hit]], found.id[hit]), 1)
    order = np.argsort(truth.id[rows[hit]], kind="stable")
    vehicles, tracks = truth.id[rows[hit]][order], found.id[hit][order]

    owners = np.where(loose >= 0, truth.id[loose], -1)
    owner = [
        Counter(owners[found.id == track].tolist()).most_common(1)[0][0] for track in np.unique(found.id)
    ]
    clear = set(truth.id[truth.clear].tolist())
    real = [vehicle for vehicle in owner if vehicle in clear]
    return Counter(
        identified=int(pairs[linear_sum_assignment(pairs, maximize=True)].sum()),
        matched=int(hit.sum()),
        boxes=int(truth.clear.sum() + (~excused).sum()),
        switches=int(((np.diff(vehicles) == 0) & (np.diff(tracks) != 0)).sum()),
        vehicles=len(clear),
        missed=len(clear) - len(set(real)),
        repeated=len(real) - len(set(real)),
        false=owner.count(-1),
    )


def errors(truth: Truth, found: Table) -> tuple[np.ndarray, np.ndarray]:
    """Of the moving vehicles' speeds, as shares of them; and of all positions, in metres."""
    rows = matches(truth, found)
    found, rows = found[hit := (rows >= 0) & truth.clear[rows]], rows[hit]
    moving = truth.speed[rows] >= MOVING
    metres = (found.lonlat - truth.lonlat[rows]) * metres_per_degree(ORIGIN[1])
    speeds = abs(found.speed[moving] / truth.speed[rows[moving]] - 1)
    return np.nan_to_num(speeds, nan=1), np.nan_to_num(np.hypot(*metres.T), nan=1e3)


def stock(python: str, clip: Path, found: Table) -> dict[str, Table]:
    """The peers' tracks of the boxes that were detected."""
    found = found[~found.followed]
    with tempfile.TemporaryDirectory() as scratch:
        given, made = Path(scratch, "boxes.npy"), Path(scratch, "ids.npz")
        np.save(given, np.c_[found.frame, hulls(found.boxes), found.score])
        subprocess.run([python, PEERS / "stock_trackers.py", clip, given, made], check=True)
        with np.load(made) as tracks:
            return {name: Table(**vars(found) | {"id": ids})[ids >= 0] for name, ids in tracks.items()}


def show(clip: str, tracker: str, counts: Counter[str], *measured: np.ndarray) -> None:
    count = counts["vehicles"] - counts["missed"] + counts["repeated"] + counts["false"]
    cells = ["", ""]
    if measured:
        speeds, metres = np.quantile(measured[0], (0.5, 0.9)), np.median(measured[1])
        cells = ["{:.1%}, {:.1%}".format(*speeds), f"{metres:.1f} m"]
    row(
        clip,
        tracker,
        f"{2 * counts['identified'] / counts['boxes']:.3f}",
        f"{2 * counts['matched'] / counts['boxes']:.3f}",
        counts["switches"],
        f"{count} of {counts['vehicles']} ({count / counts['vehicles'] - 1:+.1%})",
        ", ".join(str(counts[name]) for name in ("missed", "repeated", "false")),
        *cells,
    )


def flights(clips: dict[str, tuple[Path, Truth]], model: str, python: str | None, every: bool) -> None:
    names = "Clip", "Tracker", "IDF1", "With perfect links", "Switches", "Count", "Missed, repeated, false"
    header(*names, "Speed's error: median, 90%", "Position's error")
    totals: dict[str, list[tuple[Counter[str], tuple[np.ndarray, ...]]]] = {}
    for name, (clip, truth) in clips.items():
        tables = {"skysift": table_of(skysift.detect_video(clip, model=model, classes=VEHICLES))}
        if every or python:
            full = table_of(skysift.detect_video(clip, model=model, classes=VEHICLES, every=1))
            tables |= {"skysift, `--every 1`": full} | (stock(python, clip, full) if python else {})
        for tracker, found in tables.items():
            counts, measured = score(truth, found), errors(truth, found) if "skysift" in tracker else ()
            totals.setdefault(tracker, []).append((counts, measured))
            show(name, tracker, counts, *measured)
    for tracker, parts in totals.items():
        counts, measured = zip(*parts, strict=True)
        show("all", tracker, sum(counts, Counter()), *map(np.concatenate, zip(*measured, strict=True)))


def linked_labels(path: Path) -> Table:
    """A clip's upright labels, linked into tracks by a rule that shares nothing with skysift's tracker.

    The camera is still. Frame by frame, the labels go to the tracks at the least total distance from where
    each track's last step would take it. That is done forwards and backwards, and a link that only one of the
    two makes is left out, with its label's `score` set to 0. So the tracks are model-labelled.
    """
    with path.open(newline="") as file:
        labels = [
            [line[name] for name in ("frame", "left", "top", "right", "bottom")]
            for line in csv.DictReader(file)
        ]
    table = np.array(labels, float)
    frames, boxes = table[:, 0].astype(int), from_hulls(table[:, 1:])

    def links(order: Sequence[int]) -> set[tuple[int, int]]:
        found, steps = set(), np.zeros((len(boxes), 2))
        for a, b in pairwise(order):
            old, new = np.flatnonzero(frames == a), np.flatnonzero(frames == b)
            gaps = np.linalg.norm((boxes[old, :2] + steps[old])[:, None] - boxes[new, :2], axis=-1)
            gaps += abs(boxes[old, None, 2:4] - boxes[new, 2:4]).sum(-1)
            gaps /= 1.5 * np.median(boxes[:, 2:4].max(1))
            i, j = linear_sum_assignment(gaps.clip(max=1) ** 2)
            i, j = old[i[near := gaps[i, j] < 1]], new[j[near]]
            steps[j] = boxes[j, :2] - boxes[i, :2]
            found |= set(zip(np.minimum(i, j).tolist(), np.maximum(i, j).tolist(), strict=True))
        return found

    order = np.unique(frames).tolist()
    forwards, backwards = links(order), links(order[::-1])
    ids, sure = np.arange(len(boxes)), np.ones(len(boxes))
    for earlier, later in sorted(forwards & backwards):
        ids[later] = ids[earlier]
    sure[[later for _, later in forwards ^ backwards]] = 0
    return Table(frames, ids, boxes, sure, 0 * sure > 0, sure * np.nan, boxes[:, :2] * np.nan)


def traffic(data: Path, model: str) -> None:
    """A link joins one track's boxes in two frames in a row, both of which are on labels."""
    header("Clip", "Links", "Wrong", "Missing", "Left out as unsure")
    for clip in sorted((data / "traffic").glob("*.mp4")):
        labels = linked_labels(clip.with_suffix(".csv"))
        found = table_of(skysift.detect_video(clip, model=model, classes=VEHICLES))
        found = Table(**vars(found) | {"boxes": from_hulls(hulls(found.boxes))})
        rows = matches(labels, found, 0.3)
        found, rows = found[rows >= 0], rows[rows >= 0]
        i, j = np.nonzero(found.frame[:, None] + 1 == found.frame)
        ours, theirs = found.id[i] == found.id[j], labels.id[rows[i]] == labels.id[rows[j]]
        sure = labels.score[rows[j]] > 0
        counts = (ours & sure, ours & sure & ~theirs, theirs & ~ours, ours & ~sure)
        row(clip.stem, *(int(each.sum()) for each in counts))


def main() -> None:
    parser = parser_for("benchmarks.tracking", __doc__, scenes=True)
    parser.add_argument("--only", choices=(*ROUTES, "traffic"))
    parser.add_argument("--every", action="store_true", help="also with every frame scanned")
    parser.add_argument("--python", help="with the package trackers, for ByteTrack and BoT-SORT")
    args = parser.parse_args()
    names = [name for name in ROUTES if args.only in (None, name)]
    if clips := {name: build_flight(name, args.data, args.split, args.folder, args.seed) for name in names}:
        flights(clips, args.model, args.python, args.every)
    if args.only in (None, "traffic"):
        traffic(args.data, args.model)


if __name__ == "__main__":
    main()
