"""The marked video: the frames with their objects, as H.264 in MP4."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from skysift.errors import SkysiftError
from skysift.files import atomic, one_for_each
from skysift.geo.scene import Scene
from skysift.imagery.marks import is_marked, mark_video
from skysift.report.marking import mark_frame
from skysift.stream.parts import Add, Result, Run

TICK = Fraction(1, 90_000)
"""The unit of the frames' times, which holds every usual frame rate."""
# With B-frames, an MP4 file loses track of the lengths of frames that come at uneven times.
_ENCODING = {"preset": "superfast", "crf": "20", "bf": "0", "colorspace": "bt709"}


def targets(path: Path, scenes: Sequence[Scene]) -> list[Path]:
    """The file of each video."""
    return one_for_each(path, [scene.name for scene in scenes])


def check(path: Path, scenes: Sequence[Scene]) -> None:
    if still := next((scene for scene in scenes if scene.frame is None), None):
        raise SkysiftError(f"{path} is for videos, and {still.name} is a still image: use .png or .jpg")


def is_ours(path: Path) -> bool:
    return is_marked(path)


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    """One video is encoded at a time, and its file appears when the next begins or the block ends."""
    files = {scene.name: file for scene, file in zip(run.scenes, targets(path, run.scenes), strict=True)}
    writers: dict[str, Callable[[np.ndarray, Result], None]] = {}
    with ExitStack() as current:

        def add(result: Result) -> None:
            scene, seconds = result.found.scene, result.picture.duration
            if scene.name not in writers:
                current.close()
                writers.clear()
                rate = 1 / max(Fraction(seconds), TICK)
                writers[scene.name] = current.enter_context(_encoder(files[scene.name], scene, rate))
            with result.picture.open() as raster:
                rgb = raster.read(0, 0, raster.width, raster.height).rgb
            mark_frame(rgb, result.found, result.overlay)
            writers[scene.name](rgb, result)

        yield add


@contextmanager
def _encoder(path: Path, first: Scene, rate: Fraction) -> Iterator[Callable[[np.ndarray, Result], None]]:
    """Yield a function that adds a frame, given its pixels and its result.

    Each frame keeps its own time, so `rate` only guides the encoder. The file appears when the block ends.
    """
    with atomic(path) as scratch:
        try:
            with av.open(
                str(scratch.absolute()), "w", "mp4", options={"movflags": "+faststart"}
            ) as container:
                stream = container.add_stream(
                    "libx264", max(rate.limit_denominator(1001), Fraction(1, 1001)), _ENCODING
                )
                codec = stream.cctx
                # Players need colour at half resolution, and so even sides.
                codec.width, codec.height = (side + side % 2 for side in (first.width, first.height))
                codec.pix_fmt, stream.time_base, codec.time_base = "yuv420p", TICK, TICK
                codec.color_range = ColorRange.MPEG
                codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
                durations: dict[int | None, int] = {}
                last = -1

                def encode(frame: av.VideoFrame | None) -> None:
                    for packet in stream.encode(frame):
                        packet.duration = durations.pop(packet.pts)
                        container.mux(packet)

                def add(rgb: np.ndarray, result: Result) -> None:
                    nonlocal last
                    frame = av.VideoFrame.from_ndarray(_fitted(rgb, codec.width, codec.height)).reformat(
                        format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                    )
                    last = max(round((result.found.scene.time or 0) / TICK), last + 1)
                    frame.pts, frame.time_base, durations[last] = (
                        last,
                        TICK,
                        round(result.picture.duration / TICK),
                    )
                    encode(frame)

                yield add
                encode(None)
        except av.FFmpegError as error:
            raise SkysiftError(f"cannot write {path}: {error.strerror}") from error
        mark_video(scratch)


def _fitted(rgb: np.ndarray, width: int, height: int) -> np.ndarray:
    """Padded with black to the film's size; scaled first, if the video has changed its own."""
    if not (0 <= width - rgb.shape[1] <= 1 and 0 <= height - rgb.shape[0] <= 1):
        scale = min(width / rgb.shape[1], height / rgb.shape[0])
        size = max(int(rgb.shape[1] * scale), 1), max(int(rgb.shape[0] * scale), 1)
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    below, right = height - rgb.shape[0], width - rgb.shape[1]
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT) if below or right else rgb
