"""`Sequential`, and the lists and dicts of modules and parameters.

Each keeps what it holds in its payload: a list, or a dict.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Slice,
    Unknown,
    Val,
    argument,
    positional,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import (
    MODULE,
    Method,
    is_module,
    methods,
    replace_layer,
    settle_replacements,
)
from autolint.models.tensor import factories
from autolint.models.tensor.values import (
    TensorValue,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _held(vm: Machine, module: Instance, kind: type = Seq) -> Seq | Map:
    if not isinstance(module.payload, Seq | Map):
        module.payload = Seq("list", [], born=vm.clock) if kind is Seq else Map(vm.clock)
    if isinstance(module.payload, Seq):
        settle_replacements(module, module.payload)
    return module.payload


def _make_parameters(vm: Machine, module: Instance) -> None:
    """A container of parameters wraps the plain tensors that it is given, and leaves them plain."""
    if not any(cls.name in ("ParameterList", "ParameterDict") for cls in module.cls.mro):
        return

    def wrapped(value: Val) -> Val:
        is_plain = isinstance(value, TensorValue) and not value.is_parameter
        return factories.parameter(vm, [value], {}) if is_plain else value

    held = _held(vm, module)
    if isinstance(held, Seq):
        held.items = list(map(wrapped, held.items))
    else:
        held.entries = {slot: (key, wrapped(value)) for slot, (key, value) in held.entries.items()}


def _forwarded(name: str, kind: type) -> Method:
    def method(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        result = vm.call(_held(vm, module, kind).get_attr(vm, name), args, kwargs)
        _make_parameters(vm, module)
        return module if name in ("append", "extend") else result

    return method


def _get_item(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    (index,) = positional(args, 1)
    result = _held(vm, module).get_item(vm, index.by_default() if type(index) is Slice else index)
    if isinstance(index, Slice):
        part = Instance(SEQUENTIAL if module.is_a(SEQUENTIAL) else module.cls, vm)
        part.payload = result
        return part
    return module.attrs.get(index, result) if isinstance(index, str) else result


def _get_named(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    """A dict's entries are attributes too."""
    (name,) = positional(args, 1)
    held = _held(vm, module, Map)
    if not isinstance(name, str) or not isinstance(held, Map):
        return Unknown()
    found = held.find(name)
    return module.guessed.setdefault(name, Unknown(name, module)) if found is MISSING else found


def _container(path: str, kind: type, names: tuple[str, ...], extra: dict[str, Method]) -> Class:
    def fill(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
        given = [*args, *kwargs.values(), None][0]
        held = _held(vm, module, kind)
        if given is not None:
            vm.call_method(held, "extend" if kind is Seq else "update", given)
        _make_parameters(vm, module)

    def set_item(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
        _held(vm, module, kind).set_item(vm, *positional(args, 2))
        _make_parameters(vm, module)

    table: dict[str, Method] = {
        "__init__": fill,
        "__getitem__": _get_item,
        "__setitem__": set_item,
        "__delitem__": lambda vm, module, args, kwargs: _held(vm, module, kind).delete_item(
            vm, *positional(args, 1)
        ),
        "__iter__": lambda vm, module, args, kwargs: _held(vm, module, kind),
        "__len__": lambda vm, module, args, kwargs: _held(vm, module, kind).length(vm),
        "__contains__": lambda vm, module, args, kwargs: _held(vm, module, kind).contains(
            vm, *positional(args, 1)
        ),
        **{name: _forwarded(name, kind) for name in names},
        **(_OF_LISTS if kind is Seq else {}),
        **extra,
    }
    return Class.modelled(path, [MODULE], methods(table))


def _fill_sequential(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    exact = UNKNOWN_REST not in kwargs
    if len(args) == 1 and isinstance(args[0], Map):
        exact, named = args[0].exact, args[0].entries.values()
        module.guessed.update({key: layer for key, layer in named if isinstance(key, str)})
        args = args[0].values()
    module.payload = Seq("list", list(args), exact, vm.clock)


def _add_named(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    name, layer = argument(args, kwargs, 0, "name"), argument(args, kwargs, 1, "module")
    held = _held(vm, module)
    if isinstance(name, str) and isinstance(held, Seq) and held.exact:
        if replace_layer(module, held, name, layer):
            return
    vm.call_method(held, "append", layer)
    if isinstance(name, str):
        module.guessed[name] = layer


def _run_sequential(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    value, node, held = argument(args, kwargs, 0, "input"), vm.node, _held(vm, module)
    layers = [
        *(held.items if isinstance(held, Seq) else ()),
        *filter(is_module, module.attrs.values()),
    ]
    for layer in layers or ([] if held.exact else [module.guessed.setdefault("0", Unknown())]):
        vm.spend()
        vm.node = node
        value = vm.call(Unknown() if layer is module else layer, [value], {})
    return value


def _joined(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    whole = _get_item(vm, module, [Slice(None, None, None)], {})
    vm.call_method(whole, "extend", *positional(args, 1))
    return whole


_OF_LISTS: dict[str, Method] = {
    "__add__": _joined,
    "__iadd__": _forwarded("extend", Seq),
    "add_module": _add_named,
}
_LIST_METHODS = ("append", "extend", "insert", "pop")
_DICT_METHODS = ("keys", "values", "items", "update", "get", "pop", "clear")
SEQUENTIAL = _container(
    "torch.nn.Sequential",
    Seq,
    _LIST_METHODS,
    {"__init__": _fill_sequential, "forward": _run_sequential},
)
CLASSES: dict[str, Class] = {
    "torch.nn.Sequential": SEQUENTIAL,
    **{
        f"torch.nn.{name}List": _container(f"torch.nn.{name}List", Seq, _LIST_METHODS, {})
        for name in ("Module", "Parameter")
    },
    **{
        f"torch.nn.{name}Dict": _container(
            f"torch.nn.{name}Dict", Map, _DICT_METHODS, {"__getattr__": _get_named}
        )
        for name in ("Module", "Parameter")
    },
}
