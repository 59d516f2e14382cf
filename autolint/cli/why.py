"""`autolint --why [LOG | MESSAGE | SYMPTOM] [PATH ...]`."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from autolint.cli import streams
from autolint.cli.arguments import settings_finder
from autolint.cli.check import check
from autolint.cli.streams import CLEAN, FINDINGS, TROUBLE, UsageError
from autolint.config.catalogue import Symptom
from autolint.diagnostics.outcome import RunReport
from autolint.project.discovery import absolute
from autolint.report import write_report
from autolint.runner.draft import Draft
from autolint.runner.patch import unified_diff
from autolint.source.reading import read_bytes
from autolint.why import logs, output
from autolint.why.answer import Answer
from autolint.why.known_errors import recognise
from autolint.why.symptoms import SYMPTOMS, found_nothing, rules_causing, symptom_named

_STDIN = "-"
_CHOICES = f"a log file, an error's text, or one of {', '.join(SYMPTOMS)}"


def run(options: Namespace) -> int:
    subject, paths = _subject_and_paths(options)
    for path in paths:
        os.stat(path)  # before a long run is waited for
    if (symptom := symptom_named(subject)) and not os.path.isfile(subject):
        return _symptom(symptom, paths, options)
    finder = settings_finder(options)
    errors = _errors_in(subject)

    # These load the parser, which a symptom that is served by the cache does without.
    from autolint.why.diagnosis import diagnose
    from autolint.why.project import Project

    project = Project([absolute(path) for path in paths or [os.curdir]], finder)
    answer, draft = diagnose(errors, project), Draft()
    if (options.fix or options.diff) and _may_edit(answer, options):
        draft.edit(answer.findings[0].fix.edits, project.as_analysed())
    answer = output.with_short_paths(answer, streams.short)
    return _diff(answer, draft, options) if options.diff else _report(answer, draft, options)


def _subject_and_paths(options: Namespace) -> tuple[str, list[str]]:
    """Another flag may stand between `--why` and its text, and a pipe needs no text at all."""
    words = [word for word in (options.why, *options.paths) if word != _STDIN]
    if not words or os.path.isdir(words[0]) or re.fullmatch(r"[^\n:]*\.pyw?", words[0]):
        return _STDIN, words
    is_notebook = words[0].endswith(".ipynb") and os.path.isfile(words[0])
    return words[0], words if is_notebook else words[1:]


def _errors_in(subject: str) -> logs.LastErrors:
    if subject == _STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError(f"--why needs {_CHOICES}; or pipe the failing run's output into it")
        return logs.read_stream(sys.stdin.buffer)
    if not os.path.exists(subject):
        is_a_name = re.fullmatch(r"\S*|[^\n:]*\.(log|txt|out|err)", subject.strip())
        if is_a_name and not recognise(subject):
            raise UsageError(f"{subject}: no such file; --why takes {_CHOICES}")
        return logs.read_text(subject)
    if subject.endswith(".ipynb"):
        try:
            return logs.read_notebook(read_bytes(Path(subject)))
        except ValueError as problem:
            raise UsageError(f"{subject}: {problem}") from None
    with open(subject, "rb") as stream:
        return logs.read_stream(stream)


def _is_safe(answer: Answer) -> bool:
    """A suspect's edit may change what is not broken."""
    return answer.verdict == "cause" and answer.findings[0].fix.safety == "safe"


def _may_edit(answer: Answer, options: Namespace) -> bool:
    return len(answer.findings) == 1 and (_is_safe(answer) or options.unsafe_fixes)


def _why_not_edited(answer: Answer, options: Namespace) -> list[str]:
    is_asked = options.fix or options.diff
    if len(answer.findings) == 1 and answer.findings[0].fix.edits:
        flags = ("--diff" if options.diff else "--fix") + " --unsafe-fixes" * (not _is_safe(answer))
        return [f"{flags} would {'show' if options.diff else 'make'} the edit."]
    if not is_asked or not answer.findings:
        return []
    if len(answer.findings) > 1:
        return ["Nothing is edited while there are several suspects."]
    return ["There is no edit for this; the repair is given in words."]


def _diff(answer: Answer, draft: Draft, options: Namespace) -> int:
    with streams.output(options.output_file, sys.stdout) as stream:
        for path, after in draft.after.items():
            streams.write_bytes(stream, unified_diff(path, draft.before[path], after))
    if not draft.after and not options.quiet:
        remarks = (*answer.remarks, *_why_not_edited(answer, options))
        output.write_verdict(replace(answer, remarks=remarks), sys.stderr)
    return FINDINGS if draft.after and not options.exit_zero else CLEAN


def _report(answer: Answer, draft: Draft, options: Namespace) -> int:
    is_edited = bool(draft.after)
    failures = draft.save()
    fixed = [f"Fixed it in {streams.short(path)}." for path in draft.saved()]
    closing = fixed if is_edited else _why_not_edited(answer, options)
    answer = replace(answer, remarks=(*answer.remarks, *closing))
    report = output.report_of(answer.findings, fixed=int(bool(fixed)))
    with streams.output(options.output_file, sys.stdout) as stream:
        if options.output_format == "full":
            output.write_error(answer, stream)
            output.write_answer(answer, stream, color=streams.wants_color(options.color, stream))
        elif options.output_format == "json":
            output.write_json(report, answer, stream)
        else:
            write_report(report, options.output_format, stream, color=False)
    if options.output_format not in ("full", "json") and not options.quiet:
        output.write_verdict(answer, sys.stderr)
    for path, cause in failures.items():
        streams.complain(f"{streams.short(path)}: not fixed: {cause}")
    if failures:
        return TROUBLE
    return FINDINGS if answer.findings and not (fixed or options.exit_zero) else CLEAN


def _symptom(symptom: Symptom, paths: list[str], options: Namespace) -> int:
    """The usual check, with just the rules that can cause it, and none of it accepted."""
    options.paths, options.extend_select = paths, None
    options.select = [rule.code for rule in rules_causing(symptom)]
    options.no_baseline = options.baseline is None
    checked = settings_finder(options).for_folder(Path.cwd()).options_for(Path.cwd()).codes

    def afterword(report: RunReport, stream: TextIO) -> None:
        output.write_checked(symptom, report, found_nothing(symptom, report, checked), stream)

    return check(options, afterword)
