"""Configuration files, and the attribute dicts that hold them: EasyDict, OmegaConf and the like."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter.options import Option, choices_of
from autolint.interpreter.selection import select, setting
from autolint.interpreter.settings import loosen
from autolint.interpreter.values.base import (
    Args,
    Handler,
    Kwargs,
    Model,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.dict_classes import DICT, METHODS, on_items
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.libraries.importing import location_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

OMEGACONF = "omegaconf.DictConfig"
YAML = (".yaml", ".yml")
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_DEEPEST = 12


def named_file(vm: Machine, source: Val, suffixes: tuple[str, ...]) -> Path | None:
    """A path that is an option may mean any of the project's files of that kind."""
    location, files = location_of(source), vm.program.files
    if isinstance(location, Unknown):
        prefix, subject, _ = location.affixes or ("", location, "")
        if subject.option:
            default = likely(location)
            known = isinstance(default, str) and files.find(default)
            # A lone file beside the script has no alternatives, unlike one in a folder of them.
            if not known or "/" in str(default).removeprefix("./"):
                start = prefix or (str(default) if known else "")
                select(vm, location, files.candidates(start, suffixes))
    name = likely(location)
    return files.find(name) if isinstance(name, str) and name.endswith(suffixes) else None


def settings(vm: Machine, document: object, attribute_class: str = "", key: str = "") -> Val:
    """A file's values are defaults, since users edit them, and any key may have been added."""
    if isinstance(document, dict):
        result = Map(vm.clock, exact=False)
        result.attribute_class = attribute_class
        for name, value in document.items():
            if isinstance(name, str | int):
                inner = settings(vm, value, attribute_class, f"{key}.{name}".lstrip("."))
                result.entries[name] = name, inner
        return result
    if isinstance(document, list):
        numbered = enumerate(document)
        items = [settings(vm, each, attribute_class, f"{key}.{index}") for index, each in numbered]
        return Seq("list", items, exact=False, born=vm.clock)
    name = key.rpartition(".")[2]
    if isinstance(document, str) and (document == "???" or "${" in document):
        return Unknown(name)
    if isinstance(document, str | int | float | None):
        return setting(vm, Option(vm.node, key, choices_of(document)), document, name)
    return Plain(name)


def interpolated(document: object, root: object, depth: int = 0) -> object:
    """With each `${a.b}` replaced, where it names a single value."""
    if isinstance(document, dict):
        return {key: interpolated(value, root) for key, value in document.items()}
    if isinstance(document, list):
        return [interpolated(each, root) for each in document]
    reference = _REFERENCE.fullmatch(document) if isinstance(document, str) else None
    if reference is None or depth > _DEEPEST:
        return document
    found = root
    for key in reference[1].split("."):
        found = found.get(key, document) if isinstance(found, dict) else document
    return document if isinstance(found, dict | list) else interpolated(found, root, depth + 1)


def _load(suffixes: tuple[str, ...], kind: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    path = named_file(vm, argument([*args, *kwargs.values()], {}, 0, ""), suffixes)
    document = vm.program.files.read(path) if path else None
    if not isinstance(document, dict):
        return Unknown()
    return settings(vm, interpolated(document, document) if kind else document, kind)


def _load_json(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """JSON is more often data than settings, so a file is read only if it seems to be those."""
    location = location_of(args[0]) if args else None
    is_option = isinstance(location, Unknown) and location.option is not None
    is_named = any(word in str(likely(location)) for word in ("conf", "cfg", "param", "setting"))
    return _load((".json",), "", vm, args, kwargs) if is_option or is_named else Unknown()


def converted(vm: Machine, value: Val, attribute_class: str, depth: int = 0) -> Val:
    """A copy whose dicts, at every level, are of that class; with "", plain ones."""
    held = value.mapping(vm) if isinstance(value, Value) else value
    if isinstance(value, Instance) and value.cls.is_dataclass:
        held = Map.of(value.attrs)
    if isinstance(held, Map) and depth < _DEEPEST:
        result = held.copy(vm)
        result.attribute_class = attribute_class
        for slot, (key, each) in held.entries.items():
            vm.spend()
            result.entries[slot] = key, converted(vm, each, attribute_class, depth + 1)
        return result
    if isinstance(value, Seq) and not value.fields and depth < _DEEPEST:
        if any(isinstance(each, Map) for each in value.items):
            return value.like(
                vm, [converted(vm, e, attribute_class, depth + 1) for e in value.items]
            )
    return value


def merge(vm: Machine, target: Map, other: Val, depth: int = 0) -> None:
    """What is not known may have replaced any value, so constants become defaults."""
    other = converted(vm, other, target.attribute_class)
    if not isinstance(other, Map):
        loosen(vm, target, vm.node, "cfg")
        return
    target.exact &= other.exact
    for key, value in other.entries.values():
        present = target.find(key)
        if isinstance(present, Map) and isinstance(value, Map) and depth < _DEEPEST:
            merge(vm, present, value, depth + 1)
        else:
            target.set_item(vm, key, value)


def _merged(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = _converter(OMEGACONF)(vm, args[:1], {})
    if isinstance(result, Map):
        for other in args[1:]:
            merge(vm, result, other)
    return result


def _converter(attribute_class: str) -> Handler:
    def convert(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        source = args[0] if args else Map(vm.clock)
        if isinstance(source, Class):
            source = vm.call(source, [], {})
        return Unknown() if isinstance(source, str) else converted(vm, source, attribute_class)

    return convert


def _merge_file(vm: Machine, held: Map, args: Args, kwargs: Kwargs) -> None:
    merge(vm, held, _load(YAML, held.attribute_class, vm, args, kwargs))


def _attribute_dict(path: str, extra: dict[str, Handler]) -> dict[str, Model]:
    """The class and its methods. Only the instance of a subclass is more than a dict."""

    def fill(vm: Machine, held: Map, args: Args, kwargs: Kwargs) -> None:
        given = Map(vm.clock)
        given.update(vm, [each for each in args[:1] if each is not None], kwargs)
        is_shallow = path == "munch.Munch"
        held.update(vm, [given if is_shallow else converted(vm, given, path)], {})
        held.attribute_class = path

    def new(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if isinstance(cls := args[0], Class) and cls.node is not None:
            return cls.instantiate(vm, args[1:], kwargs)
        if args[1:] and type(args[1]) is Unknown:
            return args[1]
        result = Map(vm.clock)
        fill(vm, result, args[1:], kwargs)
        return result

    special = {
        "__new__": new,
        "__init__": on_items(fill),
        "__getattr__": METHODS["__getitem__"],
        "__setattr__": METHODS["__setitem__"],
    }
    cls = Class.modelled(path, [DICT], {**special, **extra})
    return {path: cls, **{f"{path}.{name}": method for name, method in extra.items()}}


_LOCKS: dict[str, Handler] = dict.fromkeys(
    ("freeze", "defrost", "lock", "unlock", "set_new_allowed"), lambda vm, args, kwargs: None
)
_EXPORTS: dict[str, Handler] = dict.fromkeys(("to_dict", "toDict"), _converter(""))
_MERGES: dict[str, Handler] = {
    "merge_from_file": on_items(_merge_file),
    **dict.fromkeys(
        ("merge_from_list", "merge_from_dict", "merge_from_other_cfg", "merge_with"),
        on_items(lambda vm, held, args, kwargs: merge(vm, held, argument(args, kwargs, 0, ""))),
    ),
    "clone": on_items(lambda vm, held, args, kwargs: converted(vm, held, held.attribute_class)),
}
_CLASSES = {
    "easydict.EasyDict": {},
    "munch.Munch": _EXPORTS,
    "addict.Dict": _EXPORTS,
    "attrdict.AttrDict": {},
    "box.Box": _EXPORTS,
    "dotmap.DotMap": _EXPORTS,
    "ml_collections.ConfigDict": _EXPORTS | _LOCKS,
    "yacs.config.CfgNode": _LOCKS | _MERGES,
    "fvcore.common.config.CfgNode": _LOCKS | _MERGES,
    "mmengine.ConfigDict": _EXPORTS | _MERGES,
    OMEGACONF: {"merge_with": _MERGES["merge_with"]},
}
_LOAD_YAML = partial(_load, (*YAML, ".json"), "")

MODELS: dict[str, Model] = {
    **{f"yaml.{name}": _LOAD_YAML for name in ("load", "safe_load", "full_load", "unsafe_load")},
    **{f"json.{name}": _load_json for name in ("load", "loads")},
    **{name: model for each in _CLASSES.items() for name, model in _attribute_dict(*each).items()},
    "munch.munchify": _converter("munch.Munch"),
    "omegaconf.OmegaConf.load": partial(_load, YAML, OMEGACONF),
    "omegaconf.OmegaConf.create": _converter(OMEGACONF),
    "omegaconf.OmegaConf.structured": _converter(OMEGACONF),
    "omegaconf.OmegaConf.merge": _merged,
    "omegaconf.OmegaConf.to_container": _converter(""),
    "omegaconf.OmegaConf.to_yaml": lambda vm, args, kwargs: Plain(),
}
