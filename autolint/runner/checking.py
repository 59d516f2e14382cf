"""Checks one file by its own entry points, in a workspace that the caller goes on to use."""

from __future__ import annotations

from pathlib import Path

from autolint.config.settings import Settings
from autolint.diagnostics.errors import describe_internal_error
from autolint.diagnostics.filtering import Filter
from autolint.diagnostics.noqa import Suppressions
from autolint.diagnostics.outcome import FileReport
from autolint.project.workspace import Workspace
from autolint.runner import engine
from autolint.runner.unreadable import report_unreadable
from autolint.source.text import Source

__all__ = ["check_document", "report_unreadable"]


def check_document(source: Source, settings: Settings, workspace: Workspace) -> FileReport:
    """Its paths are absolute, its fixes are advice in words, and no baseline applies."""
    name, options = str(source.path), settings.options_for(source.path)

    def comments(path: str) -> Suppressions:
        module = None if path == name else workspace.load(Path(path))
        return Suppressions(module.source if module else source if path == name else None)

    try:
        analysis = engine.Inspection(source, workspace, options).analysis
    except Exception as error:
        return FileReport(name, error=describe_internal_error(error))
    sieve = Filter([name], lambda _: options.codes, comments, lambda _: None, lambda _: False)
    return FileReport(name, tuple(bug.finding for bug in sieve.apply(analysis.detections).bugs))
