"""Strings, where they decide which way a program goes or which code it looks up."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Condition,
    Items,
    Kwargs,
    Native,
    Plain,
    Slice,
    Unknown,
    Val,
    defaulted,
    likely,
)
from autolint.interpreter.values.counts import Count, as_counted
from autolint.interpreter.values.sequences import Seq

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

LONGEST = 4096
_LONGEST_RECIPE = 6
_PURE: dict[str, Callable[..., Val | list[Val] | tuple[Val, ...]]] = {
    name: vars(str)[name]
    for name in "lower upper strip lstrip rstrip startswith endswith split rsplit find replace "
    "partition rpartition isdigit isalpha islower isupper removeprefix removesuffix capitalize "
    "title count index rfind rindex".split()
}
_FIELD = re.compile(r"\{(\w*)(?::[sd])?\}")
_PERCENT = re.compile(r"%[sd]")


def joined(parts: Args) -> Val:
    """The parts as one text, which still shows the one that is not known or is an option."""
    unsure = [part for part in parts if not isinstance(part, str | int | float)]
    shown = [likely(part) for part in parts]
    is_spelled = all(isinstance(part, str | int | float) for part in shown)
    text = "".join(map(str, shown)) if is_spelled else ""
    if len(text) > LONGEST:
        return Plain()
    options = [part.option for part in unsure if isinstance(part, Unknown) and part.option]
    if is_spelled and not options:
        return text
    result = Plain()
    result.hint, result.option = text if is_spelled else MISSING, next(iter(options), None)
    if all(map(as_counted, unsure)):
        result.as_counted = "".join(as_counted(part) or str(part) for part in parts)[:LONGEST]
    if len(unsure) == 1 and isinstance(inner := unsure[0], Unknown):
        at = parts.index(inner)
        prefix, subject, suffix = inner.affixes or ("", inner, "")
        prefix = "".join(map(str, parts[:at])) + prefix
        suffix += "".join(map(str, parts[at + 1 :]))
        if not isinstance(inner, Count) and len(prefix + suffix) <= LONGEST:
            result.affixes = prefix, subject, suffix
    return result


def interpolated(template: str, args: Args) -> Val:
    """`template % args`."""
    return _filled(_PERCENT.split(template), "%", args)


def _formatted(template: str, args: Args, kwargs: Kwargs) -> Val:
    """`template.format(...)`, where no field asks for a width or a precision."""
    pieces, in_turn = _FIELD.split(template), iter(args)
    named = {str(index): each for index, each in enumerate(args)} | kwargs
    fields = [named.get(e, Plain()) if e else next(in_turn, Plain()) for e in pieces[1::2]]
    return _filled(pieces[::2], "{", fields)


def _filled(pieces: list[str], marker: str, args: Args) -> Val:
    if len(pieces) != len(args) + 1 or any(marker in piece for piece in pieces):
        return Plain()
    return joined([part for pair in zip(pieces, [*args, ""], strict=True) for part in pair])


def method(owner: Val, name: str) -> Val:
    """Of a constant, or of a setting: then the result has a default, and the same option."""

    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if not isinstance(text := likely(owner), str):
            return Plain()
        if name == "format":
            return _formatted(text, args, kwargs)
        if kwargs:
            return Plain()
        if name == "join" and args and isinstance(parts := args[0], Seq) and parts.exact:
            return joined([each for part in parts.items for each in (owner, part)][1:])
        constants = tuple(map(_constant, args))
        if not isinstance(owner, Unknown):
            return _applied(vm, text, name, constants)
        if name == "startswith" and len(constants) == 1 and isinstance(constants[0], str):
            test = Condition(owner, ("prefix", constants[0]))
            test.hint = text.startswith(constants[0])
            return test
        if (name, constants) not in owner.parts:
            owner.parts[name, constants] = _as_setting(_applied(vm, text, name, constants), owner)
        return owner.parts[name, constants]

    return Native(call)


def item(owner: Val, index: Val) -> Val:
    """A character or a slice, of a constant or of a setting's default."""
    text = likely(owner)
    place: Val | slice = index
    if isinstance(index, Slice):
        place = (index.by_default() if isinstance(owner, Unknown) else index).concrete()
    if not isinstance(text, str) or not isinstance(place, int | slice):
        return Plain()
    if isinstance(place, int) and not -len(text) <= place < len(text):
        return Plain()
    return _as_setting(text[place], owner) if isinstance(owner, Unknown) else text[place]


def characters(owner: Val) -> Items | None:
    """Those of a text that is short enough to be a recipe, such as "CBR" for three layers."""
    text = likely(owner)
    if not isinstance(text, str) or len(text) > _LONGEST_RECIPE:
        return None
    return Items(list(text), exact=True)


def _constant(value: Val) -> Val | tuple[Val, ...]:
    return tuple(value.items) if isinstance(value, Seq) and value.exact else likely(value)


def _applied(vm: Machine, text: str, name: str, args: tuple[object, ...]) -> Val:
    try:
        result = _PURE[name](text, *args)
    except (KeyError, TypeError, ValueError, OverflowError):
        return Plain()
    if isinstance(result, list | tuple):
        return Seq(type(result).__name__, list(result), born=vm.clock)
    return joined([result]) if isinstance(result, str) else result


def _as_setting(result: Val, source: Unknown) -> Val:
    if isinstance(result, Seq):
        result.items = [_as_setting(item, source) for item in result.items]
        result.exact = result.kind == "tuple"
    return defaulted(result, source.name, source.option)
