from __future__ import annotations

from collections.abc import Hashable, Iterator

from autolint.analysis import places
from autolint.analysis.gradient_cycle import without_data
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import ASSUMED, Leaf, Node
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    calls: dict[Hashable, list[Backward]] = {}
    if not trace.complete or any(each.errors for each in trace.events(Backward)):
        return
    for backward in trace.events(Backward):
        calls.setdefault(backward.site.node, []).append(backward)
    for backwards in calls.values():
        first = backwards[0]
        if not first.always_retains or any(_may_need_it(trace, each) for each in backwards):
            continue
        if _left_out(trace, backwards) & (Effect.BACKWARD | Effect.GRADIENT):
            continue
        if not first.site.iteration or places.is_in_test(first.site):
            continue
        is_a_helper = places.is_outside_its_loop(first.site)
        if not first.accumulates and is_a_helper:
            continue  # A helper that takes a gradient keeps the graph for whoever calls it.
        if first.is_seeded and (is_a_helper or first.site.iteration.loop.repeats):
            continue  # So does one that hands a gradient to a graph of its caller's.
        if first.accumulates and first.is_seeded and _is_followed(trace, first):
            continue  # The chain rule by hand: other inputs may have a graph in common.
        yield Report(
            first.site,
            "`retain_graph=True` keeps a graph that no later backward uses",
            "remove `retain_graph=True`",
            label="keeps every saved activation alive until the next forward is done",
            evidence=(first,),
        )


def _left_out(trace: Trace, backwards: list[Backward]) -> Effect:
    """Code that did not run may want the graph; but after a step, none can use it."""
    site = backwards[0].site
    function = site.activation.function
    if function and all(map(_is_stepped_at_once, backwards)):
        return trace.left_out_of(function)
    return trace.left_out(site)


def _is_stepped_at_once(backward: Backward) -> bool:
    """Whether its own function applies all its gradients, in the same iteration."""
    site = backward.site
    sure = [each for each in backward.contributions if each.sure >= ASSUMED]
    steps = [each.applied_by[0].site for each in sure if each.applied_by]
    return 0 < len(steps) == len(sure) and all(
        each.activation is site.activation and each.iteration is site.iteration for each in steps
    )


def _is_followed(trace: Trace, backward: Backward) -> bool:
    """Whether the same call of its function has another backward, which frees the graph."""
    site = backward.site
    later = (each for each in trace.events(Backward) if each.site.clock > site.clock)
    return any(each.site.activation is site.activation and not each.retains for each in later)


def _may_need_it(trace: Trace, backward: Backward) -> bool:
    sure = [node for node, level in backward.reached.items() if level >= ASSUMED]
    if backward.creates_graph or not sure or _may_share_unseen(trace, backward):
        return True
    if any(each.op == "input" for each in backward.root_nodes):
        return True  # Of its graph, nothing is known.
    layers = {each.site.node for each in backward.reached if each.call}
    # A step changes the weights, so opaque layers cannot have a later use for the graph.
    is_final = any(each.applied_by for each in backward.contributions)
    return any(
        any(
            not (is_final and keeper.site.node in layers)
            for keeper in trace.unseen.keepers(Effect.BACKWARD, node)
        )
        or node.walked_by[-1] is not backward
        or _comes_from_caller(node)
        or _outlasts_the_loop(node, backward)
        for node in without_data(backward)
        if not isinstance(node, Leaf) and (node.is_computed or _comes_from_caller(node))
    )


def _may_share_unseen(trace: Trace, backward: Backward) -> bool:
    """Whether another backward of the same iteration may need what an opaque call has made."""
    site = backward.site
    calls = [each for each in backward.reached if each.call and each.site.iteration]
    if any(each.walked_by[-1].site.node is not site.node for each in calls):
        return True
    later = [each.site for each in trace.events(Backward) if each.site.clock > site.clock]
    if later and backward.accumulates and calls:
        # Until a step, it may compute its weights only once, as a model that merges others does.
        if not any(site.clock < each.site.clock < later[0].clock for each in trace.events(Step)):
            return True
    is_followed = any(each is site.iteration for other in later for each in other.iterations())
    # A method that takes no tensor works on a graph that its object keeps.
    return is_followed and any(each.call and not each.call.arguments for each in calls)


def _outlasts_the_loop(node: Node, backward: Backward) -> bool:
    """A loop that runs once by default would walk the graph again if it ran twice."""
    loop = backward.site.iteration.loop if backward.site.iteration else None
    return loop is not None and loop.iterations == 1 and node.site.clock < loop.started


def _comes_from_caller(node: Node) -> bool:
    """An unknown argument may have a graph, which its owner may walk again."""
    outermost = node.site.iteration is None or node.site.iteration.loop.repeats
    return node.op == "input" and outermost and node.site.activation.function is not None
