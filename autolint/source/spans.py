"""Ranges in a file, and changes to them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A range in a file. Lines and columns count from 1, columns in code points.

    The end is one past the last character. In a notebook, `cell` counts all cells from 1 and
    lines count within the cell. `lines` holds the lines that the range touches, without their ends.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    cell: int | None = None
    lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Edit:
    """Replace `span` with `text`, in which lines end with a bare newline."""

    span: Span
    text: str
