"""What values an op gives and where its gradient fails, as `tools/probe_ops.py` measured them."""

from __future__ import annotations

import functools
import json
import math
from pathlib import Path
from typing import NamedTuple

EDGES = Path(__file__).with_name("edges.json")


class Interval(NamedTuple):
    """Both ends belong to it. It is empty if they cross."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    def meet(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def join(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def has(self, number: float) -> bool:
        return self.low <= number <= self.high


ANYTHING = Interval()


class Edges(NamedTuple):
    """An op of one operand, in float32.

    `values` holds its results for operands of moderate size. Where the operand is in `singular`,
    even a gradient of zero comes back as NaN. If it `absorbs`, it passes no NaN back from the
    lowest of its values, as `relu` passes none from 0.
    """

    values: Interval = ANYTHING
    singular: tuple[Interval, ...] = ()
    absorbs: bool = False

    def may_fail(self, operand: Interval) -> bool:
        return any(not operand.meet(each).is_empty for each in self.singular)

    def must_fail(self, operand: Interval) -> bool:
        return not operand.is_empty and any(operand.meet(each) == operand for each in self.singular)


_UNKNOWN = Edges()


@functools.cache
def _table() -> dict[str, Edges]:
    rows = json.loads(EDGES.read_text(encoding="utf-8"))
    return {
        op: Edges(Interval(*values), tuple(Interval(*each) for each in singular), absorbs)
        for op, (values, singular, absorbs) in rows.items()
    }


def edges_of(op: str) -> Edges:
    """By the op's canonical name."""
    return _table().get(op, _UNKNOWN)
