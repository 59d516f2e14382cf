"""The builtins `max` and `min`, which hand on one operand, though it is not known which."""

from __future__ import annotations

from collections.abc import Callable

from autolint.autograd.graph import CERTAIN, MAYBE, Leaf, Node
from autolint.graph.series import Series


def is_choice(node: Node) -> bool:
    return node.op == "max" and node.flows == MAYBE and node.call is None


def reached_whichever_wins(series: Series) -> set[Leaf]:
    return _reached(
        series, lambda node, sets: set.intersection(*sets) if _all_train(node) else set()
    )


def reached_if_one_wins(series: Series) -> set[Leaf]:
    return _reached(series, lambda node, sets: set.union(*sets))


def _all_train(choice: Node) -> bool:
    return choice.exists == CERTAIN


def _reached(series: Series, join: Callable[[Node, list[set[Leaf]]], set[Leaf]]) -> set[Leaf]:
    if not any(map(is_choice, series.operations)):
        return set()
    behind: dict[Node, set[Leaf]] = {
        node: {node} for node in series.reached if isinstance(node, Leaf) and node.exists == CERTAIN
    }
    for node in series.operations:
        sets = [behind.get(parent, set()) for parent in node.parents]
        if is_choice(node):
            behind[node] = join(node, sets)
        elif node.flows == CERTAIN and not node.blocks:
            behind[node] = set().union(*sets)
    return {leaf for e in series.events for root in e.root_nodes for leaf in behind.get(root, ())}
