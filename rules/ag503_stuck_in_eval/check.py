from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from autolint.analysis.branches import may_end_the_loop, periodic_loop
from autolint.analysis.conditioning import caller_intervenes
from autolint.analysis.networks import (
    is_fixed_function,
    name_of_receiver,
    opaque_step_on,
    optimised,
    parts_of,
    step_on,
    trains_only,
    trains_only_embeddings,
    weights_of,
)
from autolint.analysis.places import insists_on_eval_mode, runs_in_every_iteration
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, ModuleCall, Step
from autolint.autograd.graph import ASSUMED, CERTAIN, NO
from autolint.autograd.modes import EvalCall, ModeSet, SkippedCall
from autolint.autograd.weights import StateTaken, WeightsUsed
from autolint.interpreter.context import Activation, Loop, Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Unknown


def check(trace: Trace) -> Iterator[Report]:
    fixed = set(filter(is_fixed_function, {each.module for each in trace.events(EvalCall)}))
    calls = [each for each in trace.events(EvalCall) if each.module not in fixed]
    trained = {call: found for call in calls if (found := _training(trace, call))}
    yield from _in_the_last_iteration(trace, [each for each in calls if each not in trained])
    judged = set()
    for call, (backward, step) in trained.items():
        switch = call.switches[0]
        if (switch.site.node, call.site.node) in judged:
            continue
        judged.add((switch.site.node, call.site.node))
        if (
            switch.is_layer
            or insists_on_eval_mode(switch.site)
            or _may_be_undone(trace, call, step)
            or _is_undone_part_by_part(trace, call, backward)
            or _may_be_the_final_evaluation(trace, switch, call)
        ):
            continue
        others = {each for _, each in trained.values()}
        began_in_training = any(
            each.site.clock < switch.site.clock and _is_same_training(each, step, switch)
            for each in trace.events(Step)
            if each not in others
        )
        evaluations = [each for each in calls if each not in trained]
        is_left_over = all(
            _is_for_evaluation(trace, each, call, evaluations, began_in_training)
            for each in _purposeful(call)
        )
        report = _report(switch, call, backward, step)
        yield report if is_left_over else replace(report, is_moot=True)


def acquit(trace: Trace) -> Iterator[Site]:
    """The network that the program hands in is the same in both modes."""
    switches = (each for each in trace.events(ModeSet) if each.training is False)
    return (each.site for each in switches if each.leaves and each.matters == NO)


def _in_the_last_iteration(trace: Trace, evaluations: list[EvalCall]) -> Iterator[Report]:
    """A periodic evaluation ends a loop that was cut short. The real loop goes on to train."""
    for switch in dict.fromkeys(each.switches[0] for each in evaluations):
        loop = _periodic_loop(switch)
        iteration = switch.site.iteration_of(loop) if loop else None
        if loop is None or iteration is None or iteration.index < loop.iterations - 1:
            continue
        if not loop.shortened or loop.is_cut_off or switch.is_layer:
            continue
        within = [each for each in trace.events(ModeSet) if each.site.iteration_of(loop)]
        if any(each.training is not False for each in within) or _is_handed_over(
            trace, switch, math.inf
        ):
            continue
        for seen in trace.events(ModuleCall):
            if seen.training and seen.module is switch.module and seen.site.iteration_of(loop):
                call = EvalCall(seen.site, seen.module, (switch,), seen.outputs)
                if found := _training(trace, call):
                    yield _report(switch, call, *found)
                    break


def _periodic_loop(switch: ModeSet) -> Loop | None:
    """An evaluation may repeat its `eval()` for each batch, in a loop of its own."""
    return next(filter(None, map(periodic_loop, switch.site.stack())), None)


def _training(trace: Trace, call: EvalCall) -> tuple[Backward, Step] | None:
    """The backward and the step through which this call trains the network that is in eval mode."""
    switch = call.switches[0]
    if not (backwards := [each for node in call.outputs for each in node.walked_by]):
        return None
    # A part that is called by itself counts only if its own weights are stepped.
    leaves = set(switch.leaves).intersection(weights_of(call.module)) or set(switch.leaves)
    for backward in backwards:
        step = step_on(backward, leaves)
        if step is None and (_was_set_to_train(trace, switch) or trains_only(backward, leaves)):
            step = opaque_step_on(trace, backward, leaves)
        if step is not None and not _only_perturbs(trace, step):
            return backward, step
    return None


def _only_perturbs(trace: Trace, step: Step) -> bool:
    """Weights that an optimizer trains are moved by hand only to probe, as for their sharpness."""
    if step.optimizer is not None:
        return False
    return not {each.leaf for each in step.applied}.isdisjoint(optimised(trace))


def _is_same_training(earlier: Step, step: Step, switch: ModeSet) -> bool:
    """A second call of a training function is too, if it gets the same network."""
    if earlier.site.node is not step.site.node:
        return False
    stepped = (each.leaf for each in earlier.applied)
    return earlier.site.same_place(step.site) or not set(switch.leaves).isdisjoint(stepped)


def _was_set_to_train(trace: Trace, switch: ModeSet) -> bool:
    earlier = (each for each in trace.events(ModeSet) if each.site.clock < switch.site.clock)
    return any(each.training and each.module is switch.module for each in earlier)


def _may_be_undone(trace: Trace, call: EvalCall, step: Step) -> bool:
    """Opaque code may call `train()`.

    One for single layers, for the part beside an opaque trunk, or between the forward and its
    step, shows that the mode is meant.
    """
    latest = call.switches[-1]
    since, until = latest.site.clock, call.site.clock
    parts = parts_of(latest.module)
    for each in trace.events(ModeSet):
        if since < each.site.clock < until:
            is_chosen = isinstance(each.module, Unknown) or each.is_layer
            if each.module in parts:
                is_chosen |= latest.matters < CERTAIN or _repeats_a_choice(trace, each, latest)
            if (each.training and is_chosen) or each.training is None:
                return True
        if each.training and until < each.site.clock < step.site.clock:
            return True
    return _is_handed_over(trace, latest, until) or _is_up_to_a_caller(latest.site, call.site)


def _repeats_a_choice(trace: Trace, part: ModeSet, whole: ModeSet) -> bool:
    """Whether another line set this part to train before any step, and none the whole network."""
    began = min(each.site.clock for each in trace.events(Step))
    at_the_start = (e for e in trace.events(ModeSet) if e.training and e.site.clock < began)
    chosen = {each.module for each in at_the_start if each.site.node is not part.site.node}
    return part.module in chosen and whole.module not in chosen


def _is_undone_part_by_part(trace: Trace, call: EvalCall, backward: Backward) -> bool:
    """Whether each part that this pass trains has had a `train()` of its own since."""
    latest = call.switches[-1]
    since = (e for e in trace.events(ModeSet) if latest.site.clock < e.site.clock < call.site.clock)
    restored = {leaf for each in since if each.training for leaf in weights_of(each.module)}
    trained = backward.fed.intersection(latest.leaves)
    return bool(trained) and trained <= restored


def _may_be_the_final_evaluation(trace: Trace, switch: ModeSet, call: EvalCall) -> bool:
    loop = call.site.loop_since(switch.site)
    return loop is not None and may_end_the_loop(trace, switch.site, loop)


def _is_up_to_a_caller(switch: Site, training: Site) -> bool:
    """Whether the code with the `eval()` has returned, and only an unseen caller goes on."""
    loops = (each.loop for each in training.iterations())
    is_called_anew = any(loop.repeats and loop.started > switch.clock for loop in loops)
    return is_called_anew or caller_intervenes(switch, training)


def _is_handed_over(trace: Trace, switch: ModeSet, until: float) -> bool:
    """Whether opaque code first gets the network after the switch."""
    skipped = (each.site.clock for each in trace.events(SkippedCall) if each.site.clock < until)
    since = max((switch.site.clock, *skipped))
    return _is_held(trace, switch, until) and not _is_held(trace, switch, since)


def _is_held(trace: Trace, switch: ModeSet, clock: float) -> bool:
    leaves = switch.leaves[:1]
    return any(trace.unseen.may_have(Effect.STEP, leaf, math.inf, clock) for leaf in leaves)


def _running(site: Site) -> set[Activation]:
    return {each.activation for each in site.stack()}


def _purposeful(call: EvalCall) -> Iterator[ModeSet]:
    """The switches, less those with which a helper only repeats its own `eval()`."""
    running, returned = _running(call.site), set[Activation]()
    for switch in call.switches:
        if switch.site.activation not in returned:
            yield switch
        returned |= _running(switch.site) - running


def _is_for_evaluation(
    trace: Trace, switch: ModeSet, call: EvalCall, others: list[EvalCall], began_in_training: bool
) -> bool:
    """Whether the `eval()` was there for some other work, which was over when training went on."""
    if _opens_each_training_pass(switch.site, call.site):
        return False
    work = [each.site for each in others if switch in each.switches]
    if began_in_training or switch.site.iteration:  # Before that, it is only being loaded.
        work += [each.site for each in trace.events(WeightsUsed) if each.how == "saved"]
        work += [each.site for each in trace.events(StateTaken)]
    skipped = [e.site for e in trace.events(SkippedCall) if _is_held(trace, switch, e.site.clock)]
    work = [site for site in work + skipped if switch.site.clock < site.clock < call.site.clock]
    if began_in_training or _periodic_loop(switch):
        return bool(work)
    helpers = _running(switch.site) - _running(call.site)
    if any(not helpers.isdisjoint(_running(site)) for site in work):
        return True
    if any(each.caller and each.caller.node is site.node for each in helpers for site in skipped):
        return True
    is_meant_to_train = _was_set_to_train(trace, switch) or (
        switch.matters == CERTAIN and switch.site.iteration is not None
    )
    return is_meant_to_train and any(_has_own_loop(site, call.site) for site in work)


def _opens_each_training_pass(switch: Site, training: Site) -> bool:
    """As for a linear probe, whose frozen features only look like an evaluation."""
    iteration = switch.iteration
    is_beside = switch.activation is training.activation and iteration is training.iteration
    return is_beside and iteration is not None and runs_in_every_iteration(switch, iteration.loop)


def _has_own_loop(work: Site, training: Site) -> bool:
    return work.iteration is not None and training.iteration_of(work.iteration.loop) is None


def _report(switch: ModeSet, call: EvalCall, backward: Backward, step: Step) -> Report:
    name = name_of_receiver(switch.site)
    is_sure = switch.matters == CERTAIN
    lost = f"`{switch.layer}` behaves" if switch.layer else "dropout and batch norm behave"
    return Report(
        switch.site,
        f"`{name}` is left in eval mode, and training goes on without `train()`",
        f"call `{name}.train()` once the evaluation is over, or before each training pass",
        label="nothing undoes this",
        failure=call.site,
        story=[
            (call.site, f"a training pass, in which {lost} as in inference"),
            (step.site, "updates the weights from that pass"),
        ],
        sure=max(switch.matters, ASSUMED),
        assumption="" if is_sure else f"`{name}` has dropout or batch norm",
        evidence=(switch, call, backward, step),
        is_moot=switch.matters < ASSUMED or (not is_sure and trains_only_embeddings(step)),
    )
