"""How a tensor lies in memory, which decides whether some ops alias, save or copy it."""

from __future__ import annotations

import re

from autolint.interpreter.values.base import Kwargs, likely
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor import optable
from autolint.models.tensor.values import TensorValue

RESHAPES = frozenset({"reshape", "reshape_as", "flatten", "ravel", "contiguous"})
KEEPING = RESHAPES | {"view", "view_as", "squeeze", "unsqueeze", "unflatten"}
MAKING_DENSE = frozenset({"linear", "Linear", "matmul", "mm", "bmm", "contiguous", "Embedding"})
_AXES_OF_HEADS = 4
_PRODUCT = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)")
_STRIDING = frozenset(
    "transpose t permute swapaxes swapdims movedim moveaxis adjoint expand expand_as narrow "
    "select chunk split unbind unfold diagonal einsum".split()
)


def is_strided(op: str, given: Kwargs, inputs: list[TensorValue]) -> bool:
    """Whether the code has put the result's axes out of order. Most ops keep the order."""
    if op in _STRIDING or "memory_format" in given:
        return True
    for tensor in inputs:
        if tensor.strided:
            return op not in MAKING_DENSE
    return False


def is_piece_by_heads(tensor: TensorValue) -> bool:
    """Whether a piece of a split has been given more axes, which needs no copy."""
    made, piece = tensor.made_by, tensor.twin
    if made is None or piece is None or piece.op not in ("split", "chunk") or piece.view != "split":
        return False
    if made.op == "rearrange":  # Only joining axes can take a copy.
        pattern = made.arguments.get("pattern")
        return isinstance(pattern, str) and "(" not in pattern.partition("->")[2]
    shape = made.arguments.get("shape")
    return made.op == "reshape" and isinstance(shape, Seq) and len(shape.items) >= _AXES_OF_HEADS


def is_plain_product(equation: str) -> bool:
    """Whether an `einsum` sums over one axis, with at most one for the batch and each operand."""
    found = _PRODUCT.fullmatch(equation.replace(" ", ""))
    if found is None or any(len(set(each)) < len(each) for each in found.groups()):
        return False
    left, right, result = map(set, found.groups())
    kinds = (left & right & result, left - right, right - left)
    return len((left & right) - result) == 1 and all(len(e) < 2 and e <= result for e in kinds)


def saves_a_copy(op: str, operand: str, tensor: TensorValue, given: Kwargs) -> bool:
    if tensor.strided and operand in optable.copied_when_strided(op):
        return True
    if operand != "input" or not op.startswith(("conv", "Conv", "LazyConv")):
        return False
    options = layer.attrs if isinstance(layer := given.get("self"), Instance) else given
    # Such a convolution pads its input first.
    return likely(options.get("padding_mode", "zeros")) != "zeros" or (
        likely(options.get("padding")) == "same"
    )
