"""How a tensor lies in memory, which decides whether some ops alias or copy it."""

from __future__ import annotations

from itertools import dropwhile

from autolint.autograd.graph import Tensor
from autolint.interpreter.values.base import Kwargs, Slice, Val, is_integral
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import TensorValue
from autolint.syntax import ir

RESHAPES = frozenset({"reshape", "reshape_as", "flatten", "ravel", "contiguous"})
KEEPING = RESHAPES | {"view", "view_as", "squeeze", "unsqueeze", "unflatten"}
MAKING_DENSE = frozenset(
    "linear Linear matmul mm bmm contiguous Embedding layer_norm LayerNorm".split()
)
_KEEPING_THE_RANK = frozenset(
    "to clone detach data Variable Parameter contiguous t transpose permute linear Linear "
    "layer_norm LayerNorm dropout Dropout relu ReLU tanh Tanh sigmoid Sigmoid gelu GELU".split()
)
_AXES_OF_HEADS = 4
_SLICING = frozenset({"narrow", "select", "chunk", "split", "unbind"})
_STRIDING = _SLICING | frozenset(
    "transpose t permute swapaxes swapdims movedim moveaxis adjoint expand expand_as unfold "
    "diagonal einsum".split()
)


def is_strided(op: str, given: Kwargs, inputs: list[TensorValue], *, is_fresh: bool) -> bool:
    """Whether the result may have gaps, or axes out of order. Most ops keep only the order."""
    if op in _STRIDING or "memory_format" in given:
        return True
    for tensor in inputs:
        if tensor.strided and not (is_fresh and _is_only_sliced(tensor)):
            return op not in MAKING_DENSE
    return False


def _is_only_sliced(tensor: Tensor) -> bool:
    while tensor.strided and tensor.source and (tensor.op in _SLICING or tensor.op == "index"):
        if tensor.base is None:
            return False  # An index of tensors orders the axes in its own way.
        tensor = tensor.source
    return not tensor.strided


def parts_of(index: Val) -> list[Val]:
    return index.items if isinstance(index, Seq) and index.kind == "tuple" else [index]


def is_ellipsis(part: object) -> bool:
    return part is ...


def is_whole(part: Val) -> bool:
    return is_ellipsis(part) or (isinstance(part, Slice) and part.bounds == (None,) * 3)


def leaves_gaps(index: Val) -> bool:
    """Whether the entries that it takes of a contiguous tensor may not be next to each other."""
    first, *later = [*dropwhile(is_integral, parts_of(index))] or [None]
    has_steps = isinstance(first, Slice) and first.bounds[2] is not None
    return has_steps or not all(part is None or is_whole(part) for part in later)


def rank_of(tensor: Tensor) -> int | None:
    is_a_matrix = False
    while tensor.rank is None and tensor.source and tensor.op in _KEEPING_THE_RANK:
        is_a_matrix |= tensor.op == "t"
        tensor = tensor.source
    return 2 if is_a_matrix and tensor.rank is None else tensor.rank


def note_rank(tensor: Tensor | None, shape: ir.Node) -> None:
    """`rows, columns = x.shape` shows how many axes there are."""
    match shape.parent:
        case ir.Assign(targets=[ir.Display(items=names)]) if tensor:
            if ir.Starred not in map(type, names):
                tensor.rank = len(names)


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
