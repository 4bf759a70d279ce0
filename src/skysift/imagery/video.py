"""A video file as upright 8-bit RGB frames, decoded by FFmpeg through PyAV."""

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.stream import Disposition
from av.video.reformatter import ColorRange

from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery.containers import CONTAINER_OPTIONS, is_cut_short, lacks_index
from skysift.imagery.flow import reduced
from skysift.imagery.inputs import is_url, shown
from skysift.imagery.orientation import turned
from skysift.imagery.subtitles import sidecar
from skysift.imagery.telemetry import read_telemetry

MAX_PIXELS = 16384 * 8704
"""Of one frame: a 16K video's."""
MAX_STRETCH = 4
"""How many times wider than high, or higher than wide, a pixel may be."""
MAX_THREADS = 8
"""Each decoding thread holds frames of its own."""

_CODEC_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_HDR_CURVES = {16: "PQ", 18: "HLG"}
_MATRICES = {0, 1, 2, 4, 5, 6, 7, 9}
"""The colour matrices that FFmpeg's converter knows, by their numbers in ITU-T H.273."""
_PLAIN_LUMA = {f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (420, 422, 444)}
"""Pixel formats whose first plane is the brightness in bytes."""
_BT709, _YCGCO = 1, 8
_FROM_YCGCO = np.array([[1, -1, 1, 0], [1, 1, 0, -128], [1, -1, -1, 256]], np.float32)
_ORIENTATIONS = {
    (1, 0, 0, 1): 1,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
"""The EXIF orientation for the 2 x 2 part of each display matrix."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded frame. Its colours are converted on demand, so that skipped frames never are."""

    scene: Scene
    duration: float
    """Seconds for which the file says that it shows, or else the usual time between frames."""
    stored: av.VideoFrame
    orientation: int
    ycgco: bool = False
    gsd: float | None = None
    """Roughly its metres per pixel, if telemetry gives a height."""
    tilt_known: bool = True
    """If not, `gsd` is that of a camera that looks straight down, and the true figure may be larger."""

    def rgb(self) -> np.ndarray:
        """(H, W, 3) as a player shows it. The matrix and range of its colours are the frame's own."""
        size = self.scene.width, self.scene.height
        width, height = size[::-1] if self.orientation >= 5 else size
        if not self.ycgco:
            rgb = self.stored.to_ndarray(width=width, height=height, format="rgb24", threads=1)
            return turned(rgb, self.orientation)
        full = self.stored.reformat(width, height, "yuv444p", dst_color_range=ColorRange.JPEG, threads=1)
        return turned(cv2.transform(np.dstack(list(full.to_ndarray())), _FROM_YCGCO), self.orientation)

    def grey(self, size: tuple[int, int]) -> np.ndarray:
        """Its brightness, upright and reduced to `size`, at a fraction of the cost of its colours."""
        width, height = size[::-1] if self.orientation >= 5 else size
        if self.stored.format.name in _PLAIN_LUMA:
            plane = self.stored.planes[0]
            luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
            return turned(reduced(luma, (width, height)), self.orientation)
        small = self.stored.to_ndarray(
            width=width, height=height, format="gray", interpolation="AREA", threads=1
        )
        return turned(small, self.orientation)


class Video:
    """An open video, whose first frame has been decoded already. Its frames can be gone through once."""

    def __init__(
        self, path: Path | str, name: str | None = None, threads: int = 1, ground_height: float = 0
    ) -> None:
        """`threads` is how many cores the decoder may use. `ground_height` is above the take-off point."""
        if is_url(path):
            raise SkysiftError(f"{shown(path)} is a video, which must be a local file: download it first")
        self.path = Path(path).expanduser()
        self.notes: tuple[str, ...] = ()
        """Choices made on the user's behalf."""
        self._faults = self._decoded_count = 0
        with ExitStack() as resources:
            self._open(resources, threads)
            self._decoded = self._decode()
            first = next(self._decoded, None)
            if first is None:
                cause = "it is truncated" if self.truncated else "it is damaged or encrypted"
                raise SkysiftError(f"no frame of {self.path} can be decoded: {cause}")
            self._first, self._orientation = [first], _orientation(first)
            if curve := _HDR_CURVES.get(first.color_trc):
                self.notes += (f"The video is HDR ({curve}), and was read without tone mapping.",)
            if first.colorspace not in (*_MATRICES, _YCGCO):
                self.notes += ("The video has a rare colour matrix, and was read as BT.709.",)
            self._telemetry, size = read_telemetry(self.path, ground_height), self._size(first)
            self.scene = Scene(name or self.path.stem, *size, self.path, frame=0, time=0.0)
            """That of the first frame. It has a rough placement if telemetry may place any frame."""
            if self._telemetry:
                placement, taken = self._telemetry.first_camera(size), self._telemetry.at(0).taken
                self.scene = replace(self.scene, placement=placement, taken=taken)
            self._resources = resources.pop_all()

    def __enter__(self) -> Video:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that it reads."""
        return (self.path, beside) if (beside := sidecar(self.path)) else (self.path,)

    @property
    def codec(self) -> str:
        return self._stream.cctx.codec.canonical_name

    @property
    def rate(self) -> Fraction:
        """The usual frames per second."""
        rate = self._stream.guessed_rate or self._stream.average_rate or Fraction(25)
        return Fraction(rate.numerator, rate.denominator)

    @property
    def length(self) -> int | None:
        """About how many frames there are, if the file says."""
        return (
            self._stream.frames or round((self._container.duration or 0) / av.time_base * self.rate) or None
        )

    def frames(self, every: int = 1) -> Generator[Frame]:
        """Frames 0, `every` and so on, of all that can be decoded. Afterwards, see `damage`."""
        tick, start, time, duration = self._stream.time_base or 1 / self.rate, None, Fraction(0), Fraction(0)
        for number, stored in enumerate(self._all()):
            # AVI stores no times of showing: frames come out of the decoder at those of decoding.
            stamp = stored.dts if self._container.format.name == "avi" else stored.pts
            if stamp is not None and (start is None or stamp * tick - start <= time):
                start = stamp * tick - time - duration  # The clock starts here, or was set back.
            time = time + duration if stamp is None or start is None else stamp * tick - start
            duration = stored.duration * tick if stored.duration > 0 else 1 / self.rate
            if number % every == 0:
                width, height = self._size(stored)
                scene = replace(self.scene, width=width, height=height, frame=number, time=float(time))
                ycgco = stored.colorspace == _YCGCO
                if stored.colorspace not in _MATRICES:
                    stored.colorspace = _BT709
                yield self._located(Frame(scene, float(duration), stored, self._orientation, ycgco))

    @property
    def damage(self) -> SkysiftError | None:
        """What is wrong with a video that is truncated, or in which `frames` met faults."""
        count = f"{self._decoded_count:,} frame{'' if self._decoded_count == 1 else 's'}"
        if self.truncated:
            return SkysiftError(f"{self.path} is truncated: the file ends early, after {count}")
        if self._faults:
            return SkysiftError(f"{self.path} is damaged: it gave {count}, but some are flawed or missing")
        return None

    def _located(self, frame: Frame) -> Frame:
        """With what telemetry states outright. Tracking works out the rest from the whole flight."""
        if self._telemetry is None:
            return frame
        reading = self._telemetry.at(frame.scene.time or 0)
        camera = reading.camera((frame.scene.width, frame.scene.height))
        scene = replace(frame.scene, placement=camera if reading.is_complete else None, taken=reading.taken)
        gsd = camera.gsd if reading.height > 0 else None
        return replace(frame, scene=scene, gsd=gsd, tilt_known=not math.isnan(reading.pitch))

    def _open(self, resources: ExitStack, threads: int) -> None:
        path = self.path
        try:
            if path.exists() and not path.is_file():
                raise SkysiftError(
                    f"{path} is {'a folder' if path.is_dir() else 'a stream'}, not a video file"
                )
            file = resources.enter_context(path.open("rb"))
        except OSError as error:
            raise SkysiftError(f"cannot read {path}: {error.strerror}") from error
        if not path.stat().st_size:
            raise SkysiftError(f"{path} is empty")
        if lacks_index(file):
            raise SkysiftError(
                f"{path} has no index (moov atom), as when a recording or a copy is cut off, so its frames "
                "cannot be found: copy it again, or repair it with the camera or a tool such as untrunc"
            )
        self.truncated = is_cut_short(file)
        file.seek(0)
        try:
            self._container = av.open(
                file,
                "r",
                options=_CODEC_OPTIONS,
                container_options=CONTAINER_OPTIONS,
            )
        except (av.FFmpegError, OSError) as error:
            fault = (
                "is truncated"
                if self.truncated
                else "is not a readable MP4, MOV, MKV, WebM, AVI or MPEG video"
            )
            raise SkysiftError(f"{path} {fault}") from error
        resources.enter_context(self._container)
        streams = [s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise SkysiftError(f"{path} holds no video")
        if not (streams := [stream for stream in streams if stream.cctx is not None]):
            raise SkysiftError(f"{path} is in a codec that FFmpeg cannot decode: convert it to H.264")
        stream = self._stream = max(streams, key=lambda stream: stream.cctx.width * stream.cctx.height)
        if len(streams) > 1:
            self.notes += (f"Read the largest of its {len(streams)} video streams, number {stream.index}.",)
        width, height = stream.cctx.width, stream.cctx.height
        if width * height > MAX_PIXELS:
            raise SkysiftError(f"{path} has frames of {width:,} x {height:,}; the limit is 16K")
        self._stretch = stream.sample_aspect_ratio or Fraction(1)
        if max(self._stretch, 1 / self._stretch) > MAX_STRETCH:
            raise SkysiftError(
                f"{path} claims pixels of shape {self._stretch}; the limit is {MAX_STRETCH} to 1"
            )
        stream.cctx.options = dict(_CODEC_OPTIONS)
        # With a thread a frame, an error in the last packet loses the frames still in the decoder, and
        # H.264's marks on damaged frames sometimes come too late.
        stream.cctx.thread_type = "SLICE" if self.truncated or self.codec == "h264" else "AUTO"
        stream.cctx.thread_count = min(threads, MAX_THREADS)

    def _size(self, stored: av.VideoFrame) -> tuple[int, int]:
        """Upright, and with oblong pixels made square by enlarging."""
        width = round(stored.width * max(self._stretch, Fraction(1)))
        height = round(stored.height / min(self._stretch, Fraction(1)))
        return (height, width) if self._orientation >= 5 else (width, height)

    def _all(self) -> Iterator[av.VideoFrame]:
        yield self._first.pop()
        yield from self._decoded

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._faults += 1
                continue
            for frame in frames:
                self._faults += frame.is_corrupt
                self._decoded_count += 1
                yield frame

    def _packets(self) -> Iterator[av.Packet | None]:
        """Ends with None, which draws out the frames that the decoder still holds."""
        try:
            for packet in self._container.demux(self._stream):
                self._faults += packet.is_corrupt
                if packet.size and not (packet.is_corrupt and self.truncated):
                    yield packet
        except av.FFmpegError, OSError:
            self._faults += 1
        yield None


def _orientation(frame: av.VideoFrame) -> int:
    """The EXIF orientation nearest to the frame's display matrix."""
    data = frame.side_data.get("DISPLAYMATRIX")
    if data is None:
        return 1
    matrix = np.frombuffer(bytes(data), np.int32)[[0, 1, 3, 4]].astype(float)
    return _ORIENTATIONS[max(_ORIENTATIONS, key=lambda known: float(matrix @ known))]
