"""Move the clipping to between the backward and the step."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.fixes.edits.naming import common_sites
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import scope, stmt
from autolint.interpreter.context import Site
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Candidates:
    steps = report.facts(Step)
    sites = common_sites(report.cause, (steps[0] if steps else report.fact(Backward)).site)
    if sites is None or run.words(sites[0].statement) & {"backward", "step", "zero_grad"}:
        return
    anchor = sites[1].statement
    clip = scope.with_its_inputs(scope.with_its_holders(sites[0].statement, anchor), anchor)
    if not steps:
        yield Candidate("clip just after the backward", stmt.move(clip, anchor))
    elif "backward" not in run.words(anchor) and not _is_in_another_turn(report.cause, run):
        # An update by hand loops over the parameters, which are to be clipped once.
        while isinstance(loop := anchor.parent, ir.For) and "backward" not in run.words(loop):
            anchor = loop
        yield Candidate("clip just before the step", stmt.move(clip, anchor, before=True))


def _is_in_another_turn(clip: Site, run: PatchedRun) -> bool:
    """Between another network's backward and its step, it is the argument that is wrong."""
    turns = {each.site.clock: "backward" for each in run.trace.events(Backward)}
    turns |= {each.site.clock: "step" for each in run.trace.events(Step)} | {clip.clock: "clip"}
    return "backward clip step" in " ".join(turns[each] for each in sorted(turns))
