"""Joins tensors with `torch.stack` where `torch.tensor` has copied their numbers."""

from __future__ import annotations

from autolint.fixes.edits.expressions import (
    IMPOSSIBLE,
    extent,
    keyword,
    method_call,
    replace,
    scope_of,
    surround,
    text_of,
)
from autolint.fixes.edits.reaching import mentions
from autolint.fixes.edits.statements import block_of, following, outward, torch_name
from autolint.fixes.patched_run import Change
from autolint.syntax import ir

_REDUCING = ("mean", "sum", "max", "min", "std", "var")


def stacked(call: ir.Call, *, ran: bool, patched: bool) -> list[Change]:
    """`stack` keeps the axis that an item may have, and refuses an empty list.

    So if the program `ran`, an empty list gets a stand-in that gives the same empty tensor. If
    the loss was `patched` to require grad, so does that stand-in.
    """
    items = call.args[0]
    if any(each.name not in ("device", "requires_grad") for each in call.keywords):
        return IMPOSSIBLE
    module, (torch, imports) = call.module, torch_name(call)
    rest = (extent(items)[1], module.offsets(call)[1])
    if "#" in module.source.text[rest[0] : rest[1]] or _may_hold_numbers(items):
        return IMPOSSIBLE
    changes = [*imports, *replace(call.function, f"{torch}.stack")]
    ending = ")" if _is_reduced(call) else ").flatten()"
    if ran and not _is_filled(items):
        options = ["0", *map(text_of, call.keywords)]
        if patched and not keyword(call, "requires_grad"):
            options.append("requires_grad=True")
        if isinstance(items, ir.Conditional):
            changes += surround(items, "(", ")")
        ending = f" or [{torch}.zeros({', '.join(options)})]{ending}"
    return [*changes, Change(module, *rest, ending)]


def _is_reduced(call: ir.Call) -> bool:
    user = call.parent
    reducer = user.parent if isinstance(user, ir.Attribute) else user
    return (
        isinstance(reducer, ir.Call)
        and getattr(reducer.function, "name", "") in _REDUCING
        and reducer.args in ((), (call,))
        and not reducer.keywords
    )


def _may_hold_numbers(items: ir.Expr) -> bool:
    """Whether some branch, executed or not, appends a plain number."""
    for use in mentions(scope_of(items), text_of(items)):
        call = use.parent and use.parent.parent
        if isinstance(call, ir.Call) and method_call(call, "append") is use.parent:
            if any(isinstance(each, ir.Const) for each in call.args):
                return True
    return False


def _is_filled(items: ir.Expr) -> bool:
    """Whether the text shows that there is an item, whatever the data and the settings."""
    if isinstance(items, ir.Display):
        return any(not isinstance(each, ir.Starred) for each in items.items)
    if isinstance(items, ir.Comprehension):
        return all(not each.tests and _is_filled(each.iterable) for each in items.clauses)
    if isinstance(items, ir.Call) and items.args:
        name, first = text_of(items.function), items.args[0]
        if name == "range":
            return len(items.args) == 1 and isinstance(first, ir.Const) and bool(first.value)
        return name in ("enumerate", "zip") and all(map(_is_filled, items.args))
    if not isinstance(items, ir.Name):
        return False
    value = _only_value(items)
    return _is_tested(items) or (value is not None and _is_filled(value))


def _is_tested(items: ir.Name) -> bool:
    """Whether its statement is the first under `if items:`."""
    statement = items.module.statement(items)
    guard, name = statement.parent, items.name
    tests = (name, f"len({name})", f"len({name}) > 0")
    return isinstance(guard, ir.If) and guard.then[0] is statement and text_of(guard.test) in tests


def _only_value(name: ir.Name) -> ir.Expr | None:
    """What an earlier statement assigns to a variable that is otherwise only read."""
    scope = scope_of(name)
    function = scope[0].parent
    if isinstance(function, ir.Function):
        if any(each.name == name.name for each in function.parameters):
            return None
        scope = scope if name.name in function.local_names else name.module.body
    first, *others = mentions(scope, name.name)
    statement = first.parent
    if not isinstance(statement, ir.Assign) or statement.targets != (first,):
        return None
    if block_of(statement) != scope and set(following(statement)).isdisjoint(
        outward(name.module.statement(name))
    ):
        return None
    reading = (isinstance(each.parent, ir.Call | ir.Clause | ir.For | ir.If) for each in others)
    counters = (getattr(each.parent, "target", None) is each for each in others)
    is_later = name in others and name.module.statement(name) is not statement
    return statement.value if is_later and all(reading) and not any(counters) else None
