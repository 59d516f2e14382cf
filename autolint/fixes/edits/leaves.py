"""Moves the making of a leaf to the end of its expression."""

from __future__ import annotations

from autolint.autograd.graph import MAYBE, Leaf, Node, ancestors
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import Change, method_call, text_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing

# After any other op, such as `exp`, the first tensor may be the one that is meant to be trained.
_PLACING = frozenset(
    "add sub mul div truediv radd rsub rmul neg to cuda cpu float double half type clone "
    "contiguous view reshape flatten squeeze unsqueeze repeat".split()
)

LEAF_LAST = "move or scale first, then make it require grad"


def leaf_last(result: Node, *, via_variable: bool = False) -> list[Change]:
    """For one expression that makes a leaf, and then moves, scales or reshapes it.

    With `via_variable`, an earlier statement may make the leaf for this expression alone.
    """
    # An opaque operand has a node too, in case that it requires grad.
    nodes = [each for each in ancestors([result]) if each.exists > MAYBE]
    whole, leaves = result.site.node, [each for each in nodes if isinstance(each, Leaf)]
    maker = leaves[0].site.node if len(leaves) == 1 else None
    if not isinstance(maker, ir.Call):
        return []
    if any(each.op.startswith(("expand", "broadcast")) for each in nodes):
        return []  # Its elements share memory, so no step could write to it.
    is_placed = {each.op for each in nodes} <= {"leaf", *_PLACING}
    if via_variable and is_placed and scope.is_only_for(maker, whole):
        nodes.remove(leaves[0])
    flag = expr.keyword(maker, "requires_grad")
    is_within = all(whole in enclosing(each.site.node) for each in nodes)
    if not is_within or (flag and not expr.is_true(flag.value)):
        return []
    if called_name(maker) == "Parameter" and len(maker.args) == 1:
        opening, closing = expr.surround(whole, f"{text_of(maker.function)}(", ")")
        return [opening, *expr.unwrap(maker, maker.args[0]), closing]
    changes = expr.remove_argument(maker, flag) if flag else []
    if (method := method_call(maker, "requires_grad_")) and all(map(expr.is_true, maker.args)):
        changes = expr.unwrap(maker, method.owner)
    return changes and [*changes, *expr.append(whole, ".requires_grad_()")]
