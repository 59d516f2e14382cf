"""Measurements taken inside a process. Each gets one of its own, and prints JSON.

A child's peak memory starts from its parent's, so the process that measures must stay small.
"""

from __future__ import annotations

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import libcst

from autolint.config.settings import SettingsFinder
from autolint.runner.editing import EditorSession
from autolint.runner.planning import plan
from autolint.source.reading import read_source
from autolint.source.text import Unreadable

_SCRIPT_LINES = 300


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
    """CPU seconds in `parse_module` alone, for all files."""
    return sum(_seconds(libcst.parse_module, text) for _, text in _sources(folder))


def script(folder: Path) -> object:
    """The training script without findings that is nearest to 300 lines long."""
    training = [
        (abs(text.count("\n") - _SCRIPT_LINES), path, text)
        for path, text in _sources(folder)
        if path.suffix == ".py" and ".backward(" in text and ".step(" in text
    ]
    for _, path, _ in sorted(training):
        report = EditorSession().check(read_source(path))
        if report.backward_followed and not report.findings:
            return str(path)
    return None


if __name__ == "__main__":
    probe = {each.__name__: each for each in (files, parse, script)}[sys.argv[1]]
    print(json.dumps(probe(Path(sys.argv[2]))))
