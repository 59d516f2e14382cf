"""The registries of fvcore, detectron2, mmengine and timm, and mmengine's configuration files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter import lookups
from autolint.interpreter.registries import make_registry
from autolint.interpreter.settings import loosen
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Native,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.dict_classes import DICT, on_items
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.libraries.configurations import YAML, merge, named_file, settings
from autolint.models.state import state

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_CONFIG = "mmengine.ConfigDict"
_DEEPEST_BASE = 4
_OF_A_LIBRARY = re.compile(r"mm[a-z\d]+\.[\w.]*?\b[A-Z][A-Z_]+|detectron2\.[\w.]+_REGISTRY")
_CLASSES = re.compile(r"(mmengine|mmcv|fvcore|detectron2)\.[\w.]*\bRegistry")


def register(vm: Machine, table: Map, args: Args, kwargs: Kwargs) -> Val:
    """As a decorator, with or without arguments, or as a plain call."""
    given = [*args, *kwargs.values()]
    name = next((each for each in given if isinstance(each, str)), None)
    member = next((each for each in given if isinstance(each, Value) and each.is_code()), None)

    def decorate(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        decorated = argument(args, kwargs, 0, "")
        is_known = isinstance(decorated, Class | Function)
        return register(vm, table, [decorated, name], {}) if is_known else decorated

    if member is None:
        return Native(decorate)
    table.set_item(vm, name or vm.get_attr(member, "__name__"), member)
    return member


def _get(vm: Machine, table: Map, args: Args, kwargs: Kwargs) -> Val:
    key = argument([*args, *kwargs.values()], {}, 0, "")
    if isinstance(key, Value) and key.is_code():
        return key
    return table.get_item(vm, key.rpartition(".")[2] if isinstance(key, str) else key)


def _build(vm: Machine, table: Map, args: Args, kwargs: Kwargs) -> Val:
    config, node = argument(args, kwargs, 0, "cfg"), vm.node
    if not isinstance(config, Map):
        return vm.call(Unknown("build"), args, kwargs)
    given = Map(vm.clock)
    defaults = argument(args, kwargs, 1, "default_args", None)
    given.update(vm, [defaults, config] if defaults is not None else [config], {})
    cls = _get(vm, table, [given.get_item(vm, "type")], {})
    named = {key: each for key, each in given.entries.values() if isinstance(key, str)}
    named.pop("type", None)
    vm.node = node
    return vm.call(cls, [], named)


def _build_from_cfg(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    registry = argument(args, kwargs, 1, "registry")
    return vm.call(vm.get_attr(registry, "build"), [*args[:1], *args[2:]], kwargs)


def _initialise(vm: Machine, table: Map, args: Args, kwargs: Kwargs) -> None:
    table.exact = False
    _import_all(vm, kwargs.get("locations"))


def _import_all(vm: Machine, names: Val) -> None:
    for name in names.items if isinstance(names, Seq) else ():
        lookups.import_by_name(vm, likely(name))


_REGISTRY = Class.modelled(
    "Registry",
    [DICT],
    {
        "__init__": on_items(_initialise),
        "register": on_items(register),
        "register_module": on_items(register),
        "get": on_items(_get),
        "build": on_items(_build),
    },
)


def table_of(vm: Machine, name: str) -> Map:
    """The project's own entries in a library's registry, which it fills through this name."""
    table = state(vm).notes.get((_REGISTRY, name))
    if not isinstance(table, Map):
        table = state(vm).notes[_REGISTRY, name] = Map()
        make_registry(table, None, name)
    return table


class _OfLibrary(Value):
    def __init__(self, name: str) -> None:
        self._name = name

    def get_attr(self, vm: Machine, name: str) -> Val:
        registry = Instance(_REGISTRY, vm)
        registry.payload = table_of(vm, self._name)
        return registry.get_attr(vm, name)


def _from_file(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    path = named_file(vm, argument(args, kwargs, 0, "filename"), (".py", ".json", *YAML))
    node = vm.node
    config = _read(vm, path, _DEEPEST_BASE) if path else None
    if config is None or not config.entries:
        return Unknown()
    vm.node = node
    loosen(vm, config, node, "cfg")
    if isinstance(imports := config.find("custom_imports"), Map):
        _import_all(vm, imports.find("imports"))
    return config


def _read(vm: Machine, path: Path, depth: int) -> Map:
    """A Python file's globals are worked out as any module's are."""
    if path.suffix != ".py":
        own = settings(vm, vm.program.files.read(path), _CONFIG)
    elif module := vm.program.load(path):
        names = vm.program.outline(module).bindings
        own = Map.of({name: vm.namespace_at(path).get_attr(vm, name) for name in list(names)})
    else:
        own, vm.program.files.skipped[path] = None, "is not valid Python"
    result = Map(vm.clock)
    result.attribute_class = _CONFIG
    bases = own.find("_base_") if isinstance(own, Map) and depth else None
    for name in map(likely, bases.items if isinstance(bases, Seq) else [bases]):
        if isinstance(name, str) and (base := vm.program.files.find(name, path.parent)):
            merge(vm, result, _read(vm, base, depth - 1))
    merge(vm, result, own)
    return result


def resolve(path: str) -> Model:
    if not path.startswith(("mm", "fvcore.", "detectron2.")):
        return MISSING
    if _CLASSES.fullmatch(path):
        return _REGISTRY
    if _OF_A_LIBRARY.fullmatch(path):
        return _OfLibrary(path.rpartition(".")[2])
    if path.endswith(".Config.fromfile"):
        return _from_file
    return _build_from_cfg if path.endswith(".build_from_cfg") else MISSING
