"""The closing summary of a run, as data and as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from skysift.detections import Detections
from skysift.errors import plural


def summarise(found: Sequence[Detections], failures: Sequence[str], seconds: float | None) -> dict[str, Any]:
    """What `--stats` writes."""
    counts: Counter[str] = Counter()
    audit: Counter[str] = Counter()
    areas: dict[str, Counter[str]] = {}
    images: list[dict[str, Any]] = []
    pixels = scanned = 0.0
    for each in found:
        scene, report = each.scene, each.report
        assert report is not None
        counts.update(each.counts())
        audit.update(asdict(report.audit))
        for name, inside in report.areas.items():
            areas.setdefault(name, Counter()).update(inside)
        pixels += scene.width * scene.height
        scanned += scene.width * scene.height * report.scanned
        images.append(
            {"name": scene.name, "width": scene.width, "height": scene.height, "objects": len(each)}
            | {
                "gate": report.gate,
                "scanned": report.scanned,
                "seconds": report.seconds,
                "notes": report.notes,
            }
        )
    return {
        "objects": counts.total(),
        "counts": dict(counts.most_common()),
        "areas": {name: dict((+inside).most_common()) for name, inside in areas.items()},
        "megapixels": pixels / 1e6,
        "scanned": scanned / pixels,
        "seconds": seconds,
        "audit": dict(audit),
        "images": images,
        "failures": list(failures),
    }


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    images, audit = summary["images"], summary["audit"]
    for note, count in Counter(note for image in images for note in image["notes"]).items():
        yield note + (f" ({plural(count, 'image')})" if len(images) > 1 else "")
    where = images[0]["name"] if len(images) == 1 else plural(len(images), "image")
    yield f"Found {plural(summary['objects'], 'object')} in {where}"
    width = max(map(len, summary["counts"]), default=0)
    for name, count in summary["counts"].items():
        yield f"  {name:<{width}} {count:>9,}"
    for name, inside in summary["areas"].items():
        yield f"In {name}: " + (
            ", ".join(f"{count:,} {label}" for label, count in inside.items()) or "nothing"
        )
    size = f"{summary['megapixels']:,.1f} megapixels"
    took = "" if summary["seconds"] is None else f" in {summary['seconds']:.1f} s"
    yield f"Scanned {summary['scanned']:.1%} of {size}{took}"
    if audit["windows"]:
        saw = (
            f"{plural(audit['missed'], 'confident object')}, counted above"
            if audit["missed"]
            else "no confident object"
        )
        yield f"The audit of skipped ground, in {plural(audit['windows'], 'sample')}, found {saw}"
    if audit["lowered"]:
        yield f"It lowered the scout's thresholds {plural(audit['lowered'], 'time')} and scanned more"
    if summary["failures"]:
        yield f"{plural(len(summary['failures']), 'image')} could not be scanned; see the errors above"
