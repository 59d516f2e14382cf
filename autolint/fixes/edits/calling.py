"""Repairs a cut at the call that brought it about: by the order, an option, or the argument."""

from __future__ import annotations

from itertools import pairwise

from autolint.analysis.wording import quoted
from autolint.autograd.events import Applied
from autolint.autograd.graph import LIKELY, Cut, Tensor, leaves_behind
from autolint.autograd.op_names import canonical
from autolint.fixes.edits import cutting, naming
from autolint.fixes.patched_run import Edits, PatchedRun
from autolint.fixes.text import expr
from autolint.fixes.text.expr import arguments, method_call, text_of, words_of
from autolint.fixes.watching import Read, ingredients
from autolint.interpreter.context import Activation, Site
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.syntax import ir
from autolint.syntax.blocks import identifier
from autolint.syntax.walk import walk

_CASTS = frozenset({"to", "cast", "float", "double", "type"})


def suspect_call(cut: Cut, run: PatchedRun) -> Activation | None:
    """A function that stops the gradient of one of its arguments takes that for a target.

    So its caller may have swapped the arguments, unless their names or their uses say otherwise.
    """
    if cut.how not in ("detach", "data", "no_grad"):
        return None
    behind = set(leaves_behind(cut.source))
    reads = (read for each in expr.operands(cut.site.node) for read in run.reads_of(each))
    cut_off = [it for e in reads if e.site.activation is cut.site.activation for it in e.tensors]
    for inner, call in pairwise(cut.site.stack()):
        given = _tensors_given(inner.activation, run)
        # What is computed from all the arguments is no target.
        within = ingredients(cut_off, {it for each in given for it in each.tensors}.__contains__)
        if len(given) > 1 and all(within.intersection(each.tensors) for each in given):
            return None
        others = [each for each in given if cut.source not in each.graphs]
        if len(given) > 1:
            # Swapped, only the argument that is cut off leads to these leaves.
            leading = [each for each in given if behind <= set(leaves_behind(*each.graphs))]
            if len(others) == len(given) and len(leading) != 1:
                return None
            others = others if len(others) < len(given) else [e for e in given if e not in leading]
            if not any(run.meant_to_train.intersection(leaves_behind(*e.graphs)) for e in others):
                is_in_order = _order(inner.activation, run) > 0
                if is_in_order or (others and all(_is_cut_too(e, call, run) for e in others)):
                    return None
            return inner.activation
        if len(others) == len(given):
            break
    return None


def _tensors_given(call: Activation, run: PatchedRun) -> list[Read]:
    site = call.caller
    reads = (read for each in arguments(site.node if site else None) for read in run.reads_of(each))
    latest = {each.site.node: each for each in reads if site and each.site.clock <= site.clock}
    return [each for each in latest.values() if each.tensors or type(each.value) is Unknown]


def _is_cut_too(argument: Read, call: Site, run: PatchedRun) -> bool:
    """Whether the call would take no gradient through that argument either."""
    reads = run.holders_of(argument.value)
    own = [each for each in reads if each.site.activation.caller is call]
    users = (each.site.node.parent for each in own if each.grad_mode >= LIKELY)
    return bool(own) and cutting.INERT.issuperset(map(identifier, users))


def _order(call: Activation, run: PatchedRun) -> int:
    """Above 0 if two arguments are named like their own parameters; below, like each other's."""
    given, frame = _tensors_given(call, run), call.function
    inner = [each for each in run.reads_in(call) if isinstance(each.site.node, ir.Name)]
    firsts = {identifier(each.site.node): each.value for each in reversed(inner)}
    parameters = {firsts.get(each.name): each.name for each in frame.parameters} if frame else {}
    if len(given) != 2 or any(each.value not in parameters for each in given):
        return 0
    (one, its), (other, others) = (
        (words_of(text_of(each.site.node)), words_of(parameters[each.value])) for each in given
    )
    return len(one & its) + len(other & others) - len(one & others) - len(other & its)


def swapped(call: Activation, run: PatchedRun) -> Edits:
    """Every call of that function whose two tensors are named like each other's parameters."""
    calls = (each for each in run.machine.frames if each.function is call.function)
    crossed = {e.caller.node: e for e in calls if e.caller and _order(e, run) < 0}
    pairs = [[it.site.node for it in _tensors_given(each, run)] for each in crossed.values()]
    if call.caller and call.caller.node in crossed:
        texts = [(old, text_of(new)) for pair in pairs for old, new in (pair, pair[::-1])]
        yield "swap the two arguments", [it for each in texts for it in expr.replace(*each)]


def option_off(cut: Site, run: PatchedRun) -> Edits:
    """Leave out an option that the functions on the way test, and that only this loss is given."""
    functions = [each for site in cut.stack() if (each := site.activation.function)]
    tests = [each.test for each in walk(functions) if isinstance(each, ir.If | ir.Conditional)]
    tested = {identifier(each) for each in walk(tests)}
    for inner, site in pairwise(cut.stack()):
        function, receiver = inner.activation.function, inner.activation.receiver
        calls = {site.node: function}
        runs = [each for each in run.machine.frames if receiver and each.receiver is receiver]
        uses = {run.path(e.caller) for e in runs if e.caller and e.function is function}
        if isinstance(receiver, Instance) and len(uses) == 1:
            calls[receiver.site.node] = runs[0].function
        for call, callee in calls.items():
            for parameter in callee.parameters if callee and isinstance(call, ir.Call) else ():
                given = expr.keyword(call, parameter.name) if parameter.name in tested else None
                is_off = isinstance(parameter.default, ir.Const) and not parameter.default.value
                if given and is_off and type(given.value) is ir.Const and type(call) is ir.Call:
                    yield f"leave out {quoted(given)}", expr.remove_argument(call, given)


def scores_for_labels(cut: Cut, run: PatchedRun) -> Edits:
    """Where a cross entropy gets the predicted classes, its target has the true ones."""
    for loss in run.after(cut.site, Applied) if cut.how in ("argmax", "max") else ():
        choice = _past(loss.arguments.get("input"), _CASTS)
        made = choice.made_by if isinstance(choice, Tensor) else None
        if canonical(loss.op) != "cross_entropy" or not made or made.site.node is not cut.site.node:
            continue
        scores = _past(made.arguments.get("input"), frozenset({"softmax"}))
        given, target = (naming.expression_of(loss, each, run) for each in ("input", "target"))
        name = naming.name_for(scores, loss.site, run)
        # The criterion looks for the classes on this axis.
        if name and given and target and made.arguments.get("dim") == 1:
            cast = method_call(target, "float")
            labels = expr.rename(cast, "long") if cast else expr.append(target, ".long()")
            yield f"hand the loss `{name}`", [*expr.replace(given, name), *labels]
        return


def _past(value: Val, ops: frozenset[str]) -> Val:
    while isinstance(value, Tensor) and value.source and canonical(value.op) in ops:
        value = value.source
    return value
