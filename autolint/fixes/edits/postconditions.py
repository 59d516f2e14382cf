"""What particular edits undertake to leave as it was."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Node
from autolint.fixes.patched_run import PatchedRun, Postcondition
from autolint.fixes.regressions import fed_leaves

# It is given a backward pass, and the clock of the one before it at the same place.
_Measure = Callable[[Backward, int, PatchedRun], Iterable[Hashable]]


def _kept(measure: _Measure) -> Postcondition:
    """No backward may lose any of it, in any iteration."""

    def measured(run: PatchedRun) -> dict[Hashable, list[Counter[Hashable]]]:
        found, latest = defaultdict(list), Counter[Hashable]()
        for each in run.trace.events(Backward):
            path = run.path(each.site)
            found[path].append(Counter(measure(each, latest[path], run)))
            latest[path] = each.site.clock
        return found

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        new = measured(after)
        return all(
            path in new and all(map(Counter.__le__, old, new[path]))
            for path, old in measured(before).items()
        )

    return postcondition


def same_graphs_but_for(path: Hashable) -> Postcondition:
    """Only the backward that these calls lead to may lose a part of its graph."""

    def ops(backward: Backward, since: int, run: PatchedRun) -> Iterator[str]:
        reached = () if run.path(backward.site) == path else backward.reached.items()
        return (node.op for node, sure in reached if sure >= LIKELY)

    return _kept(ops)


same_graphs = same_graphs_but_for(None)


@_kept
def same_own_graphs(backward: Backward, since: int, run: PatchedRun) -> Iterator[str]:
    """It may lose what an earlier backward or a warm-up call left, and what trains nothing."""
    own: set[Node] = set()
    start = min((each.loop.started for each in backward.site.iterations()), default=0)
    repeated = {node.site.node for node in backward.reached if node.site.clock > start}
    for node in reversed(backward.reached):
        is_warm_up = node.site.clock < start and node.site.node in repeated
        if node.site.clock > since and not is_warm_up and backward.reached[node] >= LIKELY:
            for _ in (each for each in node.parents if each in own or each in run.meant_to_train):
                own.add(node)
                yield node.op


@_kept
def same_leaves(backward: Backward, since: int, run: PatchedRun) -> Iterator[Hashable]:
    return map(run.leaf_names.get, fed_leaves(backward))


@_kept
def same_updates(backward: Backward, since: int, run: PatchedRun) -> Iterator[Hashable]:
    """The gradients that were put to use."""
    leaves = (each.leaf for each in backward.contributions if each.used and each.sure >= LIKELY)
    return (run.leaf_names.get(each) for each in leaves if each.site.iteration is None)
