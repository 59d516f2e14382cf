"""Hide an update from autograd; but a write that is part of the forward pass goes out of place."""

from __future__ import annotations

from dataclasses import replace as but

from autolint.analysis.gradient_cycle import stepped_leaves
from autolint.analysis.places import forward_calls
from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted, subject
from autolint.autograd.events import Backward, ForbiddenWrite, Optimizer
from autolint.autograd.graph import LIKELY, Leaf, Node, leaves_behind
from autolint.fixes.edits import copying
from autolint.fixes.edits.postconditions import same_graphs
from autolint.fixes.edits.stale_values import old_value_is_dead
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import spelling
from autolint.fixes.text.imports import without_grad
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets


def propose(report: Report, run: PatchedRun) -> Candidates:
    write = report.fact(ForbiddenWrite)
    node, leaf = write.site.node, (write.tensor.base or write.tensor).leaf
    if leaf is None:
        return
    given = [read for each in expr.stored_values(node) for read in run.reads_of(each)]
    is_update = any(each.from_grads or each.grad_of for read in given for each in read.tensors)
    # As opposed to a running total or a buffer that was made with `requires_grad=True`.
    optimised = (it for each in run.trace.events(Optimizer) for it in each.leaves)
    is_parameter = leaf.tensor.is_parameter or leaf in {*optimised, *stepped_leaves(run.trace)}
    in_forward = bool(forward_calls(write.site))
    graphs = [each for read in given for each in read.graphs if each is not leaf]
    brings_a_graph = _feeds_a_loss(graphs, leaf, write, run) if is_parameter else bool(graphs)
    if expr.result_is_used(node):
        if not is_update and (changes := copying.not_in_place(node)):
            yield Candidate("compute a new tensor instead", changes)
        elif not is_update and run.is_tensor(argument := subject(node)):
            changes = expr.append(argument, ".clone()")
            yield Candidate(f"pass a clone of {quoted(argument)}", changes)
    elif not is_update and (brings_a_graph or (in_forward and _is_borrowed(write))):
        for each in copying.out_of_place(write.site, write.tensor, run):
            # The next iteration reads a parameter again, and should find it unchanged.
            kept = [] if is_parameter else [old_value_is_dead]
            yield but(each, safe=False, postconditions=kept)
    else:
        changes = without_grad(_updates_around(write.site.statement, run))
        safe = is_update or (is_parameter and not in_forward)
        title = "write under `torch.no_grad()`"
        yield Candidate(title, changes, [same_graphs], safe=safe, cuts=True)


def _feeds_a_loss(graphs: list[Node], leaf: Leaf, write: ForbiddenWrite, run: PatchedRun) -> bool:
    """Whether the written value was computed from something that a backward may yet train."""
    computed = [node for node in graphs if node.parents and node.exists >= LIKELY]
    backwards = (each.site for each in run.trace.events(Backward) if leaf in each.reached)
    is_pending = any(e.clock > write.site.clock and not e.loop_since(write.site) for e in backwards)
    return is_pending and not run.meant_to_train.isdisjoint(leaves_behind(*computed))


def _is_borrowed(write: ForbiddenWrite) -> bool:
    """A local name for a parameter, as in `h = self.start`, is meant as a value."""
    target, loops = subject(write.site.node), scope.outward(write.site.node)
    counters = flat_targets(each.target for each in loops if isinstance(each, ir.For))
    return isinstance(target, ir.Name) and target.name not in map(spelling, counters)


def _updates_around(statement: ir.Stmt, run: PatchedRun) -> ir.Block:
    """The neighbouring writes to leaves, or the loop that does nothing else."""
    writes = {each.site.statement for each in run.trace.events(ForbiddenWrite)}
    updates, loop = scope.run_around(statement, writes.__contains__), statement.parent
    if type(loop) is ir.For and loop.body == updates and run.speaks_of(loop.iterable, "parameters"):
        return (loop,)
    return updates
