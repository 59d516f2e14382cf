"""Give the statement its effect."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Discarded
from autolint.fixes.edits.postconditions import same_own_graphs
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import spelling, text_of
from autolint.fixes.text.imports import without_grad
from autolint.syntax import ir
from autolint.syntax.blocks import function_around, identifier

# What else was meant by a dropped `sum` or `mean`, nobody can tell.
_ADJUSTING = frozenset(
    "clamp clip clamp_min clamp_max masked_fill add sub mul div nan_to_num relu".split()
)
_OF_AXES = frozenset("shape size permute transpose squeeze unsqueeze expand repeat".split())


def propose(report: Report, run: PatchedRun) -> Candidates:
    event = report.fact(Discarded)
    call, statement, source = event.site.node, event.site.statement, event.source
    given = [each for each in expr.operands(call) if any(it.tensors for it in run.reads_of(each))]
    if not (given and isinstance(call, ir.Call)):
        return
    name = spelling(given[0])
    later = [each for each in scope.uses_of(name, statement) if scope.is_after(each, statement)]
    # Rebinding a loop's variable or a parameter would leave the caller's tensor as it is.
    counters = (spelling(e.target) for e in scope.outward(statement) if isinstance(e, ir.For))
    function = function_around(call)
    parameters = map(identifier, function.parameters if function and not later else ())
    is_lost = name in (*counters, *parameters)
    if source.grad_of or source.storage.leaf or is_lost:
        rest = [text_of(each) for each in (*call.args, *call.keywords) if each is not given[0]]
        changes = expr.replace(call, f"{expr.operand(given[0])}.{event.op}_({', '.join(rest)})")
        wrapping = without_grad([statement]) if source.node and source.storage.leaf else []
        if event.op in _ADJUSTING:
            yield Candidate(f"use `{event.op}_`", [*wrapping, *changes])
    elif name and (event.op in _ADJUSTING | {"detach"} or _may_reshape(event.op, later)):
        changes = expr.surround(statement, f"{name} = ", "")
        yield Candidate(f"assign the result to `{name}`", changes, [same_own_graphs])


def _may_reshape(op: str, uses: list[ir.Node]) -> bool:
    """Code that counts the tensor's axes was written for the shape that it has had so far."""
    counts = (type(e.parent) is ir.Subscript or identifier(e.parent) in _OF_AXES for e in uses)
    return op in ("squeeze", "unsqueeze") and not any(counts)
