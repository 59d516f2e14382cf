"""What kind of place a site is, for rules, which read no syntax themselves."""

from __future__ import annotations

from collections.abc import Hashable

from autolint.interpreter.context import Loop, Site
from autolint.models.conventions import is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing


def place_of(site: Site) -> Hashable:
    """Equal for sites at the same node, reached through the same calls."""
    return tuple(each.node for each in site.stack())


def is_variable(site: Site) -> bool:
    return isinstance(site.node, ir.Name)


def is_local_variable(site: Site) -> bool:
    function, node = site.activation.function, site.node
    return function is not None and isinstance(node, ir.Name) and node.name in function.local_names


def is_attribute(site: Site) -> bool:
    return isinstance(site.node, ir.Attribute)


def is_call(site: Site) -> bool:
    return isinstance(site.node, ir.Call)


def writes_items(site: Site) -> bool:
    node = site.node
    return isinstance(node.target if isinstance(node, ir.Augment) else node, ir.Subscript)


def forward_calls(site: Site) -> list[Site]:
    """The calls of a `forward` that are running at the site, innermost first."""
    running = (each.activation for each in site.stack())
    return [each.caller for each in running if each.caller and is_forward(each.function)]


def is_written_loop(loop: Loop) -> bool:
    return isinstance(loop.node, ir.For | ir.While)


def is_for_loop(loop: Loop) -> bool:
    return isinstance(loop.node, ir.For)


def runs_in_every_iteration(site: Site, loop: Loop) -> bool:
    """Whether it stands in the loop's own body, under no condition."""
    around = (each for each in enclosing(site.node) if each is loop.node or type(each) is ir.If)
    return next(around, None) is loop.node
