"""Gets each task its result the cheapest way: from memory, from the cache, or by analysis."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.project.snapshot import Snapshot
from autolint.runner.cache import Cache
from autolint.runner.tasks import Result, Stage, Task

if TYPE_CHECKING:
    from autolint.runner.pool import Pool
    from autolint.runner.worker import Worker

# Less source than this is checked sooner than another worker parses the same imports again.
_BYTES_PER_JOB = 50_000


class Runner:
    """With `jobs` 1, all is done in this process; with 0, on as many cores as the work is worth.

    `progress` hears how many programs are analysed, and how many need to be. A cloned project can
    bring a cache, so a runner that `will_edit` takes no fix from there.
    """

    def __init__(
        self, jobs: int = 1, cache_folder: Path | None = None, *, will_edit: bool = False
    ) -> None:
        self.cache = Cache(cache_folder) if cache_folder else None
        self.progress: Callable[[int, int], None] = lambda done, total: None
        self.checkpoint: Callable[[], None] = lambda: None
        self._jobs = jobs
        self._will_edit = will_edit
        self._latest: dict[tuple[Path, Stage], tuple[Task, Result]] = {}
        self._worker: Worker | None = None
        self._pool: Pool | None = None
        self._keeps_pool = False

    @contextlib.contextmanager
    def keeping_workers(self) -> Iterator[None]:
        """Inside the block, fixes are verified by the processes that found their bugs."""
        was_kept, self._keeps_pool = self._keeps_pool, True
        try:
            yield
        finally:
            self._keeps_pool = was_kept
            if self._pool and not was_kept:
                self._pool.close()
                self._pool = None

    def run(self, tasks: Sequence[Task], files: Snapshot) -> dict[Path, Result]:
        """The results in the order of `tasks`, of which each has a path of its own."""
        results = {task.path: known for task in tasks if (known := self._known(task, files))}
        pending = [task for task in tasks if task.path not in results]
        with contextlib.closing(self._perform(pending, files)) as performed:
            for done, (index, result) in enumerate(performed, 1):
                task = pending[index]
                results[task.path] = result
                if not result.error:  # or the next run may have more luck
                    self._latest[task.path, task.stage] = task, result
                    if self.cache and not any(map(files.is_unsaved, result.seen.read)):
                        self.cache.store(*_name_and_key(task), result)
                self.progress(done, len(pending))
        return {task.path: results[task.path] for task in tasks}

    def sweep(self) -> None:
        """Free what the last task has left, which the next would otherwise have to wait for."""
        if self._worker:
            self._worker.sweeper.sweep()

    def _known(self, task: Task, files: Snapshot) -> Result | None:
        latest = self._latest.get((task.path, task.stage))
        if latest and latest[0] == task and files.bears_out(latest[1].seen):
            return latest[1]
        if not self.cache or (task.wanted and self._will_edit):
            return None
        stored = self.cache.load(*_name_and_key(task), Result)
        if stored is None or not files.bears_out(stored.seen):
            return None
        self._latest[task.path, task.stage] = task, stored
        return stored

    def _perform(
        self, tasks: list[Task], files: Snapshot
    ) -> Generator[tuple[int, Result], None, None]:
        cache = None if self._will_edit else self.cache
        # A run that the cache serves does without these imports.
        jobs, pool = self._jobs_for(tasks), self._pool
        if jobs > 1 or (pool and any(pool.has_traces_of(task.path) for task in tasks)):
            from autolint.runner.pool import Pool

            with self.keeping_workers():
                self._pool = pool or Pool(cache)
                yield from self._pool.perform_all(tasks, files.unsaved, max(jobs, 1))
        elif tasks:
            from autolint.runner.worker import Worker

            worker = self._worker = self._worker or Worker(cache)
            worker.unsaved, worker.checkpoint = files.unsaved, self.checkpoint
            # Those first whose traces are at hand, before others push them out.
            order = sorted(range(len(tasks)), key=lambda n: not worker.has_traces_of(tasks[n].path))
            for index in order:
                self.checkpoint()
                yield index, worker.perform(tasks[index])

    def _jobs_for(self, tasks: Sequence[Task]) -> int:
        if self._jobs or len(tasks) < 2:
            return min(self._jobs, len(tasks))
        size = sum(_size(task.path) for task in tasks if task.stage != "syntax")
        return min(_cores(), 1 + size // _BYTES_PER_JOB, len(tasks))


def _name_and_key(task: Task) -> tuple[str, str]:
    # The order of a set differs from one process to the next.
    options = [
        sorted(it) if isinstance(it, frozenset) else it for it in vars(task.options).values()
    ]
    key = (options, task.src, task.wanted)
    return f"{task.stage} of {task.path}", repr(key)


def _size(path: Path) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
