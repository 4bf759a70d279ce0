"""The journal: finished tasks on disk, so that an interrupted scan need not do them again.

After a first line that states the format, each line is a record: a checksum, a key and a task's result.
The key digests everything that the result depends on, so a record can only ever stand for its own task.
Records are only appended, and a damaged one fails its checksum. Runs can therefore share a file unlocked.
"""

import base64
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import BinaryIO, Self

import numpy as np

from skysift.errors import SkysiftError
from skysift.scan import format1, records
from skysift.scan.coordinator import Executor
from skysift.scan.identity import RecordKey, RunKey, SceneKey, of_task, tag
from skysift.scan.tasks import Halt, Job, Task, TaskResult

FORMATS = (1, 2)
"""Those that can be read. The last is written."""
TITLE = b"skysift journal "
GRACE = 1.0
"""Nothing is written in a run's first seconds, so a short scan never touches the disk."""
MOST_CAUSES = 5


class Journal:
    """As a context manager, it deletes its file if the block ends without an error, and else keeps it."""

    def __init__(
        self, path: Path, run: Callable[[], RunKey], tell: Callable[[str], None] = lambda _: None
    ) -> None:
        """`run` digests what all scenes share. It is called only once there is a record to read or write."""
        self.path, self._run, self._tell = path, cache(run), tell
        self.reused = 0
        """How many tasks' results came from the file."""
        self._former_keys = cache(lambda: format1.Keys(self._run()))
        self._lock, self._started = Lock(), time.monotonic()
        self._unwritten: list[tuple[Callable[[], RecordKey], TaskResult]] = []
        self._stored: _Stored | None = None
        self._scenes: dict[str, tuple[str, str]] = {}
        """By the tag of its name, each scene's name and the tag of its version."""
        self._closed = False

    def __enter__(self) -> Self:
        try:
            self._stored = _Stored(self.path)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise SkysiftError(f"cannot read the journal {self.path}: {error.strerror}") from error
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure:
                with suppress(SkysiftError):
                    self._write()
            else:
                self._tell_unused()
        finally:
            with self._lock:
                if self._stored:
                    self._stored.close()
                self._stored, self._closed = None, True
        if not failure:
            with suppress(OSError):  # Another run has removed it, or on Windows still reads it.
                self.path.unlink()

    def around(self, executor: Executor | None, scene: SceneKey) -> Executor:
        """`executor`, spared the recorded tasks of this scene."""
        perform, threads = executor or Executor()
        if self._stored:
            self._scenes[tag(scene.name)] = scene.name, tag(scene.version)

        def recalled(job: Job, task: Task) -> TaskResult:
            if task.features:  # They are large, and quick to work out again.
                return perform(job, task)
            if (done := self._recall(scene, job, task)) is None:
                done = perform(job, task)
                with self._lock:
                    self._unwritten.append((lambda: of_task(self._run(), scene, job, task), done))
                self._write()
            return done

        return Executor(recalled, threads)

    def _recall(self, scene: SceneKey, job: Job, task: Task) -> TaskResult | None:
        with self._lock:
            if not self._stored:
                return None
            decode, payload = records.decode, self._stored.take(of_task(self._run(), scene, job, task).task)
            if not payload and self._stored.has_format1 and (key := self._former_keys().of(scene, job, task)):
                decode, payload = format1.decode, self._stored.take(key)
            if not payload:
                return None
            self.reused += 1
            if self.reused == 1:
                self._tell(f"Resuming from {self.path}: finished blocks are not scanned again.")
        return decode(payload)

    def _write(self) -> None:
        with self._lock:
            if self._closed or not self._unwritten or time.monotonic() - self._started < GRACE:
                return
            lines = [records.to_line("".join(key()), records.encode(done)) for key, done in self._unwritten]
            self._unwritten.clear()
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                # Opened anew each time, as another run may have finished and removed the file.
                with self.path.open("ab") as file:
                    # The first newline ends any torn record.
                    file.write(b"".join([b"\n" if file.tell() else _header(FORMATS[-1]), *lines]))
            except OSError as error:
                raise Halt(f"cannot write the journal {self.path}: {error.strerror}") from error

    def _tell_unused(self) -> None:
        causes = Counter(map(self._cause, self._stored.unused())) if self._stored else Counter()
        if not causes:
            return
        named = causes.most_common(MOST_CAUSES)
        if rest := causes.total() - sum(count for _, count in named):
            named.append(("of further inputs", rest))
        counts = "; ".join(f"{count:,} {cause}" for cause, count in named)
        part = "Part of " if self.reused else ""
        self._tell(f"{part}{self.path} was not used. Records that no longer fit: {counts}.")

    def _cause(self, stored: str) -> str:
        if len(stored) == format1.KEY_LENGTH:
            return "from skysift 0.3.0 or earlier, of another model, setting, input or window"
        key, run = RecordKey.parse(stored), self._run()
        if key.model != tag(run.model):
            return "made by another model, or on another kind of processor"
        if key.settings != tag(run.settings):
            return "made with other settings"
        if key.name not in self._scenes:
            return "of inputs that this run did not scan"
        name, version = self._scenes[key.name]
        if key.version != version:
            return f"of {name} before it changed"
        return f"of {name} with other bands, resolution, area or windows"


class _Stored:
    """The records that a file held when it was opened. Only their places are in memory: 17 bytes each."""

    def __init__(self, path: Path) -> None:
        self._file: BinaryIO = path.open("rb")
        self.has_format1 = False
        hashes, offsets = array("q"), array("q")
        try:
            offset = _read_header(self._file, path)
            for line in self._file:
                if record := records.from_line(line):
                    self.has_format1 |= len(record[0]) == format1.KEY_LENGTH
                    hashes.append(_hash(record[0]))
                    offsets.append(offset)
                offset += len(line)
        except BaseException:
            self.close()
            raise
        self._hashes, first = np.unique(np.array(hashes), return_index=True)
        self._offsets, self._used = np.array(offsets)[first], np.zeros(len(first), bool)

    def take(self, task: str) -> bytes | None:
        """The payload of the record whose key ends in this digest."""
        row = int(np.searchsorted(self._hashes, _hash(task)))
        if row == len(self._hashes) or self._hashes[row] != _hash(task):
            return None
        if not (record := self._read(self._offsets[row])) or not record[0].endswith(task):
            return None
        self._used[row] = True
        return base64.b64decode(record[1])

    def unused(self) -> Iterator[str]:
        """The keys of the records that were never taken."""
        return (record[0] for offset in np.sort(self._offsets[~self._used]) if (record := self._read(offset)))

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int) -> tuple[str, bytes] | None:
        self._file.seek(offset)
        return records.from_line(self._file.readline())


def _hash(key: str) -> int:
    return hash(key[-format1.KEY_LENGTH :])


def _header(version: int) -> bytes:
    return b"%s%d\n" % (TITLE, version)


def _read_header(file: BinaryIO, path: Path) -> int:
    """Its length. A file that is no journal, or one of a later format, is refused."""
    first = file.readline(len(TITLE) + 10)
    # A crash may have left only the start of the header, or zeros in its place.
    if first != b"\n" and any(_header(version).startswith(first.strip(b"\0\n")) for version in FORMATS):
        return len(first)
    if not first.startswith(TITLE):
        raise SkysiftError(f"{path} is in the way of the journal: move it, or write elsewhere")
    version = first.removeprefix(TITLE).strip().decode("ascii", "replace")
    raise SkysiftError(
        f"{path} has journal format {version}; this skysift reads up to format {FORMATS[-1]}. "
        "Upgrade, or delete it to start afresh"
    )
