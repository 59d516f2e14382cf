"""`range`, `zip`, `enumerate` and the other builtins that make or consume iterators."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from autolint.interpreter import loops, operators
from autolint.interpreter.signals import Flow
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Items,
    Kwargs,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.counts import Count, Length, PartialLength, loop_index
from autolint.interpreter.values.functions import Generator
from autolint.interpreter.values.sequences import Seq, tuple_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_LONGEST_EXACT_RANGE = 64
_LONGEST_UNROLLED = 32


class Iterable(Value):
    """A value of which only the items are known."""

    def __init__(self, items: Callable[[], Items]) -> None:
        self._items = items
        self._taken = 0

    def iterate(self, vm: Machine) -> Items:
        return self._items()

    def length(self, vm: Machine) -> Val:
        items = self._items()
        return Length(len(items.known)) if items.exact else items.size or Plain()

    def get_item(self, vm: Machine, index: Val) -> Val:
        return Unknown()

    def take(self, vm: Machine) -> Val:
        self._taken += 1
        return ahead(vm, self).at(self._taken - 1, False)


def ahead(vm: Machine, value: Val) -> Items:
    """The items, for a consumer that cannot take turns with a generator."""
    items = vm.iterate(value)
    if items.drive is None:
        return items
    return Items(*vm.peek(value)) if items.eager else Items()


def range_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    start, stop, step = (*args, 1)[:3] if len(args) > 1 else (0, argument(args, {}, 0, ""), 1)
    if (numbers := _likely_range(start, stop, step)) and _is_unrolled(vm, numbers):
        return Iterable(partial(Items, list(numbers), exact=True))
    size: Val
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step:
        size = max(0, -((start - stop) // step))
        every = range(start, stop, step)
        measured = any(isinstance(bound, Length) for bound in (start, stop))
        if size <= (_LONGEST_EXACT_RANGE if measured else loops.MORE_ITERATIONS):
            return Iterable(lambda: Items(list(every), exact=True))
    elif isinstance(start, int) and step == 1:
        size = operators.binary(vm, "sub", stop, start) if start else stop
    else:
        size = None

    def make(index: int, last: bool) -> Val:
        if step == 1:
            return loop_index(start, stop, index, last)
        if isinstance(step, int) and step > 0 and isinstance(start, int):
            return Count(start + index, start)
        if step == -1 and isinstance(stop, int):
            return _counting_down(stop + 1, index, last)
        return Count(index)

    seen = stop.seen if isinstance(stop, PartialLength) and (start, step) == (0, 1) else 0
    known = [make(index, index == seen - 1) for index in range(seen)]
    return Iterable(lambda: Items(list(known), make=make, size=size, numbered=True))


def _likely_range(*bounds: Val) -> range | None:
    match [*map(likely, bounds)]:
        case [int(start), int(stop), int(step)] if step:
            return range(start, stop, step)
    return None


def _is_unrolled(vm: Machine, numbers: range) -> bool:
    if numbers[_LONGEST_UNROLLED:] or not numbers[loops.FEW_ITERATIONS :]:
        return False
    statement = vm.node.module.statement(vm.node)
    vm.with_short_range.add(statement)
    return statement in vm.unrolled


def _counting_down(lowest: int | None, index: int, last: bool) -> Val:
    return lowest if last and lowest is not None else Count((lowest or 0) + 1 - index)


def enumerate_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    source, start = argument(args, kwargs, 0, "iterable"), argument(args, kwargs, 1, "start", 0)

    def numbered() -> Items:
        items = vm.iterate(source)
        if (drive := items.drive) is not None:
            return Items(drive=lambda on_item: drive(_numbering(on_item)), eager=items.eager)
        began, end = vm.clock, items.size
        if isinstance(start, int) and start and end is not None:
            end = operators.binary(vm, "add", end, start)
        is_short = len(items.known) <= loops.LONGEST_BUSY_LOOP

        def make(index: int, last: bool) -> Val:
            # A long loop that trains is cut short even if all its items are known.
            cut_short = not is_short and vm.shortened_since(began)
            if items.exact and isinstance(start, int) and not cut_short:
                return tuple_of(start + index, items.at(index, last))
            return tuple_of(loop_index(start, end, index, last), items.at(index, last))

        known = [make(index, False) for index in range(len(items.known))]
        return Items(known, items.exact, make, items.size, numbered=True, done=items.done)

    def _numbering(on_item: Callable[[Val], None]) -> Callable[[Val], None]:
        seen: list[None] = []

        def numbered_item(item: Val) -> None:
            seen.append(None)
            on_item(tuple_of(loop_index(start, None, len(seen) - 1, False), item))

        return numbered_item

    return Iterable(numbered)


def zip_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    whole = kwargs.get(UNKNOWN_REST) != "*"
    generators = [arg for arg in args if isinstance(arg, Generator)]
    if len(generators) == 1 and whole:
        return _zip_in_step(vm, args, generators[0])
    columns = [ahead(vm, arg) for arg in args]
    exact = [len(column.known) for column in columns if column.exact]
    sampled = [len(column.known) for column in columns if column.known]
    is_exact = bool(exact) and (len(exact) == len(columns) or min(exact) == 0)
    count = min(exact) if is_exact else min(sampled, default=0)

    def make(index: int, last: bool) -> Val:
        return Seq("tuple", [column.at(index, last) for column in columns], whole)

    known = [make(index, index == count - 1) for index in range(count)]
    size = next((column.size for column in columns if column.size is not None), None)
    return Iterable(lambda: Items(list(known), is_exact, make, size))


def _zip_in_step(vm: Machine, args: Args, generator: Generator) -> Val:
    """A generator must not run ahead of its consumer: it may read what the loop changes."""
    columns = [None if arg is generator else ahead(vm, arg) for arg in args]
    shortest = min((len(each.known) for each in columns if each and each.exact), default=None)

    def run(on_item: Callable[[Val], None]) -> None:
        indices = itertools.count()

        def body(item: Val) -> Flow | None:
            index = next(indices)
            if shortest != 0:
                on_item(tuple_of(*(each.at(index, False) if each else item for each in columns)))
            return Flow.BREAK if shortest is not None and index + 1 >= shortest else None

        loops.each(vm, vm.node, vm.iterate(generator), body)

    return Generator(vm, run, eager=generator.eager)


def mapped(vm: Machine, source: Val, keep: Callable[[Val, Callable[[Val], None]], None]) -> Val:
    node, frame = vm.node, vm.frame

    def run(on_item: Callable[[Val], None]) -> None:
        def body(item: Val) -> None:
            vm.node = node
            keep(item, on_item)

        vm.run_in(frame, lambda: loops.each(vm, node, vm.iterate(source), body))

    return Generator(vm, run, eager=True)


def map_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    def keep(row: Val, on_item: Callable[[Val], None]) -> None:
        on_item(vm.call(args[0], vm.unpack(row, len(args) - 1), {}))

    if len(args) == 2:  # Unlike `zip`, this takes every item of an iterator.
        return mapped(vm, args[1], lambda item, on_item: on_item(vm.call(args[0], [item], {})))
    return mapped(vm, zip_(vm, args[1:], {}), keep) if len(args) > 1 else Unknown()


def filter_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    def keep(item: Val, on_item: Callable[[Val], None]) -> None:
        if vm.flag(item if args[0] is None else vm.call(args[0], [item], {}), prefer=True):
            on_item(item)

    return mapped(vm, args[1], keep) if len(args) == 2 else Unknown()


def reversed_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    items = ahead(vm, argument(args, kwargs, 0, "sequence"))
    if items.known or items.exact:
        return Iterable(lambda: Items(items.known[::-1], items.exact, size=items.size))
    sample = items.at(0, False)
    if isinstance(sample, Count):
        make = partial(_counting_down, sample.origin)
        return Iterable(lambda: Items(make=make, size=items.size))
    return Iterable(lambda: items)


def iter_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    source = argument(args, kwargs, 0, "iterable")
    return source if isinstance(source, Generator) else Iterable(lambda: vm.iterate(source))


def next_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    source = argument(args, kwargs, 0, "iterator")
    if isinstance(source, Iterable):
        return source.take(vm)
    return ahead(vm, source).at(0, False) if isinstance(source, Seq | Generator) else Unknown()


def sum_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    node = vm.node
    items, exact = vm.collect(argument(args, kwargs, 0, "iterable"))
    total = argument(args, kwargs, 1, "start", 0)
    for item in items:
        vm.node = node
        total = operators.binary(vm, "add", total, item)
    if isinstance(total, Seq):
        total.exact &= exact
    if exact or (items and isinstance(total, Value)):
        return total
    return Plain() if items else Unknown()


def extreme(pick: Callable[[list[float]], float]) -> Callable[[Machine, Args, Kwargs], Val]:
    """`min` or `max`, which return one of their arguments itself."""

    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        items, exact = vm.collect(args[0]) if len(args) == 1 else (args, True)
        if all(isinstance(item, int | float | Plain) for item in items) and items:
            numbers = [each for each in map(likely, items) if isinstance(each, int | float)]
            if not exact or kwargs or len(numbers) < len(items):
                return Plain()
            if numbers == items:
                return pick(numbers)
            result = Plain()
            result.hint = pick(numbers)
            return result
        return vm.domain.combine_unknown(vm, "one of", items)

    return call


def quantifier(stops_at: bool) -> Callable[[Machine, Args, Kwargs], Val]:
    """`any`, which stops at a true item, or `all`, which stops at a false one."""

    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        items, exact = vm.peek(argument(args, kwargs, 0, "iterable"))
        truths = [item.truth(vm) if isinstance(item, Value) else bool(item) for item in items]
        if stops_at in truths:
            return stops_at
        return not stops_at if exact and None not in truths else Plain()

    return call
