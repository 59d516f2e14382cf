"""Two optimizers that were given the same weights, where one was meant for another network."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.networks import optimised, weights_of
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_callee, name_of_optimizer, weights_named
from autolint.autograd.events import Backward, ModuleCall, Optimizer, Step
from autolint.autograd.graph import CERTAIN, Leaf, leaves_behind
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.objects import Instance

from .intent import is_as_initialised


def given_twice(trace: Trace) -> Report | None:
    optimizers = trace.events(Optimizer)
    if any(each.opaque or not each.leaves for each in optimizers):
        return None
    for first, second in combinations(optimizers, 2):
        if first.leaves == second.leaves and _take_turns(trace, first, second):
            if report := _idle_loss(trace, first, second) or _new_network(trace, first, second):
                return report
    return None


def _steps_of(trace: Trace, optimizer: Optimizer) -> list[Step]:
    return [each for each in trace.events(Step) if each.optimizer is optimizer]


def _take_turns(trace: Trace, first: Optimizer, second: Optimizer) -> bool:
    """Whether one loop steps both, unlike the optimizers of two stages of a training."""
    outermost = [
        {[*each.site.iterations()][-1].loop for each in steps if each.site.iteration}
        for steps in (_steps_of(trace, first), _steps_of(trace, second))
    ]
    between = (e for e in trace.events(Step) if first.site.clock < e.site.clock < second.site.clock)
    return not outermost[0].isdisjoint(outermost[1]) and not any(between)


def _followed(trace: Trace, *optimizers: Optimizer) -> Iterator[tuple[Backward, Step]]:
    """Each backward that a step of one of these follows, before any other step."""
    for backward in written_backwards(trace):
        step = next((e for e in trace.events(Step) if e.site.clock > backward.site.clock), None)
        if step and step.optimizer in optimizers and step.site.iteration is backward.site.iteration:
            yield backward, step


def _weights_in_use(trace: Trace) -> set[Leaf]:
    given = (each for backward in trace.events(Backward) for each in backward.contributions)
    return optimised(trace) | {each.leaf for each in given if each.applied_by or each.read}


def _orphans(trace: Trace, backward: Backward, taken: set[Leaf]) -> Iterator[ModuleCall]:
    """The calls of networks that get gradients from it, and whose weights nothing ever uses."""
    fed = {each.leaf for each in backward.contributions if each.sure == CERTAIN}
    for call in trace.events(ModuleCall):
        if isinstance(call.module, Instance) and call.training:
            weights = weights_of(call.module)
            if any(each in backward.reached for each in call.outputs) and fed.intersection(weights):
                if not any(e in taken or trace.unseen.may_yet(Effect.STEP, e) for e in weights):
                    yield call


def _idle_loss(trace: Trace, first: Optimizer, second: Optimizer) -> Report | None:
    """A loss gives nothing to the step that follows it, as a critic's does."""
    taken = _weights_in_use(trace)
    for backward, step in _followed(trace, first, second):
        if backward.fed.isdisjoint(first.leaves):
            if (call := next(_orphans(trace, backward, taken), None)) and step.optimizer:
                twin = first if step.optimizer is second else second
                return _report(call, step.optimizer, twin, backward, step)
    return None


def _new_network(trace: Trace, first: Optimizer, second: Optimizer) -> Report | None:
    """A loss of the weights that are stepped twice goes through some that were never trained."""
    shared, taken = set(first.leaves), _weights_in_use(trace)
    for backward, step in _followed(trace, first, second):
        takers = {by.optimizer for each in backward.contributions for by in each.applied_by}
        is_stepped_twice = takers.issuperset((first, second))
        for call in _orphans(trace, backward, taken):
            # A network that does not get their results may be a fixed target.
            is_meant = is_stepped_twice or not shared.isdisjoint(leaves_behind(*call.outputs))
            weights = weights_of(call.module)
            if is_meant and any(is_as_initialised(each, step.site.clock) for each in weights):
                return _report(call, second, first, backward, _steps_of(trace, second)[0])
    return None


def _report(
    call: ModuleCall, optimizer: Optimizer, twin: Optimizer, backward: Backward, step: Step
) -> Report:
    name, subject = (
        name_of_optimizer(optimizer, step.site),
        weights_named(name_of_callee(call.site)),
    )
    return Report(
        optimizer.site,
        f"`{name}` has the same parameters as another optimizer, and {subject} are in none",
        f"make `{name}` of {subject} instead",
        label="is given another network's parameters",
        story=[
            (twin.site, "this one has the same"),
            (backward.site, "computes that network's gradients"),
            (step.site, "this step does not apply them"),
        ],
        evidence=(optimizer, backward, step),
    )
