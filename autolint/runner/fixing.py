"""Applies a file's fixes in memory, round after round, until none is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from autolint.diagnostics.findings import Finding
from autolint.diagnostics.outcome import FileReport
from autolint.project.workspace import Workspace
from autolint.runner.checking import check_document
from autolint.runner.tasks import Repair, Task
from autolint.runtime import deep_stack
from autolint.source.reading import source_from_bytes
from autolint.source.spans import Span
from autolint.source.text import Source, Unreadable

_SPARE_ROUNDS = 20


class Unsettled(Exception):
    """Each round of fixes calls for another."""


def repair(task: Task, source: Source, report: FileReport, workspace: Workspace) -> Repair | None:
    """None if there is nothing to apply. An imported file comes first, as this one rests on it."""
    for finding in task.fixable(report):
        if not _is_local(finding, task) and (
            made := _in_an_import(task, source, report, finding, workspace)
        ):
            return made
    if not (fixable := _local_fixes(task, report)):
        return None
    original, first_report, applied = source, report, 0
    for _ in range(len(fixable) + _SPARE_ROUNDS):
        if (step := _next_round(task, source, report, workspace)) is None:
            break
        source, report, count = step
        applied += count
    else:
        raise Unsettled
    if not applied:
        return None
    # One edit can repair several findings.
    count = max(applied, len(first_report.findings) - len(report.findings))
    return Repair(task.path, original.to_bytes(), source.to_bytes(), count)


def _is_local(finding: Finding, task: Task) -> bool:
    return finding.fix.edits[0].span.path == str(task.path)


def _local_fixes(task: Task, report: FileReport) -> list[Finding]:
    return [finding for finding in task.fixable(report) if _is_local(finding, task)]


def _in_an_import(
    task: Task, source: Source, report: FileReport, finding: Finding, workspace: Workspace
) -> Repair | None:
    """One fix only: the next has to be rehearsed on all the module's users with this one made."""
    path = Path(finding.fix.edits[0].span.path)
    module = workspace.load(path)
    if module is None or not workspace.is_as_first_read(module):
        return None
    if (edited := _edited(module.source, [finding], workspace)) is None:
        return None
    with workspace.standing_in(deep_stack.run(workspace.parse, edited)):
        remaining = check_document(source, task.settings, workspace)
    if remaining.error:
        return None
    count = max(1, len(report.findings) - len(remaining.findings))
    return Repair(path, module.source.to_bytes(), edited.to_bytes(), count)


def _next_round(
    task: Task, source: Source, report: FileReport, workspace: Workspace
) -> tuple[Source, FileReport, int] | None:
    for batch in _batches(_local_fixes(task, report)):
        if (edited := _edited(source, batch, workspace)) is None:
            continue
        remaining = check_document(edited, task.settings, workspace)
        # Each fix was rehearsed alone, so together they still have to prove harmless.
        clash = len(batch) > 1 and _codes(remaining) - (_codes(report) - _codes_of(batch))
        if not remaining.error and not clash:
            return edited, remaining, len(batch)
    return None


def _batches(findings: Sequence[Finding]) -> Iterator[list[Finding]]:
    """All the fixes that keep clear of each other; failing that, each by itself."""
    together: list[Finding] = []
    taken: list[Span] = []
    for finding in findings:
        spans = [edit.span for edit in finding.fix.edits]
        if not any(_touch(span, other) for span in spans for other in taken):
            together.append(finding)
            taken += spans
    if len(together) > 1:
        yield together
    yield from ([finding] for finding in findings)


def _touch(first: Span, second: Span) -> bool:
    """Meeting counts as overlapping: two insertions at one place have no order."""
    return (
        first.cell == second.cell
        and (first.line, first.column) <= (second.end_line, second.end_column)
        and (second.line, second.column) <= (first.end_line, first.end_column)
    )


def _edited(source: Source, batch: Sequence[Finding], workspace: Workspace) -> Source | None:
    """The file as it would be read back after these fixes, if it then parses as well as before."""
    edits = [edit for finding in batch for edit in finding.fix.edits]
    try:
        known_problems = _problems(source, workspace)
        edited = source_from_bytes(source.edited(edits).to_bytes(), source.path)
        if edited.text != source.text and _problems(edited, workspace) <= known_problems:
            return edited
    except (Unreadable, ValueError):
        pass
    return None


def _problems(source: Source, workspace: Workspace) -> int:
    return len(source.problems) + len(deep_stack.run(workspace.parse, source).problems)


def _codes(report: FileReport) -> Counter[str]:
    return _codes_of(report.findings)


def _codes_of(findings: Sequence[Finding]) -> Counter[str]:
    return Counter(finding.code for finding in findings)
