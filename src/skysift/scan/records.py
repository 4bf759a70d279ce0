"""A journal's records: a line of checksum, key and payload, where the payload holds a task's result."""

import base64
import json
import zlib
from collections.abc import Mapping

import numpy as np

from skysift.runtime.candidates import Candidates
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.tasks import TaskResult
from skysift.scan.windows import Window, as_array


def to_line(key: str, payload: bytes) -> bytes:
    body = b"%s %s" % (key.encode(), base64.b64encode(payload))
    return b"%08x %s\n" % (zlib.crc32(body), body)


def from_line(line: bytes) -> tuple[str, bytes] | None:
    """The key and the payload, still in base64, of an undamaged record."""
    checksum, _, body = line.rstrip(b"\n").partition(b" ")
    key, _, text = body.partition(b" ")
    return (key.decode("ascii", "replace"), text) if text and checksum == b"%08x" % zlib.crc32(body) else None


def encode(done: TaskResult) -> bytes:
    """Deflated: a line of JSON with each array's name, type and shape, and then their bytes.

    This is not NumPy's own format, whose headers take longer than most of these arrays. Reading those also
    uses Python's parser, which in some releases of 3.11 and 3.12 fails when two threads are in it.
    """
    found = boxes_of(done.results)
    heats = [np.zeros((0, 0), np.float32) if each.heat is None else each.heat for each in done.results]
    sizes = [(len(each.found), *heat.shape) for each, heat in zip(done.results, heats, strict=True)]
    arrays = {
        "windows": as_array([each.window for each in done.results]),
        "sizes": np.array(sizes, np.int64).reshape(-1, 3),
        "boxes": found.boxes,
        "scores": found.scores,
        "labels": found.labels,
        "oan": np.concatenate([np.zeros(0, np.float32), *(heat.ravel() for heat in heats)]),
        "scout": np.zeros(0) if done.heat is None else done.heat,
    }
    header = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    # Every value's first byte, then every second one, and so on: like bytes then lie together.
    planes = (array.ravel().view(np.uint8).reshape(-1, array.itemsize).T for array in arrays.values())
    return zlib.compress(b"".join([header.encode(), b"\n", *(plane.tobytes() for plane in planes)]), 1)


def decode(payload: bytes) -> TaskResult:
    header, _, body = zlib.decompress(payload).partition(b"\n")
    arrays, start = {}, 0
    for name, kind, shape in json.loads(header):
        width, count = np.dtype(kind).itemsize, int(np.prod(shape))
        planes = np.frombuffer(body, np.uint8, width * count, start).reshape(width, count)
        arrays[name], start = planes.T.flatten().view(kind).reshape(shape), start + planes.size
    return from_arrays(arrays)


def from_arrays(arrays: Mapping[str, np.ndarray]) -> TaskResult:
    """`sizes` has a row for each window: how many boxes it has, and the rows and columns of OAN's cells."""
    found = Candidates(arrays["boxes"], arrays["scores"], arrays["labels"])
    results, row, cell = [], 0, 0
    for window, (count, height, width) in zip(arrays["windows"].tolist(), arrays["sizes"], strict=True):
        heat = arrays["oan"][cell : cell + height * width].reshape(height, width)
        results.append(WindowResult(Window(*window), found[row : row + count], heat if heat.size else None))
        row, cell = row + count, cell + heat.size
    return TaskResult(results, arrays["scout"] if arrays["scout"].size else None)
