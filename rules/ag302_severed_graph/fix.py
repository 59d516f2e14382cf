"""Keep the graph where there is one plain way to. An op without a gradient gets words."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import Cut, Tensor, leaves_behind
from autolint.fixes.edits.torch_twins import in_torch
from autolint.fixes.patched_run import Candidate, Candidates, Edits, PatchedRun, Postcondition
from autolint.fixes.regressions import fed_leaves
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import (
    IMPOSSIBLE,
    Change,
    arguments,
    end_of,
    for_each,
    method_call,
    spelling,
    start_of,
    text_of,
)
from autolint.fixes.text.imports import imported
from autolint.fixes.watching import Packed, Read
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.objects import Instance
from autolint.models.tensor.values import cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, function_around, identifier
from autolint.syntax.walk import children

from .fix_grad_mode import only_for_this_call, switched_on

_COPYING = ("tensor", "Tensor", "FloatTensor", "as_tensor", "new_tensor", "Variable")
_REDUCING = ("mean", "sum", "max", "min", "std", "var")
_PATCHES = (".requires_grad = True", ".requires_grad_()", ".requires_grad_(True)")
_REPARAMETERISED = (
    "Normal MultivariateNormal LogNormal Laplace Beta Gamma Dirichlet Uniform".split()
)


def propose(report: Report, run: PatchedRun) -> Candidates:
    if not report.facts(Cut) or _call_may_be_wrong(cut := report.fact(Cut), run):
        return
    backward, patches = report.fact(Backward), _patches(cut, run)
    aims, edits = [_reaches(cut, backward)], _undone(cut, backward, bool(patches), run)
    if cut.how in ("no_grad", "inference_mode"):
        aims, edits = [*aims, only_for_this_call(cut.site)], switched_on(cut.site, run)
    for title, changes in edits:
        yield Candidate(title, changes and [*changes, *stmt.remove(patches)], aims=aims)


def _call_may_be_wrong(cut: Cut, run: PatchedRun) -> bool:
    """A function that stops the gradient of one of its arguments takes that for a target.

    Its caller may have swapped the arguments.
    """
    behind = set(leaves_behind(cut.source))
    for call in list(cut.site.stack())[1:] if cut.how in ("detach", "data", "no_grad") else ():
        reads = (read for each in arguments(call.node) for read in run.reads_of(each))
        latest = {each.site.node: each for each in reads if each.site.clock <= cut.site.clock}
        given = [each for each in latest.values() if each.tensors or type(each.value) is Unknown]
        is_given = any(cut.source in read.graphs for read in given)
        if len(given) > 1:
            # Swapped, only the argument that is cut off leads to these leaves.
            return is_given or sum(behind <= set(leaves_behind(*e.graphs)) for e in given) == 1
        if not is_given:
            break
    return False


def _reaches(cut: Cut, backward: Backward) -> Postcondition:
    """The loss feeds something behind the cut, and those gradients are not just cleared."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        behind = {before.leaf_names.get(leaf) for leaf in leaves_behind(cut.source)}
        own = [
            e
            for e in after.trace.events(Backward)
            if after.path(e.site) == before.path(backward.site)
        ]
        wasted = {it.leaf for e in own for it in e.contributions if it.erased_by and not it.used}
        return any(behind & set(map(after.leaf_names.get, fed_leaves(e) - wasted)) for e in own)

    return postcondition


def _patches(cut: Cut, run: PatchedRun) -> list[ir.Stmt]:
    """`loss.requires_grad = True` only hid the cut, and raises on a loss that has a graph."""
    found: dict[ir.Stmt, None] = {}
    for read in (
        each for each in run.reads if isinstance(each.value, Tensor) and each.value.scalar
    ):
        if any(each.site.node is cut.site.node for each in cuts_of([read.value])):
            if text_of(read.site.statement).removeprefix(spelling(read.site.node)) in _PATCHES:
                found[read.site.statement] = None
    return [*found]


def _undone(cut: Cut, backward: Backward, patched: bool, run: PatchedRun) -> Edits:
    node, name = cut.site.node, called_name(cut.site.node)
    if isinstance(node, ir.Attribute) and node.name == "data":
        yield "drop `.data`", stmt.without(node, node.owner)
    if not isinstance(node, ir.Call):
        return
    method, tensor = method_call(node), next(filter(run.is_tensor, expr.operands(node)), None)
    if cut.how == "autograd.grad" and len(node.args) <= 3:
        yield "pass `create_graph=True`", expr.set_keyword(node, "create_graph", "True")
    elif name == "checkpoint":
        yield "pass `use_reentrant=False`", expr.set_keyword(node, "use_reentrant", "False")
    elif method and name == "sample" and all(map(_has_rsample, run.reads_of(method.owner))):
        yield "draw with `rsample()`", expr.rename(method, "rsample")
    elif method and name in ("detach", "detach_"):
        yield f"drop `.{name}()`", stmt.without(node, tensor or method.owner)
    elif method and name == "state_dict" and not arguments(node) and _is_read_by_items(node):
        named = f"dict({expr.operand(method.owner)}.named_parameters())"
        yield "use the parameters themselves", expr.replace(node, named)
    elif (method and name == "item") or (tensor and name == "float"):
        yield "keep the tensor for the loss", _kept(node, method.owner if method else node.args[0])
    elif name in _COPYING and len(node.args) == 1 and not expr.keyword(node, "dtype"):
        if run.is_tensor(node.args[0]):
            yield f"use {quoted(node.args[0])} itself", stmt.without(node, node.args[0])
        else:
            yield (
                "join them with `torch.stack`",
                _stacked(node, not backward.rootless, patched, run),
            )
    else:
        yield "use torch's own function", in_torch(node, run)


def _has_rsample(distribution: Read) -> bool:
    return isinstance(it := distribution.value, Instance) and it.cls.name in _REPARAMETERISED


def _kept(number: ir.Call, tensor: ir.Expr) -> list[Change]:
    """Where the number is named, whatever else uses that name still gets a number."""
    store, changes = number.parent, stmt.without(number, tensor)
    if not isinstance(store, ir.Assign):
        return changes
    uses = [
        e for e in scope.uses_of(spelling(store.targets[0]), store) if start_of(e) >= end_of(store)
    ]
    if [*map(type, store.targets)] != [ir.Name] or set(uses) & set(
        scope.targets_in(scope.scope_of(store))
    ):
        return IMPOSSIBLE
    shown = (
        e for e in uses if not isinstance(e.parent, ir.Binary | ir.Unary | ir.Augment | ir.Return)
    )
    return changes + for_each(lambda each: expr.append(each, ".item()"), shown)


def _is_read_by_items(call: ir.Call) -> bool:
    """Only where it is gone through by name does nothing miss the buffers."""
    user = call.parent
    uses = (
        scope.uses_of(scope.assigned_in(user)[0], user)[1:]
        if isinstance(user, ir.Assign)
        else [call]
    )
    users = (list(enclosing(each))[1:4] for each in uses)
    return all(identifier(each[0]) == "items" and not called_name(each[-1]) for each in users)


def _stacked(call: ir.Call, ran: bool, patched: bool, run: PatchedRun) -> list[Change]:
    """`stack` keeps the axis that an item may have, and refuses an empty list.

    So if the program `ran`, an empty list gets a stand-in that gives the same empty tensor. If
    the loss was `patched` to require grad, so does that stand-in.
    """
    items, (torch, imports) = call.args[0], imported("torch", call)
    rows = (
        children(items)
        if isinstance(items, ir.Display) and ir.Display in map(type, items.items)
        else []
    )
    appends = scope.mentions(scope.scope_of(items), f"{spelling(items)}.append")
    has_numbers = any(isinstance(it, ir.Const) for each in appends for it in arguments(each.parent))
    if has_numbers or not all(map(run.is_list_of_tensors, rows or [items])):
        return IMPOSSIBLE
    changes = [*imports, *expr.replace(call.function, f"{torch}.stack")]
    changes += for_each(lambda each: expr.surround(each, f"{torch}.stack(", ")"), rows)
    reducer = call.parent.parent if isinstance(call.parent, ir.Attribute) else call.parent
    is_reduced = called_name(reducer) in _REDUCING and arguments(reducer) in ([], [call])
    ending = ")" if is_reduced else f").view({len(rows)}, -1)" if rows else ").flatten()"
    if ran and not _is_filled(items, run):
        flags = ["requires_grad=True"] * (patched and not expr.keyword(call, "requires_grad"))
        options = ", ".join(["0", *map(text_of, call.keywords), *flags])
        changes += expr.surround(items, "(", ")") if isinstance(items, ir.Conditional) else []
        ending = f" or [{torch}.zeros({options})]{ending}"
    return [*changes, Change(call, expr.extent(items)[1], end_of(call), ending)]


def _is_filled(items: ir.Expr, run: PatchedRun) -> bool:
    """Whether it has an item, whatever the data and the settings."""
    around = scope.outward(items)
    if any(
        isinstance(each, ir.If) and scope.mentions(each.test, spelling(items)) for each in around
    ):
        return True
    deciding = {function_around(e) for e in run.trace.path_condition.guards if e not in around}
    is_fixed = isinstance(items, ir.Display) or function_around(items) not in deciding
    held = (read.held for read in run.reads_of(items))
    return is_fixed and all(isinstance(each, Packed) and each.exact and each.items for each in held)
