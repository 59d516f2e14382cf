"""Turns a fix's edits into the rows of a diff, from the lines that their spans carry."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from autolint.source.spans import Edit, Span


@dataclass(frozen=True)
class Row:
    """A line of a diff. An added line has no number."""

    sign: Literal["-", "+", " "]
    number: int | None
    text: str


@dataclass(frozen=True)
class Hunk:
    start: Span
    rows: tuple[Row, ...]

    @property
    def lines(self) -> range:
        """The lines that it shows; of an insertion that shows none, the place between two."""
        numbers = [row.number for row in self.rows if row.number]
        line = self.start.line
        return range(numbers[0], numbers[-1] + 1) if numbers else range(line, line)


def hunks(edits: Sequence[Edit]) -> list[Hunk]:
    return [Hunk(group[0].span, tuple(_rows(group))) for group in _sharing_lines(edits)]


def _sharing_lines(edits: Sequence[Edit]) -> list[list[Edit]]:
    groups: list[list[Edit]] = []
    for edit in sorted(edits, key=lambda edit: _order(edit.span)):
        span, last = edit.span, groups[-1][-1].span if groups else None
        if last and (last.path, last.cell) == (span.path, span.cell) and span.line <= last.end_line:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return groups


def _order(span: Span) -> tuple[str, int, int, int, int, int]:
    return span.path, span.cell or 0, span.line, span.column, span.end_line, span.end_column


def _rows(edits: list[Edit]) -> Iterator[Row]:
    first = edits[0].span.line
    known = {n: text for edit in edits for n, text in enumerate(edit.span.lines, edit.span.line)}
    # A span that stops at the start of a line need not carry that line.
    old = [known.get(number, "") for number in range(first, edits[-1].span.end_line + 1)]
    new = list(old)
    for edit in reversed(edits):
        span = edit.span
        top, bottom = span.line - first, span.end_line - first
        joined = new[top][: span.column - 1] + edit.text + new[bottom][span.end_column - 1 :]
        new[top : bottom + 1] = joined.split("\n")

    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    # Only an insertion needs a neighbour to show where it goes.
    needs_context = any(kind == "insert" for kind, *_ in steps)
    for kind, old_from, old_to, new_from, new_to in steps:
        numbered = enumerate(old[old_from:old_to], first + old_from)
        if kind != "equal":
            yield from (Row("-", number, text) for number, text in numbered)
            yield from (Row("+", None, text) for text in new[new_from:new_to])
        elif needs_context:
            yield from (Row(" ", number, text) for number, text in numbered if text.strip())
