"""The Python API. It reads files and writes none, not even a cache."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.diagnostics.baseline import BaselineError
from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.diagnostics.outcome import RunReport
from autolint.project.discovery import absolute
from autolint.runner.planning import Request, plan, plan_for_content
from autolint.runner.session import Outcome, Session
from autolint.runner.unreadable import report_unreadable
from autolint.runner.verifying import with_fixes
from autolint.source.reading import source_from_text
from autolint.source.spans import Edit, Span
from autolint.source.text import Unreadable

__all__ = [
    "CheckError",
    "Edit",
    "Finding",
    "Fix",
    "Note",
    "SettingsError",
    "Span",
    "check_paths",
    "check_source",
]


class CheckError(Exception):
    """Some files could not be checked: `errors` says why, and `findings` has those of the rest."""

    def __init__(self, errors: Sequence[str], findings: Sequence[Finding] = ()) -> None:
        super().__init__(errors, findings)
        self.errors = list(errors)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "; ".join(self.errors)


def check_source(
    source: str,
    path: str | os.PathLike[str] | None = None,
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
) -> list[Finding]:
    """The findings in `source`, which is never run.

    `path` need not exist. It names the source; settings, imports and the programs that use the
    source are found from it; and if it ends in `.ipynb` the source is a notebook's JSON. Without
    it, no settings file applies.
    """
    if not isinstance(source, str):
        raise TypeError(f"source must be a str, not {type(source).__name__}")
    name = "<string>" if path is None else os.fspath(path)
    place, finder = absolute(name), _finder(select, ignore, isolated=path is None)
    try:
        outcome = _check(plan_for_content(place, source_from_text(source, place), finder))
        [report] = outcome.file_reports()
    except Unreadable as problem:
        report = report_unreadable(problem, place, finder.for_folder(place.parent))
    report = report.renamed(lambda file: name if file == str(place) else file)
    return _findings(RunReport((report,)))


def check_paths(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
) -> list[Finding]:
    """The findings in files and folders, as the command would report them."""
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return _findings(_check(plan(several, _finder(select, ignore))).report())


def _check(request: Request) -> Outcome:
    session = Session()
    try:
        return with_fixes(session.runner, session.check(request))
    except BaselineError as error:
        raise SettingsError(str(error)) from None


def _finder(
    select: Iterable[str] | None, ignore: Iterable[str], *, isolated: bool = False
) -> SettingsFinder:
    given = {"select": select, "ignore": ignore}
    flags = {
        key: value if isinstance(value, str) else list(value)
        for key, value in given.items()
        if value is not None
    }
    return SettingsFinder(flags, isolated=isolated)


def _findings(report: RunReport) -> list[Finding]:
    if report.errors:
        raise CheckError(report.errors, report.findings)
    return list(report.findings)
