"""What the report says in words: how it was made, what failed, and what it leaves out."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import plural
from skysift.report import collecting, pyramid, shapes
from skysift.report.collecting import Collected
from skysift.stream.parts import Run
from skysift.stream.summary import describe

MAX_FAILURES = 1_000
_MAX_LINES, _MAX_LETTERS = 200, 400

_URL = re.compile(r"(?:/vsi\w+/)*\b[a-z][a-z0-9+.-]*://(?:[^\s?#]*/)?([^\s?#/]*?)(?:[?#]\S*?)?(?=:?(?:\s|$))")
_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:|\.{1,2}|~)?[\\/]{1,2}(?=\S)(?:[^\\/:\n]+[\\/])*""")


def words(run: Run, pictures: Sequence[Collected]) -> dict[str, Any]:
    summary = run.summary()
    provenance = run.provenance or pictures[0].found.provenance
    # Indented lines are tables of counts, which the page has already.
    lines = [line for line in describe(summary | {"failures": []}) if not line.startswith(" ")]
    if not summary["audit"]:
        lines.append("These detections came without a record of their scan")
    taken = sorted(each.found.scene.taken.date() for each in pictures if each.found.scene.taken)
    facts = {
        "Made": f"{datetime.now(UTC).astimezone():%Y-%m-%d %H:%M %Z}",
        "Imagery": " to ".join(dict.fromkeys(day.isoformat() for day in taken[:1] + taken[-1:])),
    }
    if provenance:
        facts |= {
            "Model": without_places([provenance.model], run)[0],
            "Terms": provenance.terms or "Not stated",
            "Score floor": f"{provenance.min_score:g}: weaker boxes were not kept",
            "Sought": ", ".join(provenance.classes),
            "Software": f"skysift {provenance.version}",
        }
    return {
        "facts": [pair for pair in facts.items() if pair[1]],
        "sought": provenance and provenance.classes,
        "minScore": provenance and provenance.min_score,
        "summary": without_places(_first(lines, _MAX_LINES), run),
        "failed": len(run.failures),
        "failures": without_places(_first(run.failures, MAX_FAILURES), run),
    }


def without_places(lines: Sequence[str], run: Run) -> list[str]:
    """Messages with each file named, but not its folder or its server: the page is sent to other people."""
    folders = {str(scene.path.parent) for scene in run.scenes if isinstance(scene.path, Path)}
    names = {scene.name for scene in run.scenes}
    folders -= {".", *(str(parent) for name in names for parent in Path(name).parents)}
    known = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)[:200])) or "(?!)"
    own = re.compile(rf"""(?<![^\s'"(])(?:{known})[\\/]""")
    return [_FOLDERS.sub("", own.sub("", _URL.sub(r"\1", line)))[:_MAX_LETTERS] for line in lines]


def limits(
    run: Run, pictures: Sequence[Collected], steps: np.ndarray, sharp: np.ndarray, tolerance: float
) -> Iterator[str]:
    """What the page leaves out. `sharp` says which sightings have their chips at full resolution."""
    summary, best = run.summary(), collecting.joined(pictures, "best")
    images = sum("frames" not in each for each in summary["images"])
    shown, objects = sum(not each.is_frame for each in pictures), int(best.sum())
    if shown < images:
        yield f"Of {images:,} images, this page holds the {shown:,} with the most objects."
    if objects < summary["objects"]:
        by = ", the best by score," if objects == collecting.MAX_BOXES else ""
        yield f"Of {summary['objects']:,} objects, it holds {objects:,}{by} and counts only those."
    if keys := sum(each.is_frame and each.open is not None for each in pictures):
        yield (
            f"It shows {keys:,} of the {plural(summary.get('frames', keys), 'scanned frame')}. "
            "Each object's chip is from the frame that shows it best."
        )
    if steps.max() > 1:
        by = f"by {'up to ' * int(steps.min() < steps.max())}{steps.max()}x"
        yield f"The imagery is reduced {by}{', except around the objects with a sharp chip' * bool(objects)}."
    if (count := int(sharp[best].sum())) < objects:
        yield (
            f"There was room for {plural(count, 'sharp chip')}: from each class its best and weakest objects "
            "and a random draw, and any others on the same ground."
        )
    if any((pyramid.chip_sides(each.found.corners) > pyramid.MAX_CHIP).any() for each in pictures):
        yield f"Chips over {pyramid.MAX_CHIP} px a side may be reduced."
    if tolerance > shapes.FINE:
        yield f"Outlines and lines are simplified, and may leave out details under {4 * tolerance:g} px."


def _first(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], *[f"and {len(lines) - most:,} more"] * (len(lines) > most)]
