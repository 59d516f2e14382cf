"""What an op of the table keeps for its backward."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from autolint.autograd.events import Applied
from autolint.autograd.graph import Node
from autolint.models.state import state
from autolint.models.tensor import layout
from autolint.models.tensor.operand_copies import saves_a_copy
from autolint.models.tensor.optable import Op
from autolint.models.tensor.values import TensorValue

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Operands = Mapping[str, list[TensorValue]]

# Autocast runs these in a precision of its choice, on one backend or on all.
_AUTOCAST = layout.MAKING_DENSE | frozenset(
    "addmm addbmm addmv baddbmm einsum mv prelu PReLU pow log log1p log2 log10 softplus Softplus "
    "layer_norm LayerNorm group_norm GroupNorm norm cdist cosine_similarity".split()
)


def _is_autocast(applied: Applied) -> bool:
    """Then what it saves of its operands may be cast copies."""
    return applied.is_a_criterion or applied.op in _AUTOCAST or "conv" in applied.op.lower()


def save(
    vm: Machine,
    node: Node,
    op: Op,
    applied: Applied,
    operands: Operands,
    results: list[TensorValue],
) -> None:
    context = state(vm)
    if context.unchecked_depth:
        node.holds_for = (node,)
        return
    casts = context.autocast_depth and _is_autocast(applied)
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
        for saved in operand.saves:
            if saved in op.operands:
                for tensor in () if casts else operands.get(saved, ()):
                    if not saves_a_copy(node.op, saved, tensor, applied.arguments):
                        node.save(tensor, reason)
            else:
                node.save(results[int(saved[3:])], reason, True)
