"""Makes repairs, and checks again whatever they bear on, until nothing changes."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.outcome import FileReport
from autolint.runner.cross_file_fixes import second_tasks
from autolint.runner.run import Runner
from autolint.runner.tasks import Repair, Result, Task, reports_of
from autolint.source.writing import write_atomically

# A file's own fixes all come in one repair; those that other files reveal come one at a time.
_MOST_OWN_REPAIRS = 5
_MOST_REPAIRS_FOR_ANOTHER = 50


@dataclass
class Rewritten:
    """The reports of the files as they are left, and each edited file's first and last content."""

    reports: dict[Path, FileReport] = field(default_factory=dict)
    contents: dict[Path, tuple[bytes, bytes]] = field(default_factory=dict)
    fixed: int = 0


def fix_files(runner: Runner, tasks: Sequence[Task], *, write: bool = True) -> Rewritten:
    """Unless it may `write`, the edited files exist only in memory.

    Nothing is edited while files are analysed, so the outcome is the same for any number of jobs.
    """
    return _Rewriter(runner, tasks, write).run()


class _Rewriter:
    def __init__(self, runner: Runner, tasks: Sequence[Task], write: bool) -> None:
        self._runner = runner
        self._tasks = {task.path: task for task in tasks}
        self._write = write
        self._done = Rewritten()
        self._errors: dict[Path, str] = {}
        self._repairs: Counter[tuple[Path, Path]] = Counter()
        self._real_path = functools.cache(os.path.realpath)
        self._just_edited: set[str] = set()
        self._second: dict[Path, tuple[Task, Result]] = {}

    def run(self) -> Rewritten:
        first = self._runner.run_each(list(self._tasks.values()))
        while True:
            results = first | self._second_results(first)
            self._just_edited, errors = set(), len(self._errors)
            for path, result in results.items():
                # A repair that was rehearsed against a file that has just changed must wait.
                if result.repair and not self._is_stale(path, result):
                    self._make(result.repair, path)
            if not self._just_edited and len(self._errors) == errors:
                break
            stale = [path for path, result in first.items() if self._is_stale(path, result)]
            first |= self._runner.run_each([self._as_edited(self._tasks[path]) for path in stale])
        reports = self._done.reports = reports_of(results)
        for path, error in self._errors.items():
            reports[path] = replace(reports.get(path, FileReport(str(path))), error=error)
        return self._done

    def _second_results(self, first: dict[Path, Result]) -> dict[Path, Result]:
        tasks = second_tasks(list(self._tasks.values()), first, self._errors)
        valid = {
            task.path: known
            for task in tasks
            if (known := self._second.get(task.path)) and known[0] == task
            if not self._is_stale(task.path, known[1])
        }
        due = [task for task in tasks if task.path not in valid]
        fresh = self._runner.run_each([self._as_edited(task) for task in due])
        self._second = valid | {task.path: (task, fresh[task.path]) for task in due}
        return {path: result for path, (_, result) in self._second.items()}

    def _is_stale(self, path: Path, result: Result) -> bool:
        return any(self._real_path(file) in self._just_edited for file in (str(path), *result.read))

    def _as_edited(self, task: Task) -> Task:
        if self._write:
            return replace(task, named=True)
        unsaved = {
            self._real_path(str(path)): after for path, (_, after) in self._done.contents.items()
        }
        data = unsaved.get(self._real_path(str(task.path)), task.data)
        return replace(task, named=True, data=data, unsaved=unsaved)

    def _make(self, repair: Repair, finder: Path) -> None:
        path = repair.path
        if path in self._errors or path not in self._tasks:
            return
        most = _MOST_OWN_REPAIRS if path == finder else _MOST_REPAIRS_FOR_ANOTHER
        try:
            if self._repairs[path, finder] == most:
                raise OSError("its fixes keep calling for more")
            if self._write:
                write_atomically(path, repair.after, expected=repair.before)
        except OSError as error:
            self._errors[path] = f"not fixed: {describe_os_error(error)}"
            return
        self._just_edited.add(self._real_path(str(path)))
        self._repairs[path, finder] += 1
        before, _ = self._done.contents.get(path, (repair.before, b""))
        self._done.contents[path] = before, repair.after
        self._done.fixed += repair.count
