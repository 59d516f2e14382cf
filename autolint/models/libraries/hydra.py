"""Hydra: the configuration that `@hydra.main` composes, and objects built from a `_target_`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter.options import Constant, Option
from autolint.interpreter.signals import Raised
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Bound,
    Kwargs,
    Model,
    Native,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.libraries.configurations import OMEGACONF, YAML, interpolated, settings
from autolint.models.libraries.importing import located
from autolint.models.state import state

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

MOST_FILES = 40
_DEEPEST = 8
_STORE = "hydra.core.config_store.ConfigStore"
_DIRECTIVES = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")

_Document = dict[object, object]


class _Composer:
    """Follows `defaults` lists. Each group in one is an option, and its files are the choices."""

    def __init__(self, vm: Machine, root: Path) -> None:
        self._vm = vm
        self._root = root
        self._files_read = 0

    def compose(self, folder: Path, name: str, package: str = "") -> _Document:
        """The file and what it includes, under its package unless its header says otherwise."""
        files = self._vm.program.files
        found = (files.find(name.removesuffix(each) + each, folder) for each in YAML)
        path = next(filter(None, found), None)
        self._files_read += 1
        if self._files_read > MOST_FILES:
            return {}
        document = files.read(path) if path else self._stored_in(folder).get(name)
        if not isinstance(document, dict):
            return {}
        own = {key: value for key, value in document.items() if key not in ("defaults", "hydra")}
        listed = document.get("defaults")
        entries = listed if isinstance(listed, list) else []
        result: _Document = {}
        home = path.parent if path else folder
        for entry in entries if "_self_" in entries else [*entries, "_self_"]:
            result = _merged(result, own if entry == "_self_" else self._entry(home, entry))
        return (
            result if path and files.has(path, b"@package _global_") else _nested(package, result)
        )

    def _stored_in(self, folder: Path) -> dict[str, object]:
        """What the `ConfigStore` has, by name, in the group that the folder stands for."""
        stored = state(self._vm).config_store.items()
        return {name: each for (group, name), each in stored if self._root / group == folder}

    def _entry(self, folder: Path, entry: object) -> _Document:
        if isinstance(entry, str):
            group, _, name = entry.rpartition("/")
            return self.compose(self._folder(folder, group), name, group)
        result: _Document = {}
        for key, default in entry.items() if isinstance(entry, dict) else ():
            group, _, package = str(key).split(" ")[-1].partition("@")
            if isinstance(default, str | None) and not group.startswith("hydra"):
                inner = self._folder(folder, group)
                if isinstance(chosen := self._choose(inner, group, default), str):
                    result = _merged(result, self.compose(inner, chosen, package or group))
        return result

    def _folder(self, folder: Path, group: str) -> Path:
        return (self._root if group.startswith("/") else folder) / group.strip("/")

    def _choose(self, folder: Path, group: str, default: str | None) -> Constant:
        vm, files = self._vm, self._vm.program.files
        paths = [folder / each for each in files.names_in(folder) if each.endswith(YAML)]
        if default is None:  # Most groups that are off by default only log or debug.
            paths = [each for each in paths if files.has(each, b"model")]
        names = [each.stem for each in paths] + list(self._stored_in(folder))
        option, is_open = Option(vm.node, group.strip("/")), default == "???"
        vm.path_condition.offer(option, names)
        first = names[0] if is_open and names else default and default.removesuffix(".yaml")
        return vm.path_condition.configure(option, first, assumed=is_open)


def _nested(package: str, document: _Document) -> _Document:
    for key in reversed(package.replace("/", ".").split(".")):
        document = document if key in ("", "_global_", "_here_") else {key: document}
    return document


def _merged(base: _Document, other: _Document) -> _Document:
    result = dict(base)
    for key, value in other.items():
        present = result.get(key)
        if isinstance(present, dict) and isinstance(value, dict):
            value = _merged(present, value)
        if value != "???" or key not in result:  # What must be given does not undo what has been.
            result[key] = value
    return result


def _add_to_store(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    name, node = argument(args, kwargs, 0, "name"), argument(args, kwargs, 1, "node")
    group = argument(args, kwargs, 2, "group", None)
    if isinstance(name, str) and isinstance(group, str | None):
        state(vm).config_store[group or "", name] = _as_document(vm, node, _DEEPEST)


def _as_document(vm: Machine, value: Val, depth: int) -> object:
    """A dataclass as the file that has its defaults. What is not known is left to the user."""
    vm.spend()
    if isinstance(value, Class) and value.is_dataclass:
        with contextlib.suppress(Raised):  # Hydra does not run a `__post_init__` that checks it.
            value = vm.call(value, [], {})
    if depth and isinstance(value, Instance) and value.cls.is_dataclass:
        value = Map.of(value.attrs)
    if depth and isinstance(value, Map):
        entries = value.entries.values()
        return {likely(key): _as_document(vm, each, depth - 1) for key, each in entries}
    if depth and isinstance(value, Seq):
        return [_as_document(vm, each, depth - 1) for each in value.items]
    return "???" if isinstance(constant := likely(value), Value) else constant


def _main(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    folder = likely(argument(args, kwargs, 0, "config_path", "."))
    name = likely(argument(args, kwargs, 1, "config_name", None))
    node, home = vm.node, vm.frame.namespace.path.parent

    def configuration(vm: Machine) -> Val:
        if not isinstance(name, str) or not isinstance(folder, str | None):
            return Unknown("cfg")
        vm.node, root = node, Path(os.path.normpath(home / (folder or ".")))
        document = _Composer(vm, root).compose(root, name)
        return settings(vm, interpolated(document, document), OMEGACONF) if document else Unknown()

    def decorate(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        function = argument(args, kwargs, 0, "task_function")

        def run(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
            call, given = vm.node, args or [configuration(vm)]
            vm.node = call
            return vm.call(function, given, {})

        return Native(run)

    return Native(decorate)


def _instantiate(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    config = args[0] if args else kwargs.pop("config", Unknown())
    if not isinstance(config, Map) or config.find("_target_") is MISSING:
        if isinstance(config, Map) and not kwargs:
            return _built(vm, config)
        return vm.call(Unknown("instantiate"), args, kwargs)
    node = vm.node
    given = {key: value for key, value in config.entries.values() if isinstance(key, str)} | kwargs
    named = {key: value for key, value in given.items() if key not in _DIRECTIVES}
    if likely(given.get("_recursive_", True)):
        named = {key: each if key in kwargs else _built(vm, each) for key, each in named.items()}
    listed = _built(vm, given.get("_args_"))
    positional = args[1:] or (listed.items if isinstance(listed, Seq) else [])
    target = given["_target_"]
    target = located(vm, [target], {}) if isinstance(likely(target), str) else target
    vm.node = node
    if likely(given.get("_partial_")):
        return Bound(target, positional, named)
    return vm.call(target, positional, named)


def _built(vm: Machine, value: Val) -> Val:
    """Through `vm.call`, which gives up on a configuration that holds itself."""
    return vm.call(Native(_build), [value], {}) if isinstance(value, Seq | Map) else value


def _build(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    vm.spend()
    value = args[0]
    if isinstance(value, Seq):
        return value.like(vm, [_built(vm, each) for each in value.items])
    if not isinstance(value, Map):
        return value
    if value.find("_target_") is not MISSING:
        return _instantiate(vm, [value], {})
    result = value.copy(vm)
    for slot, (key, each) in value.entries.items():
        result.entries[slot] = key, _built(vm, each)
    return result


MODELS: dict[str, Model] = {
    "hydra.main": _main,
    f"{_STORE}.instance": lambda vm, args, kwargs: vm.domain.library(vm, _STORE),
    f"{_STORE}.store": _add_to_store,
    "hydra.utils.instantiate": _instantiate,
    "hydra.utils.call": _instantiate,
    **{f"hydra.utils.get_{kind}": located for kind in ("class", "method", "object")},
}
