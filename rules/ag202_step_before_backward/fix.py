"""Use the graph before the step, run the forward again after it, or cut off what nothing needs."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import ancestors
from autolint.fixes.edits import cutting, cycle, naming, refreshing
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import scope, stmt
from autolint.syntax import ir
from autolint.syntax.blocks import following


def propose(report: Report, run: PatchedRun) -> Candidates:
    backward = report.fact(Failure).backward
    writes = (each.write for each in backward.errors if each.write)
    if not (write := min(writes, key=lambda each: each.site.clock, default=None)):
        return
    stale = {each.node for each in backward.errors}
    earlier = next((e for e in run.trace.events(Backward) if stale <= e.reached.keys()), backward)
    shared = () if earlier is backward else backward.reached.keys() & earlier.reached.keys()
    edges = cutting.frontier(backward, shared).items()
    edge = {node: users for node, users in edges if stale.intersection(ancestors([node]))}
    yield from refreshing.uncache(backward, run)
    if earlier.site.same_place(backward.site):
        yield from cutting.as_constants(backward, edge, run)
    pair = naming.common_block(write.site, backward.site)
    if pair and pair[1] in following(pair[0]):
        yield from _before_the_write(*pair, run)
    yield from refreshing.recompute(backward, run)
    yield from refreshing.one_by_one(backward)
    yield from cutting.where_wasted(backward, edge, run)


def _before_the_write(write: ir.Stmt, backward: ir.Stmt, run: PatchedRun) -> Candidates:
    """The write ends a `with` block that restores the weights, or another loss's update."""
    if isinstance(write, ir.With) and not scope.between(write, backward):
        changes = stmt.move([backward], write.body[-1])
        yield Candidate("move the backward to the end of the `with` block", changes)
    spoiling, own = _update_around(write, run), _update_around(backward, run)
    if len(own) > 1 and len(spoiling) > 1:
        changes = stmt.move(own, spoiling[0], before=True)
        yield Candidate("make this update first", changes, [_mixes_no_losses])
    elif spoiling and not own and not any(run.speaks_of(each, "backward") for each in spoiling):
        last = scope.run_around(backward, lambda e: run.speaks_of(e, *cycle.ON_GRADIENTS))[-1]
        yield Candidate("step after the backward", stmt.move([write], last))


def _update_around(statement: ir.Stmt, run: PatchedRun) -> ir.Block:
    """From its clearing to its step."""
    row = scope.run_around(statement, lambda each: run.speaks_of(each, *cycle.OF_THE_CYCLE))
    ends = [index + 1 for index, each in enumerate(row) if run.speaks_of(each, "step")]
    updates = (row[start:end] for start, end in pairwise([0, *ends]))
    return next((each for each in updates if statement in each), ())


def _mixes_no_losses(before: PatchedRun, after: PatchedRun) -> bool:
    """Each step applies as many backward passes as it did."""
    return _loads(before) <= _loads(after)


def _loads(run: PatchedRun) -> Counter[object]:
    steps = ((e.optimizer, {it.backward for it in e.applied}) for e in run.trace.events(Step))
    return Counter((each and run.path(each.site), len(passes)) for each, passes in steps)
