"""Hide an update from autograd; but a write that is part of the forward pass goes out of place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted, subject
from autolint.autograd.events import Backward, ForbiddenWrite, Optimizer, Step
from autolint.autograd.graph import LIKELY, Leaf, leaves_behind
from autolint.fixes.edits.detaching import always_tensor, stored_values
from autolint.fixes.edits.expressions import append, text_of
from autolint.fixes.edits.out_of_place import (
    out_of_place,
    result_is_used,
    without_the_flag,
    without_the_underscore,
)
from autolint.fixes.edits.postconditions import keeps_training, same_graphs
from autolint.fixes.edits.statements import run_around, without_grad
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.fixes.regressions import meant_to_train
from autolint.fixes.watching import Read
from autolint.models.conventions import is_forward
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    write = report.fact(ForbiddenWrite)
    node, leaf = write.site.node, (write.tensor.base or write.tensor).leaf
    if leaf is None:
        return
    given = [read for each in stored_values(node) for read in run.reads_of(each)]
    is_update = any(
        tensor.from_grads or tensor.grad_of for read in given for tensor in read.tensors
    )
    in_forward = any(is_forward(each.activation.function) for each in write.site.stack())
    if result_is_used(node):
        yield from _leave_the_leaf_alone(node, run) if not is_update else ()
    elif not is_update and (
        _brings_a_graph(given, leaf, write, run) or (in_forward and _is_borrowed(node, write))
    ):
        for each in out_of_place(write.site, write.tensor, run):
            # The next pass reads the leaf again, and should find it unchanged.
            kept = () if _is_parameter(leaf, run) else each.postconditions[:1]
            yield replace(each, safety="unsafe", postconditions=(*kept, keeps_training))
    else:
        changes = without_grad(_updates_around(write.site.statement, run))
        is_plain = is_update or (_is_parameter(leaf, run) and not in_forward)
        title = "write under `torch.no_grad()`"
        yield Candidate(title, "safe" if is_plain else "unsafe", changes, [same_graphs])


def _is_parameter(leaf: Leaf, run: PatchedRun) -> bool:
    """As opposed to a running total or a buffer that was made with `requires_grad=True`."""
    optimised = any(leaf in each.leaves for each in run.trace.events(Optimizer))
    updated = any(c.leaf is leaf for step in run.trace.events(Step) for c in step.applied)
    return optimised or updated or bool(getattr(leaf.tensor, "is_parameter", False))


def _brings_a_graph(given: list[Read], leaf: Leaf, write: ForbiddenWrite, run: PatchedRun) -> bool:
    """Whether the written value was computed from something that a backward may yet train."""
    graphs = [node for read in given for node in read.graphs if node is not leaf]
    if not _is_parameter(leaf, run):
        return bool(graphs)
    computed = [node for node in graphs if node.parents and node.exists >= LIKELY]
    backwards = [each for each in run.trace.events(Backward) if leaf in each.reached]
    return any(
        each.site.clock > write.site.clock and each.site.loop_since(write.site) is None
        for each in backwards
    ) and bool(meant_to_train(run).intersection(leaves_behind(*computed)))


def _is_borrowed(node: ir.Node, write: ForbiddenWrite) -> bool:
    """A local name for a parameter, as in `h = self.start`, is meant as a value."""
    target = subject(node)
    loops = (each.loop.node for each in write.site.iterations())
    counters = [text_of(each.target) for each in loops if isinstance(each, ir.For)]
    return isinstance(target, ir.Name) and target.name not in counters


def _leave_the_leaf_alone(call: ir.Node, run: PatchedRun) -> Iterator[Candidate]:
    if changes := without_the_flag(call) or without_the_underscore(call):
        yield Candidate("compute a new tensor instead", "unsafe", changes)
    elif always_tensor(run, given := subject(call)):
        yield Candidate(f"pass a clone of {quoted(given)}", "unsafe", append(given, ".clone()"))


def _updates_around(statement: ir.Stmt, run: PatchedRun) -> ir.Block:
    """The neighbouring writes to leaves, or the loop that does nothing else."""
    writes = {each.site.statement for each in run.trace.events(ForbiddenWrite)}
    updates = run_around(statement, writes.__contains__)
    loop = statement.parent
    if isinstance(loop, ir.For) and loop.body == updates and "parameters" in text_of(loop.iterable):
        return (loop,)
    return updates
