"""Lists, tuples, sets and deques."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial, reduce
from types import GeneratorType
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    ITERATED,
    UNSUPPORTED,
    Args,
    Bound,
    Condition,
    Items,
    Kwargs,
    Native,
    Plain,
    Slice,
    Unknown,
    Val,
    Value,
    likely,
)
from autolint.interpreter.values.counts import Count, Length, PartialLength
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets, identifier

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

MOST_ITEMS = 600
_LIKE_SEQUENCES = (list, set, deque, GeneratorType)


class Seq(Value):
    """If it is not `exact`, its items are a sample, of which the first and the last are right."""

    fields: tuple[str, ...] = ()
    # Whether items are dropped beyond a maximum length.
    bounded = False
    _shrinks = False
    # The first of the lists that have replaced each other, as in `kept = kept + [item]`.
    _forerunner: Seq | None = None
    # The sequences whose items were all copied to make this one, until it is assigned.
    copied: tuple[Seq, ...] = ()
    # It began as an unknown value, whose `+` may give a container of its own class.
    may_be_another_kind = False

    def __init__(self, kind: str, items: list[Val], exact: bool = True, born: int = 0) -> None:
        self.kind = kind
        items = [*dict.fromkeys(items)] if kind == "set" else items
        self.exact = exact and len(items) <= MOST_ITEMS
        self.items = items if len(items) <= MOST_ITEMS else items[:MOST_ITEMS]
        self.born = born
        self._length: PartialLength | None = None

    @property
    def shrinks(self) -> bool:
        """Whether items have ever been removed from it."""
        return (self._forerunner or self)._shrinks

    @shrinks.setter
    def shrinks(self, value: bool) -> None:
        (self._forerunner or self)._shrinks = value

    def like(self, vm: Machine, items: list[Val], exact: bool = True) -> Seq:
        return Seq(self.kind, items, exact and self.exact, vm.clock)

    def type_names(self) -> tuple[str, ...]:
        path = "collections.deque" if self.kind == "deque" else f"builtins.{self.kind}"
        return path, "Sequence", "Iterable"

    def iterate(self, vm: Machine) -> Items:
        return Items(list(self.items), self.exact, size=self.length(vm))

    def length(self, vm: Machine) -> Val:
        if self.exact:
            return Length(len(self.items))
        if self._length is None or self._length.seen != len(self.items):
            self._length = PartialLength()
            self._length.seen = len(self.items)
        return self._length

    def truth(self, vm: Machine) -> bool | None:
        return bool(self.items) if self.items or self.exact else None

    def contains(self, vm: Machine, item: Val) -> Val:
        constants = all(not isinstance(each, Value) for each in self.items)
        if any(each is item for each in self.items):
            return True
        if not isinstance(item, Value) and item in self.items:
            return True
        unsure = any(isinstance(each, Unknown | Seq) for each in (item, *self.items))
        if self.exact and not (unsure and self.items):
            return False
        # Others may add to a list of names, but a test of it gets one answer while it looks alike.
        is_of_names = bool(self.items) and all(isinstance(each, str) for each in self.items)
        if not (constants and (self.exact or (is_of_names and isinstance(item, Unknown)))):
            return Plain()
        condition = Condition(item, ("in" if self.exact else "among", tuple(self.items)))
        if not isinstance(likely(item), Value):
            condition.hint = likely(item) in self.items
        return condition

    def has_attr(self, name: str) -> bool | None:
        """A list also stands for iterators and views, and so tells only what none of them has."""
        if self.fields:
            return name in self.fields or None
        return None if any(hasattr(each, name) for each in _LIKE_SEQUENCES) else False

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in self.fields:
            return self.get_item(vm, self.fields.index(name))
        if name == "_replace" and self.fields:
            return Native(self._replaced)
        if name == "_make" and self.fields:
            return Native(self._made)
        if method := _METHODS.get(name):
            return Bound(Native(lambda vm, args, kwargs: method(vm, self, args[1:])), [self])
        return Unknown(name, self)

    def _made(self, vm: Machine, args: Args, kwargs: Kwargs) -> Seq:
        result = self.like(vm, *vm.collect(args[0])) if args else self.like(vm, [], False)
        result.fields = self.fields
        return result

    def _replaced(self, vm: Machine, args: Args, kwargs: Kwargs) -> Seq:
        named = zip(self.fields, self.items, strict=False)
        result = self.like(vm, [kwargs.get(field, item) for field, item in named])
        result.fields = self.fields
        return result

    def _position(self, index: Val) -> int | None:
        position = index.stand_in if isinstance(index, Count) else likely(index)
        if isinstance(position, int) and -len(self.items) <= position < len(self.items):
            return position
        return None

    def get_item(self, vm: Machine, index: Val) -> Val:
        if isinstance(index, Slice):
            if (bounds := index.concrete()) is not None:
                return self.like(vm, self.items[bounds])
            if all(type(each) is Unknown and each.key is ITERATED for each in self.items):
                return self.like(vm, list(self.items), exact=False)  # One is as good as another.
            vm.domain.escape(vm, self.items)
            self.shrinks |= isinstance(vm.node.parent, ir.Assign)  # As in `kept = kept[-n:]`.
            return self.like(vm, [], exact=False)
        if isinstance(index, Count):
            index.note_as_index(len(self.items))
        if (position := self._position(index)) is not None:
            return self.items[position]
        if self.items and all(_is_data(item) for item in self.items):
            return Plain()
        is_log = not self.exact and self.items and all(isinstance(e, Seq) for e in self.items)
        if is_log and not isinstance(index, Count | int):
            # A record drawn from a growing store may well be the oldest.
            if (turn := _turn_of_the_index(vm)) < len(self.items):
                return self.items[turn]
        vm.domain.escape(vm, self.items)
        return Unknown()

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        vm.note_effect()
        if isinstance(index, Slice):
            whole = index.bounds == (None, None, None)
            self.items, self.exact = vm.collect(value) if whole else ([], False)
            self.shrinks = True
            return
        position = self._position(index)
        if position is None and isinstance(index, Count) and not self.exact and index.stand_in >= 0:
            self.items.append(value)  # Its real place is further on than any in the sample.
            return
        if position is None:
            vm.domain.escape(vm, [value])
            if isinstance(index, Value) and not isinstance(index, Count):
                self._blur(vm, 0)
            return
        self.items[position] = value
        if isinstance(index, Count) and index.last and position >= 0:
            self._blur(vm, position + 1)  # The iterations left out write the rest.

    def _blur(self, vm: Machine, start: int) -> None:
        vm.domain.escape(vm, self.items[start:])
        self.items[start:] = [Unknown() for _ in self.items[start:]]

    def delete_item(self, vm: Machine, index: Val) -> None:
        self.shrinks = True
        bounds = index.concrete() if isinstance(index, Slice) else self._position(index)
        if bounds is None:
            self.items, self.exact = [], False
        else:
            del self.items[bounds]
            self.exact |= bounds == slice(None)

    def add(self, vm: Machine, value: Val, position: int | None = None) -> None:
        if vm.shortened_since(self.born) or self.bounded or len(self.items) >= MOST_ITEMS:
            self.exact = False
        if self.kind == "set" and self.contains(vm, value) is True:
            return
        if len(self.items) < MOST_ITEMS:
            at = len(self.items) if position is None else position
            self.items[at:at] = [value]  # Unlike `insert`, a slice takes a number of any size.
        vm.note_effect(self.born)
        vm.domain.collected(vm, self, value)

    def extend(self, vm: Machine, values: Val) -> None:
        items, exact = vm.collect(values)
        for item in items:
            self.add(vm, item)
        self.exact &= exact

    def combined(self, vm: Machine, op: str, other: Val) -> Seq:
        """The difference, intersection or union of two sets."""
        theirs = from_iterable(vm, "set", [other])
        if op == "or":
            return Seq("set", [*self.items, *theirs.items], self.exact and theirs.exact, vm.clock)
        found = [theirs.contains(vm, each) for each in self.items]
        pairs = zip(self.items, found, strict=True)
        kept = [each for each, is_in in pairs if (is_in is True) == (op == "and")]
        return Seq(
            "set", kept, self.exact and not any(isinstance(e, Value) for e in found), vm.clock
        )

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if op in ("sub", "and", "or") and isinstance(other, Seq) and not reflected:
            return self.combined(vm, op, other)
        if op == "add" and (isinstance(other, Seq) or type(other) is Unknown):
            items, exact = vm.collect(other)
            joined = items + self.items if reflected else self.items + items
            result = self.like(vm, joined, exact)
            result.may_be_another_kind = reflected or self.may_be_another_kind
            result.copied = (self, *self.copied)
            result.copied += (other,) if isinstance(other, Seq) else ()
            return result
        if op == "mul" and (isinstance(other, int | Plain) or self._is_repeated_by(other)):
            if isinstance(other, int) and other * len(self.items) <= 16:
                return self.like(vm, self.items * min(max(other, 0), 16))
            return self.like(vm, self.items * 2, exact=False)
        if op in ("eq", "ne") and isinstance(other, Seq):
            known = all(not isinstance(each, Value) for each in self.items + other.items)
            if self.exact and other.exact and (known or len(self.items) != len(other.items)):
                return (self.items == other.items) == (op == "eq")
            return Plain()
        return UNSUPPORTED

    def take_the_place_of(self, vm: Machine, previous: Val) -> None:
        """If it is a longer copy of the variable's last value, that has in effect grown."""
        copied, self.copied = self.copied, ()
        if isinstance(previous, Seq) and previous in copied:
            first = self._forerunner = previous._forerunner or previous
            self.exact &= not vm.shortened_since(first.born)
            old = set(map(id, previous.items))
            for item in self.items:
                if id(item) not in old:
                    vm.domain.collected(vm, first, item)

    def _is_repeated_by(self, count: Val) -> bool:
        """As in `[None] * n` or `[layer] * n`, where the factor can be nothing but a number."""
        may_be_numbers = any(isinstance(each, Unknown | int | float) for each in self.items)
        return type(count) is Unknown and len(self.items) == 1 and not may_be_numbers

    def augment(self, vm: Machine, op: str, other: Val) -> Val:
        if op != "add" or self.kind == "tuple":
            return UNSUPPORTED
        self.extend(vm, other)
        return self


def _turn_of_the_index(vm: Machine) -> int:
    """A loop over indices is taken to give each only once."""
    if isinstance(vm.node, ir.Subscript) and isinstance(vm.node.index, ir.Name):
        for each in vm.iteration.outward() if vm.iteration else ():
            if isinstance(loop := each.loop.node, ir.For):
                if vm.node.index.name in map(identifier, flat_targets([loop.target])):
                    return each.index
    return 0


def _is_data(value: Val) -> bool:
    return isinstance(value, Plain | int | float | str)


def _pop(vm: Machine, seq: Seq, args: Args) -> Val:
    seq.shrinks = True
    if args:  # A pool that is drawn from comes round again, as a counter does.
        vm.want_more_iterations(periodic=True)
    if vm.shortened_since(seq.born) and len(seq.items) > 4:
        seq.exact = False
    if not seq.items:
        return Unknown()
    # With an unknown index, taking the first item is one of the ways that the program can go.
    position = seq._position(args[0] if args else -1)
    return seq.items.pop(0 if position is None else position)


def _clear(vm: Machine, seq: Seq, args: Args) -> None:
    seq.delete_item(vm, Slice(None, None, None))


def _remove(vm: Machine, seq: Seq, args: Args) -> None:
    seq.delete_item(vm, next((i for i, item in enumerate(seq.items) if item in args), Unknown()))


def _insert(vm: Machine, seq: Seq, args: Args) -> None:
    if len(args) == 2:
        seq.add(vm, args[1], args[0] if isinstance(args[0], int) else None)


def _combining(op: str, vm: Machine, seq: Seq, args: Args) -> Seq:
    return reduce(lambda result, other: result.combined(vm, op, other), args, seq)


def _each(action: Callable[[Seq, Machine, Val], None]) -> Callable[[Machine, Seq, Args], None]:
    def method(vm: Machine, seq: Seq, args: Args) -> None:
        for value in args:
            action(seq, vm, value)

    return method


_METHODS: dict[str, Callable[[Machine, Seq, Args], Val]] = {
    "append": _each(Seq.add),
    "add": _each(Seq.add),
    "extend": _each(Seq.extend),
    "update": _each(Seq.extend),
    "appendleft": lambda vm, seq, args: _insert(vm, seq, [0, *args]),
    "insert": _insert,
    "difference": partial(_combining, "sub"),
    "intersection": partial(_combining, "and"),
    "union": partial(_combining, "or"),
    "pop": _pop,
    "popleft": lambda vm, seq, args: _pop(vm, seq, [0]),
    "clear": _clear,
    "remove": _remove,
    "discard": _remove,
    "copy": lambda vm, seq, args: seq.like(vm, list(seq.items)),
    "reverse": lambda vm, seq, args: seq.items.reverse(),
    "sort": lambda vm, seq, args: None,
    "index": lambda vm, seq, args: Plain(),
    "count": lambda vm, seq, args: Plain(),
}


def is_tangled(seq: Seq) -> bool:
    """Whether it holds itself, or nests too much to be taken apart by recursion."""
    reached = [seq]
    for each in reached:
        reached += [item for item in each.items if isinstance(item, Seq)]
        if len(reached) > MOST_ITEMS:
            return True
    return False


def tuple_of(*items: Val) -> Seq:
    return Seq("tuple", list(items))


def from_iterable(vm: Machine, kind: str, args: Args, kwargs: Kwargs | None = None) -> Seq:
    items, exact = vm.collect(args[0]) if args else ([], True)
    return Seq(kind, items, exact, vm.clock)
