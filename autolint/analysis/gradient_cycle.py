"""Questions about the gradient cycle that several rules ask."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from autolint.analysis.places import place_of
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Event, Optimizer, Step
from autolint.autograd.graph import CERTAIN, LIKELY, MAYBE, Leaf, Node, ancestors
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import ITERATED

AnyEvent = TypeVar("AnyEvent", bound=Event)


def by_place(events: Iterable[AnyEvent]) -> list[list[AnyEvent]]:
    """The events, grouped by their node and the calls that led to it."""
    groups = defaultdict(list)
    for event in events:
        groups[place_of(event.site)].append(event)
    return list(groups.values())


def written_backwards(trace: Trace) -> list[Backward]:
    return [each for each in trace.events(Backward) if each.is_written]


def sure_leaves(backward: Backward) -> list[Leaf]:
    return [each.leaf for each in backward.contributions if each.sure >= LIKELY]


def is_for_an_input(backward: Backward) -> bool:
    """Whether the gradient of an input is read, as for an attack or a saliency map."""
    read = (each.leaf for each in backward.contributions if each.read)
    return any(_is_an_input(each, backward) for each in read)


def _is_an_input(leaf: Leaf, backward: Backward) -> bool:
    """One that is made on the spot may be wrapped in `Parameter`, or go through opaque code."""
    is_local = leaf.site.activation is backward.site.activation
    if leaf.tensor.is_parameter:
        return is_local and leaf in backward.reached
    return is_local or leaf in backward.reached


def without_data(backward: Backward) -> list[Node]:
    """The nodes that it reaches, less the opaque source of the batches that its loop takes."""
    loops = [each.loop for each in backward.site.iterations()]
    batches = [
        node
        for node, sure in backward.reached.items()
        if node.key is ITERATED and sure < CERTAIN and loops and node.site.clock < loops[0].started
    ]
    data = set(ancestors(batches))
    if any(node.exists == CERTAIN for node in data):
        return list(backward.reached)
    for node in reversed(backward.reached) if data else ():
        if node.op == "part" and node.parents[0] in data:
            data.add(node)
    return [node for node in backward.reached if node not in data]


def made_of_data(backward: Backward) -> set[Node]:
    """The nodes that it reaches which have a graph only if the loop's opaque batches have one."""
    found = set(backward.reached).difference(without_data(backward))
    for node in sorted(backward.reached, key=lambda each: each.serial):
        if node.exists == MAYBE and not node.call and not isinstance(node, Leaf):
            if found.issuperset(node.parents) if node.parents else _is_a_batch(node, backward):
                found.add(node)
    return found


def _is_a_batch(item: Node, backward: Backward) -> bool:
    within = item.site.iteration
    return item.key is ITERATED and bool(within and backward.site.iteration_of(within.loop))


def stepped_leaves(trace: Trace) -> set[Leaf]:
    """The leaves that some step would update, whether or not they have gradients."""
    steps = trace.events(Step)
    owned = {leaf for step in steps if step.optimizer for leaf in step.optimizer.leaves}
    return owned | {each.leaf for step in steps for each in step.applied}


def owners(trace: Trace, leaves: Iterable[Leaf]) -> list[Optimizer]:
    wanted = set(leaves)
    return [
        each
        for each in trace.events(Optimizer)
        if each.stand_in in wanted or not wanted.isdisjoint(each.leaves)
    ]


def is_stepped_after(trace: Trace, backward: Backward, optimizer: Optimizer) -> bool:
    """False if the optimizer is next cleared, so that this backward is not meant for it."""
    turns = trace.steps_and_clearings.get(optimizer, ())
    later = (each for each in turns if each.site.clock > backward.site.clock)
    return isinstance(min(later, key=lambda each: each.site.clock, default=None), Step)


def in_real_loop(site: Site) -> bool:
    return any(not each.loop.repeats for each in site.iterations())


def precedes_the_loops(earlier: Site, site: Site) -> bool:
    """Whether the site is in a loop, and the earlier one in none of its loops."""
    loops = [each.loop for each in site.iterations()]
    return bool(loops) and not any(map(earlier.iteration_of, loops))
