"""A learnt gate over one run: what it starts from, what the user is told of it, and saving it."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from skysift.errors import some
from skysift.files import staging
from skysift.runtime.bundle import DETECTOR, EVIDENCE, MANIFEST, Thresholds, write_manifest
from skysift.runtime.evidence import Evidence
from skysift.runtime.foreign import LEARNT, ForeignModel, detector_terms
from skysift.runtime.model import Model
from skysift.scan.learning import stopping
from skysift.scan.learning.gate import CROWDED, LearntGate
from skysift.scan.learning.sharing import RunEvidence


def learns(model: Model, gate: str) -> bool:
    """Whether a scan learns its gate: for another tool's detector, unless `calibrate` has fitted a scout."""
    return isinstance(model, ForeignModel) and (
        gate == "imagenet" or (gate == "scout" and not model.manifest.thresholds.scout)
    )


class GateTrainer:
    def __init__(self, model: Model, gate: str, labels: Sequence[int], min_score: float) -> None:
        assert isinstance(model, ForeignModel)
        self._model, self._name, self.net = model, gate, model.feature_net(gate)
        self._classes = {label: model.classes[label] for label in labels}
        self._min_score, saved = min_score, model.saved if gate == "scout" else None
        suits = saved and saved.classes == tuple(self._classes.values()) and saved.min_score <= min_score
        self._afresh = bool(saved and not suits)
        self.evidence = RunEvidence(saved.evidence if saved and suits else Evidence())

    @property
    def terms(self) -> str:
        """Of the detector and the scout."""
        return f"{detector_terms(self._model.manifest)} {self.net.source.terms}".strip()

    def next_gate(self) -> LearntGate:
        """For the run's next image, as in `RunEvidence.next_image`."""
        chosen = len(self._classes) < len(self._model.classes)
        return LearntGate(self._name, self.net, self.evidence.next_image(), self._classes, chosen)

    def notes(self, scanned: float) -> Iterator[str]:
        """For the summary of a run that scanned this share of its ground."""
        evidence = self.evidence.combined
        if self._afresh:
            yield "The saved gate is for other classes or a higher --min-score, so it was learnt afresh."
        if not evidence.tiles:
            return
        sites = (
            f"{round(evidence.total):,} {'place' if round(evidence.total) == 1 else 'places'} with objects"
        )
        if not evidence.cells and evidence.occupied > CROWDED * evidence.sampled:
            yield "Most tiles held objects, so the gate learnt nothing and skipped nothing."
        elif scanned > 0.9:
            yield f"The gate skipped little or nothing: it has learnt from {sites} so far."
        else:
            yield f"The gate learnt from {sites}, and aims to keep {stopping.RECALL:.0%} of such places."
            unknown = (k for k, name in self._classes.items() if self.net.channel(name) is None)
            if unmet := [self._classes[k] for k in unknown if k not in evidence.sites]:
                yield f"It met no {some(unmet)}, and may skip those unless --classes names them."

    def save(self, folder: Path) -> None:
        """As a model folder that needs nothing else; for a function, nothing but the function."""
        model, source = self._model, self.net.source
        record = {
            "sought": list(self._classes.values()),
            "min_score": self._min_score,
            "knows": source.classes,
            "terms": source.terms,
        }
        architecture = {key: value for key, value in model.manifest.architecture.items() if key != "scout"}
        changes = {
            "architecture": architecture | {LEARNT: record},
            "thresholds": Thresholds(min_score=model.manifest.thresholds.min_score),
            "training": {"sites": round(self.evidence.combined.total)},
            "scores": {},
            "terms": self.terms,
        }
        with staging(folder) as scratch:
            if model.origin and not model.function:
                files = model.origin.contents()
                (scratch / DETECTOR).write_bytes(
                    files[DETECTOR if MANIFEST in files else model.origin.path.name]
                )
            for path in self.net.files:
                shutil.copyfile(path, scratch / path.name)
            self.evidence.combined.write(scratch / EVIDENCE)
            write_manifest(model.manifest.model_copy(update=changes), scratch)
