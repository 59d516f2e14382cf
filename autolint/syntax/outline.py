"""The logical lines of a script or a cell, so that libcst can be shown a part of it alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from autolint.source.lexing import code_only, scan

BLANK = " \t\f\n\\"
_ANY_HEADER = "if 1:\n"
_ROUND = str.maketrans("[{]}", "(())")
_DEFINITION = re.compile(r"[ \t]*(?:async[ \t]+)?def[ \t]")
_DECLARATION = re.compile(r"\b(?:global|def)\b")


class Outline:
    """Lines count from 0, and leave out those with no code. The text must be valid Python."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def code(self) -> str:
        return code_only(self.text)

    @cached_property
    def _lines(self) -> list[tuple[int, int]]:
        """Each line's range, with its indent and its comment."""
        lines = []
        start = end = depth = 0
        for line in self.code.translate(_ROUND).split("\n"):
            end += len(line)
            depth += line.count("(") - line.count(")")
            if not depth and not line.endswith("\\"):
                if self.code[start:end].strip(BLANK):
                    lines.append((start, end))
                start = end + 1
            end += 1
        return lines

    def extent(self, lines: range) -> tuple[int, int]:
        """The offsets of the first token of these lines, and of the end of their last."""
        start, end = self._lines[lines[0]]
        first = end - len(self.code[start:end].lstrip(BLANK))
        start, end = self._lines[lines[-1]]
        last = self.text[start:end]
        for kind, begin, stop in scan(last) if "#" in last else ():
            if kind == "comment" and start + stop == end:
                last = last[:begin]
        return first, start + len(last.rstrip(BLANK))

    def function_bodies(self) -> Iterator[range]:
        """The bodies that only a call can make matter: with no `def` or `global` in them."""
        texts = [self.code[start:end] for start, end in self._lines]
        margins = [text[: len(text) - len(text.lstrip(BLANK))] for text in texts]
        if "".join(margins).strip(" \t"):
            return  # A form feed or a backslash: the length of the margin is not the indent.
        header = 0
        while header < len(texts):
            end = header + 1
            if _DEFINITION.match(texts[header]):
                while end < len(texts) and len(margins[end]) > len(margins[header]):
                    end += 1
                body = texts[header + 1 : end]
                if body and not _DECLARATION.search("\n".join(body)):
                    yield range(header + 1, end)
                else:
                    end = header + 1
            header = end

    def hollowed(self, blocks: Iterable[range], start: int, end: int) -> str:
        """A range of the text, in which each block gives way to a string of its own length."""
        pieces = []
        for first, last in map(self.extent, blocks):
            if last - first >= 2:
                pieces += [self.text[start:first], '"', "_" * (last - first - 2), '"']
                start = last
        return "".join([*pieces, self.text[start:end]])

    def excerpt(self, lines: range, blocks: Iterable[range], *, nested: bool) -> tuple[str, int]:
        """The lines as a program, hollowed, and what to add to its offsets to get the text's.

        The program of `nested` lines is an `if` with them as its body.
        """
        start, end = self._lines[lines[0]][0], self._lines[lines[-1]][1]
        header = _ANY_HEADER if nested else ""
        return f"{header}{self.hollowed(blocks, start, end)}\n", start - len(header)
