"""Moves the making of a leaf to the end of its expression."""

from __future__ import annotations

import re

from autolint.autograd.graph import Node, ancestors, leaves_behind
from autolint.fixes.edits.expressions import (
    append,
    enclosing,
    is_true,
    keyword,
    method_call,
    remove_argument,
    text_of,
    unwrap,
)
from autolint.fixes.edits.reaching import uses_of
from autolint.fixes.edits.statements import following, start_of
from autolint.fixes.patched_run import Change
from autolint.syntax import ir

# After any other op, such as `exp`, the first tensor may be the one that is meant to be trained.
_PLACING = re.compile(
    r"r?(add|sub|mul|div|truediv)|neg|to|cuda|cpu|float|double|half|type|clone|contiguous"
    r"|view|reshape|flatten|squeeze|unsqueeze|repeat"
)

LEAF_LAST = "move or scale first, then make it require grad"


def leaf_last(result: Node, *, via_variable: bool = False) -> list[Change]:
    """For one expression that makes a leaf, and then moves, scales or reshapes it.

    With `via_variable`, an earlier statement may make the leaf for this expression alone.
    """
    whole, leaves = result.site.node, leaves_behind(result)
    if len(leaves) != 1:
        return []
    maker, nodes = leaves[0].site.node, list(ancestors([result]))
    if via_variable and _is_only_for(maker, whole):
        nodes.remove(leaves[0])
        if not all(_PLACING.fullmatch(each.op) for each in nodes):
            return []
    if not all(whole in (each.site.node, *enclosing(each.site.node)) for each in nodes):
        return []
    if not isinstance(maker, ir.Call):
        return []
    name, flag = getattr(maker.function, "name", ""), keyword(maker, "requires_grad")
    if name == "Parameter" and len(maker.args) == 1 and (flag is None or is_true(flag.value)):
        start, end = whole.module.offsets(whole)
        inner = unwrap(maker, maker.args[0])
        opening = Change(whole.module, start, start, f"{text_of(maker.function)}(")
        return [opening, *inner, Change(whole.module, end, end, ")")]
    if (method := method_call(maker, "requires_grad_")) and all(map(is_true, maker.args)):
        return [*unwrap(maker, method.owner), *append(whole, ".requires_grad_()")]
    if flag is not None and is_true(flag.value):
        return [*remove_argument(maker, flag), *append(whole, ".requires_grad_()")]
    return []


def _is_only_for(maker: ir.Node, whole: ir.Node) -> bool:
    """Whether it is assigned to a variable that nothing but the later expression reads."""
    made, user = maker.parent, whole.module.statement(whole)
    if not isinstance(made, ir.Assign) or user not in following(made):
        return False
    target = made.targets[0]
    if len(made.targets) > 1 or not isinstance(target, ir.Name):
        return False
    uses = [each for each in uses_of(target.name, made) if each is not target]
    if whole.parent is user and target.name in map(text_of, getattr(user, "targets", ())):
        return not any(start_of(made) < start_of(each) < start_of(user) for each in uses)
    return all(whole in enclosing(each) for each in uses)
