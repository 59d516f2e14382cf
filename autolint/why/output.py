"""Writes an answer, or what was checked for a symptom, around the usual output of findings."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from autolint.config.catalogue import Rule, Symptom
from autolint.diagnostics.findings import Finding, Note
from autolint.diagnostics.outcome import FileReport, RunReport
from autolint.report import write_report
from autolint.report.plain import counted, emit, file_and_cell, printable
from autolint.source.spans import Span
from autolint.why.answer import Answer
from autolint.why.symptoms import DESCRIPTIONS, OTHER_CAUSES, SYMPTOMS

_LONGEST_ERROR = 300


def with_short_paths(answer: Answer, shorten: Callable[[str], str]) -> Answer:
    spots = (Note(answer.raised_at, ""),) if answer.raised_at else ()
    short = FileReport("", answer.findings, blind_spots=spots).renamed(shorten)
    raised_at = next((each.span for each in short.blind_spots), None)
    return replace(answer, findings=short.findings, raised_at=raised_at)


def report_of(findings: Sequence[Finding], fixed: int = 0) -> RunReport:
    """One report keeps the findings in the order of their rank, whatever their files."""
    files = (FileReport(findings[0].span.path, tuple(findings)),) if findings else ()
    return RunReport(files, fixed)


def _say(stream: TextIO, *lines: str) -> None:
    emit(stream, "".join(f"{printable(line)}\n" for line in lines))


def _verdict(answer: Answer) -> str:
    count = len(answer.findings)
    return {
        "cause": "The cause:",
        "suspects": f"The cause is not proved. {counted(count, 'suspect')}"
        + (", the likeliest first:" if count > 1 else ":"),
        "unexplained": "This is an autograd error, but its cause was not found.",
        "not-autograd": "This is not an autograd error, so autolint cannot tell its cause.",
        "no-error": f"The text has no error in it. Without one, name a symptom: "
        f"{', '.join(SYMPTOMS)}.",
    }[answer.verdict]


def _place(span: Span) -> str:
    return f"{file_and_cell(span)}:{span.line}"


def write_error(answer: Answer, stream: TextIO) -> None:
    if answer.error:
        error = answer.error.partition(" Hint: ")[0].partition(" Saved intermediate")[0]
        _say(stream, error if len(error) <= _LONGEST_ERROR else f"{error[:_LONGEST_ERROR]}...")
        _say(stream, *([f"  raised at {_place(answer.raised_at)}"] if answer.raised_at else []), "")


def write_answer(answer: Answer, stream: TextIO, *, color: bool) -> None:
    _say(stream, _verdict(answer), *([""] if answer.findings else []))
    for number, finding in enumerate(answer.findings, 1):
        if answer.verdict == "suspects":
            _say(stream, f"Suspect {number}")
        # The error stands above already.
        write_report(report_of([replace(finding, torch_error="")]), "full", stream, color=color)
    _say(stream, *_closing(answer))


def write_verdict(answer: Answer, stream: TextIO) -> None:
    """The words alone, beside a format for programs."""
    verdict = "The cause is proved." if answer.verdict == "cause" else _verdict(answer)
    _say(stream, re.sub(":$", ".", verdict), *_closing(answer))


def _closing(answer: Answer) -> Iterator[str]:
    yield from answer.remarks
    if answer.experiment:
        aim = "To tell them apart" if len(answer.findings) > 1 else "To find out"
        yield f"{aim}, {answer.experiment}."


def _as_json(answer: Answer) -> dict[str, object]:
    span = answer.raised_at
    return {
        "verdict": answer.verdict,
        "error": answer.error or None,
        "raised_at": span and {"path": span.path, "cell": span.cell, "line": span.line},
        "remarks": list(answer.remarks),
        "experiment": answer.experiment or None,
    }


def write_json(report: RunReport, answer: Answer, stream: TextIO) -> None:
    """The usual document, with one more field."""
    usual = io.StringIO()
    write_report(report, "json", usual, color=False)
    stream.write(
        json.dumps(json.loads(usual.getvalue()) | {"why": _as_json(answer)}, indent=2) + "\n"
    )


def write_checked(
    symptom: Symptom, report: RunReport, fine: Sequence[Rule], stream: TextIO
) -> None:
    count = len(report.findings)
    found = counted(count, "bug") if count else "no bug"
    _say(stream, f"Found {found} that can cause {DESCRIPTIONS[symptom]}.")
    if fine and report.files:
        width = max(len(rule.name) for rule in fine)
        _say(stream, "Checked, and not found in the code that was followed:")
        _say(stream, *(f"  {rule.code} {rule.name:{width}}  {rule.summary}" for rule in fine))
    if not count:
        _say(stream, f"Not checked: {OTHER_CAUSES[symptom]}.")


def write_session_summary(report: RunReport, cells: int, stream: TextIO) -> None:
    found = counted(len(report.findings), "finding") if report.findings else "no findings"
    _say(stream, f"Checked {counted(cells, 'cell')}, in the order in which they ran: {found}.")
