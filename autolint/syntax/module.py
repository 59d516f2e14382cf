"""One lowered file, and the way from its nodes to their places."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from autolint.runtime import collector, deep_stack
from autolint.source.spans import Span
from autolint.source.text import Source, Unreadable
from autolint.syntax import ir
from autolint.syntax.positions import Position
from autolint.syntax.units import Unit


class Module:
    """Made by `parsing.parse`. `problems` says which cells of a notebook were left out, and why."""

    def __init__(self, source: Source, fill: Callable[[Unit], None]) -> None:
        self.source = source
        self._units: list[Unit] = []
        self._positions: dict[ir.Node, Position] = {}
        problems = list(source.problems)
        with collector.paused():
            for start, end in source.units:
                self._units.append(Unit(self, start, end))
                try:
                    fill(self._units[-1])
                except Unreadable as problem:
                    if not source.is_notebook:
                        raise
                    problems.append(Unreadable(problem.span, problem.reason))
        self.body: ir.Block = tuple(each for unit in self._units for each in unit.body)
        self.problems = tuple(sorted(problems, key=lambda problem: problem.span.cell or 0))

    def offsets(self, node: ir.Node) -> tuple[int, int]:
        """The node's range in `source.text`.

        It leaves out the node's own parentheses, unless they are those of a tuple or a generator;
        a statement's semicolon and comment; and a definition's decorators.
        """
        position = self._position(node)
        return position.start, position.end

    def span(self, node: ir.Node) -> Span:
        return self.source.span(*self.offsets(node))

    def text(self, node: ir.Node) -> str:
        start, end = self.offsets(node)
        return self.source.text[start:end]

    def header_span(self, statement: ir.Node) -> Span:
        """A simple statement whole; a compound one up to and with its colon."""
        position = self._position(statement)
        return self.source.span(position.start, position.header_end)

    def statement(self, node: ir.Node) -> ir.Stmt:
        """The innermost statement that is or holds the node; a lambda has none of its own."""
        while (parent := node.parent) is not None:
            is_lambda_body = type(parent) is ir.Function and parent.name == "<lambda>"
            if isinstance(node, ir.Stmt) and not is_lambda_body:
                break
            node = parent
        return cast(ir.Stmt, node)

    def stored(self) -> str:
        """A script in the form that `parsing.parse_cached` reads back. Raises ValueError."""
        [unit] = self._units
        return deep_stack.run(unit.stored)

    def _position(self, node: ir.Node) -> Position:
        if node not in self._positions:
            deep_stack.run(self._locate, node)
        return self._positions[node]

    def _locate(self, node: ir.Node) -> None:
        for unit in self._units:
            self._positions.update(unit.positions_around(node))
