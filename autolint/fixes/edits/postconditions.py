"""What particular edits undertake to leave as it was."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Node
from autolint.fixes.patched_run import PatchedRun
from autolint.fixes.regressions import fed_leaves, meant_to_train

_Measure = Callable[[Backward, PatchedRun], Counter[Hashable]]


def _by_path(run: PatchedRun) -> dict[Hashable, list[Backward]]:
    found = defaultdict(list)
    for each in run.trace.events(Backward):
        found[run.path(each.site)].append(each)
    return found


def _loses_nothing(before: PatchedRun, after: PatchedRun, measure: _Measure) -> bool:
    """Of any backward, in any iteration."""
    new = _by_path(after)
    return all(
        path in new
        and all(
            measure(a, before) <= measure(b, after) for a, b in zip(old, new[path], strict=False)
        )
        for path, old in _by_path(before).items()
    )


def same_graphs(before: PatchedRun, after: PatchedRun) -> bool:
    """No backward loses any part of its graph."""

    def ops(backward: Backward, run: PatchedRun) -> Counter[Hashable]:
        return Counter(node.op for node, sure in backward.reached.items() if sure >= LIKELY)

    return _loses_nothing(before, after, ops)


def same_own_graphs(before: PatchedRun, after: PatchedRun) -> bool:
    """A backward loses only what it inherits from an earlier one, and what trains nothing."""
    meant = {run: meant_to_train(run) for run in (before, after)}

    def ops(backward: Backward, run: PatchedRun) -> Counter[Hashable]:
        earlier = (
            each.site.clock
            for each in run.trace.events(Backward)
            if each.site.same_place(backward.site)
        )
        since = max((each for each in earlier if each < backward.site.clock), default=0)
        own: set[Node] = {*meant[run]}
        edges: Counter[Hashable] = Counter()
        for node in reversed(backward.reached):
            if node.site.clock > since and backward.reached[node] >= LIKELY:
                edges.update(node.op for each in node.parents if each in own)
                own |= set() if own.isdisjoint(node.parents) else {node}
        return edges

    return _loses_nothing(before, after, ops)


def same_leaves(before: PatchedRun, after: PatchedRun) -> bool:
    """Each backward feeds the leaves that it fed."""
    return _loses_nothing(
        before, after, lambda it, run: Counter(map(run.leaf_names.get, fed_leaves(it)))
    )


def same_updates(before: PatchedRun, after: PatchedRun) -> bool:
    """Each backward still supplies every gradient of its that was put to use."""

    def used(backward: Backward, run: PatchedRun) -> Counter[Hashable]:
        leaves = (each.leaf for each in backward.contributions if each.used and each.sure >= LIKELY)
        return Counter(run.leaf_names.get(each) for each in leaves if each.site.iteration is None)

    return _loses_nothing(before, after, used)
