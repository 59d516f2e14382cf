"""What an op of the table keeps for its backward."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from autolint.autograd.graph import Node
from autolint.interpreter.values.base import Kwargs
from autolint.models.state import state
from autolint.models.tensor import layout
from autolint.models.tensor.optable import Op
from autolint.models.tensor.values import TensorValue

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Operands = Mapping[str, list[TensorValue]]


def save(
    vm: Machine, node: Node, op: Op, given: Kwargs, operands: Operands, results: list[TensorValue]
) -> None:
    context = state(vm)
    if context.unchecked_depth:
        node.holds_for = (node,)
        return
    # Under autocast, these ops save cast copies.
    casts = context.autocast_depth and (node.op in layout.MAKING_DENSE or "conv" in node.op.lower())
    for key, tensors in operands.items():
        operand = op.operands[key]
        if not (operand.holds or operand.saves):
            continue
        reason = None
        for tensor in tensors:
            if (each := tensor.node) and (reason is None or each.exists > reason.exists):
                reason = each
        if reason is None:
            continue
        if operand.holds:
            node.holds_for += (reason,)
        for saved in () if casts else operand.saves:
            if saved in op.operands:
                for tensor in operands.get(saved, ()):
                    if not layout.saves_a_copy(node.op, saved, tensor, given):
                        node.save(tensor, reason)
            else:
                node.save(results[int(saved[3:])], reason, True)
