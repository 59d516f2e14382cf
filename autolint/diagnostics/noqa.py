"""Reads `# noqa` comments, with ruff's spacing and flake8's prefixes."""

from __future__ import annotations

import re

from autolint.source.lexing import scan
from autolint.source.spans import Span
from autolint.source.text import Source

_NOQA = re.compile(r"#\s*(?P<file>autolint\s*:\s*)?noqa(?![\w-])(?P<colon>\s*:)?", re.IGNORECASE)
_CODE = re.compile(r"[\s,]*([A-Z]+(?![A-Z])[0-9]*)(?![0-9a-z])")
_EVERY_CODE = ("",)


class Suppressions:
    """Each directive is a tuple of code prefixes; the empty prefix matches every code."""

    def __init__(self, source: Source) -> None:
        self._file: tuple[str, ...] = ()
        self._lines: dict[tuple[int | None, int], tuple[str, ...]] = {}
        if _NOQA.search(source.text):
            for start, end in source.units:
                self._read_unit(source, start, source.text[start:end])

    def whole_file(self, code: str) -> bool:
        """Whether a `# autolint: noqa` comment turns the code off."""
        return code.startswith(self._file)

    def covers(self, span: Span, code: str) -> bool:
        """Whether a comment on any line of the span silences the code."""
        lines = range(span.line, span.end_line + 1)
        return any(code.startswith(self._lines.get((span.cell, line), ())) for line in lines)

    def _read_unit(self, source: Source, offset: int, text: str) -> None:
        for kind, start, end in scan(text):
            if kind != "comment":
                continue
            for directive in _NOQA.finditer(text, start, end):
                codes = _codes(text, directive.end(), end) if directive["colon"] else _EVERY_CODE
                place = source.span(offset + start, offset + start)
                # After code, the file's form is surely meant for that line alone.
                if directive["file"] and not text[text.rfind("\n", 0, start) + 1 : start].strip():
                    self._file += codes
                else:
                    key = (place.cell, place.line)
                    self._lines[key] = self._lines.get(key, ()) + codes


def _codes(text: str, start: int, end: int) -> tuple[str, ...]:
    """The list ends at the first word that is not a code. `A` is another linter's, not a prefix."""
    codes = []
    while match := _CODE.match(text, start, end):
        if len(match[1]) > 1:
            codes.append(match[1])
        start = match.end()
    return tuple(codes)
