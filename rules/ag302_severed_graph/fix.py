"""Keep the graph where there is one plain way to. An op without a gradient gets words."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import Cut, Tensor, leaves_behind
from autolint.fixes.edits.naming import seen_from
from autolint.fixes.edits.torch_twins import in_torch
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun, Postcondition
from autolint.fixes.regressions import fed_leaves
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import (
    IMPOSSIBLE,
    Change,
    end_of,
    method_call,
    spelling,
    start_of,
    text_of,
)
from autolint.fixes.text.imports import imported, without_grad
from autolint.fixes.watching import Packed, Read
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_forward
from autolint.models.tensor.values import cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, function_around, identifier
from autolint.syntax.walk import walk

_COPYING = ("tensor", "Tensor", "FloatTensor", "as_tensor", "new_tensor", "Variable")
_REDUCING = ("mean", "sum", "max", "min", "std", "var")

_REPARAMETERISED = frozenset(
    "Normal MultivariateNormal LogNormal Laplace Beta Gamma Dirichlet Exponential Uniform".split()
)

_Edits = Iterator[tuple[str, list[Change]]]


def propose(report: Report, run: PatchedRun) -> Candidates:
    if not report.facts(Cut) or _call_may_be_wrong(cut := report.fact(Cut), run):
        return
    backward, patches = report.fact(Backward), _patches(cut, run)
    is_mode = cut.how in ("no_grad", "inference_mode")
    edits = (
        _switch_on(cut, run) if is_mode else _undo(cut, not backward.rootless, bool(patches), run)
    )
    aims = [_reaches(cut, backward), *([_only_for_this_call(cut)] if is_mode else [])]
    for title, changes in edits:
        yield Candidate(title, changes and [*changes, *stmt.remove(patches)], aims=aims)


def _call_may_be_wrong(cut: Cut, run: PatchedRun) -> bool:
    """A function that stops the gradient of one of its arguments takes that for a target.

    Its caller may have swapped the arguments.
    """
    behind = set(leaves_behind(cut.source))
    for call in list(cut.site.stack())[1:] if cut.how in ("detach", "data", "no_grad") else ():
        reads = (
            [it for it in run.reads_of(each) if it.site.clock <= cut.site.clock]
            for each in expr.arguments(call.node)
        )
        given = [
            each[-1]
            for each in reads
            if each and (each[-1].tensors or type(each[-1].value) is Unknown)
        ]
        is_given = any(cut.source in read.graphs for read in given)
        if len(given) > 1:
            # Swapped, only the argument that is cut off leads to these leaves.
            return is_given or sum(behind <= set(leaves_behind(*e.graphs)) for e in given) == 1
        if not is_given:
            break
    return False


def _reaches(cut: Cut, backward: Backward) -> Postcondition:
    """In every iteration, the loss feeds something behind the cut that the next step applies."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        behind = {before.leaf_names.get(leaf) for leaf in leaves_behind(cut.source)}
        backwards = [
            e
            for e in after.trace.events(Backward)
            if after.path(e.site) == before.path(backward.site)
        ]
        wasted = {
            it.leaf
            for each in backwards
            for it in each.contributions
            if it.erased_by and not it.used
        }
        fed = (fed_leaves(each) - wasted for each in backwards)
        return any(not behind.isdisjoint(map(after.leaf_names.get, each)) for each in fed)

    return postcondition


def _undo(cut: Cut, ran: bool, patched: bool, run: PatchedRun) -> _Edits:
    node = cut.site.node
    if isinstance(node, ir.Attribute) and node.name == "data":
        yield "drop `.data`", stmt.without(node, node.owner)
    if not isinstance(node, ir.Call):
        return
    name, method, first = called_name(node), method_call(node), next(iter(node.args), None)
    if cut.how == "autograd.grad" and len(node.args) <= 3:
        yield "pass `create_graph=True`", expr.set_keyword(node, "create_graph", "True")
    elif name == "checkpoint":
        yield "pass `use_reentrant=False`", expr.set_keyword(node, "use_reentrant", "False")
    elif method and name == "sample" and all(map(_has_rsample, run.reads_of(method.owner))):
        yield "draw with `rsample()`", expr.rename(method, "rsample")
    elif method and name in ("detach", "detach_") and not first:
        yield f"drop `.{name}()`", stmt.without(node, method.owner)
    elif method and name == "state_dict" and not expr.arguments(node) and _is_read_by_items(node):
        yield (
            "use the parameters themselves",
            expr.replace(node, f"dict({expr.operand(method.owner)}.named_parameters())"),
        )
    elif method and name == "item":
        yield "keep the tensor for the loss", _keep_tensor(node, method.owner)
    elif first and name == "float" and run.is_tensor(first):
        yield "keep the tensor for the loss", _keep_tensor(node, first)
    elif first and name in _COPYING and run.is_tensor(first):
        yield (
            f"use {quoted(first)} itself",
            [] if expr.keyword(node, "dtype") else stmt.without(node, first),
        )
    elif name in _COPYING and len(node.args) == 1:
        yield "join them with `torch.stack`", _stacked(node, ran, patched, run)
    else:
        yield "use torch's own function", in_torch(node, run)


def _has_rsample(distribution: Read) -> bool:
    return isinstance(it := distribution.value, Instance) and it.cls.name in _REPARAMETERISED


def _keep_tensor(number: ir.Call, tensor: ir.Expr) -> list[Change]:
    """Where the number is named, whatever else uses that name still gets a number."""
    statement, changes = number.parent, stmt.without(number, tensor)
    if not isinstance(statement, ir.Assign):
        return changes
    if [*map(type, statement.targets)] != [ir.Name]:
        return IMPOSSIBLE
    for use in scope.uses_of(spelling(statement.targets[0]), statement):
        if start_of(use) >= end_of(statement):
            if use in scope.targets_in(scope.outward(use)[0]):
                return IMPOSSIBLE
            if not isinstance(use.parent, ir.Binary | ir.Unary | ir.Augment | ir.Return):
                changes += expr.append(use, ".item()")
    return changes


def _is_read_by_items(call: ir.Call) -> bool:
    """Only where it is gone through by name does nothing miss the buffers."""
    user = call.parent
    uses = (
        scope.uses_of(spelling(user.targets[0]), user)[1:]
        if isinstance(user, ir.Assign)
        else [call]
    )
    users = (list(enclosing(each))[1:4] for each in uses)
    return all(
        identifier(each[0]) == "items" and not isinstance(each[-1], ir.Call) for each in users
    )


def _stacked(call: ir.Call, ran: bool, patched: bool, run: PatchedRun) -> list[Change]:
    """`stack` keeps the axis that an item may have, and refuses an empty list.

    So if the program `ran`, an empty list gets a stand-in that gives the same empty tensor. If
    the loss was `patched` to require grad, so does that stand-in.
    """
    items, (torch, imports) = call.args[0], imported("torch", call)
    rows: list[ir.Expr] = (
        [*items.items]
        if isinstance(items, ir.Display) and ir.Display in map(type, items.items)
        else []
    )
    appended = (
        it
        for each in scope.mentions(scope.scope_of(items), spelling(items))
        for it in expr.arguments(each.parent and each.parent.parent)
    )
    if not all(map(run.is_list_of_tensors, rows or [items])) or (
        spelling(items) and ir.Const in map(type, appended)
    ):
        return IMPOSSIBLE
    if any(each.name not in ("device", "requires_grad") for each in call.keywords):
        return IMPOSSIBLE
    changes = [*imports, *expr.replace(call.function, f"{torch}.stack")]
    changes += [change for each in rows for change in expr.surround(each, f"{torch}.stack(", ")")]
    reducer = call.parent.parent if isinstance(call.parent, ir.Attribute) else call.parent
    is_reduced = called_name(reducer) in _REDUCING and expr.arguments(reducer) in ([], [call])
    ending = ")" if is_reduced else f").view({len(rows)}, -1)" if rows else ").flatten()"
    if ran and not _is_filled(items, run):
        options = ["0", *map(text_of, call.keywords)]
        options += (
            ["requires_grad=True"] if patched and not expr.keyword(call, "requires_grad") else []
        )
        changes += expr.surround(items, "(", ")") if isinstance(items, ir.Conditional) else []
        ending = f" or [{torch}.zeros({', '.join(options)})]{ending}"
    return [*changes, Change(call, expr.extent(items)[1], end_of(call), ending)]


def _is_filled(items: ir.Expr, run: PatchedRun) -> bool:
    """Whether it has an item, whatever the data and the settings."""
    around = scope.outward(items)
    if any(
        isinstance(each, ir.If) and scope.mentions(each.test, spelling(items)) for each in around
    ):
        return bool(spelling(items))
    decided = (e for e in run.trace.path_condition.guards if e not in around)
    is_fixed = isinstance(items, ir.Display) or function_around(items) not in map(
        function_around, decided
    )
    held = (read.held for read in run.reads_of(items))
    return is_fixed and all(isinstance(each, Packed) and each.exact and each.items for each in held)


def _switch_on(cut: Cut, run: PatchedRun) -> _Edits:
    """Find what turned grad mode off, from the inside out."""
    for site in cut.site.stack():
        function = site.activation.function
        for inner, block in zip(
            scope.outward(site.node), scope.outward(site.node)[1:], strict=False
        ):
            if isinstance(block, ir.With) and called_name(block.manager) in (
                "no_grad",
                "inference_mode",
            ):
                if isinstance(block.manager, ir.Call) and "enable_grad" in run.words(block):
                    yield (
                        "use `no_grad`, which `enable_grad` can undo",
                        expr.rename(block.manager.function, "no_grad"),
                    )
                # Only the tail of a block can leave it without a change of order.
                elif all(map(_only_computes, (inner, *scope.following(inner)))):
                    yield "compute this outside `no_grad`", stmt.move_out(inner)
                return
        for each in function.decorators if function and not is_forward(function) else ():
            if called_name(each) == "no_grad" and function and _may_go(function, run):
                yield "drop the `no_grad` decorator", stmt.remove_decorator(each)
    switches = (
        read.site for read in run.reads if called_name(read.site.node) == "set_grad_enabled"
    )
    last = max(
        (each for each in switches if each.clock < cut.site.clock),
        key=lambda each: each.clock,
        default=None,
    )
    if last and (owner := last.activation.function) and not seen_from(last.activation, cut.site):
        rest, is_off = scope.following(last.statement), text_of(last.statement).endswith("(False)")
        if is_off and rest and last.statement in owner.body and not owner.is_generator:
            yield (
                "switch gradients off for that function only",
                [*stmt.remove([last.statement]), *without_grad(rest)],
            )


def _only_computes(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign | ir.Return) or scope.is_docstring(statement)


def _may_go(function: ir.Function, run: PatchedRun) -> bool:
    """For a function that only computes a result, and whose every call has been executed."""
    uses = (
        e
        for e in walk(run.code)
        if isinstance(e, ir.Name | ir.Attribute) and e.name == function.name
    )
    is_pure = all(map(_only_computes, function.body)) and all(
        isinstance(e, ir.Name) for e in scope.targets_in(function)
    )
    return is_pure and all(
        called_name(each.parent) == function.name and run.reads_of(each.parent) for each in uses
    )


def _only_for_this_call(cut: Cut) -> Postcondition:
    """No other call of an undecorated function gets a graph: it may have been there for that."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        runs = [
            e.activation
            for e in cut.site.stack()
            if e.activation.function and e.activation.function.decorators
        ]
        return not any(
            read.graphs and each.caller and after.path(read.site) != before.path(each.caller)
            for each in runs
            for read in after.reads
            if called_name(read.site.node) == identifier(each.function)
        )

    return postcondition


def _patches(cut: Cut, run: PatchedRun) -> list[ir.Stmt]:
    """`loss.requires_grad = True` only hid the cut, and raises on a loss that has a graph."""
    losses = (read for read in run.reads if isinstance(read.value, Tensor) and read.value.scalar)
    sites = [
        read.site
        for read in losses
        if any(it.site.node is cut.site.node for it in cuts_of([read.value]))
    ]
    forms = (".requires_grad = True", ".requires_grad_()", ".requires_grad_(True)")
    found = (
        e.statement for e in sites if text_of(e.statement).removeprefix(spelling(e.node)) in forms
    )
    return list(dict.fromkeys(found))
