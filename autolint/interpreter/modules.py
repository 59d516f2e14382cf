"""The project's modules. An imported one runs one definition at a time, when it is needed."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter.configuration_files import ConfigurationFiles
from autolint.interpreter.effects import Effect, Effects
from autolint.interpreter.options import Option, choices_of
from autolint.interpreter.outline import Outline
from autolint.interpreter.registries import Registrations, attach, is_registry
from autolint.interpreter.selection import setting
from autolint.interpreter.settings import loosen
from autolint.interpreter.sources import Sources
from autolint.interpreter.values.base import MISSING, Unknown, Val, Value, defaulted
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq
from autolint.project.workspace import Workspace
from autolint.syntax import ir
from autolint.syntax.module import Module

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# Statements of an imported module that have these effects belong to a run of their own.
_NOT_REPLAYED = Effect.TRAIN | Effect.STEP | Effect.GRADIENT | Effect.SET_MODE


class Program(Sources):
    """What all the executions of one file share: its sources, and what is learnt of them."""

    def __init__(self, main: Module, workspace: Workspace, effects: Mapping[str, Effect]) -> None:
        super().__init__(main, workspace)
        self.effects = Effects(self.mentions, effects)
        # Functions of other files that used up their share of the steps, and are now skipped.
        self.too_long: frozenset[ir.Function] = frozenset()
        # For each `if`, whether its first arm is the one to try.
        self.preferences: dict[ir.If, bool] = {}
        # For each module, the definitions that a lookup by an unknown name may mean.
        self.products: dict[Module, list[ir.Function | ir.Class]] = {}
        self.files = ConfigurationFiles(main.source.path, workspace)
        self.registrations = Registrations(weakref.proxy(self))

    def imported_texts(self) -> Iterator[str]:
        """Those of the project's files that running this one imports."""
        _, *imported = self.registrations.reached((self.main.source.path,))
        return map(self.text, imported)

    def defines_a_method(self, name: str) -> bool:
        texts = (self.main.source.text, *self.imported_texts())
        return any(f"def {name}(self" in each for each in texts)


class Deferred(Value):
    """An import that is resolved when its name is first read."""

    def __init__(self, statement: ir.Import) -> None:
        self.statement = statement

    def resolve(self, vm: Machine) -> Val:
        statement = self.statement
        path = statement.path if statement.alias else statement.path.partition(".")[0]
        module = import_module(vm, statement, path)
        if statement.member is None:
            return module
        return vm.get_attr(module, statement.member)


def import_module(vm: Machine, statement: ir.Import, dotted: str) -> Val:
    level = statement.level
    if level or not vm.domain.models(dotted.partition(".")[0]):
        path = vm.program.find(statement.module.source.path, dotted, level)
        if path is not None:
            return vm.namespace_at(path)
    return Unknown(dotted) if level else vm.domain.library(vm, dotted)


class Namespace(Value):
    """A module's globals. Unless its body is `running`, they are evaluated on demand."""

    def __init__(self, path: Path, running: bool = False) -> None:
        self.path = path
        self.running = running
        self.variables: dict[str, Val] = {}
        self.stars: list[ir.Import] = []
        self._resolving: set[str] = set()
        self._loaded: Outline | None = None
        self._is_loaded = False

    def find(self, vm: Machine, name: str) -> Val:
        value = self.variables.get(name, MISSING)
        if value is not MISSING and type(value) is not Deferred:
            return value
        outline = self._outline(vm) if value is MISSING else None
        is_bound = value is not MISSING or (outline is not None and name in outline.bindings)
        if not is_bound or name in self._resolving:
            return MISSING
        self._resolving.add(name)
        try:
            value = self._define(vm, outline, name) if outline else value
            if type(value) is Deferred:
                value = value.resolve(vm)
        finally:
            self._resolving.discard(name)
        if value is not MISSING:
            self.variables[name] = value
        return value

    def _outline(self, vm: Machine) -> Outline | None:
        if not self._is_loaded and not self.running:
            module = vm.program.load(self.path)
            self._loaded = vm.program.outline(module) if module else None
            self._is_loaded = True
        return None if self.running else self._loaded

    def _define(self, vm: Machine, outline: Outline, name: str) -> Val:
        statements = outline.bindings[name]
        if not any(isinstance(statement, ir.Assign) for statement in statements):
            # Of `try: import a` and its fallback, the first; of two definitions, the last.
            defined: list[ir.Stmt] = [each for each in statements if isinstance(each, ir.Define)]
            statement = statements[0] if isinstance(statements[0], ir.Import) else defined[-1]
        elif isinstance(statements[0], ir.Import):
            statement = statements[0]
        elif name in outline.unsettled:
            return Unknown(name)
        else:
            statement = statements[0]
        vm.define_lazily(self, statement)
        value = self.variables.get(name, MISSING)
        attach(vm, value, self.path, name)
        if not isinstance(statement, ir.Assign):
            return value
        if isinstance(value, bool):
            return setting(vm, Option(statement, name, choices_of(value)), value, name)
        updates = outline.updates.get(name, [])
        is_followed = not vm.program.effects.own_of(updates) & _NOT_REPLAYED
        is_open = isinstance(value, Map) or (isinstance(value, Seq) and value.kind != "tuple")
        is_lost = name in outline.used_by_statements or not is_followed
        is_lost = is_lost and isinstance(value, Value) and not (is_open or is_registry(value))
        if is_lost and type(value) is not Unknown:
            return Unknown(name)  # Its updates would run without the statements between them.
        for update in updates if is_followed and isinstance(value, Value) else ():
            vm.define_lazily(self, update)
        if is_lost:
            return value
        if is_open and isinstance(value, Seq | Map):
            value.exact = False  # Any importer may have added to it.
        if updates:
            loosen(vm, value, statement, name)
        return defaulted(value, name) if value is None else value

    def from_stars(self, vm: Machine, name: str) -> Val:
        """The name's value in a star import of one of the project's modules, or of a model."""
        if name in self._resolving or name.startswith("_"):
            return MISSING
        outline = self._outline(vm)
        stars = outline.stars if outline else self.stars
        self._resolving.add(name)
        try:
            for statement in reversed(stars):
                source = import_module(vm, statement, statement.path)
                if isinstance(source, Namespace):
                    if name not in source.variables and not vm.program.may_export(
                        source.path, name
                    ):
                        continue
                    value = source.find(vm, name)
                    value = source.from_stars(vm, name) if value is MISSING else value
                else:
                    value = vm.get_attr(source, name)
                    value = MISSING if isinstance(value, Unknown) else value
                if value is not MISSING:
                    return value
        finally:
            self._resolving.discard(name)
        return MISSING

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in ("__dict__", "__file__"):
            return vm.globals_of(self) if name == "__dict__" else str(self.path)
        value = self.find(vm, name)
        if value is MISSING and (self.path.name == "__init__.py" or self.path.suffix != ".py"):
            inside = self.path if self.path.suffix == ".py" else self.path / "__init__.py"
            if (path := vm.program.find(inside, name, 1)) is not None:
                value = vm.namespace_at(path)
        if value is MISSING:
            value = self.from_stars(vm, name)
        if value is MISSING:
            value = Unknown(name)
        self.variables[name] = value
        return value

    def is_code(self) -> bool:
        return True

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        self.variables[name] = value
