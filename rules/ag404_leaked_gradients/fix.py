"""Clear what the other loss left; or, where that would erase a micro-batch, keep that loss out."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.fixes.edits import cycle
from autolint.fixes.patched_run import Candidates, PatchedRun


def propose(report: Report, run: PatchedRun) -> Candidates:
    step = report.fact(Step)
    yield from cycle.clear_before_own_backward(step, run)
    yield from cycle.keep_out(report.fact(Backward), step, run)
