"""Compute a new piece, where the whole tensor is not read again."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import ForbiddenWrite
from autolint.fixes.edits.out_of_place import (
    out_of_place,
    result_is_used,
    without_the_flag,
    without_the_underscore,
)
from autolint.fixes.patched_run import Candidate, PatchedRun


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    write = report.fact(ForbiddenWrite)
    yield from out_of_place(write.site, write.tensor, run)
    call = write.site.node
    if result_is_used(call):
        changes = without_the_flag(call) or without_the_underscore(call)
        yield Candidate("compute a new tensor instead", "unsafe", changes)
