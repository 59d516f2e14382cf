"""The variables through which one statement reads what another has computed."""

from __future__ import annotations

import re

from autolint.autograd.graph import Binding, Node
from autolint.graph.places import LONGEST_NAME, excerpt
from autolint.interpreter.context import Site
from autolint.syntax import ir


def binding_name(binding: Binding) -> str:
    """The target of an assignment, or the list in `values.append(x)`."""
    node = binding.site.node
    if isinstance(node, ir.Call) and isinstance(node.function, ir.Attribute):
        node = node.function.owner
    is_place = isinstance(node, ir.Name | ir.Attribute | ir.Subscript)
    return excerpt(node, LONGEST_NAME) if is_place else ""


def bindings_read(node: Node, reader: Site) -> dict[str, Binding]:
    """The variables by which the reader most plausibly got the node's value.

    There are several where one op has several results, as in `h, c = cell(x, (h, c))`.
    """
    earlier = [b for b in node.bindings if b.site.clock < reader.clock and binding_name(b)]
    if not earlier:
        return {}
    frames = {site.activation for site in reader.stack()}
    read = " ".join(_read_text(site.statement) for site in reader.stack())

    def plausibility(binding: Binding) -> tuple[bool, bool]:
        stem = re.escape(binding_name(binding).partition("[")[0])
        mentioned = re.search(rf"(?<![\w.]){stem}\b", read)
        return binding.site.activation in frames, mentioned is not None

    best = max(earlier, key=lambda binding: (plausibility(binding), binding.site.clock))
    return {
        binding_name(each): each
        for each in earlier
        if each.site.statement is best.site.statement and plausibility(each) == plausibility(best)
    }


def _read_text(statement: ir.Stmt) -> str:
    if isinstance(statement, ir.Assign) and statement.value is not None:
        return statement.module.text(statement.value)
    return "" if isinstance(statement, ir.Define) else statement.module.text(statement)


def variable_read(node: Node, reader: Site) -> str:
    return ", ".join(bindings_read(node, reader))
