"""The bounds that the code itself puts on a value, given what is assumed of its ingredients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from autolint.analysis.formulas import ARRANGING, COMPARISONS, DEEPEST, SELECTING, Formula
from autolint.autograd.edges import ANYTHING, Edges, Interval, edges_of
from autolint.autograd.graph import Tensor

_NOTHING = Interval(math.inf, -math.inf)
# How far a strict comparison is taken to stay from its threshold.
_RELATIVE_GAP, _LEAST_GAP = 1e-7, 1e-30
# A threshold that is not known is taken to be small and positive, as an epsilon is.
_UNKNOWN_THRESHOLD = 1e-3
_MOST_CASES = 16
# What the table gives as the lowest result of an op that is positive, as `softmax` is.
_LEAST_RESULT = edges_of("softmax").values.low

LARGEST_EPSILON = 1e-3
ELEMENTWISE = frozenset(
    "add sub mul div neg abs square pow sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p "
    "logit sin cos tan asin acos atan sinh cosh tanh acosh atanh erf erfinv sigmoid where clamp "
    "maximum minimum".split()
)
LIMITING = frozenset({"clamp", "maximum", "minimum"})
_MIXING = SELECTING | {"sum", "mean", "max", "min", "amax", "amin"}
_OPPOSITE = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_RISING: dict[str, Callable[[float], float]] = {
    "exp": lambda x: math.exp(x) if x < 700 else math.inf,
    "log": lambda x: math.log(x) if x > 0 else -math.inf,
    "log1p": lambda x: math.log1p(x) if x > -1 else -math.inf,
    "relu": lambda x: max(x, 0.0),
    "tanh": math.tanh,
}


class Fact(NamedTuple):
    """The subject, or its difference from `less`, lies within the interval."""

    subject: Formula
    interval: Interval
    less: Formula | None = None

    def is_about(self, formula: Formula) -> bool:
        if self.less is None:
            return formula.same(self.subject)
        sides = formula["input"].plain, formula["other"].plain
        return formula.op == "sub" and sides[0].same(self.subject) and sides[1].same(self.less)


# Facts that hold together.
Case = tuple[Fact, ...]


def point(number: float) -> Interval:
    return Interval(number, number)


def hazard(formula: Formula) -> tuple[Edges, Formula] | None:
    """Where the op's gradient fails, and the operand that decides it."""
    op, operand = formula.op, formula["input"]
    if op == "div":
        op, operand = "reciprocal", formula["other"]
    elif op == "pow" and (exponent := formula["exponent"].number) is not None:
        if 0 < exponent < 1:
            op = "sqrt"
        elif exponent < 0:
            op = "reciprocal" if exponent.is_integer() else "rsqrt"
    edges = edges_of(op)
    return (edges, operand) if edges.singular and "eps" not in formula.operands else None


def squared(formula: Formula) -> Formula | None:
    """What the formula is the square of."""
    first = formula["input"]
    is_power = formula.op == "pow" and formula["exponent"].number == 2
    is_product = formula.op == "mul" and first.number is None and first.same(formula["other"])
    return first if formula.op == "square" or is_power or is_product else None


def is_mask(formula: Formula) -> bool:
    return any(cases(formula, True))


def cases(condition: Formula, answer: bool, depth: int = 4) -> list[Case]:
    """The ways in which a mask can have this value. An empty case says nothing."""
    condition = condition.plain
    op, first, second = condition.op, condition["input"], condition["other"]
    if not depth:
        return [()]
    if op == "logical_not" or (op == "sub" and first.number == 1):
        return cases(second if op == "sub" else first, not answer, depth - 1)
    if op in ("logical_and", "logical_or", "mul"):
        one, two = cases(first, answer, depth - 1), cases(second, answer, depth - 1)
        if op == "mul" and not (any(one) and any(two)):
            return [()]
        both = (op != "logical_or") == answer
        found = [a + b for a in one for b in two] if both else one + two
        return found if len(found) <= _MOST_CASES else [()]
    if op not in COMPARISONS:
        return [()]
    return _compared(op if answer else _OPPOSITE[op], first.plain, second.plain)


def _compared(op: str, subject: Formula, limit: Formula) -> list[Case]:
    if subject.number is not None:
        op, subject, limit = _MIRRORED[op], limit, subject
    bounds, assumed = Bounds().of(limit), Case()
    if bounds.low != bounds.high:
        if limit.op != "input" or isinstance(limit.value, Tensor):
            return [(Fact(subject, each, limit),) for each in _sides(op, 0.0)]
        bounds = point(_UNKNOWN_THRESHOLD)
        assumed = (Fact(limit, bounds),)
    sides = _sides(op, bounds.low)
    return [case + assumed for each in sides for case in _traced(subject, each, 3)]


def _sides(op: str, limit: float) -> list[Interval]:
    gap = max(abs(limit) * _RELATIVE_GAP, _LEAST_GAP)
    below, above = Interval(high=limit - gap), Interval(low=limit + gap)
    return {
        "lt": [below],
        "le": [Interval(high=limit)],
        "gt": [above],
        "ge": [Interval(low=limit)],
        "eq": [point(limit)],
        "ne": [below, above],
    }[op]


def _traced(subject: Formula, interval: Interval, depth: int) -> list[Case]:
    """A bound on a magnitude, a square or a root is also one on what it is taken of."""
    possible = Bounds().of(subject)
    # A test for 0 shows that the author has seen the value underflow.
    interval = interval.meet(_underflown(possible) if interval.high <= _LEAST_RESULT else possible)
    if interval.is_empty:
        return []
    inner, sides = squared(subject) or subject["input"], []
    if subject.op == "sqrt":
        sides = [_power(interval, 2)]
    elif subject.op == "abs" or squared(subject):
        size = interval if subject.op == "abs" else _power(interval, 0.5)
        sides = [size, Interval(-size.high, -size.low)]
    if not (sides and depth):
        return [(Fact(subject, interval),)]
    traced = (case for each in sides for case in _traced(inner.plain, each, depth - 1))
    return [(*case, Fact(subject, interval)) for case in traced]


def _underflown(values: Interval) -> Interval:
    return values._replace(low=0.0) if values.low == _LEAST_RESULT else values


class Bounds:
    """Interval arithmetic over formulas, under some facts."""

    def __init__(self, facts: Sequence[Fact] = ()) -> None:
        self._facts = facts
        self._found: dict[Formula, Interval] = {}

    def of(self, formula: Formula, depth: int = DEEPEST) -> Interval:
        if formula.number is not None:
            return ANYTHING if math.isnan(formula.number) else point(formula.number)
        if formula not in self._found:
            found = self._computed(formula, depth - 1) if depth else ANYTHING
            found = ANYTHING if any(map(math.isnan, found)) else found
            for fact in self._facts:
                if fact.is_about(formula):
                    found = _underflown(found) if fact.interval.high == 0 else found
                    found = found.meet(fact.interval)
            self._found[formula] = found
        return self._found[formula]

    def _computed(self, formula: Formula, depth: int) -> Interval:
        def of(name: str) -> Interval:
            return self.of(formula[name], depth)

        op = formula.op
        if op in ARRANGING or op == "detach":
            return of("input")
        if op in _MIXING:  # The facts are about one element, and say nothing of the others.
            found = (Bounds() if self._facts else self).of(formula["input"], depth)
            return _total(found) if op == "sum" else found
        if squared(formula):
            return _power(of("input"), 2)
        if op in _BINARY:
            return _BINARY[op](of("input"), of("other"))
        if op in _UNARY:
            return _UNARY[op](of("input"))
        if op in _RISING:
            return Interval(*map(_RISING[op], of("input"))).meet(edges_of(op).values)
        if op == "pow" and (exponent := formula["exponent"].number) is not None:
            return _power(of("input"), exponent)
        if op == "clamp":
            low, high = (of(end) if end in formula.operands else None for end in ("min", "max"))
            raised = _BINARY["maximum"](of("input"), low) if low else of("input")
            return _BINARY["minimum"](raised, high) if high else raised
        if op == "where":
            possible = self.answers(formula["condition"], depth)
            return _hull(of("input" if answer else "other") for answer in possible)
        if op in COMPARISONS or op.startswith("logical_"):
            return _hull(point(float(answer)) for answer in self.answers(formula, depth))
        return edges_of(op).values

    def answers(self, condition: Formula, depth: int = DEEPEST) -> list[bool]:
        """The values that a mask can have."""
        if not self._facts:
            return [True, False]
        return [
            answer
            for answer in (True, False)
            if any(self.allows(case, depth) for case in cases(condition, answer))
        ]

    def passes_nan(self, formula: Formula, depth: int = 6) -> bool:
        """Whether a NaN in its gradient surely goes on. Ops that select a branch may drop it."""
        op, edges = formula.op, edges_of(formula.op)
        if not formula.has_graph or (edges.absorbs and self.of(formula).low <= edges.values.low):
            return False
        if op == "masked_select" or (op == "index" and is_mask(formula["index"])):
            return False
        if not depth or not (op in ELEMENTWISE or op in ARRANGING or op in _MIXING):
            return True
        if op == "where":
            names = ("input" if each else "other" for each in self.answers(formula["condition"]))
            return all(self.passes_nan(formula[name], depth - 1) for name in names)
        return any(
            self.passes_nan(operand, depth - 1)
            and (op not in LIMITING or not self.of(operand).meet(self.of(formula)).is_empty)
            for operand in formula.operands.values()
        )

    def allows(self, case: Case, depth: int = DEEPEST) -> bool:
        return not any(fact.interval.meet(self._subject(fact, depth)).is_empty for fact in case)

    def _subject(self, fact: Fact, depth: int) -> Interval:
        found = self.of(fact.subject, depth)
        if fact.less is None:
            return found
        found = _BINARY["sub"](found, self.of(fact.less, depth))
        for each in self._facts:
            if each.less and each.subject.same(fact.subject) and each.less.same(fact.less):
                found = found.meet(each.interval)
        return found


def _hull(intervals: Iterable[Interval]) -> Interval:
    return functools.reduce(Interval.join, intervals, _NOTHING)


def _product(one: Interval, other: Interval) -> Interval:
    return _hull(point(a * b if a and b else 0.0) for a in one for b in other)


def _inverse(operand: Interval) -> Interval:
    if operand.has(0):
        return Interval(low=0.0) if operand.low == 0 else ANYTHING
    return Interval(1 / operand.high, 1 / operand.low) if all(operand) else ANYTHING


def _magnitude(operand: Interval) -> Interval:
    sizes = [*map(abs, operand)]
    return Interval(0.0 if operand.has(0) else min(sizes), max(sizes))


def _power(operand: Interval, exponent: float) -> Interval:
    if exponent < 0:
        return _inverse(_power(operand, -exponent))
    if exponent % 2 == 0:
        operand = _magnitude(operand)
    elif operand.low < 0:
        return ANYTHING if exponent % 1 == 0 else Interval(low=0.0)
    try:
        return Interval(*(math.pow(end, exponent) for end in operand))
    except (OverflowError, ValueError):
        return Interval(low=0.0)


def _total(operand: Interval) -> Interval:
    low, high = operand
    return Interval(low if low >= 0 else -math.inf, high if high <= 0 else math.inf)


_UNARY: dict[str, Callable[[Interval], Interval]] = {
    "neg": lambda x: Interval(-x.high, -x.low),
    "abs": _magnitude,
    "sqrt": lambda x: _power(x, 0.5),
    "rsqrt": lambda x: _power(x, -0.5),
    "reciprocal": _inverse,
}
_BINARY: dict[str, Callable[[Interval, Interval], Interval]] = {
    "add": lambda a, b: Interval(a.low + b.low, a.high + b.high),
    "sub": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "mul": _product,
    "div": lambda a, b: _product(a, _inverse(b)),
    "maximum": lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
    "minimum": lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
}
