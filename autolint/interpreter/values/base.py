"""The protocol of stand-in values, and the values that are not known.

None, booleans, numbers and strings stand for themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias, cast

from autolint.interpreter.options import Option

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine
    from autolint.syntax import ir

Val: TypeAlias = "Value | str | bytes | int | float | complex | None"
Args = list[Val]
Kwargs = dict[str, Val]
Handler = Callable[["Machine", Args, Kwargs], Val]
# What a library's model gives for a dotted name.
Model: TypeAlias = "Val | Handler"

MISSING = cast("Val", object())
# What an operator gives for operands that it does not take.
UNSUPPORTED: Val = NotImplemented
# The `key` of an item that a loop, a slice or an unknown index took from an unknown value.
ITERATED = cast("Val", object())
# The keyword under which a call receives a `*` or `**` argument of unknown contents.
UNKNOWN_REST = "**"


@dataclass(slots=True)
class Items:
    """What iterating over a value gives.

    `known` are the items in sight, and `exact` says that there are no others. `make` gives an item
    from its index and whether it is the last. `size` is the real count, as a value. A generator
    has `drive` instead, which runs it and hands each item to a callback.
    """

    known: list[Val] = field(default_factory=list)
    exact: bool = False
    make: Callable[[int, bool], Val] | None = None
    size: Val = None
    drive: Callable[[Callable[[Val], None]], None] | None = None
    # Whether a driven iterable may be run ahead of its consumer.
    eager: bool = False
    # Whether the items count the iterations, and so are made anew once the last is known.
    numbered: bool = False
    # Told when a consumer has taken every item.
    done: Callable[[], None] | None = None

    def at(self, index: int, last: bool) -> Val:
        if index < len(self.known) and not self.numbered:
            return self.known[index]
        return self.make(index, last) if self.make else Unknown()


class Value:
    """By default, nothing is known of what a value does."""

    # Whether, as a class's attribute, it takes the instance as its first argument.
    binds = False
    # Whether `is` asks what `==` does, since each `type(x)` gives a new value.
    is_stand_in_for_a_class = False

    def get_attr(self, vm: Machine, name: str) -> Val:
        return Unknown(name, self)

    def has_attr(self, name: str) -> bool | None:
        return None

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        vm.domain.escape(vm, [value])

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return vm.domain.call_unknown(vm, Unknown(), args, kwargs)

    def get_item(self, vm: Machine, index: Val) -> Val:
        return Unknown()

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        vm.domain.escape(vm, [value])

    def delete_item(self, vm: Machine, index: Val) -> None:
        pass

    def iterate(self, vm: Machine) -> Items:
        return Items()

    def length(self, vm: Machine) -> Val:
        return Plain()

    def contains(self, vm: Machine, item: Val) -> Val:
        return Condition(self, ("has", item))

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        return UNSUPPORTED

    def augment(self, vm: Machine, op: str, other: Val) -> Val:
        return UNSUPPORTED

    def unary(self, vm: Machine, op: str) -> Val:
        return Unknown()

    def truth(self, vm: Machine) -> bool | None:
        return True

    def enter(self, vm: Machine) -> Val:
        return self

    def exit(self, vm: Machine) -> None:
        pass

    def mapping(self, vm: Machine) -> Value:
        """The dict that holds its items, if it is like one; otherwise itself."""
        return self

    def is_code(self) -> bool:
        """Whether it is a class or a function."""
        return False

    def type_names(self) -> tuple[str, ...] | None:
        """The dotted names of its classes, for `isinstance`; None if they are not known."""
        return None


class Unknown(Value):
    """A value of which only the identity is known.

    `name` is what the program calls it, and `owner` the value whose attribute or item it is.
    `path` is its dotted name in a library. `hint` is its default: a replay may decide otherwise.
    It is the value of an `option`, or computed from that.
    `usage` belongs to the domain, for what the value's uses reveal.
    """

    path: str = ""
    hint: Val = MISSING
    option: Option | None = None
    # As a text, it is another unknown one between these two.
    affixes: tuple[str, Unknown, str] | None = None
    # As a text with counters in it, this is how it reads by the iterations that have run.
    as_counted: str = ""
    # Why its code is not followed, if that is known: a phrase of which it is the subject.
    opaque_because: str = ""
    # Its source shows that a call of it changes no module's mode unseen.
    keeps_modes: bool = False
    # The function that it stands for, if that could not be followed to its end.
    skipped: ir.Function | None = None
    usage: object = None
    key: Val = MISSING
    # An operator gave it, so it is not None.
    is_computed: bool = False
    # It is an integer, or a tuple of them such as a shape.
    is_integral: bool = False
    # As a number, it is `offset` more than `base`.
    base: Unknown | None = None
    offset: int = 0
    _parts: dict[Hashable, Val] | None = None

    def __init__(self, name: str = "", owner: Val = None) -> None:
        self.name = name
        self.owner = owner

    @property
    def parts(self) -> dict[Hashable, Val]:
        """What was read from it or stored in it, so that a second look finds the same."""
        if self._parts is None:
            self._parts = {}
        return self._parts

    @property
    def has_attributes(self) -> bool:
        """Whether one has been read or set, which rules out None unless that is its default."""
        return self.hint is MISSING and any(type(each) is str for each in self._parts or ())

    def part(self, slot: Hashable, name: str, key: Val) -> Val:
        parts = self.parts
        if slot not in parts:
            parts[slot] = part = Unknown(name, self)
            part.key = key
        return parts[slot]

    def _opened(self, vm: Machine) -> dict[Hashable, Val]:
        if self._parts is None:
            self._parts = {}
            vm.owners.append(self)
        return self._parts

    def get_attr(self, vm: Machine, name: str) -> Val:
        parts = self._opened(vm)
        if name in parts:
            return parts[name]
        if self.path:
            parts[name] = vm.domain.library(vm, f"{self.path}.{name}")
        elif (known := vm.domain.attribute_of_unknown(vm, self, name)) is not MISSING:
            return known
        return self.part(name, name, name)

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        if not vm.domain.store_in_unknown(vm, self, name, value):
            self.parts[name] = value

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return vm.domain.call_unknown(vm, self, args, kwargs)

    def get_item(self, vm: Machine, index: Val) -> Val:
        if (known := vm.domain.item_of_unknown(vm, self, index)) is not MISSING:
            return known
        self._opened(vm)
        return self.item(index, index if isinstance(index, str) else self.name)

    def item(self, index: Val, name: str = "") -> Val:
        key = index if isinstance(index, str | int) else ITERATED
        return self.part(("item", index), name, key)

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        if vm.domain.write_to_unknown(vm, self, index, value):
            return
        if not isinstance(index, str | int):
            self.parts.clear()
        self.parts["item", index] = value

    def iterate(self, vm: Machine) -> Items:
        if (lasting := vm.domain.lasting_item(self)) is not MISSING:
            return Items([lasting], exact=True)

        def make(index: int, last: bool) -> Val:
            item = Unknown("", self)
            item.key = ITERATED
            return item

        return Items(make=make, size=self.length(vm))

    def length(self, vm: Machine) -> Val:
        usual = defaulted(len(self.hint)) if isinstance(self.hint, str) else integer()
        return self.parts.setdefault(("len",), usual)

    def unary(self, vm: Machine, op: str) -> Val:
        return vm.domain.combine_unknown(vm, op, [self])

    def augment(self, vm: Machine, op: str, other: Val) -> Val:
        return vm.domain.augment_unknown(vm, self, op, other)

    def truth(self, vm: Machine) -> bool | None:
        return None

    def is_code(self) -> bool:
        return bool(self.path)

    def enter(self, vm: Machine) -> Val:
        return vm.domain.enter_unknown(vm, self)

    def exit(self, vm: Machine) -> None:
        vm.domain.exit_unknown(vm, self)

    def shifted(self, amount: int) -> Unknown:
        base, offset = self.base or self, self.offset + amount
        if offset == 0:
            return base
        result = base.parts.get(("shift", offset))
        if not isinstance(result, Unknown):
            result = base.parts["shift", offset] = Plain()
            result.base, result.offset, result.is_integral = base, offset, base.is_integral
            if isinstance(base.hint, int):
                result.hint = base.hint + offset
        return result


class Plain(Unknown):
    """Unknown, but only data of Python's own, such as a number or a string; and never None."""

    def get_attr(self, vm: Machine, name: str) -> Val:
        parts = self._opened(vm)
        if name not in parts:
            is_text = isinstance(self.hint, str)
            parts[name] = vm.text_method(self, name) if is_text else Plain(name, self)
        return parts[name]

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return Plain()

    def get_item(self, vm: Machine, index: Val) -> Val:
        item = integer() if self.is_integral else vm.text_item(self, index)
        return self.parts.setdefault(("item", index), item)

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        pass

    def iterate(self, vm: Machine) -> Items:
        # A number has no items, so the caller has given something else than this default.
        kind = Unknown if isinstance(self.hint, int | float) else Plain
        make = integer if self.is_integral else kind
        return Items(make=lambda index, last: make(), size=self.length(vm))

    def unary(self, vm: Machine, op: str) -> Val:
        return integer() if self.is_integral else Plain()

    def augment(self, vm: Machine, op: str, other: Val) -> Val:
        return UNSUPPORTED


def integer(name: str = "") -> Plain:
    result = Plain(name)
    result.is_integral = True
    return result


def is_integral(value: Val) -> bool:
    return isinstance(value, int) or (isinstance(value, Plain) and value.is_integral)


class Condition(Plain):
    """A question about a subject. The same question always gets the same answer."""

    def __init__(self, subject: Val, question: Hashable, negated: bool = False) -> None:
        super().__init__()
        self.subject = subject
        self.question = question
        self.negated = negated
        self.option = subject.option if isinstance(subject, Unknown) else None

    def negation(self) -> Condition:
        result = Condition(self.subject, self.question, not self.negated)
        if self.hint is not MISSING:
            result.hint = not self.hint
        return result


class Native(Value):
    """A function that a model implements."""

    binds = True

    def __init__(self, handler: Handler, path: str = "") -> None:
        self.handler = handler
        self.path = path

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return self.handler(vm, args, kwargs)

    def is_code(self) -> bool:
        return True

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "__name__" and self.path:
            return self.path.rpartition(".")[2]
        return vm.domain.library(vm, f"{self.path}.{name}") if self.path else Unknown(name)


class Bound(Value):
    """A callable with some of its arguments filled in: a method, or a partial."""

    def __init__(self, function: Val, args: Args, kwargs: Kwargs | None = None) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        merged = {**self.kwargs, **kwargs} if self.kwargs else kwargs
        return vm.call(self.function, [*self.args, *args], merged)

    def is_code(self) -> bool:
        return True


class Slice(Value):
    def __init__(self, start: Val, stop: Val, step: Val) -> None:
        self.bounds = (start, stop, step)

    def concrete(self) -> slice | None:
        known = all(bound is None or isinstance(bound, int) for bound in self.bounds)
        return slice(*self.bounds) if known and self.bounds[2] != 0 else None

    def by_default(self) -> Slice:
        """With each bound that is a setting at its default."""
        return Slice(*map(likely, self.bounds))


def defaulted(default: Val, name: str = "", option: Option | None = None) -> Val:
    """A setting that has this default, but that a user or a caller may have changed."""
    if isinstance(default, Value):
        return default
    setting = Unknown(name) if default is None else Plain(name)
    setting.hint, setting.option = default, option
    return setting


def likely(value: Val) -> Val:
    """The value itself, or its default."""
    return value.hint if isinstance(value, Unknown) and value.hint is not MISSING else value


def argument(args: Args, kwargs: Kwargs, position: int, name: str, default: Val = MISSING) -> Val:
    """One argument of a modelled call. If it is absent and has no default, it is unknown."""
    if 0 <= position < len(args):
        return args[position]
    if name in kwargs:
        return kwargs[name]
    return Unknown(name) if default is MISSING or UNKNOWN_REST in kwargs else default


def positional(args: Args, count: int) -> Args:
    """Exactly that many arguments: those that are absent are unknown, and the rest are dropped."""
    return [argument(args, {}, position, "") for position in range(count)]
