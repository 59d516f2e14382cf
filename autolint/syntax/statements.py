"""The visitor that lowers libcst's tree to the IR. Each statement becomes a block of any length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import libcst as cst

from autolint.syntax import ir
from autolint.syntax.expressions import OPERATORS, ExpressionLowering, Scope, identifier
from autolint.syntax.patterns import lower_match


class Lowering(ExpressionLowering):
    def unit(self, tree: cst.Module, *, is_cell: bool) -> ir.Block:
        """A cell shows the value of its last expression, unless a semicolon follows it."""
        block = self.block(tree)
        if is_cell and block and isinstance(last := block[-1], ir.Evaluate):
            line = tree.body[-1]
            ends_cell = isinstance(line, cst.SimpleStatementLine) and line.body[-1] is last.cst
            last.displayed = ends_cell and not isinstance(last.cst.semicolon, cst.Semicolon)
        return block

    def block(self, node: Any) -> ir.Block:
        statements: list[ir.Stmt] = []
        for statement in node.body:
            statements += self.lower(statement)
        return tuple(statements)

    lower_SimpleStatementLine = block

    def _clause(self, node: cst.Else | cst.Finally | None) -> ir.Block:
        return () if node is None else self.block(node.body)

    def lower_Pass(self, node: cst.CSTNode) -> ir.Block:
        return ()

    lower_TypeAlias = lower_Pass

    def lower_Global(self, node: cst.Global) -> ir.Block:
        self.scope.global_names.update(identifier(item.name) for item in node.names)
        return ()

    def lower_Nonlocal(self, node: cst.Nonlocal) -> ir.Block:
        self.scope.nonlocal_names.update(identifier(item.name) for item in node.names)
        return ()

    def lower_Expr(self, node: cst.Expr) -> ir.Block:
        if type(node.value) is cst.SimpleString:
            return ()
        value = self.lower(node.value)
        if isinstance(value, ir.Const) and isinstance(value.value, str):
            return ()
        return (ir.Evaluate(self.module, node, value, False),)

    def lower_Assign(self, node: cst.Assign) -> ir.Block:
        targets = tuple([self.target(each.target) for each in node.targets])
        return (ir.Assign(self.module, node, targets, self.lower(node.value), None),)

    def lower_AnnAssign(self, node: cst.AnnAssign) -> ir.Block:
        targets, value = (self.target(node.target),), self.optional(node.value)
        return (ir.Assign(self.module, node, targets, value, self.lower(node.annotation)),)

    def lower_AugAssign(self, node: cst.AugAssign) -> ir.Block:
        op = OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
        return (
            ir.Augment(self.module, node, self.target(node.target), op, self.lower(node.value)),
        )

    def lower_Del(self, node: cst.Del) -> ir.Block:
        targets, pending = [], [self.target(node.target)]
        while pending:
            target = pending.pop()
            if isinstance(target, ir.Display):
                pending += reversed(target.items)
            else:
                targets.append(target)
        return (ir.Delete(self.module, node, tuple(targets)),)

    def lower_Import(self, node: cst.Import) -> ir.Block:
        imports = []
        for item in node.names:
            path, alias = _dotted(item.name), _alias(item.asname)
            self.scope.bound.add(alias or path.partition(".")[0])
            imports.append(ir.Import(self.module, node, path, 0, None, alias))
        return tuple(imports)

    def lower_ImportFrom(self, node: Any) -> ir.Block:
        path, level = _dotted(node.module) if node.module else "", len(node.relative)
        if isinstance(node.names, cst.ImportStar):
            return (ir.Import(self.module, node, path, level, "*", None),)
        imports = []
        for item in node.names:
            member = _dotted(item.name)
            alias = _alias(item.asname) or member
            self.scope.bound.add(alias)
            imports.append(ir.Import(self.module, node, path, level, member, alias))
        return tuple(imports)

    lower_LazyImport = lower_Import
    lower_LazyImportFrom = lower_ImportFrom

    def lower_Return(self, node: cst.Return) -> ir.Block:
        return (ir.Return(self.module, node, self.optional(node.value)),)

    def lower_Raise(self, node: cst.Raise) -> ir.Block:
        return (ir.Raise(self.module, node, self.optional(node.exc)),)

    def lower_Assert(self, node: cst.Assert) -> ir.Block:
        return (ir.Assert(self.module, node, self.lower(node.test)),)

    def lower_Break(self, node: cst.Break) -> ir.Block:
        return (ir.Jump(self.module, node, "break"),)

    def lower_Continue(self, node: cst.Continue) -> ir.Block:
        return (ir.Jump(self.module, node, "continue"),)

    def lower_If(self, node: cst.If) -> ir.Block:
        test, then, rest = self.lower(node.test), self.block(node.body), node.orelse
        otherwise = self.lower_If(rest) if isinstance(rest, cst.If) else self._clause(rest)
        return (ir.If(self.module, node, test, then, otherwise),)

    def lower_For(self, node: cst.For) -> ir.Block:
        target, iterable = self.target(node.target), self.lower(node.iter)
        body, otherwise = self.block(node.body), self._clause(node.orelse)
        return (ir.For(self.module, node, target, iterable, body, otherwise),)

    def lower_While(self, node: cst.While) -> ir.Block:
        test, body = self.lower(node.test), self.block(node.body)
        return (ir.While(self.module, node, test, body, self._clause(node.orelse)),)

    def lower_With(self, node: cst.With) -> ir.Block:
        block = self.block(node.body)
        for item in reversed(node.items):
            target = self.target(item.asname.name) if item.asname else None
            block = (ir.With(self.module, node, self.lower(item.item), target, block),)
        return block

    def lower_Try(self, node: cst.Try | cst.TryStar) -> ir.Block:
        body, handlers = self.block(node.body), tuple([self._handler(h) for h in node.handlers])
        otherwise, final = self._clause(node.orelse), self._clause(node.finalbody)
        return (ir.Try(self.module, node, body, handlers, otherwise, final),)

    lower_TryStar = lower_Try

    def _handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> ir.Handler:
        if name := _alias(node.name):
            self.scope.bound.add(name)
        return ir.Handler(self.module, node, self.optional(node.type), name, self.block(node.body))

    def lower_Match(self, node: cst.Match) -> ir.Block:
        return lower_match(self, node, [self.block(case.body) for case in node.cases])

    def lower_FunctionDef(self, node: cst.FunctionDef) -> ir.Block:
        name, decorators = identifier(node.name), self._decorators(node.decorators)
        self.scope.bound.add(name)
        function = self.function(node, name, decorators, lambda: self.block(node.body))
        return (ir.Define(self.module, node, function),)

    def lower_ClassDef(self, node: cst.ClassDef) -> ir.Block:
        name, decorators = identifier(node.name), self._decorators(node.decorators)
        self.scope.bound.add(name)
        bases, _ = self.arguments(node.bases)
        outer, self.scope = self.scope, Scope()
        value = ir.Class(self.module, node, name, bases, self.block(node.body), decorators)
        self.scope = outer
        return (ir.Define(self.module, node, value),)

    def _decorators(self, nodes: Sequence[cst.Decorator]) -> tuple[ir.Expr, ...]:
        return tuple([self.lower(node.decorator) for node in nodes])


def _dotted(node: Any) -> str:
    names = []
    while isinstance(node, cst.Attribute):
        names.append(identifier(node.attr))
        node = node.value
    return ".".join([identifier(node), *reversed(names)])


def _alias(node: cst.AsName | None) -> str | None:
    return _dotted(node.name) if node else None
