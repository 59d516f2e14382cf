from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import sure_leaves
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_optimizer
from autolint.autograd.events import Backward, Clear, Step
from autolint.autograd.graph import CERTAIN, Leaf, leaves_behind


def check(trace: Trace) -> Iterator[Report]:
    for step in trace.events(Step):
        optimizer = step.optimizer
        if optimizer is None or optimizer.opaque or step.repeated or step.implied:
            continue
        mine = set(optimizer.leaves)
        backwards = list(
            {c.backward: None for c in step.applied if c.backward and c.sure == CERTAIN}
        )
        backwards.sort(key=lambda each: each.site.clock)
        for other in backwards[:-1]:
            own = backwards[-1]
            theirs = _trained_by_another(other, mine, before=own)
            if (
                not theirs
                or not theirs.isdisjoint(sure_leaves(own))
                or not _judges(other, mine, theirs)
            ):
                continue
            clears = [each for each in trace.events(Clear) if not mine.isdisjoint(each.leaves)]
            if not clears:
                continue
            name = name_of_optimizer(optimizer, step.site)
            yield Report(
                step.site,
                f"`{name}` also applies the gradients that another network's loss left behind",
                f"call `{name}.zero_grad()` just before its own backward",
                label="applies the gradients of both losses",
                failure=own.site,
                story=[
                    (clears[-1].site, "its gradients are cleared here, too early"),
                    (
                        other.site,
                        "this loss trains the other network, but leaves gradients in this one",
                    ),
                    (own.site, "its own loss adds to what is left"),
                ],
                evidence=(step, other, own),
            )


def _trained_by_another(backward: Backward, mine: set[Leaf], before: Backward) -> set[Leaf]:
    return {
        each.leaf
        for each in backward.contributions
        if each.leaf not in mine and each.sure == CERTAIN
        if any(step.site.clock < before.site.clock for step in each.applied_by)
    }


def _judges(backward: Backward, mine: set[Leaf], theirs: set[Leaf]) -> bool:
    """Whether this network is applied to the other's output, as a critic is; a trunk is not."""
    users = [node for node in backward.reached if not mine.isdisjoint(node.parents)]
    return not theirs.isdisjoint(leaves_behind(*users))
