"""The methods of strings, where they decide which way a program goes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.operators import on_constants
from autolint.interpreter.values.base import Args, Kwargs, Native, Plain, Val, likely
from autolint.interpreter.values.sequences import Seq

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_PURE = frozenset(
    "lower upper strip lstrip rstrip startswith endswith split rsplit find "
    "isdigit removeprefix removesuffix capitalize".split()
)


def method(owner: Val, name: str) -> Val:
    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        args = [likely(arg) for arg in args]
        if not isinstance(owner, str) or kwargs or not all(isinstance(a, str | int) for a in args):
            return Plain()
        if name == "format" and owner.count("{") == owner.count("{}") == len(args):
            parts = owner.split("{}")
            text = "".join(f"{part}{arg!s}" for part, arg in zip(parts, [*args, ""], strict=True))
            return on_constants("add", "", text)  # Unknown, if it is very long.
        if name not in _PURE:
            return Plain()
        try:
            result = getattr(owner, name)(*args)
        except (TypeError, ValueError, OverflowError):
            return Plain()
        return Seq("list", result, born=vm.clock) if isinstance(result, list) else result

    return Native(call)
