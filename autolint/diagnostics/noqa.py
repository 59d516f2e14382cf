"""Reads `# noqa` comments, with ruff's spacing and flake8's prefixes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from autolint.source.lexing import scan
from autolint.source.spans import Span
from autolint.source.text import Source

_NOQA = re.compile(r"#\s*(?P<file>autolint\s*:\s*)?noqa(?![\w-])(?P<colon>\s*:)?", re.IGNORECASE)
_CODE = re.compile(r"[\s,]*([A-Z]+(?![A-Z])[0-9]*)(?![0-9a-z])")
_EVERY_CODE = ("",)


@dataclass(eq=False)
class Directive:
    """One `# noqa`, from its `#` to its last code. `used` has the codes that silenced something.

    Each code is a prefix. A bare `# noqa` has the empty one, which matches every code.
    """

    start: int
    end: int
    codes: tuple[str, ...]
    is_for_file: bool = False
    used: set[str] = field(default_factory=set)

    def matching(self, code: str) -> set[str]:
        """`A` is another linter's prefix, not the start of ours."""
        return {each for each in self.codes if code.startswith(each) and len(each) != 1}


def directives_in(text: str) -> Iterator[Directive]:
    for kind, start, end in scan(text):
        for found in _NOQA.finditer(text, start, end) if kind == "comment" else ():
            codes, last = [], found.end()
            # The list ends at the first word that is not a code.
            while found["colon"] and (match := _CODE.match(text, last, end)):
                if len(match[1]) == 1 and not text[match.end() : end].startswith(","):
                    break  # the first word of a reason
                codes.append(match[1])
                last = match.end()
            # After code, the file's form is surely meant for that line alone.
            stands_alone = not text[text.rfind("\n", 0, start) + 1 : start].strip()
            listed = tuple(codes) if found["colon"] else _EVERY_CODE
            yield Directive(found.start(), last, listed, bool(found["file"]) and stands_alone)


class Suppressions:
    """The directives of one file, with their offsets in the text of its `source`."""

    def __init__(self, source: Source | None) -> None:
        self.source = source
        self.directives: list[Directive] = []
        self._of_file: list[Directive] = []
        self._of_line: dict[tuple[int | None, int], list[Directive]] = defaultdict(list)
        if source is None or not _NOQA.search(source.text):
            return
        for start, end in source.units:
            for directive in directives_in(source.text[start:end]):
                directive.start += start
                directive.end += start
                place = source.span(directive.start, directive.start)
                own_line = self._of_line[place.cell, place.line]
                (self._of_file if directive.is_for_file else own_line).append(directive)
                self.directives.append(directive)

    def whole_file(self, code: str) -> bool:
        """Whether a `# autolint: noqa` comment turns the code off."""
        return any(each.matching(code) for each in self._of_file)

    def covers(self, span: Span, code: str) -> bool:
        """Whether a comment on any line of the span silences the code."""
        return any(each.matching(code) for each in self._on(span))

    def silences(self, span: Span, code: str) -> bool:
        """Whether either kind of comment does. Each that does is marked as used."""
        for each in (*self._of_file, *self._on(span)):
            each.used |= each.matching(code)
        return self.whole_file(code) or self.covers(span, code)

    def _on(self, span: Span) -> Iterator[Directive]:
        for line in range(span.line, span.end_line + 1):
            yield from self._of_line.get((span.cell, line), ())
