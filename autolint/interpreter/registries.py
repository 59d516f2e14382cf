"""Registries that are filled on import.

An imported module runs only the definitions that are asked for, so a registry would stay empty.
When it is read, the statements that register something in it are found and run.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.interpreter.mentions import STORES_ITEM
from autolint.interpreter.outline import bound_name
from autolint.interpreter.signals import OutOfSteps, Raised
from autolint.interpreter.sources import Sources
from autolint.interpreter.values.base import Native, Val, Value
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.syntax import ir
from autolint.syntax.blocks import identifier
from autolint.syntax.module import Module
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

MOST_FILES_SEARCHED = 600
MOST_CHARACTERS_RUN = 120_000
MOST_REGISTRATIONS = 48
_STEPS_OF_REGISTRATION = 2_000
_ROUNDS_OF_ALIASES = 3
_DEEPEST_SCAN = 3
_IMPORTS_BY_NAME = ("import_module", "__import__", "exec_module", "load_module")
_LISTS_FILES = re.compile(r"(?:iter_modules|walk_packages|listdir|scandir|iterdir|glob|walk)\(")
_STORES = frozenset({STORES_ITEM, "setdefault", "update"})


class Registrations:
    """Finds the registering statements among the files that a program imports."""

    def __init__(self, program: Sources) -> None:
        self._program = program
        self._imported: dict[tuple[Path, ...], list[Path]] = {}
        self._files: dict[tuple[str, str, int], Path | None] = {}
        self._found: dict[object, list[ir.Stmt]] = {}

    def of(
        self, roots: tuple[Path, ...], home: Path | None, name: str, key: str | None
    ) -> list[ir.Stmt]:
        """Those that may put the key, or any key, in what `home` or a library calls `name`."""
        question = roots, home, name, key
        if question not in self._found:
            found = self._search(roots, home, name, key)
            naming = [each for each in found if key and _names(each, key)]
            self._found[question] = (naming or found)[:MOST_REGISTRATIONS]
        return self._found[question]

    def _search(
        self, roots: tuple[Path, ...], home: Path | None, name: str, key: str | None
    ) -> list[ir.Stmt]:
        program, words = self._program, {name}
        found: dict[ir.Stmt, None] = {}
        room = MOST_CHARACTERS_RUN
        opened: dict[Path, Module | None] = {home: program.load(home)} if home else {}
        for _ in range(_ROUNDS_OF_ALIASES):
            known = len(words)
            for module in filter(None, opened.values()):
                words |= self._aliases(module, words, is_home=module.source.path == home)
            # Tells without parsing: a decorator, a base, a call or an alias, at the margin.
            word = "|".join(map(re.escape, words))
            sign = re.compile(
                rf"^(?:@|class .*|\w+ = )?[\w.]*\b(?:{word})\b|\b(?:{word}) as ", re.M
            )
            for path in self.reached(roots):
                text = program.text(path)
                if path not in opened and room > 0 and (match := _first(sign, words, text)):
                    if key is None or _spells(text, key) or " = " in match[0]:
                        opened[path], room = program.load(path), room - len(text)
            for module in filter(None, opened.values()):
                words |= self._aliases(module, words, is_home=False)
                found.update(dict.fromkeys(e for e in module.body if self._registers(e, words)))
            if len(words) == known:
                break
        return list(found)

    def _aliases(self, module: Module, words: set[str], is_home: bool) -> set[str]:
        """Other names through which the registry is filled: its decorators and subclasses too."""
        mentions, found = self._program.mentions, set(words)
        for statement in module.body:
            match statement:
                case ir.Import(member=member) if member in found:
                    found.add(bound_name(statement))
                case ir.Assign(targets=[ir.Name(name=name)], value=ir.Name() | ir.Attribute()):
                    if not found.isdisjoint(mentions.of(statement)):
                        found.add(name)
                case ir.Assign(targets=[ir.Name(name=name)], value=ir.Call(function=maker)):
                    # An instance of a class that keeps the registry.
                    if is_home and identifier(maker) in found:
                        found.add(name)
                case ir.Define(value=ir.Class(name=name, bases=bases, keywords=keywords)):
                    if not found.isdisjoint(mentions.of_block((*bases, *keywords))):
                        found.add(name)
            if is_home and isinstance(statement, ir.Define):
                mentioned = mentions.of(statement.value)
                stores = any(word in _STORES or "register" in word for word in mentioned)
                if stores and not words.isdisjoint(mentioned) and not statement.value.decorators:
                    found.add(statement.value.name)
        return found

    def _registers(self, statement: ir.Stmt, words: set[str]) -> bool:
        heads: tuple[ir.Node, ...]
        match statement:
            case ir.Define(value=ir.Class(decorators=decorators, bases=bases, keywords=keywords)):
                heads = (*decorators, *bases, *keywords)
            case ir.Define(value=ir.Function(decorators=decorators)):
                heads = decorators
            case ir.Evaluate(value=ir.Call(function=function)):
                heads = (function,)
            case ir.Assign(targets=[ir.Subscript(owner=owner)]):
                heads = (owner,)
            case ir.For(body=body):
                return all(self._registers(each, words) for each in body)
            case _:
                return False
        return not words.isdisjoint(self._program.mentions.of_block(heads))

    def reached(self, roots: tuple[Path, ...]) -> list[Path]:
        """The files that importing these runs, nearest first."""
        if roots not in self._imported:
            files, seen = list(roots), set(roots)
            for path in files:
                if len(files) > MOST_FILES_SEARCHED:
                    break
                fresh = dict.fromkeys(each for each in self._imports(path) if each not in seen)
                files += fresh
                seen.update(fresh)
            self._imported[roots] = files[:MOST_FILES_SEARCHED]
        return self._imported[roots]

    def _imports(self, path: Path) -> Iterator[Path]:
        text = self._program.text(path)
        for each in self._program.imports_of(path):
            parts = each.module.split(".") if each.module else []
            if each.level or not parts or self._find(path, parts[:1], 0):
                names = [parts[: count + 1] for count in range(len(parts))] or [[]]
                yield from filter(None, (self._find(path, name, each.level) for name in names))
                source = self._find(path, parts, each.level)
                if source and (source.name == "__init__.py" or source.suffix != ".py"):
                    members = ([*parts, name] for name in each.names if name != "*")
                    yield from filter(None, (self._find(path, it, each.level) for it in members))
        if any(word in text for word in _IMPORTS_BY_NAME) and _LISTS_FILES.search(text):
            yield from self.files_below(path.parent)

    def _find(self, importer: Path, parts: list[str], level: int) -> Path | None:
        """The files of one folder mostly import the same things, and find them in one place."""
        key = os.path.dirname(importer), ".".join(parts), level
        if key not in self._files:
            self._files[key] = self._program.find(importer, key[1], level)
        return self._files[key]

    def files_below(self, folder: Path, depth: int = _DEEPEST_SCAN) -> Iterator[Path]:
        for name in self._program.workspace.names_in(folder):
            if name.endswith(".py"):
                yield folder / name
            elif name.endswith("/") and name[:-1].isidentifier() and depth > 1:
                yield from self.files_below(folder / name, depth - 1)


def _first(sign: re.Pattern[str], words: set[str], text: str) -> re.Match[str] | None:
    """Only lines with one of the words are searched, which is a hundred times as quick."""
    matches = (_first_with(sign, word, text) for word in words)
    return min(filter(None, matches), key=re.Match.start, default=None)


def _first_with(sign: re.Pattern[str], word: str, text: str) -> re.Match[str] | None:
    end = 0
    while (found := text.find(word, end)) >= 0:
        end = text.find("\n", found) + 1 or len(text) + 1
        if match := sign.search(text, text.rfind("\n", 0, found) + 1, end):
            return match
    return None


def _spells(text: str, key: str) -> bool:
    """Whether the key is the name of a definition, or a string, in the text."""
    if key.lower() not in text.lower():
        return False
    return re.search(rf"""(?:def |class |["']){re.escape(key)}[(:"']""", text, re.I) is not None


def _names(statement: ir.Stmt, key: str) -> bool:
    """Whether the statement spells the key, outside the bodies of its functions."""
    nodes = walk(statement, into_functions=False)
    spelled = (each.value if isinstance(each, ir.Const) else identifier(each) for each in nodes)
    return any(isinstance(word, str) and word.lower() == key.lower() for word in spelled)


def run_registrations(vm: Machine, home: Path | None, name: str, key: str | None) -> None:
    """Imports are over before the call that reads the registry begins, so they cost it nothing."""
    if vm.decorating or vm.registering:
        return
    roots = (vm.main.path, *vm.imported_by_name)
    steps, limit, vm.registering = vm.steps, vm.limit, True
    try:
        for statement in vm.program.registrations.of(roots, home, name, key):
            namespace = vm.namespace_at(statement.module.source.path)
            if namespace.running or statement in vm.visits:
                continue
            vm.limit = vm.steps + _STEPS_OF_REGISTRATION
            with contextlib.suppress(Raised, OutOfSteps):
                if isinstance(statement, ir.Define):
                    namespace.find(vm, statement.value.name)
                if statement not in vm.visits:
                    vm.define_lazily(namespace, statement)
    finally:
        vm.steps, vm.limit, vm.registering = steps, limit, False


def make_registry(table: Map, home: Path | None, name: str) -> None:
    filled: set[tuple[str | None, int]] = set()

    def fill(vm: Machine, key: str | None) -> None:
        question = key, len(vm.imported_by_name)
        if question not in filled and not (vm.decorating or vm.registering):
            filled.add(question)
            run_registrations(vm, home, name, key)

    table.fill, table.exact = fill, False


def attach(vm: Machine, value: Val, home: Path, name: str) -> None:
    """The empty dicts of a module's global are left for other code to fill."""
    for table in _tables(value):
        if table.fill is None and not table.entries:
            make_registry(table, home, name)
    if isinstance(value, Map) and value.fill is None and (module := vm.program.load(home)):
        if any(isinstance(each, Value) and each.is_code() for each in value.values()):
            users = filter(None, vm.program.users_of(module, name))
            if any(STORES_ITEM in vm.program.mentions.of(user) for user in users):
                make_registry(value, home, name)


def is_registry(value: Val) -> bool:
    return any(table.fill for table in _tables(value))


def _tables(value: Val) -> list[Map]:
    held: list[object] = [value]
    if isinstance(value, Instance):
        is_layer = isinstance(value.cls.find("__call__"), Native)
        held = [] if is_layer else [*value.attrs.values(), value.payload]
    elif isinstance(value, Class) and value.node is not None:
        held = list(value.attrs.values())
    elif isinstance(value, Function) and value.closure is not None:
        held = list(value.closure.variables.values())
    tables = [each for each in held if isinstance(each, Map)]
    return tables + [each for table in tables for each in table.values() if isinstance(each, Map)]
