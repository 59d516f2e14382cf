"""Tests that let a statement run only a limited number of times, however long its loop is."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.interpreter.context import Loop, Site
from autolint.syntax import ir
from autolint.syntax.blocks import (
    block_around,
    called_name,
    enclosing,
    ending,
    flat_targets,
    following,
    identifier,
    preceding,
)
from autolint.syntax.walk import walk

_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "in": "not in", "not in": "in"}


def is_capped(site: Site, loop: Loop) -> bool:
    """Whether a test such as `i < 4`, `len(kept) < limit` or `left > 0` leads to the site."""
    return any(
        _is_a_cap(comparison, op, node, loop)
        for frame in site.stack()
        if frame.iteration_of(loop)
        for node in enclosing(frame.node)
        for test, holds in _tests_before(node)
        for comparison, op in _comparisons(test, holds)
    )


def _tests_before(node: ir.Node) -> Iterator[tuple[ir.Expr, bool]]:
    """Each test that stands right around the statement or skips it, with the answer it needs."""
    block = block_around(node)
    match node.parent:
        case ir.If(test=test, then=then) if block and not _trains(block):
            yield test, node in then
        case ir.While(test=test) if block and not _trains(block):
            yield test, True
    for earlier in preceding(node):
        match earlier:
            case ir.If(test=test, then=then) if _goes_on(ending(then)):
                if not _trains(following(earlier)):
                    yield test, False


def _trains(block: ir.Block) -> bool:
    """A test around such a block gives the length of the training, which is no small number."""
    return any(called_name(each) == "backward" for each in walk(block))


def _goes_on(statement: ir.Stmt | None) -> bool:
    return isinstance(statement, ir.Jump) and statement.kind == "continue"


def _comparisons(test: ir.Expr, holds: bool) -> Iterator[tuple[ir.Binary, str]]:
    """Those that the answer settles, each with the operator that is then true of its operands."""
    match test:
        case ir.Unary(op="not", value=value):
            yield from _comparisons(value, not holds)
        case ir.Logical(op=op, values=values) if (op == "and") == holds:
            yield from (each for value in values for each in _comparisons(value, holds))
        case ir.Binary(op=op) if op in _OPPOSITES:
            yield test, op if holds else _OPPOSITES[op]


def _is_a_cap(test: ir.Binary, op: str, guarded: ir.Node, loop: Loop) -> bool:
    if op in ("in", "not in"):
        return op == "in" and isinstance(test.right, ir.Display) and _is_index(test.left, loop)
    small, large = (test.left, test.right) if op in ("lt", "le") else (test.right, test.left)
    if isinstance(small, ir.Call) and called_name(small) == "len":
        return any(_is_filled(each, guarded) for each in small.args)
    if isinstance(test.module.statement(test), ir.While):
        return False  # Its counter only gives the length of the loop.
    is_counted = _is_moved(small, "add", guarded) or _is_moved(large, "sub", guarded)
    return is_counted or _is_index(small, loop)


def _is_index(value: ir.Expr, loop: Loop) -> bool:
    head = loop.node
    if not (isinstance(value, ir.Name) and isinstance(head, ir.For)):
        return False
    counts = any(called_name(each) in ("range", "enumerate") for each in walk([head.iterable]))
    return counts and value.name == identifier(next(iter(flat_targets([head.target])), None))


def _is_filled(container: ir.Expr, statement: ir.Node) -> bool:
    match statement:
        case ir.Evaluate(value=ir.Call(function=ir.Attribute(name="append", owner=owner))):
            return identifier(owner) == identifier(container) != ""
    return False


def _is_moved(counter: ir.Expr, op: str, guarded: ir.Node) -> bool:
    """Whether the arm of the test moves the counter itself, so that it counts the arm's runs."""
    arm = block_around(guarded) if isinstance(guarded.parent, ir.If) else ()
    moved = (each.target for each in arm if isinstance(each, ir.Augment) and each.op == op)
    return isinstance(counter, ir.Name) and counter.name in map(identifier, moved)
