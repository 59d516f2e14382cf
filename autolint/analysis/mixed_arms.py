"""Branches whose arms work only together, though an execution takes one arm in every iteration."""

from __future__ import annotations

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.interpreter.context import Activation, Iteration, Site
from autolint.interpreter.effects import Effect
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing


def needs_both_arms(trace: Trace, branch: ir.Node, report: Report) -> bool:
    """Whether the other arm may mend the bug, as when only the last pass steps or frees a graph."""
    if not isinstance(branch, ir.If):
        return False
    shared = trace.effects.own_of(branch.then) & trace.effects.own_of(branch.otherwise)
    if Effect.BACKWARD not in shared or _is_within_one_pass(report, branch):
        return False
    # Arms that each make a whole update are phases or tasks.
    return Effect.STEP not in shared or "retain_graph" in trace.effects.mentions.of(branch)


def _is_within_one_pass(report: Report, branch: ir.If) -> bool:
    """Whether one run of an arm has all the calls that make the bug, whatever other runs do."""
    calls = {*(each.site for each in report.facts(Backward)), report.cause, report.failure}
    calls |= {each.error.freed_by.site for each in report.facts(Failure) if each.error.freed_by}
    passes = [_pass_through(branch, each) for each in calls if each]
    is_whole = len(passes) > 1 or bool(report.torch_error)
    return is_whole and len(set(passes)) == 1 and None not in passes


def _pass_through(branch: ir.If, site: Site) -> tuple[Activation, Iteration | None] | None:
    """Which run of the branch has led to the site, if any has."""
    frame = next((each for each in site.stack() if branch in enclosing(each.node)), None)
    if frame is None:
        return None
    around = (each for each in frame.iterations() if branch not in enclosing(each.loop.node))
    return frame.activation, next(around, None)
