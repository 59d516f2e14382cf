from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import precedes_the_loops, sure_leaves
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_optimizer
from autolint.autograd.events import Backward, Clear, Contribution, Step
from autolint.autograd.graph import ASSUMED, Leaf, Node, leaves_behind

# What a layer may do to its weights before it applies them, as for an equalised learning rate.
_PREPARING_WEIGHTS = frozenset("mul div to t transpose permute reshape view unsqueeze".split())


def check(trace: Trace) -> Iterator[Report]:
    for step in trace.events(Step):
        optimizer = step.optimizer
        if optimizer is None or optimizer.opaque or step.repeated or step.implied:
            continue
        mine = set(optimizer.leaves)
        applied = {c.backward: None for c in step.applied if c.backward and c.sure >= ASSUMED}
        recent = (each for each in applied if not precedes_the_loops(each.site, step.site))
        backwards = sorted(recent, key=lambda each: each.site.clock)
        clears = [each for each in trace.events(Clear) if not mine.isdisjoint(each.leaves)]
        for other in backwards if clears and len(backwards) > 1 else ():
            if not other.resumes and (own := _own_backwards(trace, other, backwards, mine)):
                yield _report(step, other, own, backwards, clears[-1])
                break


def _own_backwards(
    trace: Trace, other: Backward, backwards: list[Backward], mine: set[Leaf]
) -> list[Backward]:
    """Those that train this network alone, if `other` is meant for the network that it judges."""
    fed = (c for c in other.contributions if c.leaf not in mine and c.sure >= ASSUMED)
    stepped = {each.leaf: each.applied_by[0].site.clock for each in fed if _trains(each)}
    theirs = set(stepped)
    if not theirs or not (judged := _judged(other, mine, theirs)):
        return []
    own = [each for each in backwards if theirs.isdisjoint(sure_leaves(each))]
    # One loss may train several critics, whose turn is over before that of the judged network.
    shared = (each for each in backwards if judged.isdisjoint(sure_leaves(each)))
    if earlier := [each for each in shared if _is_cleared_between(trace, each, other, judged)]:
        return earlier
    own = own or _in_a_turn_of_its_own(other, backwards, min(stepped.values()), mine, theirs)
    # If the other network steps first, its loss was surely not meant to be added to this one.
    in_turn = any(min(stepped.values()) < each.site.clock for each in own)
    return own if in_turn or any(_keeps_out(each, theirs) for each in own) else []


def _is_cleared_between(trace: Trace, own: Backward, other: Backward, theirs: set[Leaf]) -> bool:
    """Whether the other network's turn begins after this one's backward, with a clearing."""
    between = (e for e in trace.events(Clear) if own.site.clock < e.site.clock < other.site.clock)
    return own.site.iteration is other.site.iteration and any(
        each.optimizer and not theirs.isdisjoint(each.leaves) for each in between
    )


def _trains(given: Contribution) -> bool:
    """An input that is moved by hand is an attack's, whose gradients may be meant to add up."""
    is_by_hand = all(each.optimizer is None for each in given.applied_by)
    return bool(given.applied_by) and (given.leaf.tensor.is_parameter or not is_by_hand)


def _in_a_turn_of_its_own(
    other: Backward, backwards: list[Backward], their_step: int, mine: set[Leaf], theirs: set[Leaf]
) -> list[Backward]:
    """Other losses, after the other network's step, that reach it only for want of a `detach`."""
    later = [each for each in backwards if each.site.clock > their_step]
    if any(each.site.node is other.site.node for each in later):
        return []
    if not any(_judged(each, mine, theirs) for each in later):
        return []
    given = [c for each in later for c in each.contributions if c.applied_by]
    own_step = min((c.applied_by[0].site.clock for c in given if c.leaf not in theirs), default=0)
    trains_both = any(c.applied_by[0].site.clock < own_step for c in given if c.leaf in theirs)
    return [] if trains_both else later


def _judged(backward: Backward, mine: set[Leaf], theirs: set[Leaf]) -> set[Leaf]:
    """The other weights to whose output this network is applied, as a critic is; a trunk is not."""
    weights: set[Node] = {*mine}
    for node in sorted(backward.reached, key=lambda each: each.serial):
        if node.op in _PREPARING_WEIGHTS and len(node.parents) == 1 and node.parents[0] in weights:
            weights.add(node)
    users = [node for node in backward.reached if not weights.isdisjoint(node.parents)]
    return theirs.intersection(leaves_behind(*users))


def _keeps_out(backward: Backward, theirs: set[Leaf]) -> bool:
    """Whether the loss is computed from the other network's output, detached."""
    cuts = (cut for root in backward.roots for cut in root.cuts if cut.how == "detach")
    return any(not theirs.isdisjoint(leaves_behind(cut.source)) for cut in cuts)


def _report(
    step: Step, other: Backward, own: list[Backward], backwards: list[Backward], clear: Clear
) -> Report:
    name = name_of_optimizer(step.optimizer, step.site)
    story = [
        (other.site, "this loss trains the other network, but leaves gradients in this one"),
        (own[-1].site, "its own loss adds to what is left"),
    ]
    if backwards[-len(own) :] != own:
        # Any clearing between the two would erase some of its own gradients too.
        advice = "freeze this network during the other loss, or give that backward `inputs=`"
        story[1] = (own[-1].site, "its own loss adds to the same gradients")
    else:
        story.insert(0, (clear.site, "its gradients are cleared here, too early"))
        advice = f"call `{name}.zero_grad()` just before its own backward"
        if len(own) > 1:
            advice = f"call `{name}.zero_grad()` once, before the first of its own backward calls"
    return Report(
        step.site,
        f"`{name}` also applies the gradients that another network's loss left behind",
        advice,
        label="applies the gradients of both losses",
        failure=own[-1].site,
        story=story,
        sure=max(each.sure for each in step.applied if each.backward is other),
        evidence=(step, other, own[-1]),
    )
