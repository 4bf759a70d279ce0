"""The process that teaches. It reads an assignment from its standard input, and answers in lines of JSON."""

import json
import os
import pickle
import signal
import sys
import threading
from dataclasses import asdict
from typing import Any

from skysift.errors import SkysiftError


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which then ends this.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What libraries print must not be taken for an answer.

    def say(**message: Any) -> None:
        print(json.dumps(message), file=answers)

    assignment = pickle.load(sys.stdin.buffer)
    # The pipe is kept from libraries, and from the processes that they start.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    from skysift.review.teaching.tuning import tune

    try:
        say(round=asdict(tune(assignment, lambda done, doing: say(done=done, doing=doing))))
    except SkysiftError as error:
        say(error=str(error))


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
