"""What the plugin and the server share: the check of a text that may not even be a source."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.diagnostics.outcome import FileReport
from autolint.runner.editing import Buffers, EditorSession
from autolint.runner.unreadable import report_unreadable
from autolint.source.reading import source_from_text
from autolint.source.text import Source, Unreadable


def source_of(text: str, path: Path) -> Source | Unreadable:
    try:
        return source_from_text(text, path)
    except Unreadable as problem:
        return problem


def check(
    session: EditorSession,
    source: Source | Unreadable,
    *,
    buffers: Buffers | None = None,
    cancelled: Callable[[], bool] = bool,
    ignore_noqa: bool = False,
) -> FileReport:
    if isinstance(source, Source):
        return session.check(source, buffers=buffers, cancelled=cancelled, ignore_noqa=ignore_noqa)
    path = Path(source.span.path)
    try:
        return report_unreadable(source, path, SettingsFinder().for_folder(path.parent))
    except SettingsError as error:
        return FileReport(str(path), error=str(error))
