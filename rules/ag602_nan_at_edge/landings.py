"""The exact values on which the code itself makes elements land, with their gradient alive."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from autolint.analysis.bounds import LIMITING, Bounds, squared
from autolint.analysis.formulas import ARRANGING, DEEPEST, SELECTING, Formula, formula_of
from autolint.autograd.edges import edges_of
from autolint.autograd.events import Applied
from autolint.interpreter.values.base import Unknown

from .zeros import filter_response, is_expanded_distance, pairs_with_itself, subtracts_a_row

# In float32, these reach the ends of their ranges.
_SATURATING = frozenset({"sigmoid", "softmax", "tanh", "cosine_similarity"})
_OF_SQUARES = frozenset({"var", "mse_loss"})
_FLOAT32_DIGITS = 24
_MOST_LANDINGS = 4


class Landing(NamedTuple):
    """`by` is the op that causes it. A `pooled` one counts only under a root.

    `lost` is a constant that was meant to keep the value away, and that float32 rounds off.
    """

    value: float
    cause: Literal["clamp", "diagonal", "flat", "squares", "saturation"]
    by: Applied
    pooled: bool = False
    lost: float | None = None
    # The coordinates have been summed, so that a further sum is over points.
    is_distance: bool = False

    @property
    def is_forced(self) -> bool:
        """Whether the author's own code leads there, and not just unlucky data."""
        return self.cause in ("clamp", "diagonal", "flat") or self.lost is not None


def _rounded(number: float) -> float:
    if not math.isfinite(number) or abs(number) > 2.0**127:
        return number
    fraction, exponent = math.frexp(number)
    return math.ldexp(round(fraction * 2**_FLOAT32_DIGITS), exponent - _FLOAT32_DIGITS)


def _lost(constant: float) -> float | None:
    return constant if abs(_rounded(constant)) == 1 != abs(constant) else None


class Landings:
    def __init__(self) -> None:
        self._bounds = Bounds()
        self._found: dict[Formula, list[Landing]] = {}

    def of(self, formula: Formula, depth: int = DEEPEST) -> list[Landing]:
        if formula not in self._found:
            is_alive = depth and formula.has_graph
            by = formula.applied
            found = self._computed(formula, by, depth - 1) if by and is_alive else ()
            self._found[formula] = sorted(found, key=lambda e: not e.is_forced)[:_MOST_LANDINGS]
        return self._found[formula]

    def _computed(self, formula: Formula, by: Applied, depth: int) -> Iterator[Landing]:
        op = formula.op
        if op in _SATURATING:
            ends = (end for end in edges_of(op).values if abs(end) == 1)
            yield from (Landing(end, "saturation", by) for end in ends)
        elif op in _OF_SQUARES:
            yield Landing(0.0, "squares", by, pooled=True)
        elif op in ARRANGING or op in SELECTING:
            inner = self.of(formula["input"], depth)
            yield from (each for each in inner if op in ARRANGING or each.cause != "diagonal")
        elif op in LIMITING:
            yield from self._limited(formula, by, depth)
        elif base := squared(formula):
            for each in self.of(base, depth):
                yield each._replace(value=_rounded(each.value * each.value))
            if self._bounds.of(base).has(0) and self._bounds.passes_nan(base):
                response = filter_response(base)
                yield Landing(0.0, "flat" if response else "squares", response or by, pooled=True)
        elif op in ("sum", "mean") and self._bounds.of(formula["input"]).low >= 0:
            zeros = (each for each in self.of(formula["input"], depth) if each.value == 0)
            for each in zeros:
                # One element of a response is often flat, but a whole axis of them is not.
                is_spectrum = "dim" in formula.operands and each.by.op == "stft"
                cause = "squares" if each.cause == "flat" and not is_spectrum else each.cause
                if cause == "diagonal" and _sums_over_points(formula, each):
                    cause = "squares"
                yield each._replace(cause=cause, pooled=cause != "diagonal", is_distance=True)
        elif op == "pow" and (formula["exponent"].number or 0) > 1:
            yield from (each for each in self.of(formula["input"], depth) if each.value in (0, 1))
        elif op in ("neg", "abs"):
            for each in self.of(formula["input"], depth):
                yield each._replace(value=0.0 - each.value if op == "neg" else abs(each.value))
        elif op in ("add", "sub", "addmm") and is_expanded_distance(formula):
            yield Landing(0.0, "diagonal", by, is_distance=True)
        elif subtracts_a_row(formula) or (
            op == "sub" and pairs_with_itself(formula["input"], formula["other"])
        ):
            yield Landing(0.0, "diagonal", by)
        elif op in ("add", "sub", "mul", "div"):
            yield from self._combined(formula, by, depth)

    def _limited(self, formula: Formula, by: Applied, depth: int) -> Iterator[Landing]:
        ranges = {each: self._bounds.of(each) for each in formula.operands.values()}
        # A margin that is an option with a default of 0 is left to the user.
        limits = [
            low
            for each, (low, high) in ranges.items()
            if low == high and not (isinstance(each.value, Unknown) and low in (0, 1, -1))
        ]
        values = [each for each, (low, high) in ranges.items() if low != high]
        if len(values) != 1 or not self._bounds.passes_nan(values[0]):
            return
        for limit in limits:
            underflows = limit == 0 and values[0].plain.op in _SATURATING
            # A clamp at 0 moves no element of a sum of squares.
            is_idle = limit == 0 == ranges[values[0]].low
            if underflows or (ranges[values[0]].has(limit) and not is_idle):
                yield Landing(_rounded(limit), "clamp", by, lost=_lost(limit))
        kept = self._bounds.of(formula)
        yield from (each for each in self.of(values[0], depth) if kept.has(each.value))

    def _combined(self, formula: Formula, by: Applied, depth: int) -> Iterator[Landing]:
        op, left, right = formula.op, formula["input"], formula["other"]
        for moving, fixed in ((left, right), (right, left)):
            for each in self.of(moving, depth):
                if (constant := fixed.number) is not None:
                    pair = each.value, _rounded(constant)
                    value = _arithmetic(op, *(pair if moving is left else pair[::-1]))
                    moved = each._replace(value=_rounded(value))
                    yield moved._replace(by=by, lost=constant) if _lost(constant) else moved
                elif each.value == 0 and (op == "mul" or (op == "div" and moving is left)):
                    yield each._replace(pooled=each.cause != "diagonal")
        zeros = [[e for e in self.of(side, depth) if e.value == 0] for side in (left, right)]
        if op == "add" and all(zeros):
            weaker = min(zeros[0][0], zeros[1][0], key=lambda each: each.is_forced)
            yield weaker._replace(pooled=weaker.cause != "diagonal")


def _sums_over_points(total: Formula, zero: Landing) -> bool:
    """Whether the distances to the other points are summed with that zero."""
    is_over_rows = total["dim"].number == 0 and subtracts_a_row(formula_of(zero.by))
    return zero.is_distance or is_over_rows or "dim" not in total.operands


def _arithmetic(op: str, left: float, right: float) -> float:
    if op == "div":
        return left / right if right else math.nan
    return {"add": left + right, "sub": left - right, "mul": left * right}[op]
