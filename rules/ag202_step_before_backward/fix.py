"""Run the forward again after the step, or cut off a stale graph that nothing needs."""

from __future__ import annotations

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import ancestors
from autolint.fixes.edits import cutting, cycle, merging, refreshing
from autolint.fixes.edits.naming import common_sites, seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import scope, stmt
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Candidates:
    backward = report.fact(Failure).backward
    if not backward.errors:
        return
    stale = {each.node for each in backward.errors}
    earlier = next((e for e in run.trace.events(Backward) if stale <= e.reached.keys()), backward)
    shared = () if earlier is backward else backward.reached.keys() & earlier.reached.keys()
    edge = {
        node: users
        for node, users in cutting.frontier(backward, shared).items()
        if stale & set(ancestors([node]))
    }
    yield from refreshing.uncache(backward, run)
    yield from _before_the_exit(backward)
    yield from merging.between_loops(backward, run)
    if earlier.site.same_place(backward.site):
        yield from cutting.as_constants(backward, edge, run)
    yield from _before_the_other_update(backward, run)
    yield from refreshing.recompute(backward, run)
    yield from refreshing.one_by_one(backward)
    yield from cutting.where_wasted(backward, edge, run)


def _before_the_exit(backward: Backward) -> Candidates:
    """A `with` block that changes weights, and restores them at its end, needs the call inside."""
    write, call = backward.errors[0].write, backward.site.statement
    site = write and seen_from(backward.site.activation, write.site)
    block = site and site.statement
    if isinstance(block, ir.With) and scope.following(block)[:1] == (call,):
        yield Candidate(
            "move the backward to the end of the `with` block", stmt.move([call], block.body[-1])
        )


def _before_the_other_update(backward: Backward, run: PatchedRun) -> Candidates:
    """Where both losses are computed first, the update that needs the old weights goes first."""
    write = backward.errors[0].write
    sites = write and common_sites(write.site, backward.site)
    pair = sites and scope.siblings(sites[0].node, sites[1].node)
    if pair and pair[1] in scope.following(pair[0]):
        spoiling, own = (_update_around(each, run) for each in pair)
        if len(own) > 1 and len(spoiling) > 1:
            changes = stmt.move(own, spoiling[0], before=True)
            yield Candidate("make this update first", changes, [_mixes_no_losses])


def _update_around(statement: ir.Stmt, run: PatchedRun) -> ir.Block:
    """From its clearing to its step."""
    row = scope.run_around(
        statement, lambda each: run.words(each) & {*cycle.ON_GRADIENTS, "zero_grad", "step"}
    )
    index, steps = (
        row.index(statement),
        [i + 1 for i, each in enumerate(row) if "step" in run.words(each)],
    )
    return row[
        max((e for e in steps if e <= index), default=0) : min(
            (e for e in steps if e > index), default=index + 1
        )
    ]


def _mixes_no_losses(before: PatchedRun, after: PatchedRun) -> bool:
    """The steps apply as many backward passes as they did."""
    old, new = (
        sum(len({it.backward for it in e.applied}) for e in run.trace.events(Step))
        for run in (before, after)
    )
    return old == new
