"""What a class gets by deriving from `dict`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    Args,
    Handler,
    Kwargs,
    Unknown,
    Val,
    Value,
    positional,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import DICT_PATH, Class

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def on_items(action: Callable[[Machine, Map, Args, Kwargs], Val]) -> Handler:
    """A method of a dict, or of an instance of a subclass."""

    def method(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        held = args[0].mapping(vm) if args and isinstance(args[0], Value) else None
        if isinstance(held, Map):
            return action(vm, held, args[1:], kwargs)
        return vm.domain.call_unknown(vm, Unknown(), args, kwargs)

    return method


def _forwarded(name: str) -> Handler:
    return on_items(lambda vm, held, args, kwargs: vm.call(held.get_attr(vm, name), args, kwargs))


METHODS: dict[str, Handler] = {
    "__init__": on_items(lambda vm, held, args, kwargs: held.update(vm, args, kwargs)),
    "__getitem__": on_items(lambda vm, held, args, _: held.get_item(vm, *positional(args, 1))),
    "__setitem__": on_items(lambda vm, held, args, _: held.set_item(vm, *positional(args, 2))),
    "__delitem__": on_items(lambda vm, held, args, _: held.delete_item(vm, *positional(args, 1))),
    "__contains__": on_items(lambda vm, held, args, _: held.contains(vm, *positional(args, 1))),
    "__iter__": on_items(lambda vm, held, args, _: held),
    "__len__": on_items(lambda vm, held, args, _: held.length(vm)),
    **{
        name: _forwarded(name)
        for name in "get pop popitem setdefault clear copy keys values items update".split()
    },
}
DICT = Class.modelled(DICT_PATH, [], METHODS)
