"""`--add-noqa`: puts a comment on every finding."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from autolint.config.catalogue import all_rules
from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.noqa_edits import silencing
from autolint.runner.draft import Draft
from autolint.runner.planning import Request
from autolint.runner.session import Outcome, Session

# A bug that is shown at its failure may fail in another statement too.
_MOST_ROUNDS = 5


def can_be_silenced(finding: Finding) -> bool:
    """A broken file and an unused comment are to be mended, and no comment would do that."""
    return all_rules()[finding.code].about == "trace"


def add_noqa(session: Session, request: Request, draft: Draft) -> tuple[Outcome, int]:
    """What is left once the comments are saved, and how many findings they silence."""
    first = outcome = session.check(request)
    errors: dict[Path, str] = {}
    for _ in range(_MOST_ROUNDS):
        edits = silencing(bug for bug in outcome.bugs if can_be_silenced(bug.finding))
        for path, own in groupby(edits, key=lambda edit: Path(edit.span.path)):
            try:
                draft.edit(own if path not in errors else (), outcome.run.files)
            except OSError as error:
                errors[path] = describe_os_error(error)
            except ValueError as error:
                errors[path] = str(error)
        if not draft.after:
            break
        errors |= draft.save()
        outcome = session.check(request)
    errors = {path: f"not edited: {cause}" for path, cause in errors.items()}
    return replace(outcome, errors=errors), len(first.bugs) - len(outcome.bugs)
