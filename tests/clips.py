"""Small videos made with PyAV, for the tests."""

from fractions import Fraction

import av
import numpy as np


def write_clip(path, frames, times=None, codec="libx264", pix_fmt="yuv420p", prepare=None, **muxing):
    """`times` are in milliseconds. `prepare` may change the container and the stream beforehand."""
    frames = list(frames)
    options = {"crf": "8", "preset": "veryfast", "g": "10", "x264-params": "b-adapt=0:scenecut=0"}
    with av.open(str(path), "w", muxing.pop("format", None), options=muxing) as container:
        stream = container.add_stream(codec, 25, options if codec == "libx264" else {})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = pix_fmt
        tick = stream.cctx.time_base = Fraction(1, 25 if times is None else 1000)
        if prepare:
            prepare(container, stream)
        for rgb, time in zip(frames, range(len(frames)) if times is None else times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb)).reformat(format=pix_fmt)
            frame.pts, frame.time_base = time, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_clip(path):
    """Each frame's time and pixels, as stored."""
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def noisy(count, width=96, height=64):
    """Frames of moving noise, whose top rows hold eight times their number."""
    ground = np.random.default_rng(0).integers(0, 255, (height, width + count, 3), np.uint8)
    frames = [ground[:, k : k + width].copy() for k in range(count)]
    for number, frame in enumerate(frames):
        frame[:16] = 8 * number
    return frames


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.pos + packet.size) for packet in container.demux(video=0) if packet.size]


def subrip(texts, rate):
    """An .SRT file's text, with `rate` subtitles a second."""
    stamps = [
        f"00:{k / rate // 60:02.0f}:{k / rate % 60:06.3f}".replace(".", ",") for k in range(len(texts) + 1)
    ]
    return "".join(f"{k + 1}\n{stamps[k]} --> {stamps[k + 1]}\n{text}\n\n" for k, text in enumerate(texts))
