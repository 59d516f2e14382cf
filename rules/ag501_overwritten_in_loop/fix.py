"""Add the results up, where the variable starts as a sum does; or hand each one on."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from autolint.analysis.rule import Report
from autolint.autograd.events import Applied
from autolint.autograd.graph import Tensor
from autolint.autograd.op_names import canonical
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import arguments, spelling, text_of
from autolint.interpreter.context import Loop
from autolint.interpreter.values.base import Unknown, Val, likely
from autolint.interpreter.values.objects import Instance
from autolint.syntax import ir
from autolint.syntax.blocks import preceding
from autolint.syntax.walk import walk

_SIZES = {"in_features": "out_features", "in_channels": "out_channels", "input_size": "hidden_size"}
_PRODUCTS = ("matmul", "mm", "bmm", "einsum", "linear", "conv1d", "conv2d", "cat")


def propose(report: Report, run: PatchedRun) -> Candidates:
    loop = report.fact(Loop).node
    if not isinstance(loop, ir.For) or not isinstance(report.cause.statement, ir.Assign):
        return
    # Of a pair, such as a recurrent layer gives, the first is the one that is handed on.
    name = scope.assigned_in(report.cause.statement)[0]
    stores = [each for each in loop.body if isinstance(each, ir.Assign)]
    first = next((each for each in stores if scope.assigned_in(each)[0] == name), None)
    if not (first and first.value and name.isidentifier()) or scope.mentions(first.value, name):
        return
    earlier = next((e for e in preceding(loop) if name in scope.assigned_in(e)), None)
    starts = [it for each in scope.mentions(earlier or (), name) for it in expr.stored_values(each)]
    reads = run.reads_of(first.value)
    if all(isinstance(each.value, Tensor) and each.value.scalar for each in reads):
        if any(map(expr.is_zero, starts)) and len(scope.mentions(loop, name)) == 1:
            changes = expr.surround(first.value, f"{name} + ", "")
            changes += expr.as_operand(first.value, "add")
            if isinstance(first.value, ir.Unary) and first.value.op == "pos":  # As in `=+`.
                changes = expr.fill_between(first.targets[0], first.value.value, " += ")
            yield Candidate(f"add each result to `{name}`", changes, [same_leaves])
    elif _may_be_chained(report.fact(Loop), run):
        source = _only_input(stores[: stores.index(first) + 1], loop, run)
        # If it starts from any other value, that may be meant as a sum's first term.
        others = [e for e in starts if spelling(e) != spelling(source) and text_of(e) != "None"]
        if source and not others:
            is_set = spelling(source) in map(spelling, starts)
            changes = [] if is_set else stmt.insert_before(loop, f"{name} = {source.name}")
            title = f"hand `{name}` on to the next iteration"
            yield Candidate(title, changes + expr.replace(source, name), [same_leaves])


def _only_input(stores: list[ir.Assign], loop: ir.For, run: PatchedRun) -> ir.Name | None:
    """The tensor from which all the iterations start: the only one, or a layer's first."""
    given = (it for each in walk(stores) for it in arguments(each) if isinstance(it, ir.Name))
    fixed = (each for each in given if each.name not in scope.assigned_in(loop))
    found = [
        e for e in fixed if any(r.tensors or type(r.value) is Unknown for r in run.reads_of(e))
    ]
    firsts = found if len(found) == 1 else [e for e in found if e in arguments(e.parent)[:1]]
    return firsts[0] if firsts and scope.mentions(loop, firsts[0].name) == firsts else None


def _may_be_chained(loop: Loop, run: PatchedRun) -> bool:
    """Whether each iteration's last layer is seen to fit the next one's first, or is opaque."""
    sizes: dict[object, list[Val]] = defaultdict(list)
    for each in run.trace.events(Applied):
        now, layer = each.site.iteration_of(loop), each.arguments.get("self")
        options = layer.attrs if now and isinstance(layer, Instance) else {}
        for key in _SIZES.keys() & options.keys():
            sizes[now] += likely(options[key]), likely(options.get(_SIZES[key]))
    joints = ((one[-1], other[0]) for one, other in pairwise(sizes.values()))
    # A bare product has a matrix whose size nobody has seen.
    ops = {canonical(e.op) for e in run.trace.events(Applied) if e.site.iteration_of(loop)}
    return all(a == b for a, b in joints) if sizes else ops.isdisjoint(_PRODUCTS)
