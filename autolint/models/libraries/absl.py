"""absl's flags."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from autolint.interpreter.options import Option, choices_of
from autolint.interpreter.values.base import (
    Args,
    Kwargs,
    Model,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.models.libraries.command_line import Flag, constants
from autolint.models.state import state

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


class _Flags(Value):
    def get_attr(self, vm: Machine, name: str) -> Val:
        return state(vm).notes.setdefault((self, name), Unknown(name))

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        state(vm).notes[self, name] = value


_FLAGS = _Flags()


def _define(kind: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    name, default = argument(args, kwargs, 0, "name"), argument(args, kwargs, 1, "default")
    holder = Unknown()
    if isinstance(name, str):
        listed = constants(vm, argument(args, kwargs, 2, "enum_values")) if kind == "enum" else ()
        spelling = f"--no{name}" if default is True else f"--{name}"
        option = Option(vm.node, spelling, listed or choices_of(default), isinstance(default, bool))
        holder.parts["value"] = Flag(option, default).value(vm, name)
        _FLAGS.set_attr(vm, name, holder.parts["value"])
    return holder


MODELS: dict[str, Model] = {
    "absl.flags.FLAGS": _FLAGS,
    "absl.app.run": lambda vm, args, kwargs: vm.call(
        argument(args, kwargs, 0, "main"), [Plain()], {}
    ),
    **{
        f"absl.flags.DEFINE_{kind}": partial(_define, kind)
        for kind in ("bool", "boolean", "enum", "float", "integer", "string")
    },
}
