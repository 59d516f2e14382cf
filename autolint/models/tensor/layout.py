"""How a tensor lies in memory, which decides whether some ops alias, save or copy it."""

from __future__ import annotations

import re
from itertools import dropwhile

from autolint.autograd.graph import Tensor
from autolint.interpreter.values.base import Args, Kwargs, Slice, Val, is_integral, likely
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor import optable
from autolint.models.tensor.values import TensorValue
from autolint.syntax import ir

RESHAPES = frozenset({"reshape", "reshape_as", "flatten", "ravel", "contiguous"})
KEEPING = RESHAPES | {"view", "view_as", "squeeze", "unsqueeze", "unflatten"}
MAKING_DENSE = frozenset(
    "linear Linear matmul mm bmm contiguous Embedding layer_norm LayerNorm".split()
)
# These make one axis of all but the last, and copy only if the strides do not allow a view.
_FOLDING = frozenset({"linear", "Linear", "LazyLinear", "matmul"})
_KEEPING_THE_RANK = frozenset(
    "to clone detach data Variable Parameter contiguous t transpose permute linear Linear "
    "layer_norm LayerNorm dropout Dropout relu ReLU tanh Tanh sigmoid Sigmoid gelu GELU".split()
)
_AXES_OF_HEADS = 4
_PRODUCT = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)")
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


def _index_of(piece: TensorValue) -> list[Val]:
    made = piece.made_by
    return parts_of(made.arguments["index"]) if made and made.op == "index" else []


def _axes_after_the_gap(piece: TensorValue) -> int | None:
    """For a piece along one axis, as `states[:, t]` or `x[..., :2]`, how many axes follow it."""
    parts, whole = _index_of(piece), piece.source
    if whole is None or whole.strided:
        return None
    taken = [place for place, part in enumerate(parts) if not is_whole(part)]
    if len(taken) != 1:
        return None
    [place] = taken
    rank = len(parts) if any(map(is_ellipsis, parts[:place])) else rank_of(whole)
    if rank is None:
        return None
    after = rank - place - 1
    is_of_the_last_axis = after == 0 and isinstance(parts[place], Slice)
    return after if is_integral(parts[place]) or is_of_the_last_axis else None


def _folds_as_a_view(op: str, piece: TensorValue, given: Kwargs) -> bool:
    """Whether a product takes the piece as it lies, since no gap parts the axes that it joins."""
    if op not in _FOLDING:
        return False
    if rank_of(piece) == 2:
        return True
    after = _axes_after_the_gap(piece)
    if after is None or after > 2:
        return False
    # Two batches of matrices keep their last two axes, and need no broadcast if they are alike.
    factors = (given.get(name) for name in ("input", "other"))
    return after < 2 or all(_is_cut_alike(each, piece) for each in factors)


def _is_cut_alike(other: Val, piece: TensorValue) -> bool:
    if not (isinstance(other, TensorValue) and other.source is piece.source):
        return False
    return [*map(is_whole, _index_of(other))] == [*map(is_whole, _index_of(piece))]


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


def is_product_of_views(equation: str, operands: Args) -> bool:
    """Whether an `einsum` sums over one axis, and joins only axes that lie next to each other."""
    found = _PRODUCT.fullmatch(equation.replace(" ", ""))
    if found is None or any(len(set(each)) < len(each) for each in found.groups()):
        return False
    left, right, result = map(set, found.groups())
    if len((left & right) - result) != 1 or not left ^ right <= result:
        return False
    kinds = (left & right, left - right, right - left)
    runs = ["".join(axis for axis in found[3] if axis in each) for each in kinds]
    return all(
        run in axes and isinstance(operand, TensorValue) and operand.dense
        for axes, operand in zip(found.groups(), operands, strict=False)
        for run in runs
        if len(run) > 1 and run[0] in axes
    )


def _is_laid_out_anew(operand: str, given: Kwargs) -> bool:
    """Whether `matmul` may transpose or broadcast a batch of matrices, to fit the other factor."""
    left, right = given.get("input"), given.get("other")
    if not (isinstance(left, TensorValue) and isinstance(right, TensorValue)):
        return False
    ranks = {"input": rank_of(left), "other": rank_of(right)}
    own, highest = ranks[operand], max(rank or 0 for rank in ranks.values())
    if own is not None and own <= 2:
        return False
    is_a_matrix = ranks["input"] == 2 or (ranks["input"] is None and left.is_parameter)
    return (operand == "other" and is_a_matrix) or (own or highest) < highest


def saves_a_copy(op: str, operand: str, tensor: TensorValue, given: Kwargs) -> bool:
    if op == "matmul" and _is_laid_out_anew(operand, given):
        return True
    if tensor.strided and operand in optable.copied_when_strided(op):
        return not _folds_as_a_view(op, tensor, given)
    if operand != "input" or not op.startswith(("conv", "Conv", "LazyConv")):
        return False
    options = layer.attrs if isinstance(layer := given.get("self"), Instance) else given
    # Such a convolution pads its input first.
    return likely(options.get("padding_mode", "zeros")) != "zeros" or (
        likely(options.get("padding")) == "same"
    )
