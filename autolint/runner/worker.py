"""Carries out tasks in this process. Importing this module loads libcst and the engine."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from autolint.diagnostics.errors import describe_internal_error, describe_os_error
from autolint.project.dependencies import digest
from autolint.project.workspace import Workspace
from autolint.runner import fixing
from autolint.runner.checking import check_document, report_unreadable
from autolint.runner.tasks import Result, Task, failure
from autolint.runtime.collector import Sweeper
from autolint.source.reading import source_from_bytes
from autolint.source.text import Unreadable


class Worker:
    """Keeps one workspace going, so that neighbouring files parse their imports once."""

    def __init__(self) -> None:
        self._roots: tuple[Path, ...] = ()
        self._workspace = Workspace()
        self._sweeper = Sweeper()

    def perform(self, task: Task) -> Result:
        try:
            return self._check(task, task.content())
        except OSError as error:
            return failure(task, describe_os_error(error))
        except Exception as error:
            return failure(task, describe_internal_error(error))
        finally:
            self._sweeper.sweep()

    def _check(self, task: Task, data: bytes) -> Result:
        try:
            source = source_from_bytes(data, task.path)
        except Unreadable as problem:
            return Result(report_unreadable(problem, task.path, task.settings), digest(data))
        if task.settings.src != self._roots:
            self._roots, self._workspace = task.settings.src, Workspace(task.settings.src)
        self._workspace.unsaved = task.unsaved
        repair = None
        with self._workspace.tracking() as seen:
            report = check_document(source, task.settings, self._workspace, task.cross_file_fixes)
            try:
                repair = fixing.repair(task, source, report, self._workspace)
            except fixing.Unsettled:
                report = replace(report, error="left as it is: its fixes keep calling for more")
        others = {path: content for path, content in seen.read.items() if path != str(task.path)}
        return Result(report, digest(data), others, seen.probed, repair)
