"""The Python that is analysed, and the way from a place in it to a place in the user's file."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from autolint.source.spans import Edit, Span

_LINE_END = re.compile(r"\r\n?|\n")

Splice = tuple[int, int, str]
"""Replace the range between two offsets with a string."""


class Unreadable(Exception):
    """A file or a notebook cell cannot be checked."""

    def __init__(self, span: Span, reason: str) -> None:
        super().__init__(span, reason)
        self.span = span
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.span.path}:{self.span.line}:{self.span.column}: {self.reason}"

    @classmethod
    def whole_file(cls, path: Path, reason: str) -> Unreadable:
        return cls(Span(str(path), 1, 1, 1, 1), reason)


class Source(ABC):
    """A script or a notebook. `text` is its Python, with every line end a bare newline."""

    path: Path
    text: str
    is_notebook = False
    problems: tuple[Unreadable, ...] = ()
    # The numbers of the cells whose saved output has a picture or a result, and no error.
    finished_cells: frozenset[int] = frozenset()

    @property
    def units(self) -> Sequence[tuple[int, int]]:
        """The ranges of `text` that are parsed on their own: the whole, or each code cell."""
        return ((0, len(self.text)),)

    @abstractmethod
    def span(self, start: int, end: int) -> Span:
        """Where a range of `text` is in the file."""

    @abstractmethod
    def edited(self, edits: Sequence[Edit]) -> Source:
        """A copy with the edits made; ValueError if they overlap or cannot be made exactly."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """The file as it would be saved."""


class Lines:
    """Text as it was saved, addressed by lines and columns that count from 1."""

    def __init__(self, raw: str) -> None:
        self.raw = raw

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_END.finditer(self.raw))]

    @cached_property
    def contents(self) -> list[str]:
        """The lines without their ends. A final line end is followed by one empty line."""
        return _LINE_END.split(self.raw)

    def position(self, offset: int) -> tuple[int, int]:
        offset = min(max(offset, 0), len(self.raw))
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        if not (1 <= line <= len(self.contents) and 0 < column <= len(self.contents[line - 1]) + 1):
            raise ValueError(f"there is no line {line}, column {column} to edit")
        return self._starts[line - 1] + column - 1

    def span(
        self, path: Path, start: tuple[int, int], end: tuple[int, int], cell: int | None = None
    ) -> Span:
        return Span(str(path), *start, *end, cell, tuple(self.contents[start[0] - 1 : end[0]]))

    def splices(self, edits: Sequence[Edit]) -> list[Splice]:
        """The edits as changes to `raw`, in order. New lines end as the edited line does."""
        splices = []
        for edit in edits:
            span = edit.span
            start = self.offset(span.line, span.column)
            end = self.offset(span.end_line, span.end_column)
            line_end = _LINE_END.search(self.raw, start) or _LINE_END.search(self.raw)
            text = edit.text.replace("\n", line_end[0] if line_end else "\n")
            # On either side, two line ends must not meet and read as one CRLF.
            if text.endswith("\r") and self.raw.startswith("\n", end):
                text += "\n"
            if self.raw.endswith("\r", 0, start) and (text or self.raw[end:]).startswith("\n"):
                text = "\r" + text
            splices.append((start, end, text))
        return sorted(splices, key=lambda splice: splice[:2])


def normalise_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def apply_splices(text: str, splices: Sequence[Splice]) -> str:
    """The splices must be in order."""
    pieces = []
    done = 0
    for start, end, replacement in splices:
        if not done <= start <= end:
            raise ValueError("the edits overlap")
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])
