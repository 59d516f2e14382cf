"""The user's own names for things."""

from __future__ import annotations

from autolint.autograd.events import Optimizer
from autolint.autograd.graph import Node, Tensor
from autolint.interpreter.context import Site
from autolint.syntax import ir

_LONGEST = 44
_LIBRARY = ("torch", "F", "functional", "init")


def spelled(node: ir.Node) -> str:
    """The node's source on one line, cut short if it is long."""
    if isinstance(node, ir.Function | ir.Class):
        return node.name
    text = " ".join(node.module.text(node).split())
    if len(text) > _LONGEST and isinstance(node, ir.Call):
        function = spelled(node.function)
        if function.endswith("...") and isinstance(node.function, ir.Attribute):
            function = f"(...).{node.function.name}"
        return f"{function}(...)"
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."


def quoted(node: ir.Node) -> str:
    return f"`{spelled(node)}`"


def subject(node: ir.Node) -> ir.Node:
    """What an operation acts on: the receiver, the target, or the first argument."""
    if isinstance(node, ir.Augment):
        node = node.target
    if isinstance(node, ir.Subscript):
        return node.owner
    if isinstance(node, ir.Call):
        function = node.function
        is_method = isinstance(function, ir.Attribute) and (
            function.name[-1] == "_" or not node.args
        )
        if isinstance(function, ir.Attribute) and is_method:
            return function.owner
        return node.args[0] if node.args else node
    return node


def written(node: ir.Node) -> ir.Node:
    """The tensor that a write changes, as its author thinks of it: `w`, and not `w.data`."""
    target = subject(node)
    if isinstance(node, ir.Call) and node.args and getattr(target, "name", "") in _LIBRARY:
        target = node.args[0]
    return target.owner if isinstance(target, ir.Attribute) and target.name == "data" else target


def is_row(tensor: Tensor) -> bool:
    """Whether it comes from iterating over a tensor, and not from a call such as `chunk`."""
    function = getattr(tensor.site.node, "function", None)
    return tensor.op == "unbind" and getattr(function, "name", "") != "unbind"


def holder(target: ir.Node) -> ir.Node:
    """The variable or container that an assignment, or a call such as `append`, puts a value in."""
    if isinstance(target, ir.Call) and isinstance(target.function, ir.Attribute):
        return target.function.owner
    return target.owner if isinstance(target, ir.Subscript) else target


def callee(site: Site) -> str:
    """The call or operation at a site, without its arguments."""
    node = site.node
    if isinstance(node, ir.Function):
        return "the backward of its result"
    return f"`{spelled(node.function)}()`" if isinstance(node, ir.Call) else quoted(node)


def name_of(node: Node) -> str:
    """The first name that the node's tensor was given, or else its function or expression."""
    for binding in node.bindings:
        if not isinstance(binding.site.node, ir.Call):
            return quoted(binding.site.node)
    function = node.site.activation.function
    if function and isinstance(node.site.node.parent, ir.Return):
        if function.name not in ("forward", "__call__", "<lambda>"):
            return f"the result of `{function.name}`"
    return quoted(node.site.node)


def name_of_optimizer(optimizer: Optimizer | None, step: Site | None = None) -> str:
    """As the step spells it, if it is a plain call."""
    node = step.node if step else None
    if isinstance(node, ir.Call) and isinstance(node.function, ir.Attribute):
        on_scaler = node.args and "scaler" in spelled(node.function.owner).lower()
        return spelled(node.args[0] if on_scaler else node.function.owner)
    name: str = getattr(optimizer and optimizer.value, "name", "")
    return name or "optimizer"
