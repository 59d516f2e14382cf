"""Carries out tasks in this process. libcst and the engine load when a file first needs them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.config.options import Options
from autolint.diagnostics.errors import describe_internal_error, describe_os_error
from autolint.diagnostics.results import Analysis
from autolint.project.dependencies import Dependencies, digest
from autolint.project.snapshot import Snapshot, Unsaved, content_of, source_of
from autolint.runner.cache import Cache
from autolint.runner.tasks import Result, Task
from autolint.runner.triage import needs_parsing
from autolint.runner.unreadable import unreadable_detections
from autolint.runtime.collector import Sweeper
from autolint.source.text import Source, Unreadable

if TYPE_CHECKING:
    from autolint.project.workspace import Workspace
    from autolint.runner.engine import Inspection

# Programs with findings whose traces are kept, in case their fixes are asked for next.
_FEWEST_KEPT, _MOST_KEPT = 4, 32
# A step leaves about a kilobyte in its trace.
_STEPS_KEPT = 60_000


class Worker:
    """Keeps a workspace going, so that neighbouring files parse their imports once."""

    def __init__(self, cache: Cache | None = None) -> None:
        self._cache = cache
        self.unsaved: Unsaved = {}
        self.checkpoint: Callable[[], None] = lambda: None
        self._workspace = functools.lru_cache(maxsize=2)(_new_workspace)
        self._kept: dict[Path, tuple[Options, Workspace, Dependencies, Inspection]] = {}
        self.sweeper = Sweeper()

    def perform(self, task: Task) -> Result:
        self.sweeper.sweep()  # Before a task, since after the last the process may just end.
        try:
            return self._perform(task)
        except OSError as error:
            return Result(error=describe_os_error(error))
        except Exception as error:
            return Result(error=describe_internal_error(error))

    def has_traces_of(self, path: Path) -> bool:
        return path in self._kept

    def _perform(self, task: Task) -> Result:
        content = content_of(task.path, self.unsaved)
        seen = Dependencies({sys.intern(str(task.path)): digest(content)})
        try:
            source = source_of(task.path, content, self.unsaved)
        except Unreadable as problem:
            return Result(Analysis(unreadable_detections([problem])), seen)
        if not needs_parsing(source, task.options.wrappers, only_syntax=task.stage == "syntax"):
            return Result(seen=seen)
        workspace = self._workspace(task.src)
        workspace.unsaved, workspace.checkpoint = self.unsaved, self.checkpoint
        workspace.store = self._cache
        with workspace.tracking(seen):
            inspection = self._inspection(task, source, workspace, seen)
            if task.wanted:
                return Result(inspection.with_fixes(frozenset(task.wanted), task.options), seen)
        if inspection.analysis.detections:
            self._kept[task.path] = task.options, workspace, seen, inspection
            self._forget_the_oldest()
        return Result(inspection.analysis, seen)

    def _forget_the_oldest(self) -> None:
        steps = 0
        for count, (path, (*_, inspection)) in enumerate(reversed([*self._kept.items()])):
            steps += inspection.steps_kept
            if count >= _MOST_KEPT or (count >= _FEWEST_KEPT and steps > _STEPS_KEPT):
                del self._kept[path]

    def _inspection(
        self, task: Task, source: Source, workspace: Workspace, seen: Dependencies
    ) -> Inspection:
        from autolint.runner import engine

        options = replace(task.options, cross_file_fixes=(), users=(), bystanders=frozenset())
        if task.path in self._kept:
            *setting, was_seen, inspection = self._kept.pop(task.path)
            if setting == [options, workspace] and Snapshot(self.unsaved).bears_out(was_seen):
                seen.read.update(was_seen.read)
                seen.probed.update(was_seen.probed)
                return inspection
        return engine.Inspection(source, workspace, options)


def _new_workspace(roots: tuple[Path, ...]) -> Workspace:
    from autolint.project.workspace import Workspace

    return Workspace(roots)
