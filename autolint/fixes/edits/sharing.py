"""Cuts a shared graph off from a loss that is not meant to train it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Leaf, Node, leaves_behind
from autolint.fixes.edits.detaching import detach
from autolint.fixes.patched_run import Change, PatchedRun
from autolint.syntax import ir


def frontier(walk: Backward, shared: set[Node]) -> dict[Node, list[Node]]:
    """The shared nodes that the walk's own part takes up, each with the nodes that do so."""
    found: dict[Node, list[Node]] = {}
    for node in walk.reached:
        for parent in node.parents if node not in shared else ():
            if parent in shared and not isinstance(parent, Leaf):
                found.setdefault(parent, []).append(node)
    return found


def wasted_on(walk: Backward, nodes: Iterable[Node]) -> bool:
    """Whether all that the walk sends past these nodes is cleared unused."""
    behind = set(leaves_behind(*nodes))
    sent = [each for each in walk.contributions if each.leaf in behind and each.sure >= LIKELY]
    return bool(sent) and not any(each.used for each in sent)


def detach_uses(users: dict[Node, list[Node]], run: PatchedRun) -> list[Change]:
    """Detach each shared tensor in the outermost function in which its users read it."""
    chosen: dict[ir.Node, None] = {}
    for shared, nodes in users.items():
        for user in nodes:
            statements = {(each.activation, each.statement) for each in user.site.stack()}
            reads = [
                read.site
                for read in run.reads
                if read.site.clock <= user.site.clock and read.graphs == [shared]
                if (read.site.activation, read.site.statement) in statements
                if isinstance(read.site.node, ir.Name | ir.Attribute | ir.Subscript)
                if getattr(read.site.node.parent, "name", "") not in _INERT
            ]
            depth = min((each.activation.depth for each in reads), default=0)
            chosen.update({each.node: None for each in reads if each.activation.depth == depth})
    return [change for node in chosen for change in detach(run, node)]


_INERT = ("detach", "data", "shape", "size", "device", "dtype", "item")


def same_updates(before: PatchedRun, after: PatchedRun) -> bool:
    """Each backward still supplies every gradient of its that was put to use."""
    return _updates(before) <= _updates(after)


def _updates(run: PatchedRun) -> set[tuple[Hashable, Hashable]]:
    return {
        (run.path(walk.site), run.leaf_names.get(each.leaf))
        for walk in run.trace.events(Backward)
        for each in walk.contributions
        if each.used and each.sure >= LIKELY and each.leaf.site.iteration is None
    }
