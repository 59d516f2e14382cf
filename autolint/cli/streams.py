"""Where the command's words go, and whether in colour."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from autolint.report.plain import emit, printable

CLEAN, FINDINGS, TROUBLE = 0, 1, 2


class UsageError(Exception):
    """The command cannot be carried out as given."""


def complain(message: str, level: str = "error") -> None:
    emit(sys.stderr, f"autolint: {level}: {printable(message)}\n")


def wants_color(choice: str, stream: TextIO) -> bool:
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or is_terminal(stream)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@contextlib.contextmanager
def output(file: Path | None, otherwise: TextIO) -> Iterator[TextIO]:
    if file is None:
        yield otherwise
        otherwise.flush()  # keeps its place before what follows on standard error
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", encoding="utf-8") as stream:
        yield stream


def write_bytes(stream: TextIO, data: bytes) -> None:
    stream.flush()
    stream.buffer.write(data)
    stream.buffer.flush()


def short(path: str | Path) -> str:
    """From the current folder, if it lies below that."""
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))
