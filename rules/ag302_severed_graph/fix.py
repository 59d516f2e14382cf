"""Keep the graph where there is one plain way to. An op without a gradient gets words."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward
from autolint.autograd.graph import Cut, leaves_behind
from autolint.fixes.edits.detaching import always_tensor
from autolint.fixes.edits.expressions import (
    IMPOSSIBLE,
    add_argument,
    append,
    arguments,
    keyword,
    method_call,
    operand,
    replace,
    scope_of,
    text_of,
    unwrap,
)
from autolint.fixes.edits.reaching import mentions, seen_from
from autolint.fixes.edits.stacking import stacked
from autolint.fixes.edits.statements import (
    following,
    is_docstring,
    move_out,
    remove,
    remove_decorator,
    start_of,
    without_grad,
)
from autolint.fixes.edits.torch_twins import always_tensors, in_torch
from autolint.fixes.patched_run import Candidate, Change, PatchedRun, Postcondition
from autolint.fixes.regressions import fed_names
from autolint.interpreter.context import Activation
from autolint.interpreter.values.base import Unknown
from autolint.models.conventions import is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets
from autolint.syntax.walk import walk

_COPYING = ("tensor", "Tensor", "FloatTensor", "as_tensor", "Variable")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    if not report.evidence:
        return
    cut, backward = report.fact(Cut), report.fact(Backward)
    if _call_may_be_wrong(cut, run):
        return
    patches, aims = _remove_patches(cut, run), [_reaches(cut, backward)]
    for title, changes in _mends(cut, run, ran=not backward.rootless, patched=bool(patches)):
        if changes:
            yield Candidate(title, "unsafe", [*changes, *patches], aims=aims)
    for site in cut.site.stack() if cut.how == "no_grad" else ():
        if site.activation.caller and (changes := _undecorated(site.activation.function, run)):
            aims = [*aims, _only_for(site.activation)]
            title = "drop the `no_grad` decorator"
            yield Candidate(title, "unsafe", [*changes, *patches], aims=aims)
            break


def _call_may_be_wrong(cut: Cut, run: PatchedRun) -> bool:
    """A function that stops the gradient of one of its arguments takes that for a target.

    Its caller may have swapped the arguments.
    """
    if cut.how not in ("detach", "data", "no_grad"):
        return False
    behind = set(leaves_behind(cut.source))
    for call in list(cut.site.stack())[1:]:
        given = [
            read
            for each in (arguments(call.node) if isinstance(call.node, ir.Call) else ())
            for read in [r for r in run.reads_of(each) if r.site.clock <= cut.site.clock][-1:]
            if read.tensors or type(read.value) is Unknown
        ]
        is_given = any(cut.source in read.graphs for read in given)
        if len(given) > 1:
            # Swapped, only the argument that is cut off leads to these leaves.
            carriers = [read for read in given if behind <= set(leaves_behind(*read.graphs))]
            return is_given or len(carriers) == 1
        if not is_given:
            break
    return False


def _reaches(cut: Cut, backward: Backward) -> Postcondition:
    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        place = before.path(backward.site)
        backwards = [
            each for each in after.trace.events(Backward) if after.path(each.site) == place
        ]
        behind = {before.leaf_names.get(leaf) for leaf in leaves_behind(cut.source)}
        return not behind.isdisjoint(fed_names(after, backwards))

    return postcondition


def _mends(
    cut: Cut, run: PatchedRun, *, ran: bool, patched: bool
) -> Iterator[tuple[str, list[Change]]]:
    node = cut.site.node
    name = getattr(getattr(node, "function", None), "name", "")
    if cut.how == "no_grad":
        yield "compute this outside `no_grad`", _out_of_no_grad(cut)
        yield "switch gradients off for that function only", _scoped_switch(cut, run)
    elif isinstance(node, ir.Attribute) and node.name == "data":
        yield "drop `.data`", _unwrapped(node, node.owner)
    elif not isinstance(node, ir.Call):
        return
    elif cut.how == "autograd.grad":
        if not keyword(node, "create_graph") and len(node.args) <= 3:
            yield "pass `create_graph=True`", add_argument(node, "create_graph=True")
    elif method := method_call(node, "detach"):
        if not node.args:
            yield "drop `.detach()`", _unwrapped(node, method.owner)
    elif method := method_call(node, "state_dict"):
        yield "use the parameters themselves", _named_parameters(node, method)
    elif method := method_call(node, "item"):
        yield "keep the tensor for the loss", _keep_tensor(node, method.owner)
    elif len(node.args) != 1:
        return
    elif name in _COPYING and always_tensors(run, node.args[0]):
        yield "join them with `torch.stack`", stacked(node, ran=ran, patched=patched)
    elif name in _COPYING and always_tensor(run, node.args[0]):
        if not keyword(node, "dtype"):
            yield f"use {quoted(node.args[0])} itself", unwrap(node, node.args[0])
    elif name == "float" and always_tensor(run, node.args[0]):
        yield "keep the tensor for the loss", _keep_tensor(node, node.args[0])
    else:
        yield "use torch's own function", in_torch(node, run)


def _unwrapped(cut: ir.Expr, tensor: ir.Expr) -> list[Change]:
    """Of `x = x.detach()`, nothing is left."""
    statement = cut.parent
    if isinstance(statement, ir.Assign) and isinstance(tensor, ir.Name):
        if [text_of(each) for each in statement.targets] == [tensor.name]:
            return remove([statement])
    return unwrap(cut, tensor)


def _keep_tensor(number: ir.Call, tensor: ir.Expr) -> list[Change]:
    """Where the number is named, whatever else uses that name still gets a number."""
    statement = number.module.statement(number)
    changes = unwrap(number, tensor)
    if not isinstance(statement, ir.Assign) or statement.value is not number:
        return changes
    target = statement.targets[0]
    if len(statement.targets) > 1 or not isinstance(target, ir.Name):
        return IMPOSSIBLE
    if text_of(tensor) == target.name:
        changes = remove([statement])
    for use in mentions(scope_of(statement), target.name):
        if start_of(use) >= number.module.offsets(statement)[1]:
            user = use.parent
            if isinstance(user, ir.Assign | ir.Augment) and use is not user.value:
                return IMPOSSIBLE
            if not isinstance(user, ir.Binary | ir.Unary | ir.Augment | ir.Return):
                changes += append(use, ".item()")
    return changes


def _out_of_no_grad(cut: Cut) -> list[Change]:
    """Only the tail of a block can leave it without a change of order."""
    for site in cut.site.stack():
        statement = site.statement
        block = statement.parent
        if isinstance(block, ir.With) and text_of(block.manager).endswith("no_grad()"):
            plain = all(isinstance(each, ir.Assign | ir.Return) for each in block.body)
            return move_out(block, statement) if plain else IMPOSSIBLE
    return IMPOSSIBLE


def _undecorated(function: ir.Function | None, run: PatchedRun) -> list[Change]:
    """For a function that only computes a result, and whose every call has been executed."""
    if function is None or is_forward(function) or function.name == "__call__":
        return []
    found = [each for each in function.decorators if text_of(each).endswith("no_grad()")]
    if not found or not all(map(_only_computes, function.body)):
        return []
    uses = (each for each in walk(run.code) if isinstance(each, ir.Name | ir.Attribute))
    calls = [(each.parent, each) for each in uses if each.name == function.name]
    if all(isinstance(c, ir.Call) and c.function is use and run.reads_of(c) for c, use in calls):
        return remove_decorator(found[0])
    return []


def _only_computes(statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.Assign):
        return all(isinstance(each, ir.Name) for each in flat_targets(statement.targets))
    return isinstance(statement, ir.Return) or is_docstring(statement)


def _only_for(run: Activation) -> Postcondition:
    """No other call of the function gets a graph: the decorator may be there for that one."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        own = run.caller and before.path(run.caller)
        return not any(
            read.graphs and after.path(read.site) != own
            for read in after.reads
            if isinstance(read.site.node, ir.Call) and run.function
            if getattr(read.site.node.function, "name", "") == run.function.name
        )

    return postcondition


def _named_parameters(call: ir.Call, method: ir.Attribute) -> list[Change]:
    """Only where it is gone through by name, so that nothing misses the buffers."""
    user = call.parent
    uses: list[ir.Node] = [call]
    if isinstance(user, ir.Assign):
        target = user.targets[0]
        if len(user.targets) > 1 or not isinstance(target, ir.Name):
            return IMPOSSIBLE
        uses = [each for each in mentions(scope_of(call), target.name) if each is not target]
    for use in uses:
        items = use.parent
        loop = (items.parent or use).parent if items else None
        if getattr(items, "name", "") != "items" or isinstance(loop, ir.Call):
            return IMPOSSIBLE
    if call.args or call.keywords:
        return IMPOSSIBLE
    return replace(call, f"dict({operand(method.owner)}.named_parameters())")


def _scoped_switch(cut: Cut, run: PatchedRun) -> list[Change]:
    """A function that has returned has left `set_grad_enabled(False)` in force."""
    switches = [
        read.site
        for read in run.reads
        if read.site.clock < cut.site.clock and isinstance(read.site.node, ir.Call)
        if getattr(read.site.node.function, "name", "") == "set_grad_enabled"
    ]
    if not switches or seen_from(switches[-1].activation, cut.site):
        return IMPOSSIBLE
    statement, function = switches[-1].statement, switches[-1].activation.function
    if function is None or statement not in function.body or not isinstance(statement, ir.Evaluate):
        return IMPOSSIBLE
    rest = following(statement)
    if not rest or not text_of(statement).endswith("(False)"):
        return IMPOSSIBLE
    if any(isinstance(each, ir.Yield) for each in walk(rest)):
        return IMPOSSIBLE
    return [*remove([statement]), *without_grad(rest)]


def _remove_patches(cut: Cut, run: PatchedRun) -> list[Change]:
    """`loss.requires_grad = True` only hid the cut, and raises on a loss that has a graph."""
    statements: dict[ir.Stmt, None] = {}
    for read in run.reads:
        if any(each.site.node is cut.site.node for each in getattr(read.value, "cuts", ())):
            node, statement = read.site.node, read.site.statement
            patches = (f"{text_of(node)}.requires_grad = True", f"{text_of(node)}.requires_grad_()")
            if text_of(statement) in patches and getattr(read.value, "scalar", False):
                statements[statement] = None
    return [change for each in statements for change in remove([each])]
