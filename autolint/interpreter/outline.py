"""What the statements of a module's body do to each of its names."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property

from autolint.interpreter.mentions import Mentions
from autolint.syntax import ir
from autolint.syntax.blocks import (
    blocks_of,
    flat_targets,
    functions_of,
    identifier,
    statements_of,
)
from autolint.syntax.module import Module


class Outline:
    def __init__(self, module: Module, mentions: Mentions) -> None:
        self.bindings: dict[str, list[ir.Stmt]] = defaultdict(list)
        self.stars: list[ir.Import] = []
        # Names whose values depend on more than one plain definition.
        self.unsettled: set[str] = set()
        # The statements that always store into a name's value, or call a method of it.
        self.updates: dict[str, list[ir.Stmt]] = defaultdict(list)
        # Names whose values may be changed in any other way.
        self.used_by_statements: set[str] = set()
        self._body, self._mentions = module.body, mentions
        self._scan(module.body, certain=True)
        # The functions that assign to each global.
        self.writers: dict[str, list[ir.Function]] = {}
        if "global " in module.source.text:
            for function, _ in functions_of(module.body):
                if not function.global_names:
                    continue
                self.unsettled |= function.global_names
                stores = (name for each in statements_of(function.body) for name in _stored(each))
                for name in function.global_names.intersection(stores):
                    self.writers.setdefault(name, []).append(function)

    @cached_property
    def words(self) -> frozenset[str]:
        """Those of the body, outside its definitions."""
        loose = (each for each in self._body if not isinstance(each, ir.Define))
        return self._mentions.of_block(loose)

    @cached_property
    def switches(self) -> dict[ir.Stmt, str]:
        """The constants that a reader is meant to edit: in the body, or in a class of settings."""
        stores = Counter(name for each in statements_of(self._body) for name in _stored(each))
        stores.update(self.writers.keys())
        statements = list(self._body)
        for each in statements:  # It grows.
            if isinstance(each, ir.If) and "__name__" in self._mentions.of(each.test):
                statements += each.then
            elif isinstance(each, ir.For):  # A script may repeat its whole experiment.
                statements += each.body
            elif isinstance(each, ir.Define) and isinstance(each.value, ir.Class):
                if not any(isinstance(inner, ir.Define) for inner in each.value.body):
                    statements += each.value.body
        named = ((each, switch_name(each)) for each in statements)
        return {each: name for each, name in named if name and stores[name] <= 1}

    def _scan(self, block: ir.Block, certain: bool) -> None:
        for statement in block:
            if isinstance(statement, ir.Define):
                self.bindings[statement.value.name].append(statement)
            elif isinstance(statement, ir.Import):
                if statement.member == "*":
                    self.stars.append(statement)
                else:
                    self.bindings[bound_name(statement)].append(statement)
            elif isinstance(statement, ir.Assign):
                self._scan_assignment(statement, certain)
            elif isinstance(statement, ir.If | ir.Try):
                for inner in blocks_of(statement):
                    self._scan(inner, certain=False)
            elif isinstance(statement, ir.Evaluate):
                self._note_update(statement, statement.value, certain)
            else:
                self.used_by_statements |= self._mentions.of(statement)
                self.unsettled |= self._mentions.of(statement)

    def _scan_assignment(self, statement: ir.Assign, certain: bool) -> None:
        for target in flat_targets(statement.targets):
            if not isinstance(target, ir.Name):
                self._note_update(statement, target, certain)
            elif statement.value is not None:
                if not certain or target.name in self.bindings:
                    self.unsettled.add(target.name)
                self.bindings[target.name].append(statement)

    def _note_update(self, statement: ir.Stmt, place: ir.Expr, certain: bool) -> None:
        root = root_name(place) if certain else ""
        self.updates[root].append(statement)
        self.used_by_statements |= self._mentions.of(place) - {root}


def bound_name(statement: ir.Import) -> str:
    return statement.alias or statement.path.partition(".")[0]


def root_name(node: ir.Expr) -> str:
    """The variable at which a chain of attributes, items and calls starts."""
    while isinstance(node, ir.Attribute | ir.Subscript | ir.Call):
        node = node.function if isinstance(node, ir.Call) else node.owner
    return node.name if isinstance(node, ir.Name) else ""


def switch_name(statement: ir.Stmt) -> str:
    """The variable to which the statement gives a truth value or a text; otherwise empty."""
    match statement:
        case ir.Assign(targets=[ir.Name(name=name)], value=ir.Const(value=bool() | str())):
            return name
    return ""


def _stored(statement: ir.Stmt) -> list[str]:
    if isinstance(statement, ir.Assign):
        return [identifier(each) for each in flat_targets(statement.targets)]
    return [identifier(statement.target)] if isinstance(statement, ir.Augment) else []
