"""`enum`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter import operators
from autolint.interpreter.selection import is_setting, select
from autolint.interpreter.values.base import (
    Args,
    Handler,
    Kwargs,
    Model,
    Unknown,
    Val,
    Value,
    likely,
    positional,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_AUTOMATIC = Value()


def members_of(cls: Val) -> dict[str, Instance]:
    """Empty for anything but an enumeration."""
    attrs = cls.attrs.items() if isinstance(cls, Class) and _ENUM in cls.mro else ()
    return {name: each for name, each in attrs if isinstance(each, Instance) and each.cls is cls}


def _make_members(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    if not isinstance(cls := args[0], Class):
        return
    highest = 0
    for name, value in list(cls.attrs.items()):
        is_method = isinstance(value, Descriptor) or (isinstance(value, Value) and value.binds)
        if not name.startswith("_") and not is_method:
            if value is _AUTOMATIC:
                value = _automatic_value(cls, name, highest)
            highest = max(highest, value) if isinstance(value, int) else highest
            member = cls.attrs[name] = Instance(cls, vm)
            member.attrs.update(name=name, value=value)


def _automatic_value(cls: Class, name: str, highest: int) -> Val:
    if _TEXTS in cls.mro:
        return name.lower()
    return 1 << highest.bit_length() if _FLAGS in cls.mro else highest + 1


def _has_a_value(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return operators.as_bool(vm, vm.get_attr(args[0], "value"))


def _by(field: str) -> Handler:
    def look_up(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        cls, key = positional(args, 2)
        members = {each.attrs[field]: each for each in members_of(cls).values()}
        if isinstance(key, Unknown):
            names = [each for each in members if isinstance(each, str | int)]
            select(vm, key, names, is_setting(vm, key))
        return key if key in members.values() else members.get(likely(key), Unknown())

    return look_up


def _comparison(op: str) -> Handler:
    def compare(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        member, other = positional(args, 2)
        if not isinstance(member, Instance) or isinstance(other, Instance):
            return (member is other) == (op == "eq")
        mixes_in = member.cls.unknown_bases or not {_TEXTS, _NUMBERS}.isdisjoint(member.cls.mro)
        if mixes_in or type(other) is Unknown:
            return operators.binary(vm, op, member.attrs.get("value", Unknown()), other)
        return op != "eq"

    return compare


_ENUM = Class.modelled(
    "enum.Enum",
    [],
    {
        "__init_subclass__": _make_members,
        "__new__": _by("value"),
        "__class_getitem__": _by("name"),
        "__class_iter__": lambda vm, args, kwargs: Seq("list", [*members_of(args[0]).values()]),
        **{f"__{side}{op}__": _comparison(op) for op in ("eq", "ne") for side in ("", "r")},
    },
)
_TEXTS = Class("enum.StrEnum", [_ENUM], {})
_NUMBERS = Class.modelled("enum.IntEnum", [_ENUM], {"__bool__": _has_a_value})
_FLAGS = Class.modelled("enum.Flag", [_ENUM], {"__bool__": _has_a_value})

MODELS: dict[str, Model] = {
    **{each.path: each for each in (_ENUM, _TEXTS, _NUMBERS, _FLAGS)},
    "enum.auto": lambda vm, args, kwargs: _AUTOMATIC,
}
