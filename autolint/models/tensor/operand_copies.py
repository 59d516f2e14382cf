"""Which operands an op copies before it saves them, so that a later write does no harm."""

from __future__ import annotations

import re

from autolint.interpreter.values.base import Args, Kwargs, Slice, Val, is_integral, likely
from autolint.interpreter.values.objects import Instance
from autolint.models.tensor import optable
from autolint.models.tensor.layout import is_ellipsis, is_whole, parts_of, rank_of
from autolint.models.tensor.values import TensorValue

# These make one axis of all but the last, and copy only if the strides do not allow a view.
_FOLDING = frozenset({"linear", "Linear", "LazyLinear", "matmul"})
_PRODUCT = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)")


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
    # Weights on the left are a matrix, and what they multiply may well be a batch.
    is_weighted = bool(left.leaf) and ranks["input"] in (2, None) and not right.is_parameter
    is_transposed = is_weighted or (ranks["input"] == 2 and own is not None)
    return (operand == "other" and is_transposed) or (own or highest) < highest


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
