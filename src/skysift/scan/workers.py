"""Running tasks on threads, in order and with bounded look-ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def in_order[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int, ahead: int | None = None
) -> Generator[Result]:
    """`map` on `threads` threads. After an error or Ctrl-C, the tasks that have not begun never do.

    At most `ahead` tasks are taken before their results are used; by default, four for each thread. Tasks
    begin in order, so one may wait for an earlier one.
    """
    pool = ThreadPoolExecutor(threads, "skysift-scan")
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) >= (ahead or 4 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
