from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from autolint.analysis.branches import data_conditions, data_skips, flag_conditions, may_leave
from autolint.analysis.formulas import tensors_given
from autolint.analysis.gradient_cycle import by_place
from autolint.analysis.networks import is_added_to_a_history, is_collected, opaque_step_on
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import ASSUMED, CERTAIN, Leaf, Tensor
from autolint.autograd.op_names import canonical
from autolint.autograd.weights import Moved, StateTaken, WeightsUsed
from autolint.interpreter.context import Site

_ALIASING = ("state_dict", "data", "detach")
# These give a parameter new storage, and leave the old one to its aliases.
_REBINDING = ("data", "vector_to_parameters")
# Pointless on two names for one tensor.
_COMBINING = frozenset(
    "sub sub_ add add_ lerp lerp_ copy_ stack eq ne isclose dist cosine_similarity "
    "mse_loss MSELoss l1_loss L1Loss".split()
)
_LONGEST_MEAN = 4
_NOTES = {
    "loaded": "loads the latest weights, not the kept ones",
    "saved": "saves the latest weights, not the kept ones",
    "listed": "so every entry holds the latest weights",
    "compared": "has the same values on both sides",
}


def check(trace: Trace) -> Iterator[Report]:
    seen = set()
    for use in (*trace.events(WeightsUsed), *_combinations(trace), *_picks(trace)):
        for snapshot, leaf in _snapshots(use):
            if (snapshot.site.node, use.site.node) not in seen:
                if report := _overwritten(trace, use, snapshot, leaf):
                    seen.add((snapshot.site.node, use.site.node))
                    yield report
    reported = {snapshot for snapshot, _ in seen}
    yield from (each for each in _histories(trace) if each.cause.node not in reported)


def _histories(trace: Trace) -> Iterator[Report]:
    """A list of one module's snapshots is of no use to anybody, so no use need be in sight."""
    for first, second, *_ in (e for e in by_place(trace.events(StateTaken)) if len(e) > 1):
        leaves = {each.storage.leaf for each in second.aliases}
        snapshot = next((each for each in first.aliases if each.storage.leaf in leaves), None)
        if not (snapshot and (leaf := snapshot.storage.leaf) and is_added_to_a_history(first.site)):
            continue
        updates, sure = _updates(trace, leaf)
        later = (each for each in updates if first.site.clock < each.clock < second.site.clock)
        if (update := next(later, None)) and not _may_be_parted(
            trace, leaf, first.site, second.site
        ):
            yield _report(WeightsUsed(second.site, [], "listed"), snapshot, update, sure, [])


def _combinations(trace: Trace) -> Iterator[WeightsUsed]:
    for applied in trace.events(Applied):
        if applied.op in _COMBINING:
            operands = [*tensors_given(applied)]
            if applied.op == "add_" and operands and _was_shrunk(operands[0]):
                operands += [e.source for e in operands if e.source and canonical(e.op) == "mul"]
            if sum(each.storage.leaf is not None for each in operands) > 1:
                yield WeightsUsed(applied.site, operands, "compared")


def _was_shrunk(mean: Tensor) -> bool:
    """As by a moving average, which then adds a multiple of the weights."""
    return any(each.op == "mul_" and each.tensor is mean for each in mean.storage.writes)


def _picks(trace: Trace) -> Iterator[WeightsUsed]:
    """After a list has been filled with snapshots, some one of them, or their mean, is loaded."""
    loads = [each for each in trace.events(WeightsUsed) if each.into]
    for taken in trace.events(StateTaken) if loads else ():
        if taken.site.iteration and is_collected(taken.site):
            leaves = {each.storage.leaf for each in taken.aliases}
            for load in loads:
                if load.site.iteration_of(taken.site.iteration.loop) is None and load.into & leaves:
                    if not load.tensors or any(_comes_from(e, taken) for e in load.tensors):
                        yield replace(load, tensors=taken.aliases)


def _comes_from(tensor: Tensor, taken: StateTaken, depth: int = _LONGEST_MEAN) -> bool:
    operands = tensors_given(tensor.made_by) if tensor.made_by and depth else ()
    return any(each in taken.aliases or _comes_from(each, taken, depth - 1) for each in operands)


def _snapshots(use: WeightsUsed) -> Iterator[tuple[Tensor, Leaf]]:
    """The aliases of weights among what is used, each as it was first taken."""
    for tensor in use.tensors:
        leaf, first = tensor.storage.leaf, tensor
        while first.source and first.source.storage is first.storage and not first.source.leaf:
            first = first.source
        if leaf is None or first.op not in _ALIASING or first.leaf:
            continue
        partners = (e for e in use.tensors if e is not tensor and e.storage is tensor.storage)
        if use.how != "compared" or any(
            e.leaf or e.site.clock > first.site.clock for e in partners
        ):
            yield first, leaf


def _overwritten(trace: Trace, use: WeightsUsed, snapshot: Tensor, leaf: Leaf) -> Report | None:
    taken = snapshot.site
    updates, sure = _updates(trace, leaf)
    if not updates or _may_be_parted(trace, leaf, taken, use.site):
        return None
    if any(each.is_step and each.tensor is snapshot for each in snapshot.storage.writes):
        return None  # It is the handle through which the weights are updated.
    update = next((each for each in updates if taken.clock < each.clock < use.site.clock), None)
    is_pointless = use.how == "compared" or leaf in use.into
    ended = [each.loop for each in taken.iterations() if each not in use.site.iterations()]
    is_old = any(not loop.repeats for loop in ended)
    is_outside_loops = not (taken.iteration or use.site.iteration)
    if update and (
        is_pointless or is_old or (is_outside_loops and not _is_used_all_along(trace, snapshot))
    ):
        return _report(use, snapshot, update, sure, [])
    # The last iteration happened to take it here. In another run, an earlier one is the best.
    for loop in ended:
        within = {turn: each for each in updates if (turn := each.iteration_of(loop))}
        if not within or {*within} == {leaf.site.iteration_of(loop)}:
            continue  # The next iteration trains another network.
        around = data_conditions(trace, taken, loop)
        conditions = around or list(flag_conditions(trace, taken, loop))
        conditions = conditions or list(data_skips(trace, taken, loop))
        if conditions and not any(map(may_leave, around)):
            return _report(use, snapshot, next(iter(within.values())), sure, conditions[:1])
    return None


def _is_used_all_along(trace: Trace, snapshot: Tensor) -> bool:
    """One that is taken once, and computed with as training goes on, is meant to stay current."""
    in_loops = (each for each in trace.events(Applied) if each.site.iteration)
    uses = (each.site for each in in_loops if snapshot in each.arguments.values())
    return any(each.loop.busy for site in uses for each in site.iterations())


def _updates(trace: Trace, leaf: Leaf) -> tuple[list[Site], int]:
    if steps := [each.site for each in leaf.tensor.storage.writes if each.is_step]:
        return steps, CERTAIN
    opaque = (opaque_step_on(trace, each, {leaf}) for each in trace.events(Backward))
    return [each.site for each in opaque if each], ASSUMED


def _may_be_parted(trace: Trace, leaf: Leaf, taken: Site, used: Site) -> bool:
    sites = [each.site for each in leaf.tensor.storage.writes if each.op in _REBINDING]
    sites += [each.site for each in trace.events(Moved) if leaf in each.leaves]
    return any(taken.clock < each.clock < used.clock for each in sites)


def _report(
    use: WeightsUsed, snapshot: Tensor, update: Site, sure: int, conditions: list[Site]
) -> Report:
    is_dict = snapshot.op == "state_dict"
    story = [(update, "later steps change it along with the weights"), (use.site, _NOTES[use.how])]
    return Report(
        snapshot.site,
        f"{quoted(snapshot.site.node)} is kept as a snapshot, but shares memory with the weights",
        "keep a `copy.deepcopy(...)` of it" if is_dict else "keep a `.clone()` of it",
        label="copies nothing",
        failure=use.site,
        story=story,
        told=[*((each, "only some iterations take it") for each in conditions), *story],
        sure=sure,
        assumption="" if sure == CERTAIN else "this optimizer updates those weights",
        evidence=(snapshot, use),
    )
