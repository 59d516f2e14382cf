"""Differences that are exactly 0 somewhere by their very form."""

from __future__ import annotations

import math

from autolint.analysis.bounds import squared
from autolint.analysis.formulas import ARRANGING, DEEPEST, SELECTING, Formula
from autolint.autograd.events import Applied
from autolint.interpreter.values.counts import Count
from autolint.interpreter.values.sequences import Seq

_KEEPING_ZERO = frozenset({"neg", "abs", "pad", "real", "imag", "view_as_real"})


def filter_response(formula: Formula) -> Applied | None:
    """The fixed filter that gives these values, which are exactly 0 on a flat or silent input."""
    for _ in range(DEEPEST):
        op, first = formula.op, formula["input"]
        if op == "stft" or (op.startswith("conv") and _is_fixed(formula)):
            return formula.applied
        if op == "sub" and first.op == "index" == formula["other"].op:
            return formula.applied if _are_neighbours(first, formula["other"]) else None
        if op not in ARRANGING | SELECTING | _KEEPING_ZERO:
            return None
        formula = first
    return None


def _is_fixed(convolution: Formula) -> bool:
    return not convolution["weight"].has_graph and "bias" not in convolution.operands


def _are_neighbours(one: Formula, other: Formula) -> bool:
    """Whether they are shifted windows of one batch of images."""
    indices = one["index"].value, other["index"].value
    are_windows = all(
        isinstance(index, Seq)
        and (len(index.items) > 2 and not any(isinstance(part, int) for part in index.items[-2:]))
        for index in indices
    )
    return are_windows and one["input"].same(other["input"]) and not one.same(other)


def pairs_with_itself(left: Formula, right: Formula) -> bool:
    """As `x[:, None] - x[None]` does: the same elements, along different axes."""
    is_arranged = left.op in ARRANGING or right.op in ARRANGING
    return is_arranged and left.plain.same(right.plain) and not left.same(right)


def subtracts_a_row(formula: Formula) -> bool:
    """As `x - x[i]` does, which leaves one row of zeros."""
    left, right = formula["input"].plain, formula["other"].plain
    return formula.op == "sub" and (_is_row_of(left, right) or _is_row_of(right, left))


def _is_row_of(row: Formula, whole: Formula) -> bool:
    is_row = row.op == "index" and isinstance(row["index"].value, int | Count)
    return is_row and row["input"].same(whole)


def _terms(formula: Formula, depth: int = 5) -> list[tuple[float, Formula]]:
    formula = formula.plain
    left, right = formula["input"], formula["other"]
    if depth and formula.op in ("add", "sub"):
        sign = 1 if formula.op == "add" else -1
        later = [(sign * weight, term) for weight, term in _terms(right, depth - 1)]
        return _terms(left, depth - 1) + later
    if depth and formula.op == "addmm" and formula["beta"].number in (None, 1):
        return [*_terms(left, depth - 1), (formula["alpha"].number or 1.0, formula)]
    for factor, rest in ((left.number, right), (right.number, left)) if formula.op == "mul" else ():
        if depth and factor is not None:
            return [(factor * weight, term) for weight, term in _terms(rest, depth - 1)]
    return [(1.0, formula)]


def _gram(product: Formula) -> tuple[float, Formula] | None:
    """The weight and the x of a product of x with its own transpose."""
    if product.op not in ("matmul", "addmm", "einsum"):
        return None
    tensors = [name for name, each in product.operands.items() if each.has_graph]
    names = ("mat1", "mat2") if product.op == "addmm" else tensors
    factors = [term for name in names for term in _terms(product[name])]
    if len(factors) != 2 or not factors[0][1].same(factors[1][1]):
        return None
    return math.prod(weight for weight, _ in factors), factors[0][1]


def _is_squared_norm(term: Formula, of: Formula) -> bool:
    if term.op in ("diag", "diagonal"):
        return (gram := _gram(term["input"])) is not None and gram[1].same(of)
    base = squared(term["input"]) if term.op == "sum" else None
    return of.op == "normalize" if term.number is not None else bool(base and base.plain.same(of))


def is_expanded_distance(formula: Formula) -> bool:
    """Whether it is `|x|^2 + |x|^2 - 2 x x^T`, of one and the same x."""
    *norms, (weight, product) = sorted(_terms(formula), key=lambda term: bool(_gram(term[1])))
    if (gram := _gram(product)) is None or not all(_is_squared_norm(n, gram[1]) for _, n in norms):
        return False
    total = sum(each * (1 if norm.number is None else norm.number) for each, norm in norms)
    return total == -weight * gram[0] > 0
