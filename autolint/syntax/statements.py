"""The visitor that lowers libcst's tree to the IR. Each statement becomes a block of any length."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import libcst as cst

from autolint.syntax import ir
from autolint.syntax.expressions import OPERATORS, ExpressionLowering, Scope, identifier
from autolint.syntax.patterns import lower_match

if TYPE_CHECKING:
    from autolint.syntax.module import Module


@dataclass(slots=True)
class Place:
    """The logical lines of one statement as written, and of the indented blocks in it.

    `statements` is what it was lowered to.
    """

    lines: range
    nested: bool
    blocks: Sequence[range]
    statements: ir.Block


Deferred = tuple[range, Callable[[ir.Function], ir.Suite]]
"""The lines of a function's body that libcst was not shown, and how to get it."""


class Lowering(ExpressionLowering):
    """Counts logical lines from `line`, and notes in `places` where each statement came from.

    `deferred` is by the first line of the body.
    """

    def __init__(
        self,
        module: Module,
        places: dict[ir.Node, Place],
        deferred: Mapping[int, Deferred] | None = None,
        line: int = 0,
    ) -> None:
        super().__init__(module)
        self._places = places
        self._deferred = deferred or {}
        self._line = line
        self._blocks: list[range] = []

    def unit(self, tree: cst.Module, *, is_cell: bool) -> ir.Block:
        """A cell shows the value of its last expression, unless a semicolon follows it."""
        block = self.block(tree.body, nested=False)
        if is_cell and block and isinstance(last := block[-1], ir.Evaluate):
            if isinstance(line := tree.body[-1], cst.SimpleStatementLine):
                is_silenced = isinstance(line.body[-1].semicolon, cst.Semicolon)
                last.displayed = line.body[-1] is last.cst and not is_silenced
        return block

    def block(self, nodes: Sequence[cst.CSTNode], *, nested: bool) -> ir.Block:
        return tuple([each for node in nodes for each in self.placed(node, nested=nested)])

    def placed(self, node: cst.CSTNode, *, nested: bool) -> ir.Block:
        """Lowers a statement that starts a line."""
        first, outer, self._blocks = self._line, self._blocks, []
        statements = self._statement(node)
        place = Place(range(first, self._line), nested, self._blocks or (), statements)
        self._blocks = outer
        for statement in statements:
            self._places.setdefault(statement, place)  # `case _` hands up statements of its own
        return statements

    def _statement(self, node: cst.CSTNode) -> ir.Block:
        if method := _METHODS.get(type(node).__name__):
            return method(self, node)
        return (ir.Evaluate(self.module, node, self.lower(node), False),)

    def lower_SimpleStatementLine(self, node: cst.SimpleStatementLine | cst.BaseSuite) -> ir.Block:
        self._line += 1
        return tuple([each for small in node.body for each in self._statement(small)])

    def _suite(self, node: cst.BaseSuite) -> ir.Block:
        """Counts the line of the header too."""
        if not isinstance(node, cst.IndentedBlock):
            return self.lower_SimpleStatementLine(node)
        first = self._line = self._line + 1
        block = self.block(node.body, nested=True)
        self._blocks.append(range(first, self._line))
        return block

    def _clause(self, node: cst.Else | cst.Finally | None) -> ir.Block:
        return () if node is None else self._suite(node.body)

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

    def lower_ImportFrom(self, node: cst.ImportFrom) -> ir.Block:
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
        test, then, rest = self.lower(node.test), self._suite(node.body), node.orelse
        otherwise = self.lower_If(rest) if isinstance(rest, cst.If) else self._clause(rest)
        return (ir.If(self.module, node, test, then, otherwise),)

    def lower_For(self, node: cst.For) -> ir.Block:
        target, iterable = self.target(node.target), self.lower(node.iter)
        body, otherwise = self._suite(node.body), self._clause(node.orelse)
        return (ir.For(self.module, node, target, iterable, body, otherwise),)

    def lower_While(self, node: cst.While) -> ir.Block:
        test, body = self.lower(node.test), self._suite(node.body)
        return (ir.While(self.module, node, test, body, self._clause(node.orelse)),)

    def lower_With(self, node: cst.With) -> ir.Block:
        block = self._suite(node.body)
        for item in reversed(node.items):
            target = self.target(item.asname.name) if item.asname else None
            block = (ir.With(self.module, node, self.lower(item.item), target, block),)
        return block

    def lower_Try(self, node: cst.Try | cst.TryStar) -> ir.Block:
        body, handlers = self._suite(node.body), tuple([self._handler(h) for h in node.handlers])
        otherwise, final = self._clause(node.orelse), self._clause(node.finalbody)
        return (ir.Try(self.module, node, body, handlers, otherwise, final),)

    lower_TryStar = lower_Try

    def _handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> ir.Handler:
        if name := _alias(node.name):
            self.scope.bound.add(name)
        return ir.Handler(self.module, node, self.optional(node.type), name, self._suite(node.body))

    def lower_Match(self, node: cst.Match) -> ir.Block:
        self._line += 1
        return lower_match(self, node, [self._suite(case.body) for case in node.cases])

    def lower_FunctionDef(self, node: cst.FunctionDef) -> ir.Block:
        name, decorators = identifier(node.name), self._decorators(node.decorators)
        self.scope.bound.add(name)
        if self._line + 1 in self._deferred:
            lines, suite = self._deferred[self._line + 1]
            self._line = lines.stop
            self._blocks.append(lines)
            signature = name, self.parameters(node.params), decorators
            function = ir.Function(self.module, node, *signature, frozenset(), suite)
        else:
            function = self.function(node, name, decorators, lambda: self._suite(node.body))
        return (ir.Define(self.module, node, function),)

    def lower_ClassDef(self, node: cst.ClassDef) -> ir.Block:
        name, decorators = identifier(node.name), self._decorators(node.decorators)
        self.scope.bound.add(name)
        bases, keywords = self.arguments([*node.bases, *node.keywords])
        outer, self.scope = self.scope, Scope()
        value = ir.Class(
            self.module, node, name, bases, keywords, self._suite(node.body), decorators
        )
        self.scope = outer
        return (ir.Define(self.module, node, value),)

    def _decorators(self, nodes: Sequence[cst.Decorator]) -> tuple[ir.Expr, ...]:
        self._line += len(nodes)
        return tuple([self.lower(node.decorator) for node in nodes])


_METHODS: dict[str, Callable[..., ir.Block]] = {
    name.removeprefix("lower_"): method
    for name, method in vars(Lowering).items()
    if name.startswith("lower_")
}


def _dotted(node: cst.BaseExpression) -> str:
    names = []
    while isinstance(node, cst.Attribute):
        names.append(identifier(node.attr))
        node = node.value
    return ".".join([identifier(cst.ensure_type(node, cst.Name)), *reversed(names)])


def _alias(node: cst.AsName | None) -> str | None:
    return _dotted(node.name) if node else None
