"""The closing summary of a run, added up as the results pass, as data and as text."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from skysift.errors import plural
from skysift.geo.resolution import SOURCES

if TYPE_CHECKING:
    from skysift.stream.parts import Result, Run

MOST_AREAS = 12
"""The text lists this many polygons of an area of interest. `--stats` and a GeoPackage have them all."""


class Tally:
    """Keeps one entry for each image or video, however many boxes or frames that has."""

    def __init__(self) -> None:
        self.seconds: float | None = None
        """The whole run's, once it is known."""
        self._counts: Counter[str] = Counter()
        self._audit: Counter[str] = Counter()
        self._inputs: dict[str, dict[str, Any]] = {}
        self._pixels = self._scanned = 0.0
        self._frames = self._sightings = self._dropped = 0

    def add(self, result: Result) -> None:
        found, objects = result.found, result.objects
        scene, report = found.scene, found.report
        self._counts.update(objects.counts())
        self._sightings += len(found)
        self._pixels += scene.width * scene.height
        entry = self._inputs.setdefault(
            scene.name,
            {"name": scene.name, "width": scene.width, "height": scene.height, "objects": 0}
            | {"gate": report and report.gate, "scanned": 0.0, "seconds": 0.0, "notes": []}
            | {"gsd": None, "gsd_source": "unknown"},
        )
        entry["objects"] += len(found if scene.frame is None else objects)
        if scene.frame is not None:
            self._frames += 1
            entry["frames"] = entry.get("frames", 0) + 1
        if report:
            self._audit.update(asdict(report.audit))
            self._scanned += scene.width * scene.height * report.scanned
            entry["scanned"] += (report.scanned - entry["scanned"]) / entry.get("frames", 1)
            entry["seconds"] += report.seconds
            self._dropped += report.dropped
            if report.resolution.gsd:
                entry |= {"gsd": report.resolution.gsd, "gsd_source": report.resolution.source}
            entry["notes"] += [note for note in report.notes if note not in entry["notes"]]

    def summary(self, run: Run) -> dict[str, Any]:
        return {
            "objects": self._counts.total(),
            "sightings": self._sightings,
            "counts": dict(self._counts.most_common()),
            "dropped": self._dropped,
            "areas": {},
            "megapixels": self._pixels / 1e6,
            "scanned": self._scanned / max(self._pixels, 1),
            "seconds": self.seconds,
            "audit": dict(self._audit),
            **({"frames": self._frames} if self._frames else {}),
            "images": list(self._inputs.values()),
            "notes": list(run.notes),
            "failures": list(run.failures),
            "skysift": run.provenance and asdict(run.provenance),
            **run.facts,
        }


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    inputs, frames, audit = summary["images"], summary.get("frames"), summary["audit"]
    noun = "video" if frames else "image"
    for note, count in Counter(note for each in inputs for note in each["notes"]).items():
        yield note + (f" ({plural(count, noun)})" if len(inputs) > 1 else "")
    for source, wording in SOURCES.items():
        if sizes := [each["gsd"] for each in inputs if each["gsd"] and each["gsd_source"] == source]:
            span = " to ".join(dict.fromkeys(f"{size:.2g}" for size in (min(sizes), max(sizes))))
            yield f"Resolution {span} m per pixel, {wording}" + (
                f" ({plural(len(sizes), noun)})" if len(inputs) > 1 else ""
            )
    where = inputs[0]["name"] if len(inputs) == 1 else plural(len(inputs), noun)
    where = f"{plural(frames, 'frame')} of {where}" if frames else where
    if "changes" in summary:
        yield from _changes(summary)
    elif dates := summary.get("by_date"):  # Counts of different dates are never summed.
        for date in dates:
            yield from _counts(date, f"{date['name']} ({plural(len(date['images']), noun)})")
    elif summary["sightings"] > summary["objects"]:
        yield from _counts(summary, f"{where}, from {plural(summary['sightings'], 'sighting')}")
    else:
        yield from _counts(summary, where)
    if "changes" not in summary:
        yield from _areas(summary["areas"], summary.get("covered", {}))
    if dropped := summary["dropped"]:
        yield f"Left out {plural(dropped, 'detection')} of a size that the class never has"
    yield from summary["notes"]
    if audit:  # Detections that no scan made have no such record.
        yield from _effort(summary)
        if (made := summary["skysift"]) and made["terms"]:
            yield f"Terms of {made['model']}: {made['terms']}"
    if summary["failures"]:
        yield f"{plural(len(summary['failures']), noun)} could not be scanned in full; see the errors above"


def _counts(found: Mapping[str, Any], where: str) -> Iterator[str]:
    yield f"Found {plural(found['objects'], 'object')} in {where}"
    width = max(map(len, found["counts"]), default=0)
    for name, count in found["counts"].items():
        yield f"  {name:<{width}} {count:>9,}"


def _changes(summary: Mapping[str, Any]) -> Iterator[str]:
    """A comparison's table of classes, and those of the areas in which most has changed."""
    dates = (
        names[0] if len(names) == 1 else plural(len(names), "image") for names in summary["dates"].values()
    )
    areas = summary.get("area_changes", {})
    names = sorted(areas, key=lambda name: -sum(row["arrived"] + row["left"] for row in areas[name].values()))
    tables = {f"Compared {' with '.join(dates)}": summary["changes"]}
    tables |= {f"In {name}": areas[name] for name in names[:MOST_AREAS]}
    width = max(map(len, summary["changes"]), default=0)
    for title, table in tables.items():
        yield title if table else f"{title}: nothing on either date"
        for k, (name, row) in enumerate(table.items()):
            if k == 0:
                yield " " * (width + 2) + "".join(f"{key:>9}" for key in row)
            yield f"  {name:<{width}}" + "".join(f"{count:>9,}" for count in row.values())
    if rest := names[MOST_AREAS:]:
        yield f"--stats or a .gpkg output lists {plural(len(rest), 'more area')}"


def _areas(areas: Mapping[str, Mapping[str, int]], covered: Mapping[str, float]) -> Iterator[str]:
    names = list(areas)
    if len(names) > MOST_AREAS:
        names.sort(key=lambda name: (-sum(areas[name].values()), -covered.get(name, 1)))
    for name in names[:MOST_AREAS]:
        share = covered.get(name, 1)
        counts = ", ".join(f"{count:,} {label}" for label, count in areas[name].items())
        if share or counts:
            part = f"{min(max(share, 0.001), 0.999):.1%} of it covered"
            yield f"In {name}: {counts or 'nothing'}" + (f" ({part})" if share < 1 else "")
        else:
            yield f"In {name}: not covered"
    if rest := names[MOST_AREAS:]:
        shares = [covered.get(name, 1) for name in rest]
        yield (
            f"In {plural(len(rest), 'more area')}: "
            f"{plural(sum(sum(areas[name].values()) for name in rest), 'object')}; "
            f"{shares.count(0):,} not covered, {sum(0 < share < 1 for share in shares):,} partly. "
            "--stats or a .gpkg output lists each"
        )


def _effort(summary: Mapping[str, Any]) -> Iterator[str]:
    seconds, audit = summary["seconds"], summary["audit"]
    took = "" if seconds is None else f" in {seconds:.1f} s"
    if seconds and "frames" in summary:
        took += f", or {summary['frames'] / seconds:,.2f} frames a second"
    yield f"Scanned {summary['scanned']:.1%} of {summary['megapixels']:,.1f} megapixels{took}"
    if audit["windows"]:
        saw = f"{plural(audit['missed'], 'object')}, counted above" if audit["missed"] else "no object"
        yield f"The audit of skipped ground, in {plural(audit['windows'], 'sample')}, found {saw}"
    if audit["lowered"]:
        yield f"It lowered the scout's thresholds {plural(audit['lowered'], 'time')} and scanned more"
