"""Changes to the text of expressions."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.fixes.patched_run import Change
from autolint.syntax import ir
from autolint.syntax.walk import walk

# A candidate that holds this is dropped.
IMPOSSIBLE = [Change(None, 0, 0, "")]

_PRIMARY = ir.Name | ir.Attribute | ir.Subscript | ir.Call


def text_of(node: ir.Node) -> str:
    return node.module.text(node)


def enclosing(node: ir.Node) -> Iterator[ir.Node]:
    """The nodes around this one, innermost first."""
    while (parent := node.parent) is not None:
        yield parent
        node = parent


def scope_of(node: ir.Node) -> ir.Block:
    """The body of the function, or else of the file, that the node is in."""
    functions = (each.body for each in enclosing(node) if isinstance(each, ir.Function))
    return next(functions, node.module.body)


def is_place(node: ir.Node) -> bool:
    """Whether it can be assigned to, and written twice without running anything twice."""
    inert = ir.Name | ir.Attribute | ir.Subscript | ir.Const | ir.Binary
    return (
        isinstance(node, ir.Name | ir.Attribute | ir.Subscript)
        and all(isinstance(each, inert) for each in walk(node))
        and "\n" not in text_of(node)
    )


def method_call(node: ir.Node | None, *names: str) -> ir.Attribute | None:
    """The `owner.name` of a call of a method: one of these, if any are named."""
    node = node.value if isinstance(node, ir.Evaluate) else node
    if isinstance(node, ir.Call) and isinstance(node.function, ir.Attribute):
        return node.function if not names or node.function.name in names else None
    return None


def keyword(call: ir.Node, name: str) -> ir.Keyword | None:
    keywords = call.keywords if isinstance(call, ir.Call) else ()
    return next((each for each in keywords if each.name == name), None)


def arguments(call: ir.Call) -> list[ir.Expr]:
    return [*call.args, *(each.value for each in call.keywords)]


def is_true(node: ir.Node) -> bool:
    return isinstance(node, ir.Const) and node.value is True


def extent(node: ir.Node) -> tuple[int, int]:
    """The node's range with its own parentheses."""
    text, (start, end) = node.module.source.text, node.module.offsets(node)
    pairs = [(start, end)]
    while closing := re.compile(r"\s*\)").match(text, end):
        opening = start
        while opening and text[opening - 1].isspace():
            opening -= 1
        if text[opening - 1 : opening] != "(":
            break
        start, end = opening - 1, closing.end()
        pairs.append((start, end))
    call = node.parent
    if isinstance(call, ir.Call) and node in call.args and end >= node.module.offsets(call)[1]:
        inside = [pair for pair in pairs if pair[1] < node.module.offsets(call)[1]]
        return inside[-1] if inside else pairs[0]
    return pairs[-1]


def operand(node: ir.Node) -> str:
    """Its text, fit to stand before a dot or beside any operator."""
    text = text_of(node)
    return text if isinstance(node, _PRIMARY) and "\n" not in text else f"({text})"


def replace(node: ir.Node, text: str) -> list[Change]:
    return [Change(node.module, *node.module.offsets(node), text)]


def surround(node: ir.Node, before: str, after: str) -> list[Change]:
    start, end = node.module.offsets(node)
    pieces = ((start, before), (end, after))
    return [Change(node.module, at, at, text) for at, text in pieces if text]


def append(node: ir.Node, suffix: str) -> list[Change]:
    """Call a method on the expression."""
    if isinstance(node, _PRIMARY):
        return surround(node, "", suffix)
    start, end = extent(node)
    if (start, end) != node.module.offsets(node):
        return [Change(node.module, end, end, suffix)]
    return surround(node, "(", f"){suffix}")


def unwrap(outer: ir.Node, inner: ir.Node) -> list[Change]:
    """Leave only a part of the expression."""
    module, (start, end) = outer.module, outer.module.offsets(outer)
    first, last = module.offsets(inner)
    alone = isinstance(outer.parent, ir.Assign | ir.Return | ir.Augment)
    bare = (alone or isinstance(inner, _PRIMARY)) and "\n" not in text_of(inner)
    return [
        Change(module, start, first, "" if bare else "("),
        Change(module, last, end, "" if bare else ")"),
    ]


def remove_argument(call: ir.Call, argument: ir.Node) -> list[Change]:
    module, text = call.module, call.module.source.text
    given = sorted((*call.args, *call.keywords), key=module.offsets)
    index, (start, end) = given.index(argument), module.offsets(argument)
    if index + 1 < len(given):
        end = extent(given[index + 1])[0]
    elif index:
        start = extent(given[index - 1])[1]
    else:
        start, end = text.rindex("(", 0, start) + 1, module.offsets(call)[1] - 1
    return IMPOSSIBLE if "#" in text[start:end] else [Change(module, start, end, "")]


def add_argument(call: ir.Call, text: str) -> list[Change]:
    """The call must have an argument already."""
    end = max(extent(each)[1] for each in (*call.args, *call.keywords))
    return [Change(call.module, end, end, f", {text}")]
