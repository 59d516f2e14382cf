"""The project's modules. An imported one runs one definition at a time, when it is needed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter.effects import Effect, Effects
from autolint.interpreter.mentions import Mentions
from autolint.interpreter.values.base import MISSING, Unknown, Val, Value, defaulted
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq
from autolint.project.workspace import Workspace
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, flat_targets, functions_of
from autolint.syntax.module import Module

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_STAR_IMPORT = re.compile(rb"import[\s\\]*\*")


class Outline:
    """Which statements of a module's body bind each name."""

    def __init__(self, module: Module, mentions: Mentions) -> None:
        self.bindings: dict[str, list[ir.Stmt]] = defaultdict(list)
        self.stars: list[ir.Import] = []
        # Names whose values depend on more than one plain definition.
        self.unsettled: set[str] = set()
        self.used_by_statements: set[str] = set()
        self._body, self._mentions = module.body, mentions
        self._scan(module.body, mentions, certain=True)
        if "global " in module.source.text:
            for function, _ in functions_of(module.body):
                self.unsettled |= function.global_names

    @cached_property
    def words(self) -> frozenset[str]:
        """Those of the body, outside its definitions."""
        loose = (each for each in self._body if not isinstance(each, ir.Define))
        return self._mentions.of_block(loose)

    def _scan(self, block: ir.Block, mentions: Mentions, certain: bool) -> None:
        for statement in block:
            if isinstance(statement, ir.Define):
                self.bindings[statement.value.name].append(statement)
            elif isinstance(statement, ir.Import):
                if statement.member == "*":
                    self.stars.append(statement)
                else:
                    self.bindings[bound_name(statement)].append(statement)
            elif isinstance(statement, ir.Assign):
                for target in flat_targets(statement.targets):
                    if not isinstance(target, ir.Name):
                        self.used_by_statements |= mentions.of(target)
                    elif statement.value is not None:
                        if not certain or target.name in self.bindings:
                            self.unsettled.add(target.name)
                        self.bindings[target.name].append(statement)
            elif isinstance(statement, ir.If | ir.Try):
                for inner in blocks_of(statement):
                    self._scan(inner, mentions, certain=False)
            else:
                words = mentions.of(statement)
                self.used_by_statements |= words
                if not isinstance(statement, ir.Evaluate):
                    self.unsettled |= words


def bound_name(statement: ir.Import) -> str:
    return statement.alias or statement.path.partition(".")[0]


class Program:
    """What all the executions of one file share: parsed modules, and what is learnt of them."""

    def __init__(self, main: Module, workspace: Workspace, effects: Mapping[str, Effect]) -> None:
        self.main = main
        self.mentions = Mentions()
        self.effects = Effects(self.mentions, effects)
        # Functions of other files that used up their share of the steps, and are now skipped.
        self.too_long: set[ir.Function] = set()
        # For each `if`, whether its first arm is the one to try.
        self.preferences: dict[ir.If, bool] = {}
        self._workspace = workspace
        self._modules: dict[Path, Module | None] = {main.source.path: main}
        self._found: dict[tuple[Path, str, int], Path | None] = {}
        self._users: dict[Module, dict[str, list[ir.Function | None]]] = {}
        self._outlines: dict[Module, Outline] = {}
        # The bytes of files that have not been parsed; None for one that has a star import.
        self._peeked: dict[Path, bytes | None] = {}

    def find(self, importer: Path, dotted: str, level: int) -> Path | None:
        key = (importer, dotted, level)
        if key not in self._found:
            self._found[key] = self._workspace.find(*key)
        return self._found[key]

    def load(self, path: Path) -> Module | None:
        if path not in self._modules:
            self._modules[path] = self._workspace.load(path) if path.suffix == ".py" else None
        return self._modules[path]

    def may_export(self, path: Path, name: str) -> bool:
        """Tells without parsing: a package may star-import hundreds of files."""
        if path in self._modules or not name.isascii():
            return True
        if path not in self._peeked:
            content = self._workspace.peek(path)
            self._peeked[path] = None if _STAR_IMPORT.search(content) else content
        whole = self._peeked[path]
        return whole is None or name.encode() in whole

    def users_of(self, module: Module, word: str) -> list[ir.Function | None]:
        """The module's functions that mention the word; None stands for its body."""
        if module not in self._users:
            users = self._users[module] = defaultdict(list)
            for function, _ in functions_of(module.body):
                for each in self.mentions.of(function):
                    users[each].append(function)
            for each in self.outline(module).words if module is self.main else ():
                users[each].append(None)
        return self._users[module].get(word, [])

    def outline(self, module: Module) -> Outline:
        if module not in self._outlines:
            self._outlines[module] = Outline(module, self.mentions)
        return self._outlines[module]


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
        if not isinstance(statement, ir.Assign):
            return value
        if isinstance(value, Seq | Map) and not (isinstance(value, Seq) and value.kind == "tuple"):
            value.exact = False  # Any importer may have added to it.
        elif isinstance(value, Value) and name in outline.used_by_statements:
            return value if type(value) is Unknown else Unknown(name)
        return defaulted(value, name) if isinstance(value, bool) or value is None else value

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

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        self.variables[name] = value
