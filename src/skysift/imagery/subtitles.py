"""The subtitles beside a video or inside it, which is where DJI's drones record their telemetry."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
from av.stream import Discard

from skysift.imagery.containers import CONTAINER_OPTIONS

MAX_CUE = 4096
"""Characters that are read of one subtitle."""
_UNDECODED = {"skip_frame": "all"}
"""Otherwise FFmpeg decodes some of the video on opening it."""
_START = re.compile(r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{3})\s*-->")


class Cue(NamedTuple):
    start: float | None
    """Seconds into the video, if it says."""
    text: str


def sidecar(video: Path) -> Path | None:
    """The SubRip file that has the video's name."""
    return next((path for ending in (".SRT", ".srt") if (path := video.with_suffix(ending)).is_file()), None)


def read_subrip(path: Path) -> Iterator[Cue]:
    with path.open("rb") as file:
        encoding = "utf-16" if file.read(2) in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    with path.open(encoding=encoding, errors="replace") as file:
        text = ""
        for line in iter(lambda: file.readline(MAX_CUE), ""):
            if text and (line.isspace() or ("-->" in line and "-->" in text)):
                yield _cue(text)
                text = ""
            if not line.isspace() and len(text) < MAX_CUE:
                text += line
        if text:
            yield _cue(text)


def read_embedded(video: Path) -> Iterator[Cue]:
    """Those of the first subtitle stream, as far as the file can be read."""
    try:
        with video.open("rb") as file, av.open(file, "r", None, _UNDECODED, CONTAINER_OPTIONS) as container:
            if not container.streams.subtitles:
                return
            wanted, origin = container.streams.subtitles[0], (container.start_time or 0) / av.time_base
            for stream in container.streams:
                stream.discard = Discard.default if stream is wanted else Discard.all
            for packet in container.demux(wanted):
                if packet.pts is not None and packet.time_base:
                    text = bytes(packet)[:MAX_CUE].decode(errors="replace")
                    yield Cue(float(packet.pts * packet.time_base) - origin, text + "\n")
    except av.FFmpegError, OSError:
        return  # Whoever decodes the frames meets the same fault, and reports it.


def _cue(text: str) -> Cue:
    if not (start := _START.search(text)):
        return Cue(None, text)
    hours, minutes, seconds, thousandths = map(int, start.groups())
    return Cue(3600 * hours + 60 * minutes + seconds + thousandths / 1000, text)
