"""The edits that add a `# noqa` comment, and that take codes out of one."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import replace

from autolint.diagnostics.merging import Bug
from autolint.diagnostics.noqa import Directive, directives_in
from autolint.source.lexing import scan
from autolint.source.spans import Edit, Span
from autolint.source.text import Source

_BEFORE_A_REASON = re.compile(r"[ \t,;:]*(?:-+[ \t]+)?")


def silencing(bugs: Iterable[Bug]) -> list[Edit]:
    """One comment a line. A bug gets none if no line of its statement can take a comment."""
    codes: dict[Span, set[str]] = defaultdict(set)
    directives: dict[Span, Directive | None] = {}
    for bug in bugs:
        if place := _place_for_comment(bug):
            line, directives[place[0]] = place
            codes[line].add(bug.finding.code)
    edits = []
    for line, own in codes.items():
        listed, text, directive = ", ".join(sorted(own)), line.lines[0], directives[line]
        if directive is None:
            start, end, new = len(text.rstrip()), len(text), f"  # noqa: {listed}"
        else:
            start, end, new = directive.end, directive.end, f", {listed}"
        edits.append(Edit(replace(line, column=start + 1, end_column=end + 1), new))
    return edits


def _place_for_comment(bug: Bug) -> tuple[Span, Directive | None] | None:
    """A line, and the list of codes on it. flake8 looks only at the finding's own first line."""
    span = bug.finding.span
    statements = (each for one in bug.detections for each in one.statements)
    statement = next((each for each in statements if _holds(each, span)), span)
    # What comes before the statement on its line may be the end of a string.
    text = "\n".join(statement.lines)[statement.column - 1 :]
    lines = (" " * (statement.column - 1) + text).split("\n")
    own = span.line - statement.line
    for index in (*range(own, len(statement.lines)), *range(own)):
        head = "\n".join(lines[: index + 1])
        if _may_end_in_a_comment(head):
            number, start = statement.line + index, len(head) - len(lines[index])
            line = Span(span.path, number, 1, number, 1, span.cell, (statement.lines[index],))
            lists = [
                each for each in directives_in(head) if each.start >= start and any(each.codes)
            ]
            return line, replace(lists[-1], end=lists[-1].end - start) if lists else None
    return None


def _may_end_in_a_comment(text: str) -> bool:
    """Not if its line end would be escaped, or be part of a string."""
    last = deque(scan(text + "\n", marks=True), maxlen=1)
    return ("mark", len(text), len(text) + 1) in last


def _holds(statement: Span, span: Span) -> bool:
    is_beside = (statement.path, statement.cell) == (span.path, span.cell)
    return is_beside and statement.line <= span.line <= statement.end_line


def removal(source: Source, directive: Directive, codes: Collection[str]) -> Edit:
    """The directive without these codes. Any words after it stay, as a comment."""
    text, start, end = source.text, directive.start, directive.end
    if kept := [code for code in directive.codes if code not in codes]:
        return Edit(source.span(text.index(directive.codes[0], start), end), ", ".join(kept))
    line_start, line_end = text.rfind("\n", 0, start) + 1, (text + "\n").index("\n", end)
    gap = _BEFORE_A_REASON.match(text, end, line_end)
    if gap and gap.end() < line_end:
        return Edit(source.span(start, gap.end()), "" if text[gap.end()] == "#" else "# ")
    before = text[line_start:start].rstrip()
    if before:
        return Edit(source.span(line_start + len(before), line_end), "")
    return Edit(source.span(line_start, min(line_end + 1, len(text))), "")
