"""Clear what the other loss left, just before this network's own backward."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Step
from autolint.fixes.edits.clearing import before_own_backward
from autolint.fixes.patched_run import Candidate, PatchedRun


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    changes = before_own_backward(report.fact(Step), run)
    yield Candidate("clear its gradients just before its own backward", "unsafe", changes)
