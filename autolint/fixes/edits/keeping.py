"""Keeps the graph of values that are turned into numbers or arrays on their way to a loss."""

from __future__ import annotations

from autolint.autograd.graph import Tensor
from autolint.autograd.op_names import canonical
from autolint.fixes.patched_run import PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, arguments, method_call, spelling, text_of
from autolint.fixes.text.imports import imported
from autolint.fixes.watching import Packed
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, function_around, identifier
from autolint.syntax.walk import children

COPYING = ("tensor", "Tensor", "FloatTensor", "as_tensor", "new_tensor", "Variable")
_REDUCING = ("mean", "sum", "max", "min", "std", "var")


def as_a_tensor(number: ir.Call, tensor: ir.Expr, run: PatchedRun) -> list[Change]:
    """Where the number is named, whatever else uses that name still gets a number."""
    store, changes = number.parent, stmt.without(number, tensor)
    # Its one element may stand under axes, which a sum in place would not take.
    if any(it.scalar is False for each in run.reads_of(tensor) for it in each.tensors):
        changes = expr.replace(number, f"{expr.operand(tensor)}.squeeze()")
    if not isinstance(store, ir.Assign):
        return changes
    name, targets = spelling(store.targets[0]), scope.targets_in(scope.scope_of(store))
    uses = [each for each in scope.uses_of(name, store) if scope.is_after(each, store)]
    if [*map(type, store.targets)] != [ir.Name] or not set(uses).isdisjoint(targets):
        return IMPOSSIBLE
    for each in uses:
        if isinstance(each.parent, ir.Binary | ir.Unary | ir.Augment | ir.Return):
            continue
        if not store.parent or store.parent in enclosing(each):
            changes += expr.append(each, ".item()")
        else:  # On another path the name holds something else, such as 0.
            torch, imports = imported("torch", each)
            text = f"{name}.item() if {torch}.is_tensor({name}) else {name}"
            is_alone = each in arguments(each.parent) or type(each.parent) is ir.Assign
            changes += imports + expr.replace(each, text if is_alone else f"({text})")
    return changes


def parameters_for(state_dict: ir.Node) -> list[Change]:
    """Only where it is gone through does nothing miss the buffers."""
    user, method = state_dict.parent, method_call(state_dict, "state_dict")
    if not (user and method) or arguments(state_dict):
        return []
    module = expr.operand(method.owner)
    if name := {"values": "parameters", "items": "named_parameters"}.get(identifier(user)):
        is_looped = user.parent and isinstance(user.parent.parent, ir.For | ir.Clause)
        return expr.replace(user, f"{module}.{name}") if is_looped else []
    uses = scope.uses_of(spelling(user.targets[0]), user)[1:] if type(user) is ir.Assign else []
    users = [list(enclosing(each))[1:4] for each in uses]
    fits = users and all(identifier(e[0]) == "items" and not called_name(e[-1]) for e in users)
    return expr.replace(state_dict, f"dict({module}.named_parameters())") if fits else []


def without_numpy(cut: ir.Call, tensor: ir.Expr) -> list[Change]:
    """For tensors that become arrays only to be joined into one tensor again."""
    top: ir.Node = cut
    changes = expr.cut_short(cut, tensor)
    while method := method_call(top.parent and top.parent.parent, "cpu", "numpy"):
        top = method.parent or top
        if method.name == "numpy":
            changes += expr.cut_short(top, method.owner)
    items, join = top.parent, top.parent and top.parent.parent
    is_list = isinstance(items, ir.Comprehension) and items.kind == "list"
    if not (is_list and called_name(top) == "numpy" and isinstance(join, ir.Call)):
        return []
    torch, imports = imported("torch", cut)
    is_plain = called_name(join) in COPYING and arguments(join) == [items]
    return [*imports, *expr.replace(join.function, f"{torch}.stack"), *changes] if is_plain else []


def stacked(call: ir.Call, ran: bool, patched: bool, run: PatchedRun) -> list[Change]:
    """`stack` keeps the axis that an item may have, and refuses an empty list.

    So if the program `ran`, an empty list gets a stand-in that gives the same empty tensor. If
    the loss was `patched` to require grad, so does that stand-in.
    """
    items, (torch, imports) = call.args[0], imported("torch", call)
    is_nested = isinstance(items, ir.Display) and ir.Display in map(type, items.items)
    rows = children(items) if is_nested else []
    appends = scope.mentions(scope.scope_of(items), f"{spelling(items)}.append")
    has_numbers = any(isinstance(it, ir.Const) for each in appends for it in arguments(each.parent))
    if has_numbers or not all(map(run.is_list_of_tensors, rows or [items])):
        return IMPOSSIBLE
    tensors = [each for read in run.reads_of(items) for each in read.tensors]
    # One item may have an axis that another lacks, which only `hstack` takes.
    is_even = rows or len({e.site.node for e in tensors}) < 2 or all(map(_is_reduced, tensors))
    changes = imports + expr.replace(call.function, torch + (".stack" if is_even else ".hstack"))
    changes += expr.for_each(lambda each: expr.surround(each, f"{torch}.stack(", ")"), rows)
    reducer = call.parent.parent if isinstance(call.parent, ir.Attribute) else call.parent
    is_reduced = called_name(reducer) in _REDUCING and arguments(reducer) in ([], [call])
    shaping = f".view({len(rows)}, -1)" if rows else ".flatten()" * bool(is_even)
    casts = (f".to({text_of(each.value)})" for each in call.keywords if each.name == "dtype")
    ending = "".join([")", "" if is_reduced else shaping, *casts])
    if ran and not _is_filled(items, run):
        flags = ["requires_grad=True"] * (patched and not expr.keyword(call, "requires_grad"))
        options = ", ".join(["0", *map(text_of, call.keywords), *flags])
        changes += expr.surround(items, "(", ")") if isinstance(items, ir.Conditional) else []
        ending = f" or [{torch}.zeros({options})]{ending}"
    return [*changes, *expr.cut_short(call, items, ending)]


def _is_reduced(tensor: Tensor) -> bool:
    op = canonical(tensor.op)
    return op in _REDUCING or op.endswith(("loss", "entropy", "norm"))


def _is_filled(items: ir.Expr, run: PatchedRun) -> bool:
    """Whether it has an item, whatever the data and the settings."""
    around = scope.outward(items)
    if any(isinstance(e, ir.If) and scope.mentions(e.test, spelling(items)) for e in around):
        return True
    deciding = {function_around(e) for e in run.trace.path_condition.guards if e not in around}
    is_fixed = isinstance(items, ir.Display) or function_around(items) not in deciding
    held = (read.held for read in run.reads_of(items))
    return is_fixed and all(isinstance(each, Packed) and each.exact and each.items for each in held)
