"""`itertools`, and `functools.reduce`."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from autolint.interpreter import operators
from autolint.interpreter.values.base import (
    Args,
    Items,
    Kwargs,
    Model,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.counts import loop_index
from autolint.interpreter.values.iterators import Iterable, ahead
from autolint.interpreter.values.one_shot import OneShot
from autolint.interpreter.values.sequences import MOST_ITEMS, Seq, tuple_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _chain(vm: Machine, args: Args, kwargs: Kwargs) -> Seq:
    result = Seq("list", [], exact=not kwargs, born=vm.clock)
    for arg in args:
        items, exact = vm.collect(arg)
        result = result.like(vm, result.items + items, exact)
    return OneShot(vm, result.items, result.exact)


def _chain_from(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    items, exact = vm.collect(argument(args, kwargs, 0, "iterable"))
    result = _chain(vm, items, {})
    result.exact &= exact
    return result


def _count(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    start = argument(args, kwargs, 0, "start", 0)
    return Iterable(lambda: Items(make=lambda index, last: loop_index(start, None, index, False)))


def _running_totals(vm: Machine, function: Val, items: Args) -> Args:
    totals, node = items[:1], vm.node
    for item in items[1:]:
        vm.node = node
        if function is None:
            totals.append(operators.binary(vm, "add", totals[-1], item))
        else:
            totals.append(vm.call(function, [totals[-1], item], {}))
    return totals


def _accumulate(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    items, exact = vm.collect(argument(args, kwargs, 0, "iterable"))
    first = [] if kwargs.get("initial") is None else [kwargs["initial"]]
    totals = _running_totals(vm, argument(args, kwargs, 1, "func", None), [*first, *items])
    return Seq("list", totals, exact, vm.clock)


def _reduce(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    items, exact = vm.collect(argument(args, kwargs, 1, "iterable"))
    totals = _running_totals(vm, argument(args, kwargs, 0, "function"), [*args[2:], *items])
    total = totals[-1] if totals else Unknown()
    return total if exact or isinstance(total, Value) else Plain()


def _pairwise(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    items = ahead(vm, argument(args, kwargs, 0, "iterable"))

    def make(index: int, last: bool) -> Val:
        return tuple_of(items.at(index, False), items.at(index + 1, last))

    known = [make(index, False) for index in range(len(items.known) - 1)]
    return Iterable(lambda: Items(list(known), items.exact, make))


def _product(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if kwargs:
        return vm.call(None, args, kwargs)
    columns = [vm.collect(arg) for arg in args]
    rows = itertools.product(*(items for items, _ in columns))
    known: Args = [tuple_of(*row) for row in itertools.islice(rows, MOST_ITEMS + 1)]
    return Seq("list", known, all(exact for _, exact in columns), vm.clock)


def _some_of(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`islice` or `cycle`: the same items, though not as many."""
    source = argument(args, kwargs, 0, "iterable")
    if not isinstance(source, Seq):
        return source if isinstance(source, Value) else Unknown()
    return vm.call(None, [source], {}) if args[1:] else source.like(vm, list(source.items), False)


MODELS: dict[str, Model] = {
    "itertools.chain": _chain,
    "itertools.chain.from_iterable": _chain_from,
    "itertools.count": _count,
    "itertools.accumulate": _accumulate,
    "itertools.pairwise": _pairwise,
    "itertools.product": _product,
    "itertools.islice": _some_of,
    "itertools.cycle": _some_of,
    "functools.reduce": _reduce,
}
