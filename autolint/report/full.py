"""The default format: the source, the story, what torch would say, and the repair."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

from rich.cells import cell_len
from rich.text import Text

from autolint.diagnostics.findings import Finding
from autolint.report.changes import Row, hunks
from autolint.report.excerpts import Excerpt, displayed, excerpts, folded, shared_indent
from autolint.report.plain import consequences, location, printable, sketch_lines, story
from autolint.report.terminal import Terminal
from autolint.source.spans import Span

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

_INDENT = "  "
_WIDEST_CODE = 160  # so that a generated line does not flood a log
_MOST_DIFF_ROWS = 24
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow"}
_SIGN_STYLES = {"-": "red", "+": "green", " ": ""}
_NOTE_STYLE = "cyan"
_GUTTER_STYLE = "blue"


def write(report: RunReport, stream: TextIO, *, color: bool) -> None:
    terminal = Terminal(stream, color=color)
    for finding in report.findings:
        terminal.write_lines([*_Layout(finding, terminal).lines(), Text()])


def _home(span: Span) -> tuple[str, int | None]:
    """What line numbers count within."""
    return span.path, span.cell


class _Layout:
    """One finding, whose excerpts and diff share a gutter and drop their common indent."""

    def __init__(self, finding: Finding, terminal: Terminal) -> None:
        self._finding = finding
        self._terminal = terminal
        self._style = _SEVERITY_STYLES[finding.severity]
        self._steps = [(step, excerpts(step.span)) for step in story(finding)]
        self._hunks = hunks(finding.fix.edits)

        code: dict[tuple[str, int | None], list[str]] = defaultdict(list)
        for step, shown in self._steps:
            code[_home(step.span)] += (excerpt.text for excerpt in shown)
        for hunk in self._hunks:
            code[_home(hunk.start)] += (displayed(row.text) for row in hunk.rows)
        self._indents = {home: shared_indent(lines) for home, lines in code.items()}

        spans = [step.span for step, _ in self._steps] + [edit.span for edit in finding.fix.edits]
        self._digits = len(str(max(span.end_line for span in spans)))
        self._margin = len(self._gutter())
        self._room = terminal.width - self._margin if terminal.width else None

    def lines(self) -> Iterator[Text]:
        yield from self._header()
        yield from self._story()
        for heading, text in consequences(self._finding):
            yield from self._paragraph(heading, text)
        yield from self._fix()

    def _header(self) -> Iterator[Text]:
        finding = self._finding
        place = Text.assemble((location(finding.span), "bold"), ":")
        verdict = Text.assemble(
            (finding.code, self._style),
            f" {printable(finding.message)} ",
            (f"[{finding.severity}]", self._style),
        )
        width = self._terminal.width
        if width is None or place.cell_len + verdict.cell_len < width:
            yield place + " " + verdict
        else:
            # The place stays whole, so that it can be clicked or copied.
            yield place
            yield from self._prose(verdict)

    def _story(self) -> Iterator[Text]:
        home, previous = _home(self._finding.span), None
        for step, shown in self._steps:
            span = step.span
            if _home(span) != home or not shown:
                home, previous = _home(span), None
                if shown or span != self._finding.span:
                    yield self._signpost(span)
            mark, style = ("^", self._style) if span == self._finding.span else ("-", _NOTE_STYLE)
            label = Text(printable(step.message), style)
            if not shown:
                yield from self._label(label, 0)
            for index, whole in enumerate(shown):
                excerpt = whole.dedented(self._indents[home]).cropped(self._room or _WIDEST_CODE)
                if index and whole.number > shown[index - 1].number + 1:
                    yield self._gutter(sign=self._terminal.gap, padded=False)
                if previous != (excerpt.number, excerpt.text):
                    yield self._gutter(excerpt.number) + excerpt.text
                previous = excerpt.number, excerpt.text
                if whole is shown[-1]:
                    yield from self._underline(excerpt, mark, style, label)
                elif excerpt.marked:
                    yield from self._underline(excerpt, mark, style, Text())

    def _underline(self, excerpt: Excerpt, mark: str, style: str, label: Text) -> Iterator[Text]:
        start = cell_len(excerpt.before)
        marks = Text.assemble(" " * start, (mark * max(cell_len(excerpt.marked), 1), style))
        if label and (self._room is None or marks.cell_len + label.cell_len < self._room):
            yield self._gutter() + marks + " " + label
        else:
            yield self._gutter() + marks
            has_room = self._room is not None and start + label.cell_len <= self._room
            yield from self._label(label, start if has_room else 0)

    def _label(self, label: Text, start: int) -> Iterator[Text]:
        if label:
            for line in self._terminal.wrap(label, self._margin + start):
                yield self._gutter() + " " * start + line

    def _fix(self) -> Iterator[Text]:
        fix = self._finding.fix
        if fix.title:
            yield from self._paragraph(f"fix ({fix.safety})" if fix.edits else "fix", fix.title)
        if not fix.edits and (sketch := sketch_lines(self._finding)):
            yield from self._prose(Text("for example:", "bold"))
            for line in sketch:
                yield from self._row(Row("+", None, line), 0)
        home, budget, reached = _home(self._finding.span), _MOST_DIFF_ROWS, None
        for hunk in self._hunks:
            if budget > 0:
                if _home(hunk.start) != home:
                    home = _home(hunk.start)
                    yield self._signpost(hunk.start)
                elif reached is not None and hunk.lines.start > reached:
                    yield self._gutter(sign=self._terminal.gap, padded=False)
                reached = hunk.lines.stop
                for row in hunk.rows[:budget]:
                    yield from self._row(row, self._indents[home])
            budget -= len(hunk.rows)
        if budget < 0:
            yield from self._prose(Text(f"and {-budget} more; --diff prints every line", "dim"))

    def _row(self, row: Row, indent: int) -> Iterator[Text]:
        """Code to be adopted is folded, never cropped."""
        text, style = displayed(row.text)[indent:], _SIGN_STYLES[row.sign]
        first, *rest = folded(text, self._room) if self._room else [text]
        yield self._gutter(row.number, row.sign.strip(), style) + Text(first, style)
        for piece in rest:
            yield self._gutter(sign=self._terminal.gap) + Text(piece, style)

    def _paragraph(self, heading: str, text: str) -> Iterator[Text]:
        return self._prose(Text.assemble((f"{heading}:", "bold"), " ", printable(text)))

    def _prose(self, text: Text) -> Iterator[Text]:
        return (Text(_INDENT) + line for line in self._terminal.wrap(text, len(_INDENT)))

    def _signpost(self, span: Span) -> Text:
        arrow = "-->".rjust(self._margin - 1)
        return Text.assemble((arrow, _GUTTER_STYLE), " ", (location(span), "bold"))

    def _gutter(
        self, number: int | None = None, sign: str = "", style: str = "", *, padded: bool = True
    ) -> Text:
        return Text.assemble(
            (f"{_INDENT}{number or '':>{self._digits}} ", _GUTTER_STYLE),
            (sign or self._terminal.bar, style or _GUTTER_STYLE),
            " " if padded else "",
        )
