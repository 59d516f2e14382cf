"""`importlib` and its kin, and the paths by which a program finds its own files."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter import lookups
from autolint.interpreter.values import text
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Handler,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    defaulted,
    likely,
)
from autolint.interpreter.values.files import File

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _import_module(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    name, package = argument(args, kwargs, 0, "name"), argument(args, kwargs, 1, "package", None)
    return lookups.import_by_name(vm, name, package)


def located(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    dotted = likely(argument(args, kwargs, 0, "path"))
    return lookups.locate(vm, dotted) if isinstance(dotted, str) else Unknown()


class _LoadedModules(Value):
    """`sys.modules`."""

    def get_item(self, vm: Machine, index: Val) -> Val:
        if index == lookups.module_name(vm.frame.namespace):
            return vm.frame.namespace
        return lookups.import_by_name(vm, index) if isinstance(index, str) else Unknown()


class _Path(Plain):
    """A `pathlib.Path`, of which `location` is the text."""

    def __init__(self, location: Val) -> None:
        super().__init__()
        self.location = location

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "parent":
            return _Path(_mapped(os.path.dirname, self.location))
        if name in ("resolve", "absolute", "expanduser"):
            return Native(lambda vm, args, kwargs: self)
        if name in ("open", "read_text"):
            return Native(lambda vm, args, kwargs: File(self))
        return super().get_attr(vm, name)

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if op != "truediv" or reflected:
            return super().binary(vm, op, other, reflected)
        return _Path(_join(vm, [self, other], {}))


def location_of(value: Val) -> Val:
    """The text of a path or of an open file's path, which may be an option's value."""
    while isinstance(value, _Path | File):
        value = value.location
    return value


def _join(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    parts = [each for part in args for each in ("/", location_of(part))][1:]
    return text.joined(parts[2:] if parts[:1] == [""] else parts)


def _mapped(function: Callable[[str], str], location: Val) -> Val:
    if not isinstance(known := likely(location), str):
        return Plain()
    return function(known) if known is location else defaulted(function(known))


def _on_location(action: Callable[[Val], Val]) -> Handler:
    return lambda vm, args, kwargs: action(location_of(args[0])) if args else Plain()


MODELS: dict[str, Model] = {
    "importlib.import_module": _import_module,
    "pydoc.locate": located,
    "pkgutil.resolve_name": located,
    "sys.modules": _LoadedModules(),
    "pathlib.Path": lambda vm, args, kwargs: _Path(_join(vm, args, kwargs)),
    "os.path.join": _join,
    "os.path.dirname": _on_location(lambda location: _mapped(os.path.dirname, location)),
    **{
        f"os.path.{name}": _on_location(lambda each: each if type(each) is not Unknown else Plain())
        for name in ("abspath", "realpath", "expanduser")
    },
}


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    return _LibraryGlobals(owner) if name == "__dict__" else MISSING


class _LibraryGlobals(Value):
    def __init__(self, path: str) -> None:
        self._path = path

    def get_item(self, vm: Machine, index: Val) -> Val:
        return lookups.Globals(vm.domain.library(vm, self._path)).get_item(vm, index)
