from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from autolint.analysis import places
from autolint.analysis.caps import is_capped
from autolint.analysis.cuts import is_behind, is_of_a_named_loss
from autolint.analysis.gradient_cycle import by_place
from autolint.analysis.guesses import is_picked_by_unknown_items
from autolint.analysis.piles import (
    converts_the_pile,
    has_lost_its_graphs,
    is_kept_in_training,
)
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import holder, quoted, subject
from autolint.autograd.events import Backward, Grew, ModuleCall, NumpyConversion, Step
from autolint.autograd.graph import ASSUMED, CERTAIN, Leaf, Node, ancestors
from autolint.diagnostics.torch_errors import NUMPY
from autolint.interpreter.context import Iteration, Loop, Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.objects import Instance

# A loop that is known to be shorter than this holds too little to matter.
_FEW = 5
_NEAREST = 50


def check(trace: Trace) -> Iterator[Report]:
    piles = by_place(trace.events(Grew))
    if not trace.complete:  # What did not run might have used any pile that is not spent.
        piles = [events for events in piles if events[0].is_scalar and _is_spent(events[0])]
    useful = {events[0].site.node for events in piles if any(map(_is_backpropagated, events))}
    lent = {
        each.site.node
        for events in piles
        for each in events
        if trace.unseen.may_yet(Effect.BACKWARD, each.node)
    }
    evaluations: set[Loop] = set()
    sums: set[Node] = set()
    listed_in: dict[Node, Loop] = {}
    for events in piles:
        events = [each for each in events if _grows_between_calls(each)] or events
        events = _since_the_model_is_known(trace, events)
        first = events[0]
        if first.site.node in useful or not _has_a_graph(first):
            continue
        if first.node.op == "setitem" and is_picked_by_unknown_items(trace, first.site):
            continue  # It may be set only once, as a constant that the first batch gives.
        if all(_adds_only(sums, each) for each in events):
            continue  # It only keeps sums that are reported themselves.
        loop = _piling_loop(events)
        if loop is None or is_capped(first.site, loop) or has_lost_its_graphs(events):
            continue
        if loop in evaluations or _is_short_lived(trace, loop, events):
            continue
        is_taken_over = all(listed_in.get(each.node, loop) is not loop for each in events)
        if is_taken_over and not _failing_conversions(trace, events):
            continue  # It takes over the items of an inner loop's list, which is reported.
        is_waste = _is_waste(trace, loop, events, is_lent=first.site.node in lent)
        if not is_waste or _gathers_a_loss(trace, loop):
            continue
        if not any(each.site.iteration_of(loop) for each in trace.events(Backward)):
            evaluations.add(loop)  # One `no_grad` mends all of its piles.
        sums.update(each.node for each in events if each.container is None)
        listed_in.update((each.node, loop) for each in events if each.container is not None)
        cause = _cause(first)
        name = quoted(subject(holder(cause.node)))
        call = places.handing_call(cause, _newest_input(first))
        report = Report(
            cause,
            f"{name} keeps the graph of every iteration in memory",
            "store the value without its history: `.detach()`, or `.item()` for a number",
            label="keeps the value's whole history too, so memory grows with each iteration",
            told=[(call, "the value is handed over here")] if call else [],
            sure=min(each.node.exists for each in events),
            evidence=(first,),
        )
        yield _with_its_failure(trace, report, events)


def _since_the_model_is_known(trace: Trace, events: list[Grew]) -> list[Grew]:
    """Only the first backward shows which of an opaque model's results have a graph."""
    backwards = trace.events(Backward)
    if not backwards or _has_a_graph(events[0]):
        return events
    is_early = events[0].site.clock < backwards[0].site.clock
    return [e for e in events if is_early and e.site.clock > backwards[0].site.clock] or events


def _adds_only(sums: set[Node], event: Grew) -> bool:
    """Whether what the pile gains is one of these sums, or the mean that is made of it."""
    return all(
        each in sums or (each.op in ("div", "div_") and sums.issuperset(each.parents))
        for each in _gain(event)
    )


def _gain(event: Grew) -> list[Node]:
    gained = [each for each in event.node.parents if each is not event.previous]
    return gained if event.previous and gained else [event.node]


def _with_its_failure(trace: Trace, report: Report, events: list[Grew]) -> Report:
    """A history of losses that numpy averages or plots is this one bug, and ends in an error."""
    if not (failing := _failing_conversions(trace, events)):
        return report
    return replace(
        report,
        told=[*report.told, (failing[0].site, "numpy then fails on what was kept")],
        torch_error=NUMPY if failing[0].sure >= report.sure else "",
        explains=[each.site for each in failing],
    )


def _failing_conversions(trace: Trace, events: list[Grew]) -> list[NumpyConversion]:
    kept = {each for each in events if is_kept_in_training(trace, each)}
    conversions = trace.events(NumpyConversion) if kept else []
    return [each for each in conversions if converts_the_pile(trace, each, kept)]


def _has_a_graph(event: Grew) -> bool:
    """One of several results of an opaque model may have none, unless the loss adds it up."""
    if event.node.op in ("add", "sub") and event.node.parents == [event.previous]:
        return False  # It is only moved, by what has no graph.
    gained = _gain(event) if event.node.op == "setitem" else [event.node]
    if all(each.op == "clone" and isinstance(each.parents[0], Leaf) for each in gained):
        return False  # A copy of a weight has no history to speak of.
    if event.node.exists >= ASSUMED or event.container is not None:
        return event.node.exists >= ASSUMED
    parts = {each for each in event.node.parents if each.op == "part" and each.walked_by}
    sums = [node for part in parts for node in part.walked_by[0].root_nodes]
    while sums:
        if (node := sums.pop()) in parts:
            return True
        sums += node.parents if node.op == "add" else ()
    return False


def _grows_between_calls(event: Grew) -> bool:
    loop = event.site.loop_since(event.previous.site) if event.previous else None
    return loop is not None and loop.repeats and bool(places.forward_calls(event.site))


def _newest_input(event: Grew) -> Site:
    """Where the value that is kept was computed, before the keeping function had it."""
    running = event.site.activation
    made = (each.site for each in ancestors([event.node], event.node.serial - _NEAREST))
    return max((e for e in made if e.activation is not running), key=_clock, default=event.site)


def _clock(site: Site) -> int:
    return site.clock


def _cause(event: Grew) -> Site:
    made = event.node.site
    is_apart = event.container is None and made.statement is not event.site.statement
    return made if is_apart and not places.is_returned(made) else event.site


def _is_backpropagated(event: Grew) -> bool:
    """Whether a backward uses the pile: the sum itself, or an item after its own iteration."""
    if event.container is None:
        return bool(event.node.walked_by)
    later = [each for each in event.node.walked_by if each.site.clock > event.site.clock]
    return any(
        each.site.loop_since(event.site) or each.site.iteration is not event.site.iteration
        for each in later
    )


def _piling_loop(events: list[Grew]) -> Loop | None:
    """The loop over which the pile grows, if nothing bounds it."""
    first, container = events[0], events[0].container
    if container is None:
        loop = first.site.loop_since(first.previous.site) if first.previous else None
    elif container.shrinks or container.bounded:
        return None
    else:
        later = [e for e in events if e.container is container and e.node is not first.node]
        loop = later[-1].site.loop_since(first.site) if later else None
        if loop and _is_given_up(events, loop):
            return None
    piled = len({each.site.iteration for each in events if each.container is container})
    return loop if loop and max(loop.trips or _FEW, piled) >= _FEW else None


def _is_given_up(events: list[Grew], loop: Loop) -> bool:
    """Whether the loop starts a new list now and then, and never comes back to this one."""
    is_used: dict[Iteration, bool] = defaultdict(bool)
    for each in events:
        if iteration := each.site.iteration_of(loop):
            is_used[iteration] |= each.container is events[0].container
    turns = list(is_used.values())
    return False in turns and True not in turns[turns.index(False) :]


def _is_short_lived(trace: Trace, loop: Loop, events: list[Grew]) -> bool:
    """Whether it lasts for one update or one batch."""
    first = events[0]
    if first.container is None and _lasts_for_one_update(trace, loop, events):
        return True
    if places.is_along_an_inner_axis(loop) and not first.is_scalar:
        return True
    return _lasts_for_one_batch(loop, events) and (
        _is_over_networks(trace, loop)
        or _is_part_of_a_step(trace, loop)
        or _is_within_a_batch(trace, loop)
        or _is_part_of_a_forward_pass(trace, loop)
        or _is_over_the_samples_of_a_step(trace, loop)
    )


def _is_waste(trace: Trace, loop: Loop, events: list[Grew], is_lent: bool) -> bool:
    """A pile that `is_lent` to opaque code, for this caller or another, may be walked there."""
    first = events[0]
    trains = any(e.accumulates and e.site.iteration_of(loop) for e in trace.events(Backward))
    if loop.repeats and (trace.is_in_a_pass or not trains):
        if not trains or trace.unseen.may_have(Effect.CUT, None, first.site.clock):
            return False
        return _is_a_running_average(first) or _logs_its_loss(trace, first)
    if trains and _is_spent(first):
        return True
    if _within_forward(loop, first) or (is_lent and not _is_outdated(first)):
        return False
    if trains:
        return True
    if first.container is None and not first.is_scalar:
        return False  # Likelier the state of a decoder, whose cure is `no_grad` and not a cut.
    return not _is_one_pass(loop, events) and _piles_up_results(trace, loop, first)


def _is_a_running_average(first: Grew) -> bool:
    """A layer's caller may well collect a list or a sum for its loss, but not one of these."""
    if first.container is not None or places.writes_at_a_given_offset(first.site):
        return False
    return first.is_statistic or _decays(first)


def _logs_its_loss(trace: Trace, first: Grew) -> bool:
    """What a loss both returns and keeps has had its backward by the time that anyone collects."""
    results = [root for each in trace.events(Backward) for root in each.roots]
    losses = {root.node for root in results} | {e.node for root in results for e in root.terms}
    return is_of_a_named_loss(trace) and losses.issuperset(_gain(first))


def _piles_up_results(trace: Trace, loop: Loop, first: Grew) -> bool:
    """Only a pile of losses or of predictions is surely not meant for a backward."""
    if _is_over_layers(trace, loop) or _is_over_features(trace, loop):
        return False
    behind = set(ancestors([first.node]))
    within = (each for each in behind if each.site.iteration_of(loop))
    if not any(each.call or any(isinstance(p, Leaf) for p in each.parents) for each in within):
        return False  # It only adds up the parts of a graph that is there anyway.
    calls = (each for each in trace.events(ModuleCall) if each.site.iteration_of(loop))
    feeding = [each for each in calls if not behind.isdisjoint(each.outputs)]
    if first.is_scalar:
        return bool(feeding) and not _is_left_for_a_backward(trace, first)
    # A few counted calls of an opaque model are likelier to decode one answer.
    is_decoding = first.node.exists < CERTAIN and places.is_counting_loop(loop, by_one=True)
    return not is_decoding and any(not each.training for each in feeding)


def _is_over_layers(trace: Trace, loop: Loop) -> bool:
    """Whether each iteration calls another child of a module, so that there are only a few."""
    called: dict[Iteration, set[object]] = defaultdict(set)
    for each in trace.events(ModuleCall):
        if iteration := each.site.iteration_of(loop):
            called[iteration].add(each.module)
    is_seen = all(type(module) is Instance for each in called.values() for module in each)
    return is_seen and len(called) > 1 and not set.intersection(*called.values())


def _is_over_features(trace: Trace, loop: Loop) -> bool:
    """Whether each iteration takes up another tensor whose graph is there anyway."""
    taken_up: dict[Iteration, set[Node]] = defaultdict(set)
    for node in trace.tape.nodes:
        if iteration := node.site.iteration_of(loop):
            earlier = (each for each in node.parents if each.site.clock < loop.started)
            taken_up[iteration].update(e for e in earlier if e.is_computed and e.exists >= ASSUMED)
    turns = list(taken_up.values())
    return len(turns) > 1 and all(turns) and not set.intersection(*turns)


def _is_left_for_a_backward(trace: Trace, pile: Grew) -> bool:
    """Whether it ends in an attribute from which another method starts a backward."""
    later = (each for each in trace.tape.nodes if each.serial >= pile.node.serial)
    losses = [e for e in later if any(places.is_a_loss_attribute(b.site) for b in e.bindings)]
    return is_behind(pile.node, losses)


def _is_spent(event: Grew) -> bool:
    """Whether a backward has freed a part of its graph."""
    return any(node.freed for node in ancestors([event.node]))


def _is_outdated(event: Grew) -> bool:
    """Whether a step has changed the weights that its graph saved, so no backward can use it."""
    saved = (each for node in ancestors([event.node]) for each in node.saved)
    return any(write.is_step for each in saved for write in each.storage.writes[each.version :])


def _is_one_pass(loop: Loop, events: list[Grew]) -> bool:
    """Whether the loop draws samples for one input, or has a state that keeps its graphs anyway."""
    within = [each for each in events if each.site.iteration_of(loop)]
    if not within:
        return False
    if places.ignores_its_items(loop) and not within[0].is_scalar:
        return True
    last = within[-1]
    earlier = set(ancestors([last.previous]))
    added = [each for each in ancestors([last.node]) if each not in earlier]
    taken_up = (p for each in added for p in each.parents if p.parents and p is not last.previous)
    iterations = (each.site.iteration_of(loop) for each in (*added, *taken_up) if each.parents)
    return any(each and each is not last.site.iteration_of(loop) for each in iterations)


def _gathers_a_loss(trace: Trace, loop: Loop) -> bool:
    """Whether another pile keeps the loop's graphs anyway, for a backward that comes after it."""
    within = (each for each in trace.events(Backward) if each.site.iteration_of(loop))
    if any(each.accumulates and not each.retains for each in within):
        return False
    kept = (each.node for each in trace.events(Grew) if each.site.iteration_of(loop))
    return any(not each.site.iteration_of(loop) for node in kept for each in node.walked_by)


def _lasts_for_one_batch(loop: Loop, events: list[Grew]) -> bool:
    """Whether each iteration of the loop around this one starts the pile afresh."""
    if loop.outer is None:
        return False
    if (container := events[0].container) is not None:
        return container.born >= loop.outer.started
    spans = (each.site.loop_since(each.previous.site) for each in events if each.previous)
    return all(each is None or each.node is loop.node for each in spans)


def _lasts_for_one_update(trace: Trace, loop: Loop, events: list[Grew]) -> bool:
    """Whether the sum starts afresh with each of the loop's steps, as in gradient accumulation."""
    steps = [each.site.clock for each in trace.events(Step) if each.site.iteration_of(loop)]
    spans = [(each.previous.site.clock, each.site.clock) for each in events if each.previous]
    gaps = [(end, start) for (_, end), (start, _) in pairwise(spans)]
    restarts = any(end < step < start for step in steps for end, start in gaps)
    return restarts and not any(start < step < end for step in steps for start, end in spans)


def _is_over_networks(trace: Trace, loop: Loop) -> bool:
    """Whether each iteration steps another optimizer."""
    steps = [each for each in trace.events(Step) if each.site.iteration_of(loop)]
    return len({each.optimizer for each in steps}) == len(steps) > 1


def _is_within_a_batch(trace: Trace, loop: Loop) -> bool:
    """Whether it goes over terms or an ensemble's members, in an evaluation's loop over data."""
    around = (each.loop for each in (loop.outer.outward() if loop.outer else ()))
    batches = next((each for each in around if not places.is_counting_loop(each)), None)
    if batches is None or batches.repeats or not batches.shortened:
        return False
    if any(each.site.iteration_of(batches) for each in trace.events(Backward)):
        return False
    return places.is_counting_loop(loop) or places.calls_its_items(loop)


def _is_part_of_a_step(trace: Trace, loop: Loop) -> bool:
    """Whether it goes over micro-batches, a critic's turns or a loss's terms, beside a step."""
    is_training = any(each.site.iteration_of(loop) for each in trace.events(Backward))
    steps = (each.site for each in trace.events(Step))
    is_beside_a_step = any(each.iteration is loop.outer for each in steps)
    runs_a_network = any(each.site.iteration_of(loop) for each in trace.events(ModuleCall))
    is_one_update = not any(each.site.iteration_of(loop) for each in trace.events(Step))
    is_short = places.is_counting_loop(loop) or not runs_a_network or is_one_update
    return is_short and is_training and is_beside_a_step


def _is_part_of_a_forward_pass(trace: Trace, loop: Loop) -> bool:
    """Whether it counts through a sequence that was begun before it, and is trained on after it."""
    if not places.is_counting_loop(loop):
        return False
    within = (each for each in trace.tape.nodes if each.site.iteration_of(loop))
    taken_up = {p for each in within for p in each.parents if p.site.clock < loop.started}
    later = (e for node in taken_up if node.parents for e in node.walked_by)
    return any(
        each.site.iteration is loop.outer and each.site.clock > loop.started for each in later
    )


def _is_over_the_samples_of_a_step(trace: Trace, loop: Loop) -> bool:
    """Whether it takes one batch apart, which the loop around it then trains on as a whole."""
    later = (each.site for each in trace.events(Backward) if each.site.clock > loop.started)
    first = next(later, None)
    return bool(first and first.iteration is loop.outer) and places.goes_over_an_outer_item(loop)


def _decays(event: Grew) -> bool:
    """Whether the earlier value is scaled before the new one is added."""
    node = event.node
    return node.op.startswith("lerp") or event.previous not in node.parents


def _within_forward(loop: Loop, event: Grew) -> bool:
    """Whether the loop is part of one forward pass, whose graph lives that long anyway."""
    return any(call.clock < loop.started for call in places.forward_calls(event.site))
