"""Make the write out of place; or, if others count on it, let the op save a copy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward, BackwardError, Step
from autolint.autograd.graph import LIKELY, Node, Saved, Storage, Write
from autolint.diagnostics.findings import Safety
from autolint.fixes.edits.detaching import always_tensor
from autolint.fixes.edits.expressions import append, text_of
from autolint.fixes.edits.out_of_place import (
    out_of_place,
    result_is_used,
    without_the_flag,
    without_the_underscore,
)
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.edits.reaching import common_sites, seen_from
from autolint.fixes.edits.statements import following, insert_after, is_docstring, outward, remove
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.watching import Read
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of
from autolint.syntax.walk import children, walk

_CONSTRAINS = re.compile(r"clamp|clip_|normalize|renorm|\.norm\(")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    error: BackwardError = report.fact(Failure).error
    write, saved = error.write, error.saved
    if write is None or saved is None:
        return
    if saved.storage.leaf is not None:
        changes = _after_the_step(write, report.fact(Failure).backward, run)
        title = "move the write to the weights to just after the step"
        yield Candidate(title, "unsafe", changes, [same_leaves])
        return
    if write.layer is None:
        rebindings = list(out_of_place(write.site, write.tensor, run))
        yield from rebindings
        if _reads_its_own_alias(write, run):
            for each in rebindings:
                yield replace(each, safety="unsafe", postconditions=[same_leaves])
            return
    call = write.site.node
    changes = without_the_flag((write.layer or write.site).node) or without_the_underscore(call)
    if changes and _results_are_used(write, run):
        # Whoever reads the input afterwards has so far seen the result instead.
        safety: Safety = "unsafe" if _input_is_read_again(write, run) else "safe"
        yield Candidate("compute a new tensor instead", safety, changes, [same_leaves])
    yield from _save_a_copy(error, saved, run)


def _after_the_step(write: Write, backward: Backward, run: PatchedRun) -> list[Change]:
    """Clipping is meant for the weights that a step leaves, so it moves behind that step."""
    leaf, sites = write.tensor.storage.leaf, common_sites(write.site, backward.site)
    if sites is None or not _CONSTRAINS.search(text_of(write.site.statement)):
        return []
    later = following(sites[1].statement)
    steps = (
        seen_from(sites[1].activation, each.site)
        for each in run.trace.events(Step)
        if each.site.clock > backward.site.clock and each.optimizer
        if leaf in each.optimizer.leaves
    )
    step = next(steps, None)
    moved = next(
        (e for e in outward(sites[0].statement) if sites[1].statement in following(e)), None
    )
    if step is None or moved is None or step.statement not in later:
        return []
    # Whatever else it does, such as computing a loss, may be needed where it is.
    work = [*statements_of((moved,)), *statements_of(_helper_body(write, sites[0]))]
    plain = ir.For | ir.With | ir.If
    own = (write.site.statement, sites[0].statement)
    if not all(isinstance(e, plain) or e in own or is_docstring(e) for e in work):
        return []
    if not all(isinstance(each, ir.Evaluate) for each in own):
        return []
    return [*remove([moved]), *insert_after(step.statement, text_of(moved))]


def _helper_body(write: Write, caller: Site) -> ir.Block:
    inner = takewhile(lambda each: each.activation is not caller.activation, write.site.stack())
    functions = filter(None, (each.activation.function for each in inner))
    return tuple(statement for each in functions for statement in each.body)


def _reads_its_own_alias(write: Write, run: PatchedRun) -> bool:
    """After `out = x`, whoever writes `out += f(x)` hardly means `x` to change as well."""
    node = write.site.node
    return isinstance(node, ir.Augment) and any(
        read.value is write.tensor
        for each in walk(node.value)
        if isinstance(each, ir.Name) and each.name != text_of(node.target)
        for read in run.reads_of(each)
    )


def _writes_like(write: Write, run: PatchedRun) -> list[Write]:
    """All that the same call makes, or the same layer wherever it is called."""
    storages = {tensor.storage for read in run.reads for tensor in read.tensors}
    place = (write.layer or write.site).node
    every = (each for storage in storages | {write.tensor.storage} for each in storage.writes)
    return [each for each in every if (each.layer or each.site).node is place]


def _results_are_used(write: Write, run: PatchedRun) -> bool:
    return all(result_is_used(each.site.node) for each in _writes_like(write, run))


def _input_is_read_again(write: Write, run: PatchedRun) -> bool:
    """Whether a name that held the tensor before the write is read after it, and not rebound."""
    for each in _writes_like(write, run):
        names = {}
        for read in run.reads:
            node = read.site.node
            if isinstance(node, ir.Name) and any(
                t.storage is each.tensor.storage for t in read.tensors
            ):
                name = (read.site.activation, node.name)
                if read.site.clock < each.site.clock:
                    names[name] = read
                elif name in names and not _rebound(node.name, each, read.graphs):
                    return True
    return False


def _rebound(name: str, write: Write, graphs: list[Node]) -> bool:
    sites = (binding.site for node in graphs for binding in node.bindings)
    return any(s.clock > write.site.clock and getattr(s.node, "name", "") == name for s in sites)


def _save_a_copy(error: BackwardError, saved: Saved, run: PatchedRun) -> Iterator[Candidate]:
    """This changes no value, whoever relies on the write."""
    op = error.node.site.node
    writes_itself = any(each.site.node is op for each in saved.storage.writes)
    results = [read for read in run.reads_of(op) if saved.storage in _storages(read)]
    if any(read.grad_mode < LIKELY for read in run.reads_of(op)[:1]):
        return
    operands = [
        each
        for each in _operands(op)
        if any(saved.storage in _storages(read) for read in run.reads_of(each))
    ]
    if results and not operands and always_tensor(run, op):
        title = f"clone the result of {quoted(op)}"
        yield Candidate(title, "safe", append(op, ".clone()"), [same_leaves])
    elif operands and not writes_itself and not results:
        if all(always_tensor(run, each) for each in operands):
            changes = [change for each in operands for change in append(each, ".clone()")]
            yield Candidate(
                f"read a clone of {quoted(operands[0])}", "safe", changes, [same_leaves]
            )


def _storages(read: Read) -> list[Storage]:
    return [each.storage for each in read.tensors]


def _operands(op: ir.Node) -> Iterator[ir.Node]:
    for child in children(op):
        is_method = isinstance(op, ir.Call) and child is op.function
        if is_method or isinstance(child, ir.Keyword | ir.Display):
            yield from _operands(child)
        else:
            yield child
