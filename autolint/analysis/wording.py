"""The user's own names for things."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from autolint.analysis.trace import Trace
from autolint.autograd.events import Optimizer
from autolint.autograd.graph import Node, Tensor
from autolint.interpreter.context import Site
from autolint.models.conventions import FORWARD
from autolint.models.opaque.names import Hint, hints
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, flat_targets, identifier, statements_of
from autolint.syntax.walk import walk

_LONGEST = 44
_LIBRARY = ("torch", "F", "functional", "init")


def spelled(node: ir.Node) -> str:
    """The node's source on one line, cut short if it is long."""
    if isinstance(node, ir.Function | ir.Class | ir.Parameter):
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
        return node.args[0] if node.args and called_name(node) != "getattr" else node
    return node


def written(node: ir.Node) -> ir.Node:
    """The tensor that a write changes, as its author thinks of it: `w`, and not `w.data`."""
    target = subject(node)
    if isinstance(node, ir.Call) and node.args and identifier(target) in _LIBRARY:
        target = node.args[0]
    return target.owner if isinstance(target, ir.Attribute) and target.name == "data" else target


def is_row(tensor: Tensor) -> bool:
    """Whether it comes from iterating over a tensor, and not from a call such as `chunk`."""
    return tensor.op == "unbind" and called_name(tensor.site.node) != "unbind"


def holder(target: ir.Node) -> ir.Node:
    """The variable or container that an assignment, or a call such as `append`, puts a value in."""
    if isinstance(target, ir.Call) and called_name(target) == "register_buffer":
        return target
    if isinstance(target, ir.Call) and isinstance(target.function, ir.Attribute):
        return target.function.owner
    return target.owner if isinstance(target, ir.Subscript) else target


def callee(site: Site) -> str:
    """The call or operation at a site, without its arguments."""
    node = site.node
    if isinstance(node, ir.Function):
        return "the backward of its result"
    if not isinstance(node, ir.Call):
        return quoted(node)
    is_made_here = isinstance(node.function, ir.Call)  # As in `nn.MSELoss()(x, y)`.
    return quoted(node.function) if is_made_here else f"`{spelled(node.function)}()`"


def name_of(node: Node) -> str:
    """The first name that the node's tensor was given, or else its function or expression."""
    for binding in node.bindings:
        if not isinstance(binding.site.node, ir.Call):
            return quoted(binding.site.node)
    function = node.site.activation.function
    if function and isinstance(node.site.node.parent, ir.Return):
        if function.name not in (FORWARD, "__call__", "<lambda>"):
            return f"the result of `{function.name}`"
    return quoted(node.site.node)


def name_of_optimizer(optimizer: Optimizer | None, step: Site | None = None) -> str:
    """As the step spells it, if it is a plain call."""
    node = step.node if step else None
    if isinstance(node, ir.Call) and isinstance(node.function, ir.Attribute):
        on_scaler = node.args and (
            "scaler" in spelled(node.function.owner).lower()
            or Hint.OPTIMIZER in hints(identifier(node.args[0]))
        )
        return spelled(node.args[0] if on_scaler else node.function.owner)
    return (optimizer.value.name if optimizer and optimizer.value else "") or "optimizer"


def name_of_function(site: Site) -> str:
    """The function that is running at the site; empty in a module's body."""
    return f"`{site.activation.function.name}`" if site.activation.function else ""


def name_of_target(site: Site) -> str:
    """`_` is dropped on purpose, so what is assigned beside it is the value that matters."""
    statement = site.statement
    others = flat_targets(statement.targets) if isinstance(statement, ir.Assign) else ()
    return next(
        (name for name in map(quoted, (site.node, *others)) if name != "`_`"), "this result"
    )


def owner(node: ir.Node) -> ir.Node | None:
    """The value whose attribute is read."""
    return node.owner if isinstance(node, ir.Attribute) else None


def written_part(node: ir.Node) -> ir.Node:
    """The view that a write changes: `w[0]` in `w[0] += 1`."""
    return node.target if isinstance(node, ir.Augment) else written(node)


def aliasing(binding: Site) -> tuple[str, str] | None:
    """The two names of an assignment that only gives a value a second name."""
    line = binding.node.parent
    if isinstance(line, ir.Assign) and isinstance(line.value, ir.Name | ir.Attribute):
        return quoted(binding.node), quoted(line.value)
    return None


def detaches_an_argument(site: Site) -> bool:
    """Whether it cuts one of several parameters of its function, which a caller could swap."""
    function = site.activation.function
    names = [each.name for each in function.parameters if each.name != "self"] if function else []
    return len(names) > 1 and any(quoted(site.node) == f"`{name}.detach()`" for name in names)


def skipped_call(
    trace: Trace, site: Site, method: str, receivers: Collection[str] = ()
) -> list[tuple[Site, str]]:
    """Notes on a call of the method in a branch of the site's loop that never ran."""
    loop = site.iteration.loop.node if site.iteration else None
    for branch in statements_of(loop.body) if isinstance(loop, ir.For | ir.While) else ():
        if not isinstance(branch, ir.If) or branch not in trace.visits:
            continue
        for arm, answer in ((branch.then, "false"), (branch.otherwise, "true")):
            for node in (
                walk(arm, into_functions=False) if arm and arm[0] not in trace.visits else ()
            ):
                if called_name(node) == method:
                    call = replace(site, node=node)
                    if not receivers or name_of_optimizer(None, call) in receivers:
                        test = (replace(site, node=branch), f"this condition is {answer}")
                        return [test, (call, f"so this {method} never runs")]
    return []


def weights_named(name: str) -> str:
    return f"the weights of `{name}`" if name else "a module's weights"


def name_of_callee(site: Site) -> str:
    return spelled(site.node.function) if isinstance(site.node, ir.Call) else ""
