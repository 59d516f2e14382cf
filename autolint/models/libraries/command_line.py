"""Command-line parsers. Their defaults are the first choice, which a replay can flip."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    defaulted,
)
from autolint.interpreter.values.objects import Class
from autolint.interpreter.values.sequences import tuple_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_IMPLIED: dict[Val, Val] = {"store_true": False, "store_false": True}


class _Parser(Value):
    def __init__(self) -> None:
        self._defaults: dict[str, Val] = {}

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "add_argument":
            return Native(self._add)
        if name == "set_defaults":
            return Native(self._set_defaults)
        if name.startswith("add_"):
            return Native(lambda vm, args, kwargs: self)
        if name == "parse_args":
            return Native(lambda vm, args, kwargs: self._parse())
        if name == "parse_known_args":
            return Native(lambda vm, args, kwargs: tuple_of(self._parse(), Plain()))
        return Plain()

    def _add(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        flags = [flag for flag in args if isinstance(flag, str)]
        if not flags:
            return Plain()
        longest = next((flag for flag in flags if flag.startswith("--")), flags[0])
        name = str(kwargs.get("dest", longest.lstrip("-").replace("-", "_")))
        required = kwargs.get("required") or not longest.startswith("-")
        default = kwargs.get("default", Plain() if required else _IMPLIED.get(kwargs.get("action")))
        self._defaults.setdefault(name, default)
        return Plain()

    def _set_defaults(self, vm: Machine, args: Args, kwargs: Kwargs) -> None:
        self._defaults.update(kwargs)

    def _parse(self) -> Unknown:
        result = Unknown("args")
        for name, default in self._defaults.items():
            result.parts[name] = (
                Plain(name) if isinstance(default, Value) else defaulted(default, name)
            )
        return result


def _from_class(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`tyro.cli(Args)`, which fills a dataclass."""
    if not args or not isinstance(args[0], Class):
        return Unknown()
    return vm.call(args[0], [], {UNKNOWN_REST: "**"})


MODELS: dict[str, Model] = {
    "argparse.ArgumentParser": lambda vm, args, kwargs: _Parser(),
    "tyro.cli": _from_class,
}
