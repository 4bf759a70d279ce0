"""The coordinator's side of a scan: handing out a job's tasks, and collecting their results in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from skysift.runtime.engine import cores
from skysift.scan.inference import WindowResult
from skysift.scan.tasks import Job, Task, TaskResult
from skysift.scan.windows import Window
from skysift.scan.workers import in_order

Progress = Callable[[str, int, int], None]
"""Told the stage's name, and how many of its tasks are done out of how many."""

MAX_READERS = 17


class Executor(NamedTuple):
    """What performs a scene's tasks: this process, a cluster, or either behind a journal."""

    perform: Callable[[Job, Task], TaskResult] = lambda job, task: job.perform(task)
    threads: int | None = None
    """How many tasks to have under way; by default, enough for this machine."""


@dataclass(frozen=True)
class Coordinator:
    """What stays in the process that was asked for the scan. No result depends on the executor."""

    job: Job
    executor: Executor
    progress: Progress

    def run(self, stage: str, tasks: Sequence[Task]) -> list[TaskResult]:
        return list(self.each(stage, tasks))

    def each(self, stage: str, tasks: Sequence[Task]) -> Iterator[TaskResult]:
        # One thread more than cores, so that the networks have a window waiting while the others read.
        threads = self.executor.threads or self.job.view.model.readers or min(cores() + 1, MAX_READERS)
        with closing(in_order(partial(self.executor.perform, self.job), tasks, threads)) as results:
            for count, result in enumerate(results, 1):
                self.progress(stage, count, len(tasks))
                yield result

    def detect(self, stage: str, windows: Sequence[Window], oan: float | None = None) -> list[WindowResult]:
        tasks = [Task(tuple(group), oan=oan) for group in self.job.view.policy.groups(windows)]
        return window_results(self.run(stage, tasks))

    def detect_reduced(self, stage: str, requests: Sequence[tuple[Window, int]]) -> list[WindowResult]:
        """Detect in each window, reduced by the factor beside it, which may be 1."""
        plain = self.detect(stage, [window for window, shrink in requests if shrink == 1])
        reduced = [Task((window,), shrink=shrink) for window, shrink in requests if shrink > 1]
        return plain + window_results(self.run(stage, reduced))


def window_results(done: Sequence[TaskResult]) -> list[WindowResult]:
    return [result for each in done for result in each.results]
