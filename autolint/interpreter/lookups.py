"""Code that is found by its name: `getattr`, `globals()`, `import_module` and `eval`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter.effects import Effect
from autolint.interpreter.modules import Namespace
from autolint.interpreter.selection import is_setting, select
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Items,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, identifier
from autolint.syntax.module import Module

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_MOST_MODULES_LISTED = 12
# Stands for the name of a library's member where that is not known.
ANY_MEMBER = "*"


def member(vm: Machine, owner: Val, key: Val) -> Val:
    """`getattr(owner, key)`; MISSING if it is not known which attribute that is."""
    name = _chosen_name(vm, owner, key) if isinstance(key, Unknown) else key
    if isinstance(name, str):
        return vm.get_attr(owner, name)
    is_library = isinstance(owner, Unknown) and owner.path
    found = vm.get_attr(owner, ANY_MEMBER) if is_library else MISSING
    return MISSING if isinstance(found, Unknown) else found


def _chosen_name(vm: Machine, owner: Val, key: Unknown) -> Val:
    guess, choices = is_setting(vm, key), key.option.choices if key.option else ()
    if isinstance(owner, Namespace):
        if choices and not key.affixes:
            return select(vm, key, choices)
        return select(vm, key, _candidates(vm, owner, whole=bool(key.affixes)), guess)
    cls = owner.cls if isinstance(owner, Instance) else owner
    if isinstance(cls, Class) and key.affixes:
        attributes = (pair for each in cls.mro for pair in each.attrs.items())
        methods = [name for name, value in attributes if isinstance(value, Function)]
        return select(vm, key, methods, guess)
    is_code = isinstance(owner, Instance | Class) or (isinstance(owner, Value) and owner.is_code())
    return select(vm, key, choices, guess=False) if choices and is_code else likely(key)


def _candidates(vm: Machine, namespace: Namespace, whole: bool) -> list[str]:
    """What a name from outside may mean. Unless `whole`, parts and helpers are left out."""
    modules = list(_star_closure(vm, namespace.path))
    found, asking = [], set(enclosing(vm.node))  # What looks a name up does not mean itself.
    for module in modules:
        definitions = [each.value for each in module.body if isinstance(each, ir.Define)]
        if module not in vm.program.products:
            vm.program.products[module] = _products(vm, definitions)
        products = (each for each in vm.program.products[module] if each not in asking)
        found += [each.name for each in (definitions if whole else products)]
        if module.source.path.name == "__init__.py":
            imports = (each for each in module.body if isinstance(each, ir.Import))
            found += [
                each.alias
                for each in imports
                if each.alias and vm.program.find(module.source.path, each.path, each.level)
            ]
    return [name for name in dict.fromkeys(found) if not name.startswith("_")]


def _products(
    vm: Machine, definitions: list[ir.Function | ir.Class]
) -> list[ir.Function | ir.Class]:
    """The classes, and the functions that build something, which no other definition uses."""
    mentions = vm.program.mentions
    classes = {each.name for each in definitions if isinstance(each, ir.Class)}
    makers = [
        each for each in definitions if isinstance(each, ir.Class) or _builds(vm, each, classes)
    ]
    parts: set[str] = set()
    for each in makers:
        # A base class may be complete in itself.
        bases = map(identifier, each.bases) if isinstance(each, ir.Class) else ()
        parts |= mentions.of(each) - {each.name, *bases}
    return [each for each in makers if each.name not in parts]


def _builds(vm: Machine, function: ir.Function, classes: set[str]) -> bool:
    effects = vm.program.effects.own(function)
    builds = Effect.BUILD in effects or not classes.isdisjoint(vm.program.mentions.of(function))
    gives = isinstance(function.body[-1], ir.Return) if function.body else False
    return builds and gives and not effects & Effect.TRAIN


def _star_closure(vm: Machine, path: Path) -> Iterator[Module]:
    paths = [path]
    for each in paths:
        if (module := vm.program.load(each)) is not None:
            yield module
            stars = vm.program.outline(module).stars
            found = (vm.program.find(each, star.path, star.level) for star in stars)
            paths += [new for new in found if new and new not in paths]
            del paths[_MOST_MODULES_LISTED:]


class Globals(Value):
    """The `__dict__` of a module, of the project or of a library."""

    def __init__(self, module: Val) -> None:
        self._module = module

    def get_item(self, vm: Machine, index: Val) -> Val:
        found = member(vm, self._module, index)
        return Unknown() if found is MISSING else found

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        if isinstance(self._module, Namespace) and isinstance(name := likely(index), str):
            self._module.set_attr(vm, name, value)
        else:
            super().set_item(vm, index, value)

    def _names(self, vm: Machine) -> list[str]:
        module = self._module
        return _candidates(vm, module, whole=True) if isinstance(module, Namespace) else []

    def iterate(self, vm: Machine) -> Items:
        return Items([*self._names(vm)], make=None if self._names(vm) else lambda *_: Plain())

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in ("get", "keys"):
            return Native(lambda vm, args, kwargs: self.get_item(vm, args[0]) if args else self)
        if name not in ("items", "values"):
            return Unknown(name, self)
        listed = Map.of({each: vm.get_attr(self._module, each) for each in self._names(vm)})
        listed.exact = False
        return listed.get_attr(vm, name)


def import_by_name(vm: Machine, key: Val, package: Val = None) -> Val:
    importer = vm.frame.namespace.path
    if isinstance(key, Unknown):
        prefix = key.affixes[0] if key.affixes else ""
        folder, dot, _ = prefix.rpartition(".")
        listed = _submodules(vm, _module_at(vm, importer, folder or dot, package)) if dot else []
        select(vm, key, [folder + dot + each for each in listed], is_setting(vm, key))
    dotted = likely(key)
    module = _module_at(vm, importer, dotted, package) if isinstance(dotted, str) else Unknown()
    if isinstance(module, Namespace):
        vm.imported_by_name[module.path] = None
    return module


def _module_at(vm: Machine, importer: Path, dotted: str, package: Val) -> Val:
    name = dotted.lstrip(".")
    level = len(dotted) - len(name)
    if not all(part.isidentifier() for part in name.split(".") if name):
        return Unknown()
    if level == 1 and isinstance(package := likely(package), str):
        if found := vm.program.find(importer, f"{package}.{name}".rstrip("."), 0):
            return vm.namespace_at(found)
    if level or not vm.domain.models(name.partition(".")[0]):
        if found := vm.program.find(importer, name, level):
            return vm.namespace_at(found)
    if not level and name.partition(".")[0] == module_name(vm.frame.namespace):
        # `f"{__name__}.{name}"`, in a package whose own dotted name is not known.
        if found := vm.program.find(importer, name.partition(".")[2], 1):
            return vm.namespace_at(found)
    return Unknown() if level or not name else vm.domain.library(vm, name)


def module_name(namespace: Namespace) -> str:
    path = namespace.path
    if namespace.running:
        return "__main__"
    return path.parent.name if path.name == "__init__.py" else path.stem


def _submodules(vm: Machine, package: Val) -> list[str]:
    if not isinstance(package, Namespace):
        return []
    folder = package.path.parent if package.path.name == "__init__.py" else package.path
    names = vm.program.workspace.names_in(folder)
    stems = (each.removesuffix(".py").rstrip("/") for each in names if each.endswith((".py", "/")))
    return [stem for stem in stems if stem.isidentifier() and not stem.startswith("_")]


def locate(vm: Machine, dotted: str) -> Val:
    """What a dotted name means that starts with a module's, as `pydoc.locate` finds it."""
    parts = dotted.replace(":", ".").split(".")
    if not all(part.isidentifier() for part in parts):
        return Unknown()
    if parts[0] == "__main__":
        return _follow(vm, vm.main, parts[1:])
    for count in range(len(parts) - 1, 0, -1):
        module = _module_at(vm, vm.main.path, ".".join(parts[:count]), None)
        if isinstance(module, Namespace):
            vm.imported_by_name[module.path] = None
            return _follow(vm, module, parts[count:])
    return _follow(vm, vm.domain.library(vm, parts[0]), parts[1:])


def _follow(vm: Machine, value: Val, names: list[str]) -> Val:
    for name in names:
        value = vm.get_attr(value, name)
    return value


def eval_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Only a dotted name is understood, and it is looked up, not run."""
    key = argument(args, kwargs, 0, "source")
    if isinstance(key, Unknown):
        prefix = key.affixes[0] if key.affixes else ""
        head, dot, _ = prefix.rpartition(".")
        scope = _evaluated(vm, head) if dot else vm.frame.namespace
        names = list(key.option.choices) if key.option and not key.affixes else []
        if key.affixes and (suffix := key.affixes[2]).startswith("."):
            names = [head + dot + each + suffix for each in _submodules(vm, scope)]
        elif isinstance(scope, Namespace) and not (names or vm.domain.names_a_library_class(key)):
            names = [head + dot + each for each in _candidates(vm, scope, whole=False)]
        # A bare text that is not known is as likely to be a number or a list.
        is_called = isinstance(call := vm.node.parent, ir.Call) and call.function is vm.node
        is_a_name = is_called or dot or prefix.isidentifier()
        if is_a_name or isinstance(_evaluated(vm, likely(key)), Class | Function):
            select(vm, key, names, is_setting(vm, key))
    return _evaluated(vm, likely(key))


def _evaluated(vm: Machine, source: Val) -> Val:
    parts = source.split(".") if isinstance(source, str) else [""]
    if not all(part.isidentifier() for part in parts):
        return Unknown()
    return _follow(vm, vm.look_up(parts[0]), parts[1:])
