"""Checks the text that an editor holds, saved or not, through the programs that use it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.diagnostics.baseline import BaselineError
from autolint.diagnostics.errors import describe_internal_error
from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.merging import Bug
from autolint.diagnostics.noqa_edits import silencing
from autolint.diagnostics.outcome import FileReport
from autolint.runner.planning import Request, is_forced_out, plan_for_content
from autolint.runner.session import Outcome, Session
from autolint.runner.silencing import can_be_silenced
from autolint.runner.tasks import Cancelled
from autolint.runner.verifying import may_have_edit, with_fix
from autolint.source.text import Source

__all__ = ["Cancelled", "EditorSession", "may_have_edit"]

Buffers = Mapping[Path, Source | bytes]


class EditorSession:
    """For one thread at a time. It starts no process, writes nothing, and raises only Cancelled.

    `buffers` has the other open files. `cancelled` is asked now and then whether to give up.
    """

    def __init__(self) -> None:
        self._session = Session()
        self._rests_on: dict[Path, frozenset[Path]] = {}
        self._users: dict[Path, dict[Path, bool]] = {}

    def check(
        self,
        source: Source,
        *,
        buffers: Buffers | None = None,
        cancelled: Callable[[], bool] = bool,
        ignore_noqa: bool = False,
        only_users: tuple[Path, ...] | None = None,
    ) -> FileReport:
        """Its fixes are advice in words. Its `error` says why there was no check.

        With `only_users`, no other programs are looked for or run.
        """
        name = str(source.path)
        try:
            outcome = self._outcome(source, buffers, cancelled, ignore_noqa, only_users)
            return next(iter(outcome.file_reports()), FileReport(name))
        except (SettingsError, BaselineError) as error:
            return FileReport(name, error=str(error))
        except Exception as error:
            return FileReport(name, error=describe_internal_error(error))

    def fix(
        self,
        source: Source,
        finding: Finding,
        *,
        buffers: Buffers | None = None,
        cancelled: Callable[[], bool] = bool,
    ) -> Fix:
        """The verified fix of one finding. It has edits only if they all lie in this file."""
        try:
            outcome = self._outcome(source, buffers, cancelled)
        except (SettingsError, BaselineError):
            return finding.fix
        bug = _bug_of(finding, outcome)
        return with_fix(self._session.runner, outcome, bug).finding.fix if bug else finding.fix

    def silence(self, source: Source, finding: Finding, *, buffers: Buffers | None = None) -> Fix:
        """The edit that adds a `# noqa` for the finding, if its statement can take a comment."""
        try:
            bug = _bug_of(finding, self._outcome(source, buffers, bool))
        except (SettingsError, BaselineError):
            bug = None
        edits = tuple(silencing([bug] if bug and can_be_silenced(finding) else []))
        return Fix(f"silence this {finding.code}", "safe" if edits else "manual", edits)

    def rests_on(self, path: Path) -> frozenset[Path]:
        """Every file that the last check of `path` read."""
        return self._rests_on.get(path, frozenset())

    def users(self, path: Path) -> Mapping[Path, bool]:
        """The other programs that its last check ran, and whether each gave a finding."""
        return self._users.get(path, {})

    def refresh(self) -> None:
        """Files were made, saved or deleted, so the project is to be listed again."""
        self._session.projects.refresh()

    def sweep(self) -> None:
        """For a quiet moment: it frees memory, and so shortens the next check."""
        self._session.runner.sweep()

    def _outcome(
        self,
        source: Source,
        buffers: Buffers | None,
        cancelled: Callable[[], bool],
        ignore_noqa: bool = False,
        only_users: tuple[Path, ...] | None = None,
    ) -> Outcome:
        def checkpoint() -> None:
            if cancelled():
                raise Cancelled

        finder = SettingsFinder()  # anew each time, since the settings may have been edited
        if is_forced_out(source.path, finder):
            return self._session.check(Request(finder))
        request = plan_for_content(source.path, source, finder)
        others = {os.path.realpath(path): content for path, content in (buffers or {}).items()}
        request = replace(
            request, unsaved={**others, **request.unsaved}, heeds_noqa=not ignore_noqa
        )
        self._session.runner.checkpoint = checkpoint
        outcome = self._session.check(replace(request, only_users=only_users))
        finders = {Path(bug.program) for bug in outcome.bugs}
        users = (each for each in outcome.run.results if each != source.path)
        self._users[source.path] = {each: each in finders for each in users}
        self._rests_on[source.path] = frozenset().union(*map(outcome.rests_on, outcome.run.results))
        return outcome


def _bug_of(finding: Finding, outcome: Outcome) -> Bug | None:
    def identity(each: Finding) -> object:
        return each.code, each.span, each.message

    return next((bug for bug in outcome.bugs if identity(bug.finding) == identity(finding)), None)
