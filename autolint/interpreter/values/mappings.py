"""Dictionaries."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from autolint.interpreter.selection import is_setting, select
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    UNSUPPORTED,
    Args,
    Bound,
    Condition,
    Items,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    likely,
)
from autolint.interpreter.values.counts import Count, Length, as_counted
from autolint.interpreter.values.sequences import MOST_ITEMS, Seq, is_tangled, tuple_of
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _slot(key: Val) -> Hashable:
    if isinstance(key, Seq):
        return Unknown() if is_tangled(key) else tuple(map(_slot, key.items))
    slot: Hashable = key.stand_in if isinstance(key, Count) else likely(key)
    return slot


def _is_sure(slot: Hashable) -> bool:
    if isinstance(slot, tuple):
        return all(map(_is_sure, slot))
    is_some_class = isinstance(slot, Value) and slot.is_stand_in_for_a_class
    return not (isinstance(slot, Unknown) or is_some_class)


class Map(Value):
    """If it is not `exact`, it may have other keys as well.

    As a registry, it has a `fill` that runs the code that adds a key, or with None, any key. One
    whose items are its attributes too has the dotted name of its class in `attribute_class`.
    """

    fill: Callable[[Machine, str | None], None] | None = None
    attribute_class = ""
    factory: Val = None
    shrinks = False
    bounded = False

    def __init__(self, born: int = 0, exact: bool = True) -> None:
        self.entries: dict[Hashable, tuple[Val, Val]] = {}
        # What `get` gave for a key that may be missing, so that a test of it does not vary.
        self.defaults: dict[tuple[str, Val], Unknown] = {}
        self.exact = exact
        self.born = born

    @classmethod
    def of(cls, named: Kwargs, born: int = 0) -> Map:
        result = cls(born, exact=UNKNOWN_REST not in named)
        result.entries = {key: (key, value) for key, value in named.items() if key != UNKNOWN_REST}
        return result

    def values(self) -> list[Val]:
        return [value for _, value in self.entries.values()]

    def type_names(self) -> tuple[str, ...]:
        return (
            self.attribute_class,
            "builtins.dict",
            "collections.OrderedDict",
            "Mapping",
            "Iterable",
        )

    def find(self, key: Val) -> Val:
        entry = self.entries.get(_slot(key))
        return entry[1] if entry else MISSING

    def _key(self, vm: Machine, key: Val, looks_up: bool = True) -> Val:
        """Fill a registry as far as the key needs, and take an unknown name for one of its own."""
        is_name = isinstance(key, Unknown) and not isinstance(key, Count | Condition)
        if self.fill and (is_name or _slot(key) not in self.entries):
            if isinstance(name := likely(key), str):
                self.fill(vm, name)
            if is_name:
                self.fill(vm, None)
        if not (looks_up and is_name and isinstance(key, Unknown)):
            return key
        named = {k: v for k, v in self.entries.values() if isinstance(k, str | int)}
        code = [name for name, value in named.items() if _holds_code(value)]
        if code:
            select(vm, key, code, guess=is_setting(vm, key))
        elif key.option and any(map(_is_object, named.values())):
            select(vm, key, named, guess=False)
        return key

    def _filled(self, vm: Machine) -> Map:
        if self.fill:
            self.fill(vm, None)
        return self

    def _surely_lacks(self, key: Val) -> bool:
        sure = _is_sure(_slot(key)) and all(map(_is_sure, self.entries))
        return self.exact and (sure or not self.entries)

    def _unseen(self, vm: Machine, key: Val) -> Unknown:
        """The value under a key that may or may not be one of those in sight."""
        if not (_is_sure(_slot(key)) and all(map(_is_sure, self.entries))):
            vm.domain.escape(vm, self.values())
        return Unknown(key if isinstance(key, str) else "")

    def get_item(self, vm: Machine, index: Val) -> Val:
        if isinstance(index, Count):
            index.note_as_index(len(self.entries))
        if (value := self.find(self._key(vm, index))) is not MISSING:
            return value
        if self.factory is not None and (value := self._as_counted(index)) is not MISSING:
            return value
        value = self._unseen(vm, index) if self.factory is None else vm.call(self.factory, [], {})
        # Settings that are read must be there, so unseen code has loaded them.
        may_have_it = not self.exact or bool(self.attribute_class)
        if self.factory is not None or (isinstance(index, str) and may_have_it):
            self.entries[_slot(index)] = (index, value)
        return value

    def _as_counted(self, key: Val) -> Val:
        """What was last stored under a text that reads alike, as `f"loss_{i}"` does each time."""
        text = key.as_counted if isinstance(key, Unknown) else ""
        entries = reversed(self.entries.values()) if text else ()
        return next((value for each, value in entries if as_counted(each) == text), MISSING)

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        slot = _slot(index)
        vm.note_effect(self.born)
        if slot not in self.entries:
            if isinstance(index, Unknown) and vm.shortened_since(self.born):
                self.exact = False
            if not _is_sure(slot):
                self._blur(vm)
            if isinstance(index, Count):
                vm.domain.collected(vm, self, value)
            if len(self.entries) >= MOST_ITEMS:
                self.exact = False
                return
        self.entries[slot] = (index, value)

    def _blur(self, vm: Machine) -> None:
        """A store under an unknown key may have replaced any value under a known one."""
        for slot, (key, old) in list(self.entries.items()):
            if _is_sure(slot):
                vm.domain.escape(vm, [old])
                self.entries[slot] = (key, Unknown())

    def remove(self, vm: Machine, name: str) -> None:
        self.entries.pop(name, None)

    def delete_item(self, vm: Machine, index: Val) -> None:
        self.shrinks = True
        if self.entries.pop(_slot(index), None) is None and not self._surely_lacks(index):
            self.entries, self.exact = {}, False

    def iterate(self, vm: Machine) -> Items:
        return Items([key for key, _ in self._filled(vm).entries.values()], self.exact)

    def length(self, vm: Machine) -> Val:
        return Length(len(self.entries)) if self.exact else Plain()

    def truth(self, vm: Machine) -> bool | None:
        return bool(self.entries) if self.entries or self.exact else None

    def contains(self, vm: Machine, item: Val) -> Val:
        if _slot(self._key(vm, item, looks_up=False)) in self.entries:
            return True
        return False if self._surely_lacks(item) else Condition(self, ("has", _slot(item)))

    def update(self, vm: Machine, args: Args, kwargs: Kwargs) -> None:
        for other in (*args, Map.of(kwargs)):
            other = other.mapping(vm) if isinstance(other, Value) else other
            if isinstance(other, Map):
                pairs, exact = list(other._filled(vm).entries.values()), other.exact
            elif isinstance(other, Unknown):
                pairs, exact = [], False
            else:
                items, exact = vm.collect(other)
                pairs = [(key, value) for key, value in (vm.unpack(item, 2) for item in items)]
            for key, value in pairs:
                self.set_item(vm, key, value)
            self.exact &= exact

    def _update_by_method(self, vm: Machine, args: Args, kwargs: Kwargs) -> None:
        call = vm.node
        self.update(vm, args, kwargs)
        if isinstance(call, ir.Call):
            vm.node = call
            vm.domain.assigned(vm, call, Seq("list", [*args, *kwargs.values()]), None)

    def copy(self, vm: Machine) -> Map:
        result = Map(vm.clock, self.exact)
        result.entries, result.factory = dict(self.entries), self.factory
        result.attribute_class = self.attribute_class
        return result

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if op == "or" and not reflected:
            result = self.copy(vm)
            result.update(vm, [other], {})
            return result
        if op not in ("eq", "ne") or other is None:
            return UNSUPPORTED
        is_to_empty = isinstance(other, Map) and other.truth(vm) is False
        known = self.truth(vm) if is_to_empty else None
        return Plain() if known is None else known == (op == "ne")

    def has_attr(self, name: str) -> bool | None:
        return hasattr(dict, name) or None

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "update":
            return Native(self._update_by_method)
        if method := _METHODS.get(name):
            return Bound(Native(lambda vm, args, kwargs: method(vm, self, args[1:])), [self])
        return self._attribute(vm, name) if self.attribute_class else Unknown(name, self)

    def _attribute(self, vm: Machine, name: str) -> Val:
        if name in self.entries:
            return self.find(name)
        method = vm.domain.library(vm, f"{self.attribute_class}.{name}")
        return Bound(method, [self]) if isinstance(method, Native) else self.get_item(vm, name)

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        if self.attribute_class:
            self.set_item(vm, name, value)
        else:
            super().set_attr(vm, name, value)


def _is_object(value: Val) -> bool:
    return isinstance(value, Value) and not isinstance(value, Plain | Seq | Map)


def _holds_code(value: Val) -> bool:
    parts = value.items if isinstance(value, Seq) else [value]
    parts = value.values() if isinstance(value, Map) else parts
    return any(isinstance(part, Value) and part.is_code() for part in parts)


def _get(vm: Machine, mapping: Map, args: Args) -> Val:
    key, default = (*args, None, None)[:2]
    if (value := mapping.find(mapping._key(vm, key))) is not MISSING:
        return value
    if mapping._surely_lacks(key):
        return default
    unseen = mapping._unseen(vm, key)
    if isinstance(key, str) and not isinstance(default, Value) and not mapping.fill:
        unseen.hint = default
        return mapping.defaults.setdefault((key, default), unseen)
    return unseen


def _pop(vm: Machine, mapping: Map, args: Args) -> Val:
    value = _get(vm, mapping, args)
    if args and isinstance(args[0], str):
        mapping.remove(vm, args[0])
    else:
        mapping.delete_item(vm, args[0] if args else Unknown())
    return value


def _setdefault(vm: Machine, mapping: Map, args: Args) -> Val:
    key, default = (*args, None, None)[:2]
    if mapping.find(key) is MISSING:
        mapping.set_item(vm, key, default)
    return _get(vm, mapping, args)


def _clear(vm: Machine, mapping: Map, args: Args) -> None:
    mapping.entries, mapping.exact, mapping.shrinks = {}, True, True


def _view(pick: Callable[[Val, Val], Val]) -> Callable[[Machine, Map, Args], Val]:
    return lambda vm, mapping, args: Seq(
        "list",
        [pick(*entry) for entry in mapping._filled(vm).entries.values()],
        mapping.exact,
        vm.clock,
    )


_METHODS: dict[str, Callable[[Machine, Map, Args], Val]] = {
    "get": _get,
    "pop": _pop,
    "popitem": lambda vm, mapping, args: _pop(vm, mapping, [Unknown(), Unknown()]),
    "setdefault": _setdefault,
    "clear": _clear,
    "copy": lambda vm, mapping, args: mapping.copy(vm),
    "keys": _view(lambda key, value: key),
    "values": _view(lambda key, value: value),
    "items": _view(tuple_of),
}
