"""Counters in shortened loops, which must not make false facts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import UNSUPPORTED, Condition, Plain, Unknown, Val
from autolint.syntax import ir
from autolint.syntax.blocks import is_periodic, leaves_the_loop

if TYPE_CHECKING:
    from autolint.interpreter.context import Loop
    from autolint.interpreter.machine import Machine

COMPARISONS: dict[str, Callable[..., bool]] = {
    name: vars(operator)[name] for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


class Length(int):
    """The length of a container whose items are all in sight: a loop over it is run in full."""


class PartialLength(Plain):
    """The length of a container of which `seen` items are in sight."""

    is_integral = True
    seen = 0

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        """On the path that is followed, a container with two items in sight has more than one."""
        if op in COMPARISONS and isinstance(other, int) and other < 2 <= self.seen:
            return COMPARISONS[op](other, 2) if reflected else COMPARISONS[op](2, other)
        return UNSUPPORTED


class Count(Plain):
    """A counter. `stand_in` counts the iterations that ran, and sets a periodic test's phase.

    `origin` is its real value in the first iteration. `end` is the bound that its loop runs up to,
    and `to_end` its distance from there: exact in the last iteration, and otherwise a lower bound.
    """

    is_integral = True
    # The loop whose item it is.
    loop: Loop | None = None

    def __init__(self, stand_in: int, origin: int | None = None) -> None:
        super().__init__()
        self.stand_in = stand_in
        self.origin = origin
        self.end: Val = None
        self.to_end = 0
        self.last = False

    def note_as_index(self, item_count: int) -> None:
        if self.loop is not None and self.origin is not None:
            self.loop.indexed = max(self.loop.indexed, item_count - self.origin)

    def plus(self, amount: int, *, counting: bool = False) -> Count:
        """With `counting`, the counter moves on; otherwise it is only read with an offset."""
        origin = self.origin if counting or self.origin is None else self.origin + amount
        result = Count(self.stand_in + amount, origin)
        if not counting:
            result.end, result.to_end, result.last = self.end, self.to_end - amount, self.last
        return result

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if not isinstance(other, int | Unknown):
            return UNSUPPORTED
        if op == "mod" and not reflected:
            if _is_one(vm, other):
                return 0
            if not vm.program.effects.only_reports(vm.node.module.statement(vm.node)):
                vm.want_more_iterations(periodic=True)
                _take_for_two(other)
            return Phase(self.stand_in % 2)
        if op == "add" or (op == "sub" and not reflected):
            if isinstance(other, int):
                amount = other if op == "add" else -other
                return self.parts.setdefault(("plus", amount), self.plus(amount))
            if isinstance(other, Count):
                return Count(self.stand_in + other.stand_in)
            if isinstance(other, Plain):
                return Count(self.stand_in)
        if op in ("eq", "ne") and self._may_have_met(other):
            return vm.path_condition.presume(vm.node, op == "ne")
        if op in COMPARISONS and (pair := self._comparable(other)):
            if self.last and pair == self._to_bound(other) and pair[0] == pair[1] and vm.iteration:
                vm.iteration.loop.has_met_its_end = True
            return COMPARISONS[op](*(pair[::-1] if reflected else pair))
        if op in ("eq", "ne") and self.end is not None and isinstance(other, int | Plain):
            # A loop's index meets a given number at most once: let that be the last time.
            if not isinstance(other, Count) and not self.last:
                return op == "ne"
        if op in ("eq", "ge") and self.end is None and _is_for_a_remainder(vm.node):
            return vm.path_condition.presume(vm.node, False)
        if op == "eq" and self.end is None and _ends_the_loop(vm.node):
            return Plain()  # A log may have guessed that the limit is met, only to be run.
        return UNSUPPORTED

    def _may_have_met(self, other: Val) -> bool:
        """Whether the last iteration stands for one that was left out, which has that number."""
        if not (self.last and isinstance(other, int) and isinstance(self.end, int)):
            return False
        return self.origin is not None and self.origin < other < self.end - self.to_end

    def _comparable(self, other: Val) -> tuple[int, int] | None:
        """Two numbers that compare as this counter and the other value do."""
        if isinstance(other, int) and self.origin is not None:
            if self.stand_in >= self.origin >= other:
                return self.stand_in, other
            if other == self.origin + 1 == 1 and self.stand_in == 0:
                return 0, 1
            if self.stand_in > other:
                return self.stand_in, other  # At least so many items have gone before.
        return self._to_bound(other)

    def _to_bound(self, other: Val) -> tuple[int, int] | None:
        """How far short of the loop's bound the other value is, and how far this counter."""
        short_of_end = None
        if isinstance(other, int) and isinstance(self.end, int):
            short_of_end = self.end - other
        elif isinstance(other, Unknown) and isinstance(self.end, Unknown):
            same_base = (other.base or other) is (self.end.base or self.end)
            short_of_end = self.end.offset - other.offset if same_base else None
        if short_of_end is None or not (self.last or short_of_end < self.to_end):
            return None
        return short_of_end, self.to_end

    def truth(self, vm: Machine) -> bool | None:
        pair = self._comparable(0)
        return pair[0] != pair[1] if pair else None


class Phase(Count):
    """`counter % k`, with k taken as 2, and so any remainder but zero as 1."""

    def _comparable(self, other: Val) -> tuple[int, int] | None:
        if isinstance(other, Phase):
            return self.stand_in, other.stand_in
        return self.stand_in, int(not (isinstance(other, int) and other == 0))


def as_counted(value: Val) -> str:
    """How a counter, or a text with counters in it, reads by the iterations that have run."""
    if isinstance(value, Count):
        return str(value.stand_in)
    return value.as_counted if isinstance(value, Unknown) else ""


def _is_one(vm: Machine, period: Val) -> bool:
    """Whether it is 1, or a test of it has been answered so."""
    if isinstance(period, Unknown):
        asked = (Condition(period, ("eq", 1)), Condition(period, ("gt", 1), negated=True))
        return any(map(vm.path_condition.answer_to, asked))
    return period == 1


def _take_for_two(period: Val) -> None:
    """A later `period == 1` must agree with the phases that were given out."""
    if isinstance(period, Unknown) and period.hint == 1:
        period.hint = 2


def first_phase(vm: Machine, start: Val, period: Val) -> Phase | None:
    """A counter is a plain number until it first changes, but its period counts as 2 even then."""
    if type(start) is int and 0 <= start <= 2 and isinstance(period, Unknown):
        if vm.iteration is not None and vm.iteration.loop.shortened and not _is_one(vm, period):
            _take_for_two(period)
            return Phase(start % 2)
    return None


def _is_for_a_remainder(test: ir.Node) -> bool:
    """As the second test of `done % k == 0 or done == len(loader)` is, which holds only once."""
    either = test.parent
    if not (isinstance(either, ir.Logical) and either.op == "or"):
        return False
    return any(is_periodic(each) for each in either.values if each is not test)


def _ends_the_loop(test: ir.Node) -> bool:
    branch = test.module.statement(test)
    return isinstance(branch, ir.If) and leaves_the_loop(branch.then)


def loop_index(start: Val, stop: Val, index: int, last: bool) -> Count:
    """The counter of `range(start, stop)` in one iteration."""
    origin = start if isinstance(start, int) else None
    count = Count((origin or 0) + index, origin)
    count.end, count.to_end, count.last = stop, 1 if last else 2, last
    return count


def advanced(current: Val, step: Val, result: Val) -> Val:
    """The result of `current += step` in a shortened loop, where that may be counting."""
    if isinstance(current, int) and type(result) is Plain:
        return Count(current + 1)
    if type(current) is Unknown and current.usage is None and isinstance(step, int):
        return Count(1)
    return result


def moved_on(previous: Val, value: Val) -> Val:
    """What a variable holds when a shortened loop has changed it from one number to another."""
    if isinstance(previous, Count) and type(value) is Count and value.end is None:
        step = value.stand_in - previous.stand_in
        if step > 0 and value.origin is not None:
            return previous.plus(1, counting=True)
        return Count(previous.stand_in + 1)
    if isinstance(value, bool) or isinstance(previous, bool):
        return value
    if isinstance(previous, int) and isinstance(value, int) and value != previous:
        return Count(previous + 1, previous if value > previous else None)
    if isinstance(previous, int | float) and isinstance(value, int | float) and value != previous:
        return Plain()
    if isinstance(value, Plain) and not isinstance(value, Count):
        if isinstance(previous, Unknown) and value.base is (previous.base or previous):
            return Count(1)
    return value
