"""Measurements taken inside a process. Each gets one of its own, and prints JSON.

A child's peak memory starts from its parent's, so the process that measures must stay small.
"""

from __future__ import annotations

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import libcst

from autolint.config.settings import SettingsFinder
from autolint.editors.documents import Checker
from autolint.project.discovery import shows_pytorch
from autolint.runner.planning import plan
from autolint.source.reading import read_source
from autolint.source.text import Unreadable

_SCRIPT_LINES = 300
_EDITS = 15


def _sources(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in plan([folder], SettingsFinder({}, isolated=True)).files:
        with contextlib.suppress(Unreadable, OSError):
            yield path, read_source(path).text


def _seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    with contextlib.suppress(libcst.ParserSyntaxError):
        action(*arguments)
    return time.process_time() - start


def files(folder: Path) -> object:
    """The lines of each file that autolint finds."""
    return {str(path): text.count("\n") for path, text in _sources(folder)}


def parse(folder: Path) -> object:
    """CPU seconds in `parse_module` alone: for all files, and for those that show PyTorch."""
    total = with_torch = 0.0
    for path, text in _sources(folder):
        total += (seconds := _seconds(libcst.parse_module, text))
        with_torch += seconds * shows_pytorch(path.read_bytes())
    return total, with_torch


def script(folder: Path) -> object:
    """The training script without findings that is nearest to 300 lines long."""
    training = [
        (abs(text.count("\n") - _SCRIPT_LINES), path, text)
        for path, text in _sources(folder)
        if path.suffix == ".py" and ".backward(" in text and ".step(" in text
    ]
    for _, path, text in sorted(training):
        report = Checker().check(text, path)
        if report.backward_followed and not report.findings:
            return str(path)
    return None


def edit(path: Path) -> object:
    """Median CPU seconds of the language server's check after an edit, and of a bare parse."""
    checker, text = Checker(), read_source(path).text
    report = checker.check(text, path)
    if report.error:
        sys.exit(f"{path}: {report.error}")
    checks, parses = [], []
    for number in range(_EDITS):
        edited = f"{text}\nedited = {number}\n"
        checks.append(_seconds(checker.check, edited, path))
        parses.append(_seconds(libcst.parse_module, edited))
    return statistics.median(checks), statistics.median(parses), len(report.findings)


if __name__ == "__main__":
    probe = {each.__name__: each for each in (files, parse, script, edit)}[sys.argv[1]]
    print(json.dumps(probe(Path(sys.argv[2]))))
