"""Move the clipping to between the backward and the step."""

from __future__ import annotations

from itertools import pairwise

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.fixes.edits.naming import common_sites, parameters_at
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import called_name


def propose(report: Report, run: PatchedRun) -> Candidates:
    if step := _step_of_its_turn(report.cause, run):
        yield from _own_weights(report.cause, step, run)
        return
    steps = report.facts(Step)
    sites = common_sites(report.cause, (steps[0] if steps else report.fact(Backward)).site)
    if sites is None or run.speaks_of(sites[0].statement, "backward", "step", "zero_grad"):
        return
    anchor = sites[1].statement
    clip = scope.with_its_inputs(scope.with_its_holders(sites[0].statement, anchor), anchor)
    if not steps:
        yield Candidate("clip just after the backward", stmt.move(clip, anchor))
    elif not run.speaks_of(anchor, "backward"):
        # An update by hand loops over the parameters, which are to be clipped once.
        while isinstance(loop := anchor.parent, ir.For) and not run.speaks_of(loop, "backward"):
            anchor = loop
        yield Candidate("clip just before the step", stmt.move(clip, anchor, before=True))


def _step_of_its_turn(clip: Site, run: PatchedRun) -> Step | None:
    """Between another network's backward and its step, it is the argument that is wrong."""
    turns = {e.site.clock: e for e in (*run.trace.events(Backward), *run.trace.events(Step))}
    for (start, backward), (end, step) in pairwise(sorted(turns.items())):
        if start < clip.clock < end and isinstance(backward, Backward) and isinstance(step, Step):
            return step
    return None


def _own_weights(clip: Site, step: Step, run: PatchedRun) -> Candidates:
    known = step.optimizer and step.optimizer.complete and step.optimizer.leaves
    items, given = parameters_at(clip, known or (), run), expr.arguments(clip.node)
    if given and called_name(given[0]) == "parameters" and len(items) == 1:
        weights = items[0].removeprefix("*")
        yield Candidate(f"clip `{weights}`", expr.replace(given[0], weights))
