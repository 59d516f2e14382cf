"""A lookup by a name that is not known: one candidate is taken, and the others are offered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from autolint.interpreter.options import Constant, Option
from autolint.interpreter.values.base import ITERATED, MISSING, Unknown, Val, defaulted

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_LONGEST_SPELLING = 5


def setting(vm: Machine, option: Option, default: Constant, name: str = "") -> Val:
    """The value of an option, as the program sees it."""
    return defaulted(vm.path_condition.configure(option, default), name, option)


def select(vm: Machine, key: Unknown, candidates: Iterable[Constant], guess: bool = True) -> Val:
    """The constant that the key is taken to be; MISSING if there is nothing to go by.

    Without `guess`, only a key that has a default is taken for anything.
    """
    prefix, subject, suffix = key.affixes or ("", key, "")
    values = _between(prefix, candidates, suffix) if key.affixes else list(candidates)
    path = vm.path_condition
    option = subject.option or Option(vm.node, _spelling(subject))
    if option.choices:
        values = [each for each in option.choices if each in values or not values]
    is_open = subject.hint is MISSING or (subject.hint is None and None not in values)
    if is_open:
        values = path.not_ruled_out(subject, values) if guess else []
        if not values:
            return MISSING
        subject.hint, subject.option = path.configure(option, values[0], assumed=True), option
    elif subject.option is None and isinstance(subject.hint, str | int):
        subject.hint, subject.option = path.configure(option, subject.hint), option
    path.offer(option, values)
    key.hint = f"{prefix}{subject.hint!s}{suffix}" if key.affixes else subject.hint
    return key.hint


def is_setting(vm: Machine, key: Unknown) -> bool:
    """Whether it stays the same for the whole run, unlike a key that comes with the data."""
    subject = key.affixes[1] if key.affixes else key
    if vm.iteration is None or subject.hint is not MISSING:
        return True
    chain = list(_owners(subject))
    return all(each.key is not ITERATED and each.usage is None and each.name for each in chain)


def _between(prefix: str, candidates: Iterable[Constant], suffix: str) -> list[Constant]:
    texts = (each for each in candidates if isinstance(each, str))
    return [
        middle
        for text in texts
        if text.startswith(prefix) and text.endswith(suffix)
        if (middle := text[len(prefix) : len(text) - len(suffix)])
    ]


def _owners(value: Val) -> Iterator[Unknown]:
    for _ in range(_LONGEST_SPELLING):
        if not isinstance(value, Unknown):
            return
        yield value
        value = value.owner


def _spelling(subject: Unknown) -> str:
    names = [each.name for each in _owners(subject) if each.name]
    return ".".join(reversed(names)) or "name"
