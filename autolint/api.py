"""The Python API. It reads files and writes none, not even a cache."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.diagnostics.outcome import RunReport
from autolint.project.discovery import absolute
from autolint.runner.planning import plan
from autolint.runner.run import Runner, summarise
from autolint.runner.tasks import reports_of
from autolint.source.spans import Edit, Span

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

    `path` need not exist. It names the source, settings and imports are found from it, and if it
    ends in `.ipynb` the source is a notebook's JSON. Without it, no settings file applies.
    """
    from autolint.project.workspace import Workspace
    from autolint.runner.checking import check_document, report_unreadable
    from autolint.source.reading import source_from_text
    from autolint.source.text import Unreadable

    if not isinstance(source, str):
        raise TypeError(f"source must be a str, not {type(source).__name__}")
    name = "<string>" if path is None else os.fspath(path)
    place: Path = absolute(name)
    settings = _finder(select, ignore, isolated=path is None).for_folder(place.parent)
    try:
        report = check_document(source_from_text(source, place), settings, Workspace(settings.src))
    except Unreadable as problem:
        report = report_unreadable(problem, place, settings)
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
    tasks, failures = plan(several, _finder(select, ignore))
    return _findings(summarise(tasks, reports_of(Runner().run(tasks)), failures))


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
