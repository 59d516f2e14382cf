"""A Jupyter notebook, read as one program made of its code cells."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from autolint.source import raw_json
from autolint.source.decoding import Decoded
from autolint.source.diagnosis import merge_conflict
from autolint.source.magics import Translation, translate
from autolint.source.spans import Edit, Span
from autolint.source.text import (
    Lines,
    Source,
    Splice,
    Unreadable,
    apply_splices,
    normalise_line_ends,
)

Route = tuple[str | int, ...]

_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
# A Python kernel may bear any name, so only the names that other kernels install under tell.
_OTHER_KERNEL = re.compile(
    r"(?:julia|\.net|apache_toree).*|conda-env-.*-r|(?:ir|r|xr|sparkr|bash|zsh|powershell|octave"
    r"|xoctave|j?matlab|scilab|sas|n?b?stata|wolframlanguage|maxima|gap|gnuplot|scala|spark|spylon"
    r"|java|kotlin|groovy|clojupyter|clojure|javascript|nodejs|jslab|tslab|deno|ruby|i?perl|php"
    r"|lua|xlua|itorch|rust|gophernotes|gonb|swift|haskell|ocaml|i?elixir|racket|c|x?cpp|cling-cpp"
    r"|fortran|i?csharp|i?fsharp|x?sql|xsqlite|postgres|sparql)(?:[-_]?(?:kernel|jupyter))?[-_.\d]*",
    re.IGNORECASE,
)


class _Cell(NamedTuple):
    """`route` leads to its source in the JSON, and `start` is its offset in the joined text.

    Before nbformat 4, the lines of a cell could be saved without their ends: it `omits_ends`.
    """

    number: int
    route: Route
    written: Lines
    translation: Translation
    python: Lines
    start: int
    omits_ends: bool

    def position(self, offset: int, *, is_end: bool) -> tuple[int, int]:
        line, column = self.python.position(offset - self.start)
        return line, self.translation.original_column(line, column, is_end=is_end)


class Notebook(Source):
    is_notebook = True

    def __init__(self, path: Path, saved: Decoded) -> None:
        self.path = path
        self._saved = saved
        self._cells: list[_Cell] = []
        document = _load(saved.text, path)
        cells = list(_all_cells(document, path))
        if _is_python(document):
            for number, (route, cell) in enumerate(cells, 1):
                self._add_cell(number, route, cell)
        self.text = "".join(cell.python.raw + "\n" for cell in self._cells)

    @property
    def units(self) -> Sequence[tuple[int, int]]:
        return [(cell.start, cell.start + len(cell.python.raw) + 1) for cell in self._cells]

    def span(self, start: int, end: int) -> Span:
        """A range that runs past its cell is cut at the cell's end."""
        if not self._cells:
            return Span(str(self.path), 1, 1, 1, 1)
        cell = self._cells[bisect_right(self._cells, max(start, 0), key=lambda c: c.start) - 1]
        last = cell.position(end, is_end=True)
        first = cell.position(start, is_end=start == end)
        return cell.written.span(self.path, min(first, last), last, cell.number)

    def edited(self, edits: Sequence[Edit]) -> Source:
        cells = {cell.number: cell for cell in self._cells}
        by_cell: dict[int, list[Edit]] = {}
        for edit in edits:
            if edit.span.cell is None or edit.span.cell not in cells:
                raise ValueError("the edit is not in a Python cell")
            by_cell.setdefault(edit.span.cell, []).append(edit)
        splices = sorted(self._splice(cells[number], own) for number, own in by_cell.items())
        return Notebook(self.path, self._saved.with_text(apply_splices(self._saved.text, splices)))

    def to_bytes(self) -> bytes:
        return self._saved.data

    def _splice(self, cell: _Cell, edits: list[Edit]) -> Splice:
        splices = cell.written.splices(edits)
        if not _keeps_magics(cell, apply_splices(cell.written.raw, splices)):
            raise ValueError("the edit would change a magic or a shell command")
        raw = self._saved.text
        return raw_json.splice_text(raw, cell.route, splices, omits_ends=cell.omits_ends)

    def _add_cell(self, number: int, route: Route, cell: object) -> None:
        if not isinstance(cell, dict):
            self._skip(number, "the cell is not a JSON object")
            return
        if cell.get("cell_type") != "code" or not _is_python_cell(cell):
            return
        if _has_finished(cell):
            self.finished_cells |= {number}
        key = "input" if "input" in cell and "source" not in cell else "source"
        written, omits_ends = cell.get(key, ""), False
        if isinstance(written, list) and all(isinstance(line, str) for line in written):
            omits_ends = key == "input" and not re.search(r"[\r\n]", "".join(written))
            written = ("\n" * omits_ends).join(written)
        if not isinstance(written, str):
            self._skip(number, "the cell's source is not text")
        elif _NOT_TEXT.search(written):
            self._skip(number, "the cell has a NUL character or invalid Unicode")
        elif written and (translation := translate(normalise_line_ends(written))):
            last = self._cells[-1] if self._cells else None
            start = last.start + len(last.python.raw) + 1 if last else 0
            python = Lines(translation.text)
            self._cells.append(
                _Cell(number, (*route, key), Lines(written), translation, python, start, omits_ends)
            )

    def _skip(self, number: int, reason: str) -> None:
        self.problems += (Unreadable(Span(str(self.path), 1, 1, 1, 1, number), reason),)


def _has_finished(cell: object) -> bool:
    """A progress bar is displayed too, but long before the cell's end."""
    outputs = _get(cell, "outputs")
    outputs = outputs if isinstance(outputs, list) else []
    kinds = [_get(each, "output_type") for each in outputs]
    has_drawn = any(_get(each, "data", "image/png") for each in outputs)
    return "error" not in kinds and (has_drawn or "execute_result" in kinds)


def _keeps_magics(cell: _Cell, edited: str) -> bool:
    after = translate(normalise_line_ends(edited))
    return after is not None and (
        _magics(after, Lines(edited)) == _magics(cell.translation, cell.written)
    )


def _magics(translation: Translation, written: Lines) -> list[str]:
    return [
        written.contents[line - 1][translation.dedents.get(line, 0) :][swap.start : swap.end]
        for line, swap in translation.swaps.items()
    ]


def _load(text: str, path: Path) -> object:
    if not text.strip():
        return {"cells": []}  # what an editor's "new file" leaves
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        message = error.msg.removesuffix(" at").removesuffix(" starting")
        reason = f"the notebook is not valid JSON: {message[:1].lower()}{message[1:]}"
        offset, reason = merge_conflict(text) or (error.pos, reason)
        line, column = Lines(text).position(offset)
        raise Unreadable(Span(str(path), line, column, line, column), reason) from None
    except (RecursionError, ValueError):
        reason = "the notebook's JSON is nested too deeply or has a number that is too long"
        raise Unreadable.whole_file(path, reason) from None


def _all_cells(document: object, path: Path) -> Iterator[tuple[Route, object]]:
    """nbformat 3 keeps its cells in worksheets."""
    holders: list[tuple[Route, object]] = [((), document)]
    sheets = _get(document, "worksheets")
    if isinstance(sheets, list) and _get(document, "cells") is None:
        holders = [(("worksheets", index), sheet) for index, sheet in enumerate(sheets)]
    for route, holder in holders:
        if not isinstance(cells := _get(holder, "cells"), list):
            raise Unreadable.whole_file(path, "the JSON is not a notebook: it has no list of cells")
        for index, cell in enumerate(cells):
            yield (*route, "cells", index), cell


def _is_python(document: object) -> bool:
    metadata = _get(document, "metadata")
    language = (
        _get(metadata, "kernelspec", "language")
        or _get(metadata, "language_info", "name")
        or _get(metadata, "language")
    )
    kernel = _get(metadata, "kernelspec", "name")
    if not language and isinstance(kernel, str):
        return not _OTHER_KERNEL.fullmatch(kernel)
    return _names_python(language)


def _is_python_cell(cell: object) -> bool:
    language = _get(cell, "language") or _get(cell, "metadata", "vscode", "languageId")
    return _names_python(language)


def _names_python(language: object) -> bool:
    return not isinstance(language, str) or "python" in language.lower()


def _get(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
