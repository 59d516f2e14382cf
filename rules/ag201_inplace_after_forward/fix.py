"""Make the write out of place; or, if others count on it, let the op save a copy."""

from __future__ import annotations

from dataclasses import replace as but

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import Write
from autolint.fixes.edits import copying, naming
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import spelling
from autolint.models.conventions import is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import identifier, statements_of
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    failure = report.fact(Failure)
    write, saved = failure.error.write, failure.error.saved
    if write is None or saved is None:
        return
    if saved.storage.leaf is not None:
        yield from _after_the_step(write, failure.backward, run)
        # A layer such as an embedding with `max_norm` writes to its own weights.
        if write.layer or expr.result_is_used(write.site.node):
            yield from copying.save_a_copy(failure.error.node, saved.storage, run)
        return
    rebindings = [] if write.layer else list(copying.out_of_place(write.site, write.tensor, run))
    yield from rebindings
    if rebindings and _changes_an_alias_by_accident(write, run):
        yield from (but(each, safe=False, postconditions=[same_leaves]) for each in rebindings)
    maker = (write.layer or write.site).node
    storages = {each.storage for read in run.reads for each in read.tensors} | {saved.storage}
    alike = [it for each in storages for it in each.writes if (it.layer or it.site).node is maker]
    if all(expr.result_is_used(each.site.node) for each in alike):
        # Whoever reads the input afterwards has so far seen the result instead.
        safe = not any(copying.is_read_again(each.site, each.tensor, run) for each in alike)
        changes, kept = copying.not_in_place(maker), [same_leaves, *copying.unless_relied_on(maker)]
        yield Candidate("compute a new tensor instead", changes, kept, safe=safe)
    yield from copying.save_a_copy(failure.error.node, saved.storage, run)


def _after_the_step(write: Write, backward: Backward, run: PatchedRun) -> Candidates:
    """A constraint is meant for the weights that a step leaves, so it moves behind that step."""
    steps = (e for e in run.after(backward.site, Step) if e.optimizer)
    leaf = write.tensor.storage.leaf
    step = next((each for each in steps if leaf in {it.leaf for it in each.applied}), None)
    pair = step and naming.common_block(write.site, step.site)
    if pair and run.speaks_of(write.site.statement, *copying.CONSTRAINING):
        # Whatever else it does, such as computing a loss, may be needed where it is.
        sites = (it for each in run.trace.tape.nodes for it in each.site.stack())
        if not scope.assigned_in([e for e in statements_of(pair[:1]) if type(e) is ir.Assign]):
            if not any(pair[0] in scope.outward(each.node) for each in sites):
                title = "move the write to the weights to just after the step"
                yield Candidate(title, stmt.move(pair[:1], pair[1]), [same_leaves])


def _changes_an_alias_by_accident(write: Write, run: PatchedRun) -> bool:
    """After `out = x`, whoever writes `out += f(x)` hardly means `x` to change as well.

    Nor does a layer that computes its result from `x /= length` mean to change its caller's `x`.
    """
    node, function = write.site.node, write.site.activation.function
    if not isinstance(node, ir.Augment):
        return False
    name = spelling(node.target)
    if function and is_forward(function) and name in map(identifier, function.parameters):
        return True
    others = (each for each in walk(node.value) if isinstance(each, ir.Name) and each.name != name)
    return any(read.value is write.tensor for each in others for read in run.reads_of(each))
