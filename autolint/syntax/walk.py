"""Traverses the IR in source order, without recursion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from autolint.syntax import ir

# A table of functions, since every node of every file goes through it. None is an absent part.
_PARTS: dict[type[ir.Node], Callable[[Any], Sequence[ir.Node | None]]] = {
    ir.Attribute: lambda n: (n.owner,),
    ir.Subscript: lambda n: (n.owner, n.index),
    ir.Slice: lambda n: (n.start, n.stop, n.step),
    ir.Starred: lambda n: (n.value,),
    ir.Keyword: lambda n: (n.value,),
    ir.Call: lambda n: (n.function, *n.args, *n.keywords),
    ir.Binary: lambda n: (n.left, n.right),
    ir.Unary: lambda n: (n.value,),
    ir.Logical: lambda n: n.values,
    ir.Conditional: lambda n: (n.then, n.test, n.otherwise),
    ir.Display: lambda n: n.items,
    ir.DictDisplay: lambda n: [*chain.from_iterable(zip(n.keys, n.values, strict=True))],
    ir.Clause: lambda n: (n.target, n.iterable, *n.tests),
    ir.Comprehension: lambda n: (n.element, *n.clauses),
    ir.Template: lambda n: n.parts,
    ir.Walrus: lambda n: (n.target, n.value),
    ir.Yield: lambda n: (n.value,),
    ir.Unmodelled: lambda n: n.parts,
    ir.Parameter: lambda n: (n.annotation, n.default),
    ir.Function: lambda n: (*n.decorators, *n.parameters, *n.body),
    ir.Class: lambda n: (*n.decorators, *n.bases, *n.keywords, *n.body),
    ir.Define: lambda n: (n.value,),
    ir.Evaluate: lambda n: (n.value,),
    ir.Assign: lambda n: (*n.targets, n.annotation, n.value),
    ir.Augment: lambda n: (n.target, n.value),
    ir.Delete: lambda n: n.targets,
    ir.If: lambda n: (n.test, *n.then, *n.otherwise),
    ir.For: lambda n: (n.target, n.iterable, *n.body, *n.otherwise),
    ir.While: lambda n: (n.test, *n.body, *n.otherwise),
    ir.With: lambda n: (n.manager, n.target, *n.body),
    ir.Handler: lambda n: (n.exception, *n.body),
    ir.Try: lambda n: (*n.body, *n.handlers, *n.otherwise, *n.final),
    ir.Return: lambda n: (n.value,),
    ir.Raise: lambda n: (n.exception,),
    ir.Assert: lambda n: (n.test,),
}
_PARSED_PARTS = _PARTS | {
    ir.Function: lambda n: (
        *n.decorators,
        *n.parameters,
        *(n.body if isinstance(n.suite, ir.Suite) else ()),
    )
}


def parsed_children(node: ir.Node) -> list[ir.Node]:
    """The children, but for the body of a function that nothing has read yet."""
    parts = _PARSED_PARTS.get(type(node))
    return [*filter(None, parts(node))] if parts else []


def children(node: ir.Node) -> list[ir.Node]:
    parts = _PARTS.get(type(node))
    return [*filter(None, parts(node))] if parts else []


def link(body: ir.Block, parent: ir.Node | None) -> None:
    """Tie each node to its parent, and let go of libcst's tree, which is several times larger."""
    pending: list[ir.Node] = [*body]
    for statement in body:
        statement.parent = parent
    for node in pending:
        node.cst = None
        if parts := _PARSED_PARTS.get(type(node)):
            for child in parts(node):
                if child is not None:
                    child.parent = node
                    pending.append(child)


def walk(root: ir.Node | Sequence[ir.Node], *, into_functions: bool = True) -> Iterator[ir.Node]:
    """Each node, then its children.

    Without `into_functions`, a function's decorators and defaults are visited but not its body.
    """
    pending = [root] if isinstance(root, ir.Node) else list(reversed(root))
    while pending:
        node = pending.pop()
        yield node
        if not into_functions and isinstance(node, ir.Function):
            pending += reversed((*node.decorators, *node.parameters))
        else:
            pending += reversed(children(node))
