"""The output formats. Each is imported on first use, so that a clean run never loads rich."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, TextIO

from autolint.report.rule_pages import write_rule_list, write_rule_page
from autolint.report.summary import write_statistics, write_summary

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

__all__ = [
    "FORMATS",
    "shows_edits",
    "write_report",
    "write_rule_list",
    "write_rule_page",
    "write_statistics",
    "write_summary",
]

FORMATS = ("full", "flake8", "concise", "json", "sarif", "github", "gitlab")
_ALIASES = {"concise": "flake8"}


def shows_edits(format: str) -> bool:
    """The others give a fix in words alone, so none needs to be verified for them."""
    return format in ("full", "json", "sarif")


def write_report(report: RunReport, format: str, stream: TextIO, *, color: bool) -> None:
    """Write the findings. Only the full format has colour."""
    if format not in FORMATS:
        raise ValueError(f"unknown output format {format!r}; choose from {', '.join(FORMATS)}")
    if format != "full":
        module = importlib.import_module(f"{__name__}.{_ALIASES.get(format, format)}")
        module.write(report, stream)
    elif report.findings:
        from autolint.report import full

        full.write(report, stream, color=color)
