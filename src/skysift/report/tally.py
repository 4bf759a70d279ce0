"""The summary of a run on videos, added up frame by frame in flat memory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from skysift.detections import Detections
from skysift.errors import plural
from skysift.report.summary import describe, summarise


class Tally:
    """Gives the fields of `summarise`, with one entry of `images` for each video, and counts of frames."""

    def __init__(self) -> None:
        self.frames = 0
        self._last: dict[str, Any] = {}
        self._counts: Counter[str] = Counter()
        self._audit: Counter[str] = Counter()
        self._videos: dict[str, dict[str, Any]] = {}
        self._megapixels = self._scanned = 0.0

    def add(self, found: Detections) -> None:
        frame = self._last = summarise([found], [], 0)
        self.frames += 1
        self._counts.update(frame["counts"])
        self._audit.update(frame["audit"])
        self._megapixels += frame["megapixels"]
        self._scanned += frame["megapixels"] * frame["scanned"]
        [image] = frame["images"]
        video = self._videos.setdefault(
            image["name"], image | dict.fromkeys(("frames", "objects", "seconds"), 0)
        )
        video["frames"] += 1
        video["objects"] += image["objects"]
        video["seconds"] += image["seconds"]
        video["scanned"] += (image["scanned"] - video["scanned"]) / video["frames"]

    def summary(self, failures: Sequence[str], seconds: float) -> dict[str, Any]:
        """There must have been a frame."""
        return self._last | {
            "frames": self.frames,
            "objects": self._counts.total(),
            "counts": dict(self._counts.most_common()),
            "megapixels": self._megapixels,
            "scanned": self._scanned / self._megapixels,
            "seconds": seconds,
            "audit": dict(self._audit),
            "images": list(self._videos.values()),
            "failures": list(failures),
        }


def describe_videos(summary: Mapping[str, Any]) -> Iterator[str]:
    videos, frames = summary["images"], summary["frames"]
    where = videos[0]["name"] if len(videos) == 1 else plural(len(videos), "video")
    notes = list(dict.fromkeys(note for video in videos for note in video["notes"]))
    whole = videos[0] | {"name": f"{plural(frames, 'frame')} of {where}", "notes": notes}
    yield from describe({**summary, "images": [whole], "failures": []})
    rate = frames / summary["seconds"]
    yield f"That is {rate:,.2f} frames a second. An object counts once in each frame that shows it"
    if summary["failures"]:
        yield f"{plural(len(summary['failures']), 'video')} could not be read in full; see the errors above"
