"""What the summary says about merging: the count of each date, and what was assumed or left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skysift.errors import plural, some
from skysift.geo.camera import Camera
from skysift.geo.scene import Scene
from skysift.stream.parts import Result, Run


@dataclass
class Ledger:
    run: Run
    grounds: dict[str, None] = field(default_factory=dict)
    """Why images were taken to be of one date."""
    turned: list[str] = field(default_factory=list)
    """Photos whose yaw was set aside."""
    loose: list[str] = field(default_factory=list)
    """Photos with objects, which overlap others that they could not be registered with."""
    dropped: int = 0
    _reasons: dict[str, None] = field(default_factory=dict)
    _dates: list[list[Scene]] = field(default_factory=list)
    _names: list[str] = field(default_factory=list)
    _counts: dict[str, dict[str, int]] = field(default_factory=dict)
    _horizon: int = 0

    def part(self, dates: list[list[Scene]], reason: str) -> None:
        """Enter overlapping images that are of different dates."""
        starts = [min((scene.taken for scene in date if scene.taken), default=None) for date in dates]
        names = [f"{start:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for start in starts if start]
        if len(set(names)) < len(dates):
            names = [some((scene.name for scene in date), 1) for date in dates]
        self._dates += dates
        self._names += names
        self._reasons[reason] = None

    def count(self, result: Result) -> None:
        scene, objects = result.found.scene, result.objects
        self._counts[scene.name] = objects.counts()
        if isinstance(scene.placement, Camera):
            self._horizon += int(np.isnan(objects.columns["error_m"]).sum())

    def close(self) -> None:
        """Give the run its notes and, if it has several dates, `by_date`."""
        self.run.notes.extend(self._notes())
        if not self._dates:
            return
        dates: dict[str, list[str]] = {}
        for name, scenes in zip(self._names, self._dates, strict=True):
            dates.setdefault(name, []).extend(scene.name for scene in scenes)
        dated = {image for images in dates.values() for image in images}
        if rest := [image for image in self._counts if image not in dated]:
            dates["the other images"] = rest
        self.run.facts["by_date"] = [self._entry(name, images) for name, images in dates.items()]

    def _entry(self, name: str, images: list[str]) -> dict[str, Any]:
        counts: Counter[str] = Counter()
        for image in images:
            counts.update(self._counts[image])
        return {
            "name": name,
            "images": images,
            "objects": counts.total(),
            "counts": dict(counts.most_common()),
        }

    def _notes(self) -> Iterator[str]:
        if self._dates:
            yield (
                f"Overlapping images are taken to be of different dates, as {' or '.join(self._reasons)}. "
                "Each date is counted alone; skysift compare shows what changed."
            )
        elif self.grounds:
            yield f"Images that overlap or abut are taken to be of one date, as {' or '.join(self.grounds)}."
        unplaced = [scene.name for scene in self.run.scenes if scene.placement is None]
        if unplaced and len(unplaced) < len(self.run.scenes):
            yield f"Not on the map, so not matched with the other images: {some(unplaced)}."
        if self.turned:
            yield f"The recorded heading was wrong, and the pixels gave another, in {some(self.turned)}."
        if self.loose:
            yield f"Placed by GPS alone, so objects may be counted twice or missed: {some(self.loose)}."
        if self.dropped:
            yield f"Dropped {plural(self.dropped, 'object')} that other views of the ground did not confirm."
        if self._horizon:
            yield f"Too near the horizon to be placed or matched: {plural(self._horizon, 'object')}."
