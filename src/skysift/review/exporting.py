"""The reviewed boxes as a run's results, so that every output format can be written from them."""

import io
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skysift.datasets.formats.review import boxes_of
from skysift.detections import Provenance
from skysift.errors import SkysiftError, plural
from skysift.geo.scene import Scene
from skysift.review.guidance import taught_classes
from skysift.review.rounds import Proposals
from skysift.review.session import Session
from skysift.stream.parts import Picture, Result, Run, Stage
from skysift.version import VERSION

_CERTAIN = 1e6
"""An accepted box's score while overlapping images are merged, so that no other view outvotes the user."""


class Outputs(NamedTuple):
    """What `skysift.api` knows of a run, and the app borrows."""

    endings: Sequence[str]
    stages: Sequence[Stage]
    check: Callable[[Path, Sequence[Scene]], None]
    """Raises if these scenes cannot be written in a file's format."""
    write: Callable[[Path, Iterable[Result], Run], None]


def formats(session: Session, outputs: Outputs) -> dict[str, str | None]:
    """For each ending, why it cannot be exported, if it cannot."""
    problems: dict[str, str | None] = {}
    with tempfile.TemporaryDirectory() as folder:
        for ending in outputs.endings:
            try:
                outputs.check(Path(folder, f"export{ending}"), [image.scene for image in session.images])
                problems[ending] = None
            except SkysiftError as error:
                problems[ending] = str(error)
    return problems


def export(
    session: Session, outputs: Outputs, ending: str, labels: Sequence[int], min_score: float | None
) -> tuple[str, bytes]:
    """The name and content of one file, which is a zip if the format has several.

    It holds the accepted boxes of the classes `labels`, and the undecided ones from `min_score` up, if given.
    """
    run, results = _results(session, labels, min_score)
    stem = session.project.folder.name
    with tempfile.TemporaryDirectory() as folder:
        outputs.write(Path(folder, stem + ending), _marked(_staged(results, run, outputs.stages)), run)
        files = sorted(Path(folder).iterdir())
        if len(files) == 1:
            return files[0].name, files[0].read_bytes()
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for file in files:
                archive.write(file, file.name)
    return f"{stem}{ending}.zip", content.getvalue()


def adjusted_scenes(session: Session, outputs: Outputs) -> list[Scene]:
    """The images' scenes, with overlapping photos placed by their pixels rather than by their tags."""
    if all(image.scene.transform or not image.scene.placement for image in session.images):
        return [image.scene for image in session.images]
    run, results = _results(session, list(session.project.classes())[:1], None)
    return [result.found.scene for result in _staged(results, run, outputs.stages)]


def _results(session: Session, labels: Sequence[int], min_score: float | None) -> tuple[Run, list[Result]]:
    with session.project.transaction():
        classes = {k: name for k, name in session.project.classes().items() if k in labels}
        decisions, round, waiting = session.project.decisions(), session.round, session.unscanned()
        proposals = [session.proposals(image) for image in session.images]
        failures = [*session.failures.values(), *filter(None, (image.problem for image in session.images))]
    if waiting and min_score is not None:
        raise SkysiftError("the scan is still running: wait for it, or export the accepted boxes only")
    results, counts = [], Counter[str]()
    for image, found in zip(session.images, proposals, strict=True):
        own = decisions[image.id]
        found = found.undecided(own).of_classes(classes)
        found = found[found.scores >= (np.inf if min_score is None else min_score)]
        rows = np.column_stack([own.ids, own.labels, np.full(len(own.ids), _CERTAIN), boxes_of(own.corners)])
        accepted = Proposals(rows[own.accepted]).of_classes(classes)
        counts.update(
            accepted=len(accepted.rows), unchecked=len(found.rows), rejected=int((~own.accepted).sum())
        )
        both = Proposals(np.concatenate([accepted.rows, found.rows]))
        results.append(
            Result(both.as_detections(image.scene, classes, round.headed), Picture(image.scene, image.open))
        )
    floor = round.min_score if min_score is None else min_score
    known = {*round.labels.values(), *taught_classes(decisions)}
    sought = tuple(name for k, name in classes.items() if k in known)
    provenance = Provenance(VERSION, round.name, round.terms, sought, floor)
    note = (
        f"Corrected in skysift review: {plural(counts['accepted'], 'sighting')} accepted or drawn, "
        f"{counts['rejected']:,} rejected, and {counts['unchecked']:,} included unchecked."
    )
    return Run(
        [image.scene for image in session.images], provenance, failures=failures, notes=[note]
    ), results


def _staged(results: Iterable[Result], run: Run, stages: Sequence[Stage]) -> list[Result]:
    for stage in stages:
        results = stage(results, run)
    return list(results)


def _marked(results: Sequence[Result]) -> Iterator[Result]:
    """An object is accepted, with a score of 1, if any view of it was."""
    ids = np.concatenate([each.found.columns["id"][each.found.scores > 1] for each in results])
    for result in results:
        accepted = np.isin(result.found.columns["id"], ids)
        found = replace(result.found, scores=np.where(accepted, 1, result.found.scores))
        found = found.with_columns(status=np.where(accepted, "accepted", "unchecked"))
        yield result._replace(found=found, alone=None)
