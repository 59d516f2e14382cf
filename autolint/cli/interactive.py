"""`--fix --interactive`: shows each finding with its diff, and asks what to do about it."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autolint.cli.streams import complain, short
from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.merging import Bug
from autolint.diagnostics.noqa_edits import silencing
from autolint.diagnostics.outcome import FileReport, RunReport
from autolint.report import write_report
from autolint.runner.draft import Draft
from autolint.runner.planning import Request
from autolint.runner.session import Outcome, Session
from autolint.runner.silencing import can_be_silenced
from autolint.runner.verifying import with_fix
from autolint.source.spans import Edit

_PROMPTS = {"apply": "[a]pply", "skip": "[s]kip", "silence": "s[i]lence", "quit": "[q]uit"}
_SHORT_ANSWERS = {"a": "apply", "y": "apply", "s": "skip", "n": "skip", "i": "silence", "q": "quit"}

_Identity = tuple[str, int | None, str, str]


def review(session: Session, request: Request, draft: Draft, color: bool) -> Outcome:
    """Each edit is saved at once, and the next finding comes from a check of the files as saved."""
    skipped: Counter[_Identity] = Counter()
    errors: dict[Path, str] = {}
    fixed = 0
    outcome = session.check(request)
    while bug := _next(outcome.bugs, skipped):
        bug = with_fix(session.runner, replace(outcome, errors=errors), bug)
        shown = FileReport(bug.finding.span.path, (bug.finding,)).renamed(short)
        write_report(RunReport((shown,)), "full", sys.stdout, color=color)
        edits = {
            "apply": bug.finding.fix.edits,
            "silence": silencing([bug] if can_be_silenced(bug.finding) else []),
        }
        answer = _ask([each for each in _PROMPTS if edits.get(each, True)])
        if answer == "quit":
            break
        if answer in edits and _saved(edits[answer], outcome, draft, errors):
            fixed += answer == "apply"
            outcome = session.check(request)
        else:
            skipped[_identity(bug.finding)] += 1
    return replace(outcome, fixed=fixed, errors=errors)


def _identity(finding: Finding) -> _Identity:
    """It outlasts edits that move the finding."""
    span = finding.span
    return span.path, span.cell, finding.code, "".join(span.lines[:1]).strip()


def _next(bugs: Sequence[Bug], skipped: Counter[_Identity]) -> Bug | None:
    seen: Counter[_Identity] = Counter()
    for bug in bugs:
        identity = _identity(bug.finding)
        seen[identity] += 1
        if seen[identity] > skipped[identity]:
            return bug
    return None


def _ask(choices: Sequence[str]) -> str:
    """The end of the input means quit."""
    while True:
        print(", ".join(_PROMPTS[each] for each in choices), end="? ", flush=True)
        line = sys.stdin.readline()
        word = line.strip().lower() if line else "quit"
        # A terminal has echoed the answer and its line end; a pipe has not.
        print("" if line and sys.stdin.isatty() else "\n")
        if (answer := _SHORT_ANSWERS.get(word, word)) in choices:
            return answer


def _saved(edits: Sequence[Edit], outcome: Outcome, draft: Draft, errors: dict[Path, str]) -> bool:
    try:
        draft.edit(edits, outcome.run.files)
        failures = draft.save()
    except OSError as error:
        failures = {Path(edits[0].span.path): describe_os_error(error)}
    except ValueError as error:
        failures = {Path(edits[0].span.path): str(error)}
    for path, cause in failures.items():
        errors[path] = f"not edited: {cause}"
        complain(f"{short(path)}: {errors[path]}")
    return not failures
