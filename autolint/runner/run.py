"""Gets each task its result the cheapest way: by skipping it, from the cache, or by analysis."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.outcome import FileReport, RunReport
from autolint.project.discovery import shows_pytorch
from autolint.runner.cache import Cache
from autolint.runner.cross_file_fixes import second_tasks
from autolint.runner.relocating import relocated, unaccepted
from autolint.runner.tasks import Result, Task, failure

# Less source than this is checked sooner than another worker parses the same imports again.
_BYTES_PER_JOB = 50_000


@dataclass(frozen=True)
class Runner:
    """With `jobs` 1, all is done in this process; with 0, on as many cores as the work is worth.

    `progress` hears how many files are analysed, and how many need to be.
    """

    jobs: int = 1
    cache_folder: Path | None = None
    progress: Callable[[int, int], None] = lambda done, total: None

    def run(self, tasks: Sequence[Task]) -> dict[Path, Result]:
        """The results in the order of `tasks`, less the files that show no sign of PyTorch."""
        results = self.run_each(tasks)
        return results | self.run_each(second_tasks(tasks, results))

    def run_each(self, tasks: Sequence[Task]) -> dict[Path, Result]:
        """Like `run`, but each file knows nothing of which others are checked."""
        cache = self.cache_folder and Cache(self.cache_folder)
        results: dict[Path, Result] = {}
        pending, size = [], 0
        for task in tasks:
            try:
                data = task.content()
            except OSError as error:
                results[task.path] = failure(task, describe_os_error(error))
                continue
            if not task.named and not shows_pytorch(data, _wrapper_names(task)):
                continue
            known = cache.load(task, data) if cache and task.is_on_disk else None
            # Edits come only from a fresh analysis, since a cloned project can bring a cache.
            if known is not None and not task.fixable(known.report):
                results[task.path] = _slimmed(known)
            else:
                pending.append(task)
                size += len(data)
        with contextlib.closing(self._perform(pending, size)) as performed:
            for done, (index, result) in enumerate(performed, 1):
                task = pending[index]
                if cache and task.is_on_disk:
                    cache.store(task, result)
                results[task.path] = _slimmed(result)
                self.progress(done, len(pending))
        return {task.path: results[task.path] for task in tasks if task.path in results}

    def _perform(self, tasks: list[Task], size: int) -> Generator[tuple[int, Result], None, None]:
        # These imports load libcst, which a run that is served by the cache does without.
        if len(tasks) > 1 and self.jobs != 1:
            from autolint.runner.pool import perform_all

            jobs = self.jobs or min(_cores(), 1 + size // _BYTES_PER_JOB)
            yield from perform_all(tasks, min(jobs, len(tasks)))
        elif tasks:
            from autolint.runner.worker import Worker

            yield from enumerate(map(Worker().perform, tasks))


def summarise(
    tasks: Sequence[Task],
    reports: Mapping[Path, FileReport],
    failures: Iterable[FileReport] = (),
    *,
    fixed: int = 0,
) -> RunReport:
    """The run as the user sees it: without what the baseline accepts, and with short paths."""
    checked = relocated(tasks, unaccepted(tasks, reports))
    baselined = 0
    if any(task.accepted for task in tasks):
        # A bug that two files show has an entry for each, but is one finding.
        baselined = max(0, _count(relocated(tasks, reports)) - _count(checked))
    files = sorted([*failures, *checked.values()], key=lambda report: report.path.split(os.sep))
    here = os.path.join(os.getcwd(), "")
    shown = tuple(report.renamed(lambda path: path.removeprefix(here)) for report in files)
    return RunReport(shown, fixed, baselined, skipped=len(tasks) - len(checked))


def _count(reports: Mapping[Path, FileReport]) -> int:
    return sum(len(report.findings) for report in reports.values())


def _slimmed(result: Result) -> Result:
    """Dependencies would pile up over a large run; of further use is only which files were read."""
    return replace(result, read=dict.fromkeys(map(sys.intern, result.read), ""), probed={})


def _wrapper_names(task: Task) -> list[str]:
    groups = vars(task.settings.wrappers).values()
    return [name.rpartition(".")[2] for names in groups for name in names]


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
