"""Objects that hold a program's settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.options import Option, choices_of
from autolint.interpreter.selection import setting
from autolint.interpreter.values.base import Val, Value
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_DEEPEST_SETTING = 5


def loosen(vm: Machine, holder: Val, node: ir.Node, spelling: str) -> None:
    """Make defaults of the constants in an object of settings, which other code may change."""
    if isinstance(holder, Instance) and not holder.cls.is_dict:
        holder.partial = True
        slots = dict(holder.attrs)
    elif isinstance(holder, Value) and isinstance(held := holder.mapping(vm), Map):
        holder, held.exact = held, False
        slots = {key: value for key, value in held.entries.values() if isinstance(key, str)}
    else:
        return
    for name, value in slots.items():
        if isinstance(value, str | int | float | None):
            value = setting(vm, Option(node, f"{spelling}.{name}", choices_of(value)), value, name)
            if isinstance(holder, Map):
                holder.set_item(vm, name, value)
            else:
                holder.attrs[name] = value
        elif spelling.count(".") < _DEEPEST_SETTING and isinstance(value, Map):
            loosen(vm, value, node, f"{spelling}.{name}")
