"""`backward()`: which nodes it executes, which of them fail, and which it frees."""

from __future__ import annotations

import heapq
from collections.abc import Collection
from operator import attrgetter

from autolint.autograd.events import Backward, BackwardError
from autolint.autograd.graph import CERTAIN, LIKELY, Leaf, Node

_AGE = attrgetter("serial")


def walk(backward: Backward, targets: Collection[Node] | None, limit: int = CERTAIN) -> None:
    """Fill in the event. With `targets`, only the nodes on paths to them are executed."""
    reached = _reach(backward, limit)
    if targets is not None:
        needed: set[Node] = set()
        for node in sorted(reached, key=_AGE):
            if any(parent in needed or parent in targets for parent in node.parents):
                needed.add(node)
        needed.update(node for node in targets if isinstance(node, Leaf) or backward.accumulates)
        reached = {node: sure for node, sure in reached.items() if node in needed}
    backward.reached = reached
    for node, sure in reached.items():
        if not isinstance(node, Leaf):
            _execute(backward, node, sure)


def _reach(backward: Backward, limit: int) -> dict[Node, int]:
    """How surely the gradient arrives at each node, youngest first."""
    arriving = {root: min(root.exists, limit) for root in backward.root_nodes}
    fed = backward.fed
    fed.update(arriving)
    waiting = [(-node.serial, node) for node in arriving]
    heapq.heapify(waiting)
    reached = {}
    ends: list[Node] = []
    while waiting:
        node = heapq.heappop(waiting)[1]
        reached[node] = sure = arriving[node]
        onward = sure if sure < node.flows else node.flows
        if node in fed and not node.blocks:
            fed.update(node.parents)
        for parent in node.parents:
            level = onward if onward < parent.exists else parent.exists
            if parent not in arriving:
                arriving[parent] = level
                if parent.parents:
                    heapq.heappush(waiting, (-parent.serial, parent))
                else:
                    ends.append(parent)
            elif level > arriving[parent]:
                arriving[parent] = level
    # Leaves come last: one may be younger than a call that turned out to own it.
    for node in sorted(ends, key=_AGE):
        reached[node] = arriving[node]
    return reached


def _execute(backward: Backward, node: Node, sure: int) -> None:
    node.walked_by += (backward,)
    if node.freed is not None and min(sure, node.freed[1]) >= LIKELY:
        backward.errors.append(
            BackwardError(node, min(sure, node.freed[1]), freed_by=node.freed[0])
        )
        return
    for saved in node.saved:
        if len(saved.storage.writes) == saved.version:
            continue
        writes = saved.storage.writes[saved.version :]
        if (needed := min(sure, saved.needed_for.exists)) >= LIKELY:
            write = next((write for write in writes if not write.hidden), writes[0])
            backward.errors.append(BackwardError(node, needed, saved=saved, write=write))
    if not backward.retains and node.holds_for:
        node.freed = (backward, min(sure, node.holds()))
