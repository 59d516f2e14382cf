"""What a run hands to the output formats."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from autolint.diagnostics.findings import Finding, Note
from autolint.diagnostics.results import Sight
from autolint.source.spans import Edit

_Placed = TypeVar("_Placed", Finding, Note, Edit, Sight)


def _moved(item: _Placed, display_name: Callable[[str], str]) -> _Placed:
    return replace(item, span=replace(item.span, path=display_name(item.span.path)))


@dataclass(frozen=True)
class FileReport:
    """One file's findings, in order of place.

    `error` says, without naming the file, why it could not be checked or fixed. `unchecked_users`
    are programs that use it and were not run: they are broken, or beyond the budget.
    """

    path: str
    findings: tuple[Finding, ...] = ()
    backward_calls: int = 0
    backward_followed: int = 0
    blind_spots: tuple[Note, ...] = ()
    error: str = ""
    unchecked_users: tuple[str, ...] = ()

    def renamed(self, display_name: Callable[[str], str]) -> FileReport:
        """The same report, with every path in it as the user should see it."""

        def moved(item: _Placed) -> _Placed:
            return _moved(item, display_name)

        findings = tuple(
            replace(
                moved(finding),
                notes=tuple(map(moved, finding.notes)),
                fix=replace(finding.fix, edits=tuple(map(moved, finding.fix.edits))),
            )
            for finding in self.findings
        )
        return replace(
            self,
            path=display_name(self.path),
            unchecked_users=tuple(map(display_name, self.unchecked_users)),
            findings=findings,
            blind_spots=tuple(map(moved, self.blind_spots)),
        )


@dataclass(frozen=True)
class RunCoverage:
    """What the programs of a run saw together. `users` counts those that were not asked for."""

    sights: tuple[Sight, ...] = ()
    untried: tuple[Note, ...] = ()
    skipped_files: tuple[Note, ...] = ()
    users: int = 0

    def count(self, seen: str) -> int:
        return sum(each.seen == seen for each in self.sights)

    def renamed(self, display_name: Callable[[str], str]) -> RunCoverage:
        return replace(
            self,
            sights=tuple(_moved(each, display_name) for each in self.sights),
            untried=tuple(_moved(each, display_name) for each in self.untried),
            skipped_files=tuple(_moved(each, display_name) for each in self.skipped_files),
        )


@dataclass(frozen=True)
class StaleEntry:
    """An entry of the baseline that `count` fewer findings match than it accepts."""

    path: str
    code: str
    source: str
    count: int


@dataclass(frozen=True)
class RunReport:
    """Every file's report, in order of path.

    `fixed` counts the findings that were repaired, `baselined` those that the baseline hides,
    and `skipped` the files that were not parsed because they show no sign of PyTorch.
    """

    files: tuple[FileReport, ...] = ()
    fixed: int = 0
    baselined: int = 0
    skipped: int = 0
    stale_entries: tuple[StaleEntry, ...] = ()
    coverage: RunCoverage = RunCoverage()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for file in self.files for finding in file.findings)

    @property
    def errors(self) -> tuple[str, ...]:
        """One `path: cause` for each file that could not be checked or fixed."""
        return tuple(f"{file.path}: {file.error}" for file in self.files if file.error)


def reading_order(finding: Finding) -> tuple[int, int, int, str, str]:
    span = finding.span
    return span.cell or 0, span.line, span.column, finding.code, finding.message
