"""Running a round in a child process, which can be stopped at once and takes its memory with it."""

import json
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from skysift.errors import SkysiftError
from skysift.files import check_writable, scratch_folder
from skysift.review.lessons import Lesson
from skysift.review.teaching.rounds import Assignment, Round
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.loading import Device, check_device, require_torch

Progress = Callable[[float, str], None]
"""Takes the share that is done, and what is being done."""
CHILD = (sys.executable, "-P", "-m", "skysift.review.teaching.child")


class Cancelled(Exception):
    """The user stopped the round. It has left nothing behind."""


def obstacle(lessons: Sequence[Lesson]) -> str | None:
    """Why Teach cannot run now, as a sentence for the user."""
    try:
        require_torch("Teaching")
    except SkysiftError as error:
        return str(error)
    if not any(len(lesson.corners) for lesson in lessons):
        return "Draw or accept some boxes first. About 20 make a good start."
    if not any(lesson.checked_ground().area for lesson in lessons):
        return "Mark some ground as fully checked first, so that the model can learn what is not an object."
    return None


def teach(
    lessons: Sequence[Lesson],
    output: str | Path,
    *,
    start: str | Path | None = DEFAULT_MODEL,
    previous: str | Path | None = None,
    device: Device = "auto",
    steps: int | None = None,
    progress: Progress = lambda *_: None,
    cancel: threading.Event | None = None,
) -> Round:
    """Fine-tune on `lessons`, and leave a model with a gate in the new folder `output`, whole or not at all.

    `start` is the model to begin with, or None for ImageNet weights alone. `previous` is the folder of the
    last round that was kept. This round carries on from it, if it had the same `start`, and is compared with
    it. Raises `Cancelled` soon after `cancel` is set.
    """
    output = Path(output)
    check_device(device)
    if reason := obstacle(lessons):
        raise SkysiftError(reason)
    check_writable(output, folder=True)
    if output.exists() and any(output.iterdir()):
        raise SkysiftError(f"{output} is not empty; choose another folder")
    wanted, before = [each for each in lessons if not each.blank], Path(previous) if previous else None
    progress(0, "Starting")
    try:
        with scratch_folder(output.parent) as scratch:
            assignment = Assignment(wanted, scratch / "model", start, before, device, steps)
            result = _run(assignment, scratch / "log", progress, cancel or threading.Event())
            if output.exists():
                output.rmdir()
            assignment.output.rename(output)
    except OSError as error:
        raise SkysiftError(f"cannot write {output}: {error.strerror or error}") from error
    return result


def _run(assignment: Assignment, log: Path, progress: Progress, cancel: threading.Event) -> Round:
    """The child ends when its standard input closes, so it cannot outlive this process."""
    messages: SimpleQueue[dict[str, Any] | None] = SimpleQueue()
    with log.open("wb") as errors:
        child = subprocess.Popen(CHILD, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
    assert child.stdin and child.stdout
    talk = threading.Thread(target=_talk, args=(assignment, child.stdin, child.stdout, messages), daemon=True)
    talk.start()
    try:
        while not cancel.is_set():
            with suppress(Empty):
                match messages.get(timeout=0.1):
                    case {"done": done, "doing": doing}:
                        progress(done, doing)
                    case {"round": fields}:
                        return Round(**fields | {"notes": tuple(fields["notes"])})
                    case {"error": reason}:
                        raise SkysiftError(reason)
                    case _:
                        raise SkysiftError(_why_it_died(child.wait(), log))
        raise Cancelled
    finally:
        child.kill()
        child.wait()
        talk.join()
        child.stdout.close()
        with suppress(OSError):
            child.stdin.close()


def _talk(
    assignment: Assignment, to_child: IO[bytes], from_child: IO[bytes], messages: SimpleQueue[Any]
) -> None:
    """Send the assignment, and pass on each answer, and then None."""
    try:
        with suppress(OSError, ValueError):  # The child has ended, perhaps in the middle of a line.
            pickle.dump(assignment, to_child)
            to_child.flush()
            for line in from_child:
                messages.put(json.loads(line))
    finally:
        messages.put(None)


def _why_it_died(status: int, log: Path) -> str:
    if status < 0:
        return f"teaching was ended by signal {-status}; the computer may have run out of memory"
    lines = log.read_text(errors="replace").strip().splitlines()
    return f"teaching failed: {lines[-1] if lines else f'exit status {status}'}"
