"""The journal: finished tasks on disk, so that an interrupted scan need not do them again.

After a first line that states the format, each line is a record: a checksum, a key and an answer's arrays.
The key digests everything that the answer depends on, so a record can only ever answer its own question.
Records are only appended, and a damaged one fails its checksum. Runs can therefore share a file unlocked.
"""

import base64
import io
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import BinaryIO, Self

import numpy as np

from skysift.errors import SkysiftError
from skysift.runtime.candidates import Candidates
from skysift.scan.coordinator import Executor
from skysift.scan.identity import digest
from skysift.scan.inference import WindowResult
from skysift.scan.tasks import Halt, Job, Task, TaskResult
from skysift.scan.windows import Window, as_array

FORMAT = 1
TITLE = b"skysift journal "
HEADER = b"%s%d\n" % (TITLE, FORMAT)
GRACE = 1.0
"""Nothing is written in a run's first seconds, so a short scan never touches the disk."""


class Journal:
    """As a context manager, it deletes its file if the block ends without an error, and else keeps it."""

    def __init__(
        self, path: Path, run: Callable[[], str], tell: Callable[[str], None] = lambda _: None
    ) -> None:
        """`run` digests what all scenes share. It is called only once there is a record to read or write."""
        self.path, self._run, self._tell = path, cache(run), tell
        self.reused = 0
        """How many tasks were answered from the file."""
        self._lock, self._started = Lock(), time.monotonic()
        self._unwritten: list[tuple[str, Task, TaskResult]] = []
        self._file: BinaryIO | None = None
        self._offsets: dict[bytes, int] = {}
        self._closed = False

    def __enter__(self) -> Self:
        try:
            self._file = self.path.open("rb")
            self._index(self._file)
        except FileNotFoundError:
            pass
        except BaseException as error:
            self._close()
            if isinstance(error, OSError):
                raise SkysiftError(f"cannot read the journal {self.path}: {error.strerror}") from error
            raise
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            if failure:
                with suppress(SkysiftError):
                    self._write()
            self._close()
        if not failure:
            if self._offsets and not self.reused:
                self._tell(f"{self.path} was of another input, model or setting, and was not used.")
            with suppress(OSError):  # Another run has removed it, or on Windows still reads it.
                self.path.unlink()

    def around(self, executor: Executor | None, scene: str) -> Executor:
        """`executor`, spared the recorded tasks of the scene with this digest."""
        perform, threads = executor or Executor()

        def recalled(job: Job, task: Task) -> TaskResult:
            view = f"{scene} {job.number} {job.view.extent}"
            if (answer := self._recall(view, task)) is None:
                answer = perform(job, task)
                with self._lock:
                    self._unwritten.append((view, task, answer))
                    self._write()
            return answer

        return Executor(recalled, threads)

    def _index(self, file: BinaryIO) -> None:
        first = file.readline(len(HEADER) + 8)
        # A crash may have left only the start of the header, or zeros in its place.
        if first == b"\n" or not HEADER.startswith(first.strip(b"\0\n")):
            if not first.startswith(TITLE):
                raise SkysiftError(f"{self.path} is in the way of the journal: move it, or write elsewhere")
            version = first.removeprefix(TITLE).strip().decode("ascii", "replace")
            raise SkysiftError(
                f"{self.path} has journal format {version}; this skysift reads format {FORMAT}. "
                "Delete it to start afresh"
            )
        offset = len(first)
        for line in file:
            if record := _checked(line):
                self._offsets[record[0]] = offset
            offset += len(line)

    def _key(self, view: str, task: Task) -> bytes:
        return digest(self._run(), view, as_array(task.windows).tolist(), task[1:]).encode()

    def _recall(self, view: str, task: Task) -> TaskResult | None:
        if not self._offsets:
            return None
        with self._lock:
            key = self._key(view, task)
            if self._file is None or key not in self._offsets:
                return None
            self._file.seek(self._offsets[key])
            if not (record := _checked(self._file.readline())) or record[0] != key:
                return None
            self.reused += 1
            if self.reused == 1:
                self._tell(f"Resuming from {self.path}: finished blocks are not scanned again.")
        return unpack(base64.b64decode(record[1]))

    def _write(self) -> None:
        if self._closed or not self._unwritten or time.monotonic() - self._started < GRACE:
            return
        records = [(self._key(view, task), pack(answer)) for view, task, answer in self._unwritten]
        self._unwritten.clear()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Opened anew each time, as another run may have finished and removed the file.
            with self.path.open("ab") as file:
                # The first newline ends any torn record.
                file.write((b"\n" if file.tell() else HEADER) + b"".join(_line(*pair) for pair in records))
        except OSError as error:
            raise Halt(f"cannot write the journal {self.path}: {error.strerror}") from error

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._closed = None, True


def pack(answer: TaskResult) -> bytes:
    """An .npz file, with all results' rows in each array."""
    results = answer.results
    found = Candidates.join(result.found for result in results)
    heats = [np.zeros((0, 0), np.float32) if result.heat is None else result.heat for result in results]
    sizes = [(len(result.found), *heat.shape) for result, heat in zip(results, heats, strict=True)]
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        windows=as_array([result.window for result in results]),
        sizes=np.array(sizes, np.int64).reshape(-1, 3),
        boxes=found.boxes,
        scores=found.scores,
        labels=found.labels,
        heat=np.concatenate([np.zeros(0, np.float32), *(heat.ravel() for heat in heats)]),
        interest=np.zeros(0) if answer.heat is None else answer.heat,
    )
    return buffer.getvalue()


def unpack(packed: bytes) -> TaskResult:
    with np.load(io.BytesIO(packed), allow_pickle=False) as file:
        arrays = dict(file)
    found = Candidates(arrays["boxes"], arrays["scores"], arrays["labels"])
    results, row, cell = [], 0, 0
    for window, (count, height, width) in zip(arrays["windows"].tolist(), arrays["sizes"], strict=True):
        heat = arrays["heat"][cell : cell + height * width].reshape(height, width)
        results.append(WindowResult(Window(*window), found[row : row + count], heat if heat.size else None))
        row, cell = row + count, cell + heat.size
    return TaskResult(results, arrays["interest"] if arrays["interest"].size else None)


def _line(key: bytes, packed: bytes) -> bytes:
    body = b"%s %s" % (key, base64.b64encode(packed))
    return b"%08x %s\n" % (zlib.crc32(body), body)


def _checked(line: bytes) -> tuple[bytes, bytes] | None:
    """The key and text of an undamaged record."""
    checksum, _, body = line.rstrip(b"\n").partition(b" ")
    key, _, text = body.partition(b" ")
    return (key, text) if text and checksum == b"%08x" % zlib.crc32(body) else None
