"""Moves each finding to its cause, when that lies in another of the files that were checked.

A file's own findings never depend on what else is checked, so this is done once all are in.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autolint.diagnostics.baseline import new_findings
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.outcome import FileReport, reading_order
from autolint.runner.tasks import Task
from autolint.source.spans import Span


@dataclass(frozen=True)
class Shown:
    """A finding as the user sees it, and the file whose rehearsal found it.

    It `replaces` what the file of its cause, checked alone, could only assume.
    """

    finding: Finding
    finder: Path
    cause: Span
    replaces: tuple[Finding, ...] = ()


def unaccepted(tasks: Sequence[Task], reports: Mapping[Path, FileReport]) -> dict[Path, FileReport]:
    """The baseline comes before any move, so that it holds whichever files are checked together."""
    return {
        task.path: replace(report, findings=new_findings(report.findings, task.accepted))
        if task.accepted
        else report
        for task in tasks
        if (report := reports.get(task.path)) is not None
    }


def relocated(tasks: Sequence[Task], reports: Mapping[Path, FileReport]) -> dict[Path, FileReport]:
    moved = dict(reports)
    for path, shown in placed(tasks, reports).items():
        findings = tuple(sorted((each.finding for each in shown), key=reading_order))
        moved[path] = replace(reports.get(path, FileReport(str(path))), findings=findings)
    return moved


def placed(tasks: Sequence[Task], reports: Mapping[Path, FileReport]) -> dict[Path, list[Shown]]:
    """What is shown in each file that has findings, or had them before the move."""
    asked = {task.path: task for task in tasks}
    shown: dict[Path, list[Shown]] = {}
    moving: list[Shown] = []
    for path, report in reports.items():
        at_cause = {each.here: each.there for each in report.relocations}
        for finding in report.findings:
            there, staying = at_cause.get(finding, finding), shown.setdefault(path, [])
            home = Path(there.span.path)
            if there is finding or home not in asked:
                staying.append(Shown(finding, path, there.span))
            elif there.code in asked[home].settings.options_for(home).codes:
                moving.append(Shown(there, path, there.span))
    for each in moving:
        home = Path(each.cause.path)
        shown[home] = _with(shown.get(home, []), each, home)
    return shown


def _with(present: list[Shown], new: Shown, home: Path) -> list[Shown]:
    """What a caller shows replaces what the file alone could only assume."""
    same = [each for each in present if _place(each.finding) == _place(new.finding)]
    if any(not each.finding.assumption or new.finding.assumption for each in same):
        return present
    own = [each.finding for each in same if each.finder == home]
    replaces = (*own, *(finding for each in same for finding in each.replaces))
    return [*(each for each in present if each not in same), replace(new, replaces=replaces)]


def _place(finding: Finding) -> tuple[str, int]:
    return finding.code, finding.span.line
