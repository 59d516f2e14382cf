"""A script or a cell, of which libcst parses as little as it can.

A function's body may be parsed when it is first read. A statement is parsed again, without the
blocks in it, when the position of one of its nodes is asked for: few ever are, and libcst's
trees are too large to keep.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import libcst as cst

from autolint.runtime import collector, deep_stack
from autolint.syntax import ir, storing, trees
from autolint.syntax.expressions import Scope
from autolint.syntax.outline import Outline
from autolint.syntax.positions import Position, Positions
from autolint.syntax.statements import Lowering, Place
from autolint.syntax.walk import link, parsed_children

if TYPE_CHECKING:
    from autolint.syntax.module import Module


class Unit:
    """Its `body` comes from `parse` or from `load`. Every method needs a deep stack."""

    def __init__(self, module: Module, start: int, end: int) -> None:
        self.body: ir.Block = ()
        self._module = module
        self._start = start
        self._outline = Outline(module.source.text[start:end])
        self._places: dict[ir.Node, Place] = {}

    def parse(self, *, lazily: bool) -> None:
        """Raises Unreadable."""
        module, source, start, outline = (
            self._module,
            self._module.source,
            self._start,
            self._outline,
        )
        trees.check_limits(source, start, outline)
        # Python's own parser is ten times as quick, and vouches for what libcst is not shown.
        is_valid = lazily and "def" in outline.code and trees.python_accepts(outline.text)
        bodies = list(outline.function_bodies()) if is_valid else []
        tree = trees.parse(outline.hollowed(bodies, 0, len(outline.text)))
        if isinstance(tree, Exception) and bodies:
            bodies, tree = [], trees.parse(outline.text)  # for the true line of the error
        if isinstance(tree, Exception):
            raise trees.unreadable(source, start, outline.text, tree)
        deferred = {body.start: (body, partial(self._body, body)) for body in bodies}
        lowering = Lowering(module, self._places, deferred)
        self.body = lowering.unit(tree, is_cell=source.is_notebook)
        link(self.body, None)

    def load(self, stored: str) -> None:
        self.body = storing.loads(stored, self._module, self._places)
        link(self.body, None)

    def stored(self) -> str:
        return storing.dumps(self.body, self._places)

    def positions_around(self, node: ir.Node) -> Iterator[tuple[ir.Node, Position]]:
        """Of all the nodes of the statement that holds it; none, if it is another unit's."""
        holder: ir.Node | None = node
        while holder is not None and holder not in self._places:
            holder = holder.parent
        if holder is None:
            return
        place = self._places[holder]
        text, shift = self._outline.excerpt(place.lines, place.blocks, nested=place.nested)
        tree = trees.parse(text)
        if isinstance(tree, Exception):
            start, end = self._outline.extent(place.lines)
            whole = Position(self._start + start, self._start + end, self._start + end)
            yield from ((each, whole) for each in _own_nodes(holder, self._places))
            return
        [statement] = _statements(tree, nested=place.nested)
        places: dict[ir.Node, Place] = {}
        twin = Lowering(self._module, places).placed(statement, nested=False)
        positions = Positions(text, tree, self._start + shift)
        originals = [each for each in place.statements if self._places[each] is place]
        copies = [each for each in twin if places[each].statements is twin]
        for ours, theirs in zip(originals, copies, strict=True):
            nodes = zip(_own_nodes(ours, self._places), _own_nodes(theirs, places), strict=True)
            yield from ((each, positions.of(same)) for each, same in nodes)

    def _body(self, lines: range, function: ir.Function) -> ir.Suite:
        with collector.paused():
            return deep_stack.run(self._lowered_body, function, lines)

    def _lowered_body(self, function: ir.Function, lines: range) -> ir.Suite:
        tree = trees.parse(self._outline.excerpt(lines, (), nested=True)[0])
        lowering = Lowering(self._module, self._places, line=lines.start)
        lowering.scope = Scope({parameter.name for parameter in function.parameters})
        if isinstance(tree, Exception):
            body = _opaque_body(function)
            self._places[body[0]] = Place(lines, True, (), body)
        else:
            body = lowering.block(_statements(tree, nested=True), nested=True)
        link(body, function)
        return lowering.scope.suite(body)


def _statements(tree: cst.Module, *, nested: bool) -> Sequence[cst.CSTNode]:
    return cst.ensure_type(tree.body[0], cst.If).body.body if nested else tree.body


def _own_nodes(statement: ir.Node, places: dict[ir.Node, Place]) -> list[ir.Node]:
    """The statement's nodes, less those of the statements that start a line of their own."""
    nodes = [statement]
    for node in nodes:
        nodes += [child for child in parsed_children(node) if child not in places]
    return nodes


def _opaque_body(function: ir.Function) -> ir.Block:
    """For valid Python that libcst cannot read: all the arguments go to code that is not known."""
    module = function.module
    arguments = tuple(ir.Name(module, None, each.name) for each in function.parameters)
    call = ir.Call(module, None, ir.Unmodelled(module, None, ()), arguments, ())
    return (ir.Return(module, None, call),)
