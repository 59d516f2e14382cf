"""Compute a new piece, where the whole tensor is not read again."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import ForbiddenWrite
from autolint.fixes.edits import copying
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun


def propose(report: Report, run: PatchedRun) -> Candidates:
    write = report.fact(ForbiddenWrite)
    yield from copying.out_of_place(write.site, write.tensor, run)
    if copying.result_is_used(write.site.node):
        yield Candidate("compute a new tensor instead", copying.not_in_place(write.site.node))
