"""Swaps a cell's IPython syntax for Python, line for line."""

from __future__ import annotations

import re
from typing import NamedTuple

from autolint.source.lexing import logical_line_end

_RUNS_ITS_LINE = "time|timeit|prun"
_RUNS_ITS_CELL = {"time", "timeit", "capture", "prun", "debug", "ipytest", "pypy"}
_RUNS_ITS_CELL |= {"python", "python3"}
_BARE_MAGICS = (
    "cat|cd|conda|cp|env|history|load|load_ext|ls|matplotlib|mkdir|mv|pip|pwd|pylab|reload_ext"
    "|rm|rmdir|run|set_env|autoreload|who|whos"
)
_TARGETS = r"[\w.,*()\[\] \t]+=[ \t]*"
_INDENT = r"[ \t]*(?![ \t])"
_OPTION = r"[ \t]+-(?:[nrplsTD][ \t]*\S+|[a-z]+(?!\S))"
_OPTIONS = rf"(?=(?P<options>(?:{_OPTION})*))(?P=options)"  # all of them, with no backtracking
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w*)")
_WRAPPER = re.compile(
    rf"{_INDENT}(?:{_TARGETS}(?=%time\b))?"  # only `%time` passes its value on
    rf"(?P<magic>%%?(?:{_RUNS_ITS_LINE}){_OPTIONS}[ \t]+)(?=[^\s#%!])"
)
_CAPTURE = re.compile(rf"{_INDENT}{_TARGETS}(?=!|%\w)")
_COMMAND = re.compile(
    r"[ \t]*(?=[%!?]|[\w.*\[\]()]+\?\??[ \t]*$"
    rf"|(?:{_BARE_MAGICS})[ \t]+(?!(?:if|in|is|and|or|not)\b)(?:[\w~$\"']|[-./]+[^-./\s=]|\.\.))",
    re.MULTILINE,
)
_FIRST_INDENT = re.compile(r"(?:[ \t]*\n)*([ \t]*)")
_UNKNOWN_VALUE = "get_ipython().getoutput()"


class Swap(NamedTuple):
    """Columns `start` to `end` of a line, counted from 0, were replaced by `stub`."""

    start: int
    end: int
    stub: str = ""


class Translation(NamedTuple):
    """A cell as Python. Both maps are by line, from 1; a line is dedented before its swap."""

    text: str
    swaps: dict[int, Swap]
    dedents: dict[int, int]

    def original_column(self, line: int, column: int, *, is_end: bool) -> int:
        """From a column of `text`, counted from 1, to that of the cell as it was written."""
        swap = self.swaps.get(line)
        if swap and column - 1 >= swap.start + is_end + bool(swap.stub and not is_end):
            column = swap.end + 1 + max(column - 1 - swap.start - len(swap.stub), 0)
        return column + self.dedents.get(line, 0)


def translate(cell: str) -> Translation | None:
    """None if the cell is in another language, as after `%%bash`. Lines end in a bare newline."""
    if (magic := _CELL_MAGIC.match(cell)) and magic[1] not in _RUNS_ITS_CELL:
        return None
    lines = cell.split("\n")
    dedents = _dedent(cell, lines)
    cell = "\n".join(lines)
    swaps: dict[int, Swap] = {}
    offset = index = 0
    while index < len(lines):
        line = lines[index]
        swap = _swap(line)
        if swap and swap.stub:
            end = offset + len(line)
            swaps[index + 1] = swap
            while lines[index].endswith("\\") and index + 1 < len(lines):
                index += 1
                end += len(lines[index]) + 1
                swaps[index + 1] = Swap(0, len(lines[index]), " ")
        else:
            end = logical_line_end(cell, offset + (swap.end if swap else 0))
            if swap:
                swaps[index + 1] = swap
            index += cell.count("\n", offset, end)
        offset, index = end + 1, index + 1
    for number, swap in swaps.items():
        line = lines[number - 1]
        lines[number - 1] = line[: swap.start] + swap.stub + line[swap.end :]
    return Translation("\n".join(lines), swaps, dedents)


def _dedent(cell: str, lines: list[str]) -> dict[int, int]:
    """IPython takes the first line's indent off every line that has it."""
    first = _FIRST_INDENT.match(cell)
    if not first or not (indent := first[1]):
        return {}
    dedents = {
        number: len(indent) for number, line in enumerate(lines, 1) if line.startswith(indent)
    }
    lines[:] = [line.removeprefix(indent) for line in lines]
    return dedents


def _swap(line: str) -> Swap | None:
    if wrapper := _WRAPPER.match(line):
        return Swap(*wrapper.span("magic"))
    if capture := _CAPTURE.match(line):
        return Swap(capture.end(), len(line), _UNKNOWN_VALUE)
    if command := _COMMAND.match(line):
        return Swap(command.end(), len(line), "pass")
    return None
