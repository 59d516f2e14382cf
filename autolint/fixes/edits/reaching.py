"""How one moment of an execution looks from another function: its statement, and its names."""

from __future__ import annotations

from autolint.fixes.edits.expressions import enclosing, is_place, scope_of, text_of
from autolint.fixes.edits.statements import block_of
from autolint.fixes.patched_run import PatchedRun
from autolint.interpreter.context import Activation, Site
from autolint.interpreter.values.base import Val
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets
from autolint.syntax.walk import walk


def seen_from(activation: Activation, site: Site) -> Site | None:
    """The site itself, or the call that led to it, in this run of a function."""
    return next((each for each in site.stack() if each.activation is activation), None)


def common_sites(one: Site, other: Site) -> tuple[Site, Site] | None:
    """Both as seen from the innermost function that was running at both."""
    for each in one.stack():
        if (twin := seen_from(each.activation, other)) is not None:
            return each, twin
    return None


def name_for(value: Val, site: Site, run: PatchedRun) -> str:
    """An expression by which the function that is running at the site knows the value."""
    if value is None:
        return ""
    reads = [
        read
        for read in run.reads
        if read.value is value and read.site.activation is site.activation
        if is_place(read.site.node) and not _in_comprehension(read.site.node)
    ]
    nearest = min(reads, key=lambda read: abs(read.site.clock - site.clock), default=None)
    return text_of(nearest.site.node) if nearest else ""


def _in_comprehension(node: ir.Node) -> bool:
    return any(isinstance(each, ir.Comprehension) for each in enclosing(node))


def is_bound_before(name: str, statement: ir.Stmt) -> bool:
    """Whether the variable exists at the statement, whichever branches have been taken."""
    for node in (statement, *enclosing(statement)):
        if isinstance(node, ir.Function) and any(each.name == name for each in node.parameters):
            return True
        block = block_of(node) if isinstance(node, ir.Stmt) else ()
        for each in block[: block.index(node)] if block else ():
            if isinstance(each, ir.Assign) and name in map(text_of, flat_targets(each.targets)):
                return True
        if isinstance(node, ir.Function) and name in node.local_names:
            break
    return False


def mentions(node: ir.Node | ir.Block, place: str) -> list[ir.Node]:
    kinds = ir.Name | ir.Attribute | ir.Subscript
    return [each for each in walk(node) if isinstance(each, kinds) and text_of(each) == place]


def uses_of(name: str, statement: ir.Stmt) -> list[ir.Node]:
    """Mentions of the statement's variable, less those of functions with their own by that name."""
    outer = set(enclosing(statement))
    return [
        each
        for each in mentions(scope_of(statement), name)
        if not any(name in getattr(e, "local_names", ()) for e in set(enclosing(each)) - outer)
    ]
