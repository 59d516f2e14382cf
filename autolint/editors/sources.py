"""What the plugin and the server share: an editor's text as a source, or why it is none."""

from __future__ import annotations

from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.diagnostics.outcome import FileReport
from autolint.runner.unreadable import report_unreadable
from autolint.source.reading import source_from_text
from autolint.source.text import Source, Unreadable


def source_of(text: str, path: Path) -> Source | Unreadable:
    try:
        return source_from_text(text, path)
    except Unreadable as problem:
        return problem


def unreadable_report(problem: Unreadable) -> FileReport:
    path = Path(problem.span.path)
    try:
        return report_unreadable(problem, path, SettingsFinder().for_folder(path.parent))
    except SettingsError as error:
        return FileReport(str(path), error=str(error))
