"""Choosing a run's sources and stages: the one place that tells images from videos."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from skysift.api import stages
from skysift.api.settings import Settings, as_list
from skysift.errors import SkysiftError, plural, some
from skysift.imagery.inputs import Inputs, find_inputs, is_video, shown
from skysift.stream.parts import Stage
from skysift.stream.sources import ImageSource, Source, VideoSource

Named = Sequence[tuple[str | None, Any]]
"""The name and location of each input."""


class Plan(NamedTuple):
    locations: Named
    source: Callable[[str | None, Any], Source]
    stages: Sequence[Stage]
    notes: Sequence[str] = ()
    """On what was left out."""


def for_images(images: Named, settings: Settings, notes: Sequence[str] = ()) -> Plan:
    settings.refuse(["every", "lines"], "for videos, and there is none among the inputs")
    return Plan(images, partial(_image, settings), stages.for_images(settings), notes)


def for_videos(videos: Named, settings: Settings, notes: Sequence[str] = ()) -> Plan:
    settings.refuse(["bands", "cluster", "format"], "for images, not for videos")
    every = settings.every
    if every is not None and (every < 1 or every % 1):
        raise SkysiftError(f"every must be a whole number of frames from 1, not {every}")
    every = int(every) if every else None if settings.track and settings.gate != "off" else 1
    return Plan(videos, partial(_video, settings, every), stages.for_videos(settings), notes)


def for_command(inputs: Sequence[str | Path], settings: Settings) -> Plan:
    """A run scans images or videos. A folder that holds both is scanned for its images."""
    found = find_inputs(inputs)
    if not found.images:
        return for_videos(found.videos, settings, found.notes)
    named = any(is_video(item) and not Path(item).is_dir() for item in (*inputs, *as_list(settings.output)))
    if found.videos and (named or settings.every is not None):
        raise SkysiftError(
            f"{shown(found.videos[0][1])} is a video and {shown(found.images[0][1])} is not: "
            "give videos and images runs of their own"
        )
    return only_images(found, settings, "name videos in a run of their own")


def only_images(found: Inputs, settings: Settings, advice: str) -> Plan:
    videos = [shown(location) for _, location in found.videos]
    note = f"Left out {plural(len(videos), 'video')} ({some(videos)}): {advice}."
    if not found.images:
        raise SkysiftError(f"there is no image to scan. {note}")
    return for_images(found.images, settings, [*found.notes, *[note] * bool(videos)])


def _image(settings: Settings, name: str | None, location: Any) -> Source:
    return ImageSource(location, settings.reading, name)


def _video(settings: Settings, every: int | None, name: str | None, location: Any) -> Source:
    return VideoSource(location, settings.reading, name, every)
