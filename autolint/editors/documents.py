"""Checks the text that an editor holds, saved or not. Nothing that goes wrong here escapes."""

from __future__ import annotations

from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.diagnostics.errors import describe_internal_error
from autolint.diagnostics.outcome import FileReport
from autolint.project.workspace import Workspace
from autolint.runner.checking import check_document, report_unreadable
from autolint.runner.planning import is_forced_out
from autolint.source.reading import source_from_text
from autolint.source.text import Unreadable


class Checker:
    """Keeps a workspace for each project, so that imported files are parsed only once."""

    def __init__(self) -> None:
        self._workspaces: dict[tuple[Path, ...], Workspace] = {}

    def check(self, text: str, path: Path) -> FileReport:
        """`path` is absolute. The report's `error` says why there was no check."""
        try:
            return self._check(text, path)
        except SettingsError as error:
            return FileReport(str(path), error=str(error))
        except Exception as error:
            return FileReport(str(path), error=describe_internal_error(error))

    def _check(self, text: str, path: Path) -> FileReport:
        finder = SettingsFinder()  # anew each time, since the settings may have been edited
        if is_forced_out(path, finder):
            return FileReport(str(path))
        settings = finder.for_folder(path.parent)
        try:
            source = source_from_text(text, path)
        except Unreadable as problem:
            return report_unreadable(problem, path, settings)
        if settings.src not in self._workspaces:
            self._workspaces[settings.src] = Workspace(settings.src)
        return check_document(source, settings, self._workspaces[settings.src])
