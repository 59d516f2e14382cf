"""Add the results up, where the variable starts as a sum does; or hand each one on."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Applied
from autolint.autograd.graph import Tensor
from autolint.fixes.edits import copying
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, spelling, text_of
from autolint.interpreter.context import Loop
from autolint.interpreter.values.base import Unknown, Val, likely
from autolint.interpreter.values.objects import Instance
from autolint.syntax import ir
from autolint.syntax.blocks import called_name
from autolint.syntax.walk import walk

_SIZES = (
    ("in_features", "out_features"),
    ("in_channels", "out_channels"),
    ("input_size", "hidden_size"),
)


def propose(report: Report, run: PatchedRun) -> Candidates:
    loop, target = report.fact(Loop).node, report.cause.node
    if not isinstance(loop, ir.For):
        return
    stores = [each for each in loop.body if isinstance(each, ir.Assign) and each.value]
    # Of a pair, such as a recurrent layer gives, the first is the one that is handed on.
    results = [scope.targets_in(each)[0] for each in stores if target in scope.targets_in(each)]
    name = spelling(results[0] if results else target)
    first = next((each for each in stores if spelling(scope.targets_in(each)[0]) == name), None)
    if not (first and first.value and name.isidentifier()) or scope.mentions(first.value, name):
        return
    start = next((each for each in scope.preceding(loop) if scope.mentions(each, name)), None)
    is_scalar = all(
        isinstance(e.value, Tensor) and e.value.scalar for e in run.reads_of(first.value)
    )
    if is_scalar and start and _is_zero(start, name) and len(scope.mentions(loop, name)) == 1:
        changes = [
            *expr.surround(first.value, f"{name} + ", ""),
            *copying.as_operand(first.value, "add"),
        ]
        yield Candidate(f"add each result to `{name}`", changes, [same_leaves])
    elif not (is_scalar or (start and _is_zero(start, name))) and _may_be_chained(
        report.fact(Loop), run
    ):
        yield from _threaded(name, stores[: stores.index(first) + 1], loop, start, run)


def _is_zero(start: ir.Stmt, name: str) -> bool:
    value = next(
        (
            it
            for e in scope.targets_in(start)
            if spelling(e) == name
            for it in expr.stored_values(e)
        ),
        None,
    )
    value = (
        expr.arguments(value)[0]
        if called_name(value) == "tensor" and expr.arguments(value)
        else value
    )
    return (isinstance(value, ir.Const) and value.value == 0) or "zeros" in called_name(value)


def _threaded(
    name: str, stores: list[ir.Assign], loop: ir.For, start: ir.Stmt | None, run: PatchedRun
) -> Candidates:
    """Only if the iterations all start from one tensor, which a layer gets as it stands."""
    assigned = set(map(spelling, scope.targets_in(loop)))
    given = [
        it
        for each in walk(stores)
        for it in expr.arguments(each)
        if isinstance(it, ir.Name) and it.name not in assigned
    ]
    inputs = [
        each
        for each in given
        if any(read.tensors or type(read.value) is Unknown for read in run.reads_of(each))
    ]
    if len(inputs) == 1 and len(scope.mentions(loop, inputs[0].name)) == 1:
        line = f"{name} = {inputs[0].name}"
        opening = [] if start and text_of(start) == line else stmt.insert_before(loop, line)
        if (
            opening
            and start
            and len(stores) == 1
            and start in run.trace.visits
            and isinstance(start, ir.Assign)
        ):
            opening = IMPOSSIBLE  # It starts from another value, which may be meant as a sum's.
        yield Candidate(
            f"hand `{name}` on to the next iteration",
            [*opening, *expr.replace(inputs[0], name)],
            [same_leaves],
        )


def _may_be_chained(loop: Loop, run: PatchedRun) -> bool:
    """False for parallel branches: an iteration's last layer does not fit the next one's first."""
    gives: dict[int, Val] = {}
    takes: dict[int, Val] = {}
    for each in run.trace.events(Applied):
        now, layer = each.site.iteration_of(loop), each.arguments.get("self")
        for first, last in _SIZES:
            if now and isinstance(layer, Instance) and first in layer.attrs:
                takes.setdefault(now.index, likely(layer.attrs[first]))
                gives[now.index + 1] = likely(layer.attrs.get(last))
    pairs = ((size, takes.get(index)) for index, size in gives.items())
    return not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
