"""Checks one file by its own entry points, in a workspace that the caller goes on to use."""

from __future__ import annotations

import functools
from pathlib import Path

from autolint.config.settings import Settings
from autolint.diagnostics.errors import describe_internal_error
from autolint.diagnostics.filtering import Filter
from autolint.diagnostics.noqa import Suppressions
from autolint.diagnostics.outcome import FileReport
from autolint.project.workspace import Workspace
from autolint.runner import engine
from autolint.source.text import Source


def check_document(
    source: Source, settings: Settings, workspace: Workspace, *, fixes: bool = True
) -> FileReport:
    """Its paths are absolute, and no baseline applies. Without `fixes`, each is only advice."""
    name, options = str(source.path), settings.options_for(source.path)

    @functools.cache
    def comments(path: str) -> Suppressions:
        if path == name:
            return Suppressions(source)
        module = workspace.load(Path(path))
        return Suppressions(module.source if module else None)

    sieve = Filter([name], lambda _: options.codes, comments, lambda _: None, lambda _: False)
    try:
        inspection = engine.Inspection(source, workspace, options)
        bugs = sieve.apply(inspection.analysis.detections).bugs
        if not fixes:
            return FileReport(name, tuple(bug.finding for bug in bugs))
        fixed = inspection.with_fixes({bug.cause for bug in bugs}, options).detections
    except Exception as error:
        return FileReport(name, error=describe_internal_error(error))
    return FileReport(name, tuple(each.finding for each in fixed))
