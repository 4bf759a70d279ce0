"""Detections as DOTA task files: a folder or a zip, with a file for each class."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skysift.datasets.formats import task_files
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.stream.parts import Add, Run


@dataclass(frozen=True)
class TaskFiles:
    """A benchmark scores each image alone, so they hold what its own scan found."""

    task: int
    classes: Sequence[str]

    def check(self, path: Path, scenes: Sequence[Scene]) -> None:
        if any(scene.frame is not None for scene in scenes):
            raise SkysiftError(f"DOTA task files, such as {path}, are for images, not for videos")
        task_files.check_ids((scene.name for scene in scenes), task_files.image_id)

    def targets(self, path: Path, scenes: Sequence[Scene]) -> list[Path]:
        return task_files.task_paths(path, self.classes, self.task)

    def is_ours(self, path: Path) -> bool:
        return task_files.is_task_file(path)

    @contextmanager
    def open_sink(self, path: Path, run: Run) -> Iterator[Add]:
        with task_files.open_task_files(path, self.classes, self.task) as add:
            yield lambda each: add(task_files.pool([each.found if each.alone is None else each.alone]))
