"""Runs autolint inside flake8, and so inside every editor that runs flake8."""

from __future__ import annotations

import functools
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from autolint.config.catalogue import rule_about
from autolint.editors.sources import source_of, unreadable_report
from autolint.report.plain import headline, printable
from autolint.runner.editing import EditorSession
from autolint.source.text import Unreadable

_session = functools.cache(EditorSession)


class Plugin:
    """flake8 supplies the arguments by name; asking for `tree` has it call once a file."""

    _ignores_noqa = False

    def __init__(self, tree: object, lines: Sequence[str], filename: str) -> None:
        self._text = "".join(lines)
        self._filename = filename

    @classmethod
    def parse_options(cls, options: Namespace) -> None:
        cls._ignores_noqa = options.disable_noqa

    def run(self) -> Iterator[tuple[int, int, str, type[Plugin]]]:
        # flake8 can read a notebook only as one big dictionary, whose lines are not the cells'.
        if self._filename.lower().endswith(".ipynb"):
            return
        source = source_of(self._text, Path(os.path.abspath(self._filename)))
        if isinstance(source, Unreadable):
            report = unreadable_report(source)
        else:
            report = _session().check(source, ignore_noqa=self._ignores_noqa)
        if report.error:
            # As a finding, so that a file that was not checked does not pass for a clean one.
            code = rule_about("source").code
            yield 1, 0, f"{code} not checked: {printable(report.error)}", Plugin
        for finding in report.findings:
            span = finding.span
            yield span.line, span.column - 1, f"{finding.code} {headline(finding)}", Plugin
