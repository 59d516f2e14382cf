"""Compute a new piece, where the whole tensor is not read again."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import ForbiddenWrite
from autolint.fixes.edits import copying
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr


def propose(report: Report, run: PatchedRun) -> Candidates:
    write = report.fact(ForbiddenWrite)
    call, rebindings = write.site.node, [*copying.out_of_place(write.site, write.tensor, run)]
    changes = copying.not_in_place(call) if expr.result_is_used(call) else []
    twin = Candidate("compute a new tensor instead", changes, copying.unless_relied_on(call))
    # Only a rebinding lets a later read of the piece see the change.
    is_needed = copying.is_read_again(write.site, write.tensor, run)
    yield from (*rebindings, twin) if is_needed else (twin, *rebindings)
