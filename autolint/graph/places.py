"""The user's source as the view quotes it: places, one-line excerpts, and phrases."""

from __future__ import annotations

import os
from collections.abc import Sequence

from autolint.graph.view import Place
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of

LONGEST_NAME = 40
_LONGEST_EXCERPT = 84


def place_of(node: ir.Node) -> Place:
    span = node.module.span(node)
    return Place(shown_path(span.path), span.line, span.cell)


def shown_path(path: str) -> str:
    """Relative to the current folder, if it lies there."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def covers(node: ir.Node, line: int) -> bool:
    span = node.module.header_span(node)
    return span.line <= line <= span.end_line


def excerpt(node: ir.Node, longest: int = _LONGEST_EXCERPT) -> str:
    """The node on one line; of a compound statement, only its header."""
    text = node.module.text(node)
    if isinstance(node, ir.Function | ir.Define) or (isinstance(node, ir.Stmt) and blocks_of(node)):
        span = node.module.header_span(node)
        text = "\n".join(text.split("\n")[: span.end_line - span.line + 1])
        text = text[: text.rfind(":", 0, _header_width(node, text)) + 1] or text
    text = " ".join(line.strip().removesuffix("\\").strip() for line in text.split("\n"))
    text = text.replace("( ", "(").replace(", )", ")").replace(" )", ")")
    return text if len(text) <= longest else text[: longest - 3].rstrip() + "..."


def _header_width(node: ir.Node, text: str) -> int:
    span = node.module.header_span(node)
    if span.line == span.end_line:
        return span.end_column - span.column
    return text.rfind("\n") + span.end_column


def short(place: Place, home: str) -> str:
    """`12`, `cell 3:12` or `model.py:12`, for a reader of the file `home`."""
    file = "" if place.path == home else f"{os.path.basename(place.path)}:"
    return f"{file}{'' if place.cell is None else f'cell {place.cell}:'}{place.line}"


def on_line(place: Place, home: str) -> str:
    text = short(place, home)
    return f"on line {text}" if text.isdigit() else f"at {text}"


def listed(names: Sequence[str], most: int = 4) -> str:
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))
