"""One lowered file, and the way from its nodes to their places."""

from __future__ import annotations

from functools import cached_property
from typing import cast

import libcst as cst

from autolint.runtime import collector, deep_stack
from autolint.source.spans import Span
from autolint.source.text import Source, Unreadable
from autolint.syntax import ir
from autolint.syntax.positions import Positions, Range
from autolint.syntax.statements import Lowering
from autolint.syntax.trees import parse_unit
from autolint.syntax.walk import link, walk


class Module:
    """Made by `parsing.parse`. `problems` says which cells of a notebook were left out, and why."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._header_ends: dict[ir.Node, int] = {}
        with collector.paused():
            self.body, self.problems = self._lowered()[:2]
            link(self.body)

    def _lowered(self) -> tuple[ir.Block, tuple[Unreadable, ...], list[tuple[cst.Module, Range]]]:
        source, lowering = self.source, Lowering(self)
        body: list[ir.Stmt] = []
        problems, trees = list(source.problems), []
        for start, end in source.units:
            try:
                tree = parse_unit(source, start, end)
            except Unreadable as problem:
                if not source.is_notebook:
                    raise
                problems.append(Unreadable(problem.span, problem.reason))
            else:
                trees.append((tree, (start, end)))
                body += lowering.unit(tree, is_cell=source.is_notebook)
        problems.sort(key=lambda problem: problem.span.cell or 0)
        return tuple(body), tuple(problems), trees

    def offsets(self, node: ir.Node) -> tuple[int, int]:
        """The node's range in `source.text`.

        It leaves out the node's own parentheses, unless they are those of a tuple or a generator;
        a statement's semicolon and comment; and a definition's decorators.
        """
        return self._offsets[node]

    def span(self, node: ir.Node) -> Span:
        return self.source.span(*self.offsets(node))

    def text(self, node: ir.Node) -> str:
        start, end = self.offsets(node)
        return self.source.text[start:end]

    def header_span(self, statement: ir.Node) -> Span:
        """A simple statement whole; a compound one up to and with its colon."""
        start, end = self.offsets(statement)
        return self.source.span(start, self._header_ends.get(statement, end))

    def statement(self, node: ir.Node) -> ir.Stmt:
        """The innermost statement that is or holds the node; a lambda has none of its own."""
        while (parent := node.parent) is not None:
            is_lambda_body = type(parent) is ir.Function and parent.name == "<lambda>"
            if isinstance(node, ir.Stmt) and not is_lambda_body:
                break
            node = parent
        return cast(ir.Stmt, node)

    @cached_property
    def _offsets(self) -> dict[ir.Node, Range]:
        return deep_stack.run(self._locate)

    def _locate(self) -> dict[ir.Node, Range]:
        """Parses again: few files need positions, and keeping every tree would cost more."""
        with collector.paused():
            twin, _, trees = self._lowered()
            positions = Positions(self.source.text, trees)
            offsets = {}
            for node, same in zip(walk(self.body), walk(twin), strict=True):
                offsets[node] = positions.of(same.cst)
                if isinstance(node, _HAS_HEADER) and (end := positions.header_end(same.cst)):
                    self._header_ends[node] = end
        return offsets


_HAS_HEADER = (ir.Stmt, ir.Handler, ir.Function, ir.Class)
