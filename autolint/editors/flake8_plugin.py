"""Runs autolint inside flake8, and so inside every editor that runs flake8."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.project.discovery import shows_pytorch

if TYPE_CHECKING:
    from autolint.editors.documents import Checker


class Plugin:
    """flake8 supplies the arguments by name; asking for `tree` has it call once a file."""

    def __init__(self, tree: object, lines: Sequence[str], filename: str) -> None:
        self._text = "".join(lines)
        self._filename = filename

    def run(self) -> Iterator[tuple[int, int, str, type[Plugin]]]:
        # flake8 can read a notebook only as one big dictionary, whose lines are not the cells'.
        if self._filename.lower().endswith(".ipynb"):
            return
        # flake8 runs its plugins on every project, and most have nothing to do with PyTorch.
        if not shows_pytorch(self._text.encode("utf-8", "replace")):
            return
        from autolint.config.catalogue import rule_about
        from autolint.report.plain import headline, printable

        report = _checker().check(self._text, Path(os.path.abspath(self._filename)))
        if report.error:
            # As a finding, so that a file that was not checked does not pass for a clean one.
            code = rule_about("source").code
            yield 1, 0, f"{code} not checked: {printable(report.error)}", Plugin
        for finding in report.findings:
            span = finding.span
            yield span.line, span.column - 1, f"{finding.code} {headline(finding)}", Plugin


@functools.cache
def _checker() -> Checker:
    from autolint.editors.documents import Checker

    return Checker()
