"""The fix of a cause: verified under what the search presumed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from autolint.analysis.placing import span_of
from autolint.analysis.rule import Report
from autolint.config.options import MOST_USERS_OF_AN_EDIT, CrossFileFix
from autolint.diagnostics.findings import Fix
from autolint.fixes.choosing import fixes_for
from autolint.runner.checking import check_document
from autolint.syntax.module import Module
from autolint.why.candidates import Candidate
from autolint.why.project import Project


def fix_of(candidate: Candidate, project: Project) -> Fix:
    """An edit is safe only if it repairs what is seen, and not what is presumed."""
    report, explorer = candidate.explanation.report, candidate.explorer
    main = explorer.program.main
    cross_file = tuple(_cross_file_fixes(report, main, project))
    options = replace(project.options(main.source.path), cross_file_fixes=cross_file)
    confirmed = [(report, candidate.explanation.trace)]
    (fix,) = fixes_for(confirmed, explorer, project.workspace, options, explorer.of_module)
    if not all(project.holds(Path(edit.span.path)) for edit in fix.edits):
        return Fix(fix.title)
    return replace(fix, safety="unsafe") if fix.edits and candidate.presumed else fix


def _cross_file_fixes(report: Report, main: Module, project: Project) -> Iterator[CrossFileFix]:
    cause = span_of(report.cause)
    sites = [report.cause, *(site for site, _ in report.story)]
    for module in dict.fromkeys(site.node.module for site in sites):
        path = module.source.path
        if module is main or not project.holds(path) or project.module(path) is None:
            continue
        users = tuple(each for each in project.users(path) if each != main.source.path)
        if len(users) <= MOST_USERS_OF_AN_EDIT:
            own = check_document(module.source, project.settings(path), project.workspace).findings
            same = (each.fix for each in own if (each.code, each.span) == (report.code, cause))
            alone = next((fix for fix in same if fix.edits), None)
            yield CrossFileFix(report.code, cause, path, users, alone)
