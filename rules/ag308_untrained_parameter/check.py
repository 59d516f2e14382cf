from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.guesses import is_picked_by_unknown_items
from autolint.analysis.left_out import may_add_a_group_of
from autolint.analysis.networks import is_network, loaded_before, optimised, parts_of, weights_of
from autolint.analysis.places import forward_calls
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_optimizer, quoted, weights_named
from autolint.autograd.events import (
    Backward,
    Contribution,
    ModuleCall,
    Optimizer,
    Overlooked,
    Step,
)
from autolint.autograd.graph import CERTAIN, Leaf
from autolint.autograd.weights import Frozen, Thawed
from autolint.diagnostics.torch_errors import NO_GRAPH
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.objects import Instance

from .intent import is_as_initialised, is_learnable, is_meant_to_learn, is_new_head, is_set_to_train
from .twins import given_twice

Missed = dict[Leaf, tuple[Backward, Step]]


def check(trace: Trace) -> Iterator[Report]:
    yield from _left_frozen(trace)
    if not trace.complete:
        return
    if report := given_twice(trace):
        yield report
    elif missed := _missed(trace):
        yield from _thawed_too_late(trace, missed)
        yield from _never_handed_over(trace, missed)


def _left_frozen(trace: Trace) -> Iterator[Report]:
    """An optimizer's own loss finds its weights as another network's step left them."""
    steps = trace.events(Step)
    for step in steps if trace.events(Frozen) else ():
        optimizer, now = step.optimizer, step.site.clock
        if (
            optimizer is None
            or not optimizer.leaves
            or any(e.leaf in optimizer.leaves for e in step.applied)
        ):
            continue
        earlier = [each for each in written_backwards(trace) if each.site.clock < now]
        backward = earlier[-1] if earlier else None
        if backward is None or any(
            e.used and e.leaf in backward.fed for e in backward.contributions
        ):
            continue
        freezes = [_freeze_of(trace, leaf, backward.site.clock) for leaf in optimizer.leaves]
        freeze = freezes[0] if all(freezes) else None
        between = (e for e in steps if freeze and freeze.site.clock < e.site.clock < now)
        other = next((e for e in between if e.applied and e.optimizer is not optimizer), None)
        if freeze is None or other is None or freeze.site.iteration is None:
            continue
        if is_picked_by_unknown_items(trace, freeze.site):
            continue  # Only a guess has frozen them all.
        loops = [each.loop for each in step.site.iterations() if not each.loop.repeats]
        if loops and not backward.rootless and not any(map(freeze.site.iteration_of, loops)):
            continue  # They are frozen once, for the whole of this training.
        name = name_of_optimizer(optimizer, step.site)
        yield Report(
            freeze.site,
            f"the weights of `{name}` are frozen for another network's step, and stay frozen",
            "make them require grad again once that step is done",
            label="nothing undoes this",
            failure=backward.site,
            story=[
                (other.site, "the step for which they are frozen"),
                (backward.site, "their own loss gives them no gradient"),
            ],
            torch_error=NO_GRAPH if backward.rootless else "",
            evidence=(freeze, other, backward, step),
        )


def _freeze_of(trace: Trace, leaf: Leaf, clock: int) -> Frozen | None:
    """What has kept the leaf frozen up to that moment."""
    changes: list[Frozen | Thawed] = [*trace.events(Frozen), *trace.events(Thawed)]
    own = (each for each in changes if each.leaf is leaf and each.site.clock < clock)
    latest = max(own, key=lambda each: each.site.clock, default=None)
    is_kept = trace.unseen.may_yet(Effect.STEP, leaf)
    return latest if isinstance(latest, Frozen) and not is_kept else None


def _missed(trace: Trace) -> Missed:
    """The parameters that get gradients from a loss that is trained on, and that nothing uses."""
    optimizers = trace.events(Optimizer)
    if any(each.opaque or not each.leaves for each in optimizers):
        return {}
    found: Missed = {}
    # A layer that is replaced or hidden is AG304's.
    used = optimised(trace).union(*(each.leaves for each in trace.events(Overlooked)))
    for backward in trace.events(Backward):
        steps = (step for each in backward.contributions for step in each.applied_by)
        step = next((each for each in steps if each.optimizer), None)
        for each in backward.contributions:
            if each.used and not _is_only_cleared(each, step):
                used.add(each.leaf)
            elif step and each.sure == CERTAIN:
                found.setdefault(each.leaf, (backward, step))
    return {
        leaf: pair
        for leaf, pair in found.items()
        if leaf not in used and not trace.unseen.may_yet(Effect.STEP, leaf)
    }


def _is_only_cleared(given: Contribution, step: Step | None) -> bool:
    """After its own step, all that a framework does unseen is to clear the gradients."""
    if step is None or not step.implied or given.applied_by or given.read:
        return False
    return given.havoc is not None and given.havoc.site.node is step.site.node


def _thawed_too_late(trace: Trace, missed: Missed) -> Iterator[Report]:
    thaws = (each for each in trace.events(Thawed) if each.leaf.tensor.is_parameter)
    for thaw in (each for each in thaws if each.leaf in missed):
        backward, step = missed[thaw.leaf]
        optimizer = step.optimizer
        freezes = [each for each in trace.events(Frozen) if each.leaf is thaw.leaf]
        if optimizer is None or optimizer.site.clock > thaw.site.clock:
            continue
        # A freeze that comes after the optimizer is a passing one, which this only undoes.
        if any(each.site.clock > optimizer.site.clock for each in freezes):
            continue
        name = name_of_optimizer(optimizer, step.site)
        yield Report(
            thaw.site,
            f"these weights are unfrozen, but `{name}` was made without them",
            f"hand them over with `{name}.add_param_group(...)`, or give it all from the start",
            label="they get gradients from now on, and no update",
            story=[
                (optimizer.site, "takes its parameters once, while these are frozen"),
                (step.site, "updates only what it was given"),
            ],
            evidence=(thaw, optimizer, backward, step),
        )


def _never_handed_over(trace: Trace, missed: Missed) -> Iterator[Report]:
    # What is loaded once the training is over is the program's own checkpoint.
    end = max(each.site.clock for each in trace.events(Backward))
    loaded = loaded_before(trace, end)
    thawed = {each.leaf for each in trace.events(Thawed) if each.site.iteration}
    freezes = (e for e in trace.events(Frozen) if not (e.site.iteration and e.leaf in thawed))
    touched = loaded | {each.leaf for each in freezes}
    fresh = {leaf for leaf in missed if leaf not in touched and is_as_initialised(leaf, end)}
    owned = optimised(trace)
    calls: dict[Instance, list[ModuleCall]] = {}
    for call in trace.events(ModuleCall) if fresh else ():
        if isinstance(call.module, Instance) and any(node.walked_by for node in call.outputs):
            calls.setdefault(call.module, []).append(call)
    for module, own in calls.items():
        weights = weights_of(module)
        left = [leaf for leaf in weights if leaf in fresh]
        if not left or not all(each.training for each in own):
            continue
        if len(left) == len(weights):
            if is_meant_to_learn(trace, own, left, owned) or is_set_to_train(trace, module):
                yield from _left_out(trace, module, weights_named(module.name), left, missed)
        elif is_new_head(trace, left, set(weights) - fresh, loaded):
            parts = (each for each in parts_of(module) if isinstance(each, Instance))
            if head := next((each for each in parts if weights_of(each) == left), None):
                yield from _left_out(trace, head, weights_named(head.name), left, missed)
    yield from _lone_weights(trace, fresh.difference(*map(weights_of, calls)), missed)


def _lone_weights(trace: Trace, leaves: set[Leaf], missed: Missed) -> Iterator[Report]:
    for leaf in sorted(leaves, key=lambda each: each.serial):
        # One that is lent to a module may only stand in for the weights of some other layer.
        users = [node for node in missed[leaf][0].reached if leaf in node.parents]
        if any(forward_calls(node.site) for node in users):
            continue
        if any(leaf in root.from_grads for root in missed[leaf][0].roots):
            continue  # The loss has a derivative by it, for which alone it requires grad.
        is_meant = is_learnable(trace, leaf, missed[leaf][0])
        if is_meant and not is_network(leaf.site.activation.receiver) and leaf.bindings:
            subject = f"the values of {quoted(leaf.bindings[0].site.node)}"
            yield from _left_out(trace, leaf, subject, [leaf], missed)


def _left_out(
    trace: Trace, made: Instance | Leaf, subject: str, leaves: list[Leaf], missed: Missed
) -> Iterator[Report]:
    backward, step = missed[leaves[0]]
    if step.optimizer is None or Effect.STEP in trace.left_uncalled(step.site):
        return
    if isinstance(made, Instance) and may_add_a_group_of(trace, step.site, made.name):
        return  # The author has chosen when they learn.
    lacking = made.guessed.values() if isinstance(made, Instance) else ()
    if any(leaf in step.optimizer.leaves for part in lacking for leaf in weights_of(part)):
        return  # The optimizer is for a class with other parts, and Python raises for this one.
    name = name_of_optimizer(step.optimizer, step.site)
    yield Report(
        step.optimizer.site,
        f"{subject} are in no optimizer, so they stay as they were initialised",
        f"give them to `{name}` too, or freeze them if they are meant to stay fixed",
        label="is not given them",
        story=[
            (made.site, "they are made here, and nothing loads or freezes them"),
            (backward.site, "computes their gradients, which no step applies"),
        ],
        evidence=(made, step.optimizer, backward, step),
        origin=(leaves[0].site, "is one of them"),
    )
