"""Findings made by hand, so that the formats are tested apart from the analysis."""

import io
from dataclasses import replace

from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.diagnostics.outcome import FileReport, RunReport
from autolint.report import write_report
from autolint.source.spans import Edit, Span

TRAIN = (
    "\n" * 7
    + """\
for x in loader:
    baseline = 0.9 * baseline + 0.1 * reward
    loss.backward()
"""
)


def between(text, start, end, path="train.py", cell=None):
    def place(offset):
        return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)

    (line, column), (end_line, end_column) = place(start), place(end)
    lines = tuple(text.split("\n")[line - 1 : end_line])
    return Span(path, line, column, end_line, end_column, cell, lines)


def span_of(text, part, **where):
    return between(text, text.index(part), text.index(part) + len(part), **where)


def after(text, part, **where):
    end = text.index(part) + len(part)
    return between(text, end, end, **where)


def carried_state(**where):
    return Finding(
        "AG101",
        "carried-state",
        "error",
        "`baseline` carries its graph into the next backward()",
        span_of(TRAIN, "baseline", **where),
        Fix("drop its history", "unsafe", (Edit(after(TRAIN, "reward", **where), ".detach()"),)),
        label="pass 1: joins the graph of `reward`",
        notes=(Note(span_of(TRAIN, "loss.backward()", **where), "pass 2 needs it again"),),
        torch_error="Trying to backward through the graph a second time",
    )


def bare(span, **fields):
    finding = Finding("AG301", "numpy-on-grad", "warning", "oops", span, Fix(""), label="here")
    return replace(finding, **fields)


def run_of(*findings):
    return RunReport(tuple(FileReport(finding.span.path, (finding,)) for finding in findings))


class Screen(io.StringIO):
    def isatty(self):
        return True


def rendered(report, format, *, color=False, stream=None):
    stream = stream or io.StringIO()
    write_report(
        run_of(report) if isinstance(report, Finding) else report, format, stream, color=color
    )
    return stream.getvalue()
