"""Run the forward again after the step, or cut off a stale graph that nothing needs."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward
from autolint.autograd.graph import ancestors
from autolint.fixes.edits.expressions import text_of
from autolint.fixes.edits.merging import between_loops
from autolint.fixes.edits.reaching import seen_from
from autolint.fixes.edits.recomputing import recompute
from autolint.fixes.edits.refreshing import one_by_one, uncache
from autolint.fixes.edits.sharing import detach_uses, frontier, same_updates, wasted_on
from autolint.fixes.edits.statements import following, insert_after, remove
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    backward = report.fact(Failure).backward
    if backward.errors:
        yield from uncache(backward, run)
        yield from _before_the_exit(backward)
        yield from between_loops(backward, run)
        yield from recompute(backward, run)
        yield from one_by_one(backward)
        yield from _detach_the_other_network(backward, run)


def _before_the_exit(backward: Backward) -> Iterator[Candidate]:
    """A `with` block that changes weights, and restores them at its end, needs the walk inside."""
    write, call = backward.errors[0].write, backward.site.statement
    block = seen_from(backward.site.activation, write.site) if write else None
    if block is None or not isinstance(block.statement, ir.With) or "\n" in text_of(call):
        return
    if following(block.statement)[:1] == (call,) and isinstance(call, ir.Evaluate):
        changes = [*remove([call]), *insert_after(block.statement.body[-1], text_of(call))]
        title = "move the backward to the end of the `with` block"
        yield Candidate(title, "unsafe", changes)


def _detach_the_other_network(backward: Backward, run: PatchedRun) -> Iterator[Candidate]:
    """The stale graph does not matter if all that this loss sends into it is cleared unused."""
    stale = {error.node for error in backward.errors}
    for earlier in run.trace.events(Backward):
        if earlier.site.clock < backward.site.clock and stale <= earlier.reached.keys():
            shared = {each for each in backward.reached if each in earlier.reached}
            edge = {
                node: users
                for node, users in frontier(backward, shared).items()
                if not stale.isdisjoint(ancestors([node]))
            }
            if wasted_on(backward, edge):
                title = "detach it in the loss that does not train it"
                yield Candidate(title, "unsafe", detach_uses(edge, run), [same_updates])
            return
