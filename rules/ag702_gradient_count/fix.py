"""Return a gradient for each tensor, and `None` for each other argument."""

from __future__ import annotations

from itertools import pairwise

from autolint.analysis.rule import Report
from autolint.autograd.function_events import FunctionApplied
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, words_of
from autolint.syntax import ir
from autolint.syntax.blocks import following, identifier, statements_of
from autolint.syntax.walk import children, walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    call, statement = report.fact(FunctionApplied), report.cause.statement
    if isinstance(statement, ir.Define):
        names = _gradients_by_name(statement.value.body, call)
        changes = stmt.insert_after(statement.value.body[-1], f"return {', '.join(names)}")
        yield Candidate("return the gradients", changes if names else [])
    elif isinstance(statement, ir.Return) and (value := statement.value):
        if ir.Starred in map(type, children(value)):
            changes = _before_the_star(value, call)
        else:  # A branch that has not run is as short as this one, if it has as many items.
            returns = (e for e in statements_of(scope.scope_of(value)) if isinstance(e, ir.Return))
            alike = [e.value for e in returns if type(e.value) is ir.Display and e is not statement]
            alike = [each for each in alike if len(each.items) == len(call.gradients.slots)]
            changes = expr.for_each(lambda each: _padded(each, call), [value, *alike])
        yield Candidate("return `None` for the other arguments", changes)


def _gradients_by_name(body: ir.Block, call: FunctionApplied) -> list[str]:
    """If each tensor has one variable that is named after it, and is left unused at the end."""
    stores = [each for each in body if isinstance(each, ir.Assign)]
    lasts = {name: store for store in stores for name in scope.assigned_in(store)}
    unused = [e for e, store in lasts.items() if not scope.mentions(following(store), e)]
    names = []
    for parameter, slot in zip(call.parameters, call.arguments, strict=False):
        own = [each for each in unused if words_of(parameter) < words_of(each)]
        if slot != "plain" and len(own) != 1:
            return []
        names.append("None" if slot == "plain" else own[0])
    return names


def _before_the_star(value: ir.Expr, call: FunctionApplied) -> list[Change]:
    """Code that counts its way to the starred arguments is off by as many."""
    count = [*map(type, children(value))].index(ir.Starred)
    changes = expr.surround(children(value)[count], "None, " * (len(call.parameters) - count), "")
    for flags in (e for e in walk(scope.scope_of(value)) if identifier(e) == "needs_input_grad"):
        index = flags.parent.index if isinstance(flags.parent, ir.Subscript) else ()
        offsets = [each for each in walk(index) if type(each) is ir.Const and each.value == count]
        changes += expr.replace(offsets[0], str(len(call.parameters))) if offsets else IMPOSSIBLE
    return changes


def _padded(value: ir.Expr, call: FunctionApplied) -> list[Change]:
    """The gradients that are there go to the tensors among the arguments, in order."""
    returned, items = call.gradients.slots, value.items if type(value) is ir.Display else (value,)
    count, tensors = len(returned), [i for i, e in enumerate(call.arguments) if e != "plain"]
    total = len(call.parameters if call.implied else call.arguments)
    if len(tensors) == len(items) == count and "none" not in returned and not call.implied:
        gaps = (after - before - 1 for before, after in pairwise([-1, *tensors]))
        heads = (expr.extent(e)[0] for e in items)
        pairs = zip(heads, gaps, strict=True)
        changes = [Change(value, at, at, "None, " * gap) for at, gap in pairs if gap]
        return changes + expr.add_items(value, ["None"] * (total - 1 - tensors[-1]))
    # A further tensor with a graph may be owed a real gradient.
    is_owed = len(call.node.parents) > count - call.arguments[:count].count("plain")
    unpacking = expr.surround(value, "*", "") if len(items) < count else []
    return IMPOSSIBLE if is_owed else unpacking + expr.add_items(value, ["None"] * (total - count))
