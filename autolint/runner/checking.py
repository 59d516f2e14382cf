"""Checks one file in this process: the analysis, the selected rules, then `# noqa`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from autolint.config.options import CrossFileFix, Options
from autolint.config.settings import Settings
from autolint.diagnostics.errors import describe_internal_error
from autolint.diagnostics.findings import Fix
from autolint.diagnostics.noqa import Suppressions
from autolint.diagnostics.outcome import FileReport, Relocation, reading_order
from autolint.diagnostics.results import Detection
from autolint.project.workspace import Workspace
from autolint.runner import engine
from autolint.runner.unreadable import unreadable_finding
from autolint.source.text import Source, Unreadable


def check_document(
    source: Source,
    settings: Settings,
    workspace: Workspace,
    cross_file_fixes: tuple[CrossFileFix, ...] = (),
) -> FileReport:
    """The findings of `source`, with absolute paths. A fault becomes the report's `error`."""
    try:
        options = replace(settings.options_for(source.path), cross_file_fixes=cross_file_fixes)
        return _check(source, options, workspace)
    except Exception as error:
        return FileReport(str(source.path), error=describe_internal_error(error))


def report_unreadable(problem: Unreadable, path: Path, settings: Settings) -> FileReport:
    """The report of a file that could not even be decoded."""
    finding = unreadable_finding(problem)
    selected = finding.code in settings.options_for(path).codes
    return FileReport(str(path), (finding,) if selected else ())


def _check(source: Source, options: Options, workspace: Workspace) -> FileReport:
    path = str(source.path)
    analysis = engine.analyse(source, workspace, options)
    comments = _Comments(source, workspace)
    findings, relocations = [], []
    for detection in analysis.detections:
        if detection.finding.code in options.codes and not comments.silence(detection):
            code = detection.finding.code
            others = (str(each.path) for each in options.cross_file_fixes if each.code == code)
            editable = {path, *(each for each in others if not comments.opts_out(each, code))}
            fix = _confined(detection.finding.fix, editable)
            findings.append(replace(detection.finding, fix=fix))
            if (there := detection.at_cause) is not None:
                relocations.append(Relocation(findings[-1], replace(there, fix=fix)))
    return FileReport(
        path,
        tuple(sorted(findings, key=reading_order)),
        analysis.backward_calls,
        analysis.backward_followed,
        analysis.blind_spots,
        relocations=tuple(relocations),
    )


class _Comments:
    """The `# noqa` comments of a file, and of the files that its findings lead into."""

    def __init__(self, source: Source, workspace: Workspace) -> None:
        self._source = source
        self._workspace = workspace
        self._by_path: dict[str, Suppressions | None] = {}

    def silence(self, detection: Detection) -> bool:
        code = detection.finding.code
        return any(
            (comments := self._of(span.path)) is not None
            and (comments.whole_file(code) or comments.covers(span, code))
            for span in (detection.finding.span, *detection.statements)
        )

    def opts_out(self, path: str, code: str) -> bool:
        comments = self._of(path)
        return comments is not None and comments.whole_file(code)

    def _of(self, path: str) -> Suppressions | None:
        if path not in self._by_path:
            if path == str(self._source.path):
                self._by_path[path] = Suppressions(self._source)
            else:
                module = self._workspace.load(Path(path))
                self._by_path[path] = None if module is None else Suppressions(module.source)
        return self._by_path[path]


def _confined(fix: Fix, editable: set[str]) -> Fix:
    """Only files that were asked for are edited, so a repair elsewhere is left as advice."""
    elsewhere = next((edit.span for edit in fix.edits if edit.span.path not in editable), None)
    if elsewhere is None:
        return fix
    title = f"{fix.title} ({os.path.basename(elsewhere.path)}, line {elsewhere.line})"
    return Fix(title, sketch=fix.sketch)
