"""Run the loop without grad."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.fixes.edits.postconditions import same_graphs
from autolint.fixes.edits.statements import without_grad
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.syntax import ir
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    current = report.cause.iteration
    loop = current.loop.node if current else None
    if not isinstance(loop, ir.For | ir.While):
        return
    # A generator would hand its grad mode to its caller, and other branches may need gradients.
    yields = any(isinstance(each, ir.Yield) for each in walk(loop))
    if not yields and run.trace.effects.mentions.of(loop).isdisjoint(("backward", "grad")):
        title = "run the loop under `torch.no_grad()`"
        yield Candidate(title, "safe", without_grad([loop]), [same_graphs])
