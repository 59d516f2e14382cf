"""Tells code from strings and comments, in any text, without parsing it.

`tokenize` gives up on broken code, and before Python 3.12 misreads newer f-strings.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["comment", "string", "mark"]

_QUOTES = ('"""', "'''", '"', "'")
_INERT = r"""#[^\n]*|"(?:"")?|'(?:'')?"""
_CODE = re.compile(_INERT)
_CODE_AND_MARKS = re.compile(_INERT + r"|[()\[\]{}\n]|\\\n")
_FIELD = re.compile(_INERT + r"|[()\[\]{}:]")
_TEMPLATE_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_STRING_REST = {
    quote: re.compile(
        rf"(?:[^\\{quote}\n]+|\\.)*{quote}?"
        if len(quote) == 1
        else rf"(?:[^\\{quote[0]}]+|\\.|(?!{quote}){quote[0]})*(?:{quote})?",
        re.DOTALL,
    )
    for quote in _QUOTES
}
_TEMPLATE_STOP = {
    quote: re.compile(rf"\\[^{{}}]|[{{}}]|{quote}" + (r"|\n" if len(quote) == 1 else ""))
    for quote in _QUOTES
}


@dataclass(slots=True)
class _Template:
    """One level of an f-string: its text, a field's expression, or a field's format."""

    quote: str
    part: Literal["text", "field", "format"]
    brackets: int = 0


def scan(text: str, start: int = 0, *, marks: bool = False) -> Iterator[tuple[Kind, int, int]]:
    """The comments and the strings; of an f-string, what lies around its fields.

    With `marks`, also the brackets and the line ends outside all strings.
    """
    outside = _CODE_AND_MARKS if marks else _CODE
    while match := outside.search(text, start):
        found, start = match[0], match.end()
        if found[0] == "#":
            yield "comment", match.start(), start
        elif found not in _STRING_REST:
            yield "mark", match.start(), start
        elif _opens_template(text, match.start()):
            for kind, begin, start in _scan_template(text, match.start(), found):
                yield kind, begin, start
        else:
            start = _string_end(text, start, found)
            yield "string", match.start(), start


def code_only(text: str) -> str:
    """The text at its own length, with comments as spaces and each string as `"` and spaces."""
    pieces = []
    done = 0
    for kind, start, end in scan(text):
        pieces += [
            text[done:start],
            ('"' if kind == "string" else "")[: end - start].ljust(end - start),
        ]
        done = end
    return "".join([*pieces, text[done:]])


def logical_line_end(text: str, start: int) -> int:
    """The offset of the newline that ends the statement at `start`, or the text's length."""
    depth = 0
    for kind, offset, _ in scan(text, start, marks=True):
        if kind == "mark":
            mark = text[offset]
            if mark == "\n" and depth <= 0:
                return offset
            depth += (mark in "([{") - (mark in ")]}")
    return len(text)


def _opens_template(text: str, quote_at: int) -> bool:
    return _TEMPLATE_PREFIX.search(text, max(quote_at - 2, 0), quote_at) is not None


def _string_end(text: str, start: int, quote: str) -> int:
    rest = _STRING_REST[quote].match(text, start)
    return rest.end() if rest else start


def _scan_template(text: str, start: int, quote: str) -> Iterator[tuple[Kind, int, int]]:
    """The last range ends where the f-string does."""
    levels = [_Template(quote, "text")]
    position = start + len(quote)
    while levels:
        level = levels[-1]
        in_field = level.part == "field"
        match = (_FIELD if in_field else _TEMPLATE_STOP[level.quote]).search(text, position)
        if match is None:
            yield "string", len(text) if in_field else start, len(text)
            return
        found, position = match[0], match.end()
        if in_field:
            if found[0] == "#":
                yield "comment", match.start(), position
            elif found in _STRING_REST and _opens_template(text, match.start()):
                levels.append(_Template(found, "text"))
                start = match.start()
            elif found in _STRING_REST:
                position = _string_end(text, position, found)
                yield "string", match.start(), position
            elif level.brackets > 0 or found not in ":}":
                level.brackets += (found in "([{") - (found in ")]}")
            elif found == ":":
                level.part, start = "format", position
            else:
                levels.pop()
                start = position
        elif found == "{" and level.part == "text" and text.startswith("{", position):
            position += 1
        elif found == "{":
            yield "string", start, match.start()
            levels.append(_Template(level.quote, "field"))
        elif found == "}" and level.part == "format":
            yield "string", start, match.start()
            levels.pop()
            start = position
        elif found in (level.quote, "\n"):
            position -= found == "\n"
            yield "string", start, position
            while levels.pop().part != "text":
                pass
