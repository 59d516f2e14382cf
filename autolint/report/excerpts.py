"""Source lines as a terminal shows them: measured in cells, with the marked part in view."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from rich.cells import cell_len

from autolint.report.plain import printable
from autolint.source.spans import Span

_TAB = "    "
_CUT = "..."
_MOST_LINES = 4


@dataclass(frozen=True)
class Excerpt:
    """One line, split around the part that a span covers."""

    number: int
    before: str
    marked: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.marked + self.after

    def dedented(self, indent: int) -> Excerpt:
        start = max(len(self.before) - indent, 0)
        end = max(len(self.before) + len(self.marked) - indent, 0)
        text = self.text[indent:]
        return Excerpt(self.number, text[:start], text[start:end], text[end:])

    def cropped(self, width: int) -> Excerpt:
        """At most `width` cells, giving up the end of the line before its start."""
        if cell_len(self.text) <= width:
            return self
        wanted = min(cell_len(self.marked) + len(_CUT), width * 2 // 3)
        before = self.before
        if cell_len(before) > width - wanted:
            room = min(width - wanted, width // 2) - len(_CUT)
            before = _CUT + _head(before[::-1], room)[::-1]
        room = width - cell_len(before)
        if cell_len(self.marked + self.after) <= room:
            return Excerpt(self.number, before, self.marked, self.after)
        kept, split = _head(self.marked + self.after, room - len(_CUT)), len(self.marked)
        return Excerpt(self.number, before, kept[:split], kept[split:] + _CUT)


def displayed(code: str) -> str:
    return printable(code.replace("\t", _TAB))


def excerpts(span: Span) -> list[Excerpt]:
    """The span's lines; of a long span, the first two and the last."""
    last = span.end_line
    if last > span.line and span.end_column == 1:
        last -= 1
    numbered = list(zip(range(span.line, last + 1), span.lines, strict=False))
    if len(numbered) > _MOST_LINES:
        numbered = [*numbered[:2], numbered[-1]]
    return [_excerpt(span, number, line) for number, line in numbered]


def _excerpt(span: Span, number: int, line: str) -> Excerpt:
    start = span.column - 1 if number == span.line else len(line) - len(line.lstrip())
    end = span.end_column - 1 if number == span.end_line else len(line.rstrip())
    end = max(start, end)
    return Excerpt(number, *map(displayed, (line[:start], line[start:end], line[end:])))


def shared_indent(lines: Iterable[str]) -> int:
    return min((len(line) - len(line.lstrip(" ")) for line in lines if line.strip()), default=0)


def folded(text: str, width: int) -> list[str]:
    """Pieces of at most `width` cells, with nothing left out."""
    pieces = [_head(text, width)]
    while text := text[len(pieces[-1]) :]:
        pieces.append(_head(text, width))
    return pieces


def _head(text: str, width: int) -> str:
    used = 0
    for index, character in enumerate(text):
        used += cell_len(character)
        if used > width:
            return text[:index]
    return text
