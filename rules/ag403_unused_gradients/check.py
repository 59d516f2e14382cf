from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import (
    by_place,
    in_real_loop,
    is_for_an_input,
    is_stepped_after,
    owners,
    sure_leaves,
    written_backwards,
)
from autolint.analysis.left_out import has_run_a_call, subjects_left_out
from autolint.analysis.networks import may_train_itself
from autolint.analysis.rule import Report
from autolint.analysis.timing import is_between_two_readings
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, name_of_optimizer, quoted, skipped_call
from autolint.autograd.events import Backward, Clear, Optimizer, Overlooked, Step, Uncalled
from autolint.autograd.graph import ASSUMED, CERTAIN, LIKELY, MAYBE, Node, leaves_behind
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    uncalled = [each for each in trace.events(Uncalled) if each.method != "zero_grad"]
    for event in uncalled:
        yield Report(
            event.site,
            f"{quoted(event.site.node)} is named but not called, so nothing is trained",
            "add the parentheses",
            label="does nothing",
            evidence=(event,),
        )
    if trace.complete and not uncalled:
        yield from _steps_without_backward(trace)
        yield from _backwards_without_step(trace)
        yield from _steps_of_another_network(trace)


def _steps_without_backward(trace: Trace) -> Iterator[Report]:
    fed = {
        each.optimizer for each in trace.events(Step) if each.emptied_by or _may_be_fed(trace, each)
    }
    for step, *_ in by_place(trace.events(Step)):
        optimizer = step.optimizer
        if optimizer is None or optimizer in fed or step.implied or not in_real_loop(step.site):
            continue
        if trace.left_uncalled(step.site) & (Effect.BACKWARD | Effect.GRADIENT):
            continue
        if optimizer.opaque and trace.entry.function and not trace.events(Clear):
            continue  # A line search steps on the gradients of its caller's backward.
        uses = _forward_nodes(trace, step, optimizer)
        if not uses or _is_meant_by_a_backward(trace, optimizer):
            continue
        if may_train_itself(trace, uses[0]):
            continue
        why, advice = "no backward() feeds it", "call `.backward()` on the loss before the step"
        if skipped := skipped_call(trace, step.site, "backward"):
            why, advice = "the backward() is skipped", f"{advice}, whichever branch runs"
        yield Report(
            step.site,
            f"{callee(step.site)} has no gradients to apply, since {why}",
            advice,
            label="changes nothing",
            story=[(uses[0].site, "the forward pass runs here")],
            told=skipped,
            sure=CERTAIN if optimizer.leaves else ASSUMED,
            evidence=(step,),
            is_moot=trace.unseen.may_have(Effect.BACKWARD, None, uses[0].site.clock),
        )


def _may_be_fed(trace: Trace, step: Step) -> bool:
    """Opaque code that had the weights only before the loop, as an optimizer has, is no source."""
    began = min((each.loop.started for each in step.site.iterations()), default=0)
    return any(
        each.backward
        or each.sure > MAYBE
        or not trace.unseen.may_have(Effect.CLEAR, each.leaf, until=began)
        or trace.unseen.may_have(Effect.CLEAR, each.leaf, began)
        for each in step.applied
    )


def _forward_nodes(trace: Trace, step: Step, optimizer: Optimizer) -> list[Node]:
    """The ops in the step's loop that use the optimizer's parameters."""
    current, leaves = step.site.iteration, set(optimizer.leaves)
    nodes = [each for each in trace.tape.nodes if current and each.site.iteration_of(current.loop)]
    if optimizer.opaque and not leaves:
        return [] if written_backwards(trace) else [*filter(_may_be_a_forward, nodes)]
    return [
        each for each in nodes if each.exists >= ASSUMED and not leaves.isdisjoint(each.parents)
    ]


def _may_be_a_forward(node: Node) -> bool:
    """A scheduler's step is none, and nor is a function of a library."""
    return node.call is not None and node.op != "step" and not node.call.callee.path


def _is_meant_by_a_backward(trace: Trace, optimizer: Optimizer) -> bool:
    """Whether a backward reaches its parameters, or would but for a cut, which is AG302's."""
    leaves = set(optimizer.leaves)
    for backward in trace.events(Backward) if written_backwards(trace) else ():
        cut_off = leaves_behind(*(cut.source for root in backward.roots for cut in root.cuts))
        if not leaves.isdisjoint(backward.reached):
            return True
        if not leaves.isdisjoint(cut_off) and is_stepped_after(trace, backward, optimizer):
            return True
    return False


def _backwards_without_step(trace: Trace) -> Iterator[Report]:
    stepping = {each.optimizer for each in trace.events(Step)}
    for backwards in by_place(written_backwards(trace)):
        first = backwards[0]
        sure = [
            each for backward in backwards for each in backward.contributions if each.sure >= LIKELY
        ]
        if (
            len(backwards) < 2
            or not _is_in_charge_of_steps(trace, first.site)
            or not sure
            or any(each.applied_by or each.read for each in sure)
            or all(each.havoc for each in sure)
            or any(e.read and e.leaf.tensor.is_parameter for e in first.contributions)
            or is_for_an_input(first)
            or is_between_two_readings(trace, first.site)
        ):
            continue
        by_hand = {each.leaf for each in first.contributions if each.applied_by}
        holders = owners(trace, sure_leaves(first))
        idle = [each for each in holders or _cleared_for(trace, first) if each not in stepping]
        idle = [each for each in idle if by_hand.isdisjoint(each.leaves) and not each.is_empty]
        idle = [
            each
            for each in idle
            if not trace.unseen.may_have(Effect.STEP, each) and _belongs_to_loop(trace, each, first)
        ]
        if not idle or _may_step_elsewhere(trace, idle[0], first):
            continue
        if has_run_a_call(trace, first.site, "step", _names(trace, idle[0])):
            continue  # It is stepped, in a way that is not understood.
        if any(e.loop.periodic and e.loop.iterations == 1 for e in first.site.iterations()):
            continue  # A test of the counter was seen in one of its phases only.
        name = name_of_optimizer(idle[0], _clearing_beside(trace, idle[0], first))
        why, advice = f"`{name}` never steps", f"call `{name}.step()` after the backward"
        if skipped := skipped_call(trace, first.site, "step", _names(trace, idle[0])):
            why, advice = f"the step of `{name}` is skipped", f"{advice}, whichever branch runs"
        held = f"`{name}` has these parameters"
        if not holders:
            held = f"`{name}` is given the weights of another network"
            advice = f"give `{name}` the weights that this loss is for, and {advice}"
        yield Report(
            first.site,
            f"the gradients of {callee(first.site)} are never applied: {why}",
            advice,
            label="computes gradients that nothing uses",
            story=[(idle[0].site, held)] if not idle[0].opaque else [],
            told=skipped,
            sure=max(each.sure for each in sure),
            evidence=(first, idle[0]) if holders else (idle[0],),
        )


def _is_in_charge_of_steps(trace: Trace, site: Site) -> bool:
    """Whether it is in a loop, or in a method that takes steps and so leaves none to its caller."""
    steps = (each for each in trace.events(Step) if each.optimizer and not each.implied)
    # One that is left at once, as a retry after an error is, is no training loop.
    goes_round = any(e.loop.iterations > 1 and not e.loop.repeats for e in site.iterations())
    return goes_round or any(steps)


def _cleared_for(trace: Trace, backward: Backward) -> list[Optimizer]:
    """The optimizer that the loop's own function last cleared, and so means for this backward."""
    site = backward.site
    own = (each for each in trace.events(Clear) if each.site.activation is site.activation)
    before = [e for e in own if e.site.iteration is site.iteration and e.site.clock < site.clock]
    optimizer = before[-1].optimizer if before else None
    return [optimizer] if optimizer and optimizer.complete and optimizer.leaves else []


def _steps_of_another_network(trace: Trace) -> Iterator[Report]:
    """The only optimizer holds one network, and the loop runs another, such as a copy of it."""
    optimizers, steps = trace.events(Optimizer), trace.events(Step)
    if len(optimizers) != 1 or len(steps) < 2 or any(each.applied for each in steps):
        return
    optimizer, step, backwards = optimizers[0], steps[0], written_backwards(trace)
    given = [contribution for each in backwards for contribution in each.contributions]
    if not (optimizer.complete and optimizer.leaves and given and in_real_loop(step.site)):
        return
    if any(e.used or e.sure < CERTAIN or not e.leaf.tensor.is_parameter for e in given):
        return
    is_used = any(not set(optimizer.leaves).isdisjoint(each.parents) for each in trace.tape.nodes)
    if (
        is_used
        or trace.events(Overlooked)
        or backwards[0].site.iteration is not step.site.iteration
    ):
        return
    yield Report(
        step.site,
        f"`{name_of_optimizer(optimizer, step.site)}` holds none of the weights that the loss uses",
        "make the optimizer of the network that the loop runs",
        label="changes nothing",
        story=[
            (optimizer.site, "it is given the weights of another network"),
            (backwards[0].site, "computes gradients that nothing uses"),
        ],
        evidence=(optimizer,),
    )


def _may_step_elsewhere(trace: Trace, optimizer: Optimizer, backward: Backward) -> bool:
    """No other function can step one that the loop's own function makes and clears."""
    running = backward.site.activation
    is_local = optimizer.site.activation is running and running.function is not None
    if is_local and not optimizer.opaque and _clearing_beside(trace, optimizer, backward):
        return False
    if Effect.STEP not in trace.left_uncalled(backward.site):
        return False
    stepping = {each.optimizer for each in trace.events(Step) if each.optimizer}
    others = {name for each in stepping for name in _names(trace, each)} - _names(trace, optimizer)
    return not others.issuperset(subjects_left_out(trace, backward.site, "step"))


def _clearing_beside(trace: Trace, optimizer: Optimizer, backward: Backward) -> Site | None:
    """Where the function that makes the backward clears the optimizer, if it does."""
    clears = (each.site for each in trace.events(Clear) if each.optimizer is optimizer)
    return next((each for each in clears if each.activation is backward.site.activation), None)


def _names(trace: Trace, optimizer: Optimizer) -> set[str]:
    clears = (each.site for each in trace.events(Clear) if each.optimizer is optimizer)
    return {name_of_optimizer(optimizer, site) for site in (None, *clears)}


def _belongs_to_loop(trace: Trace, optimizer: Optimizer, backward: Backward) -> bool:
    """Whether the loop clears this optimizer, or the program has no other use for it."""
    if _is_made_for_another_loop(trace, optimizer, backward):
        return False
    for clear in trace.events(Clear):
        if clear.optimizer is optimizer and any(
            clear.site.iteration_of(p.loop) for p in backward.site.iterations()
        ):
            return _is_in_charge_of_steps(trace, clear.site)
    if any(e.opaque and trace.unseen.may_have(Effect.STEP, e) for e in trace.events(Optimizer)):
        return False  # That one may be a wrapper of this one.
    return trace.entry.function is None and not any(each.optimizer for each in trace.events(Step))


def _is_made_for_another_loop(trace: Trace, optimizer: Optimizer, backward: Backward) -> bool:
    """Whether each iteration of a loop with a backward of its own makes it anew."""
    made_in = optimizer.site.iteration
    if made_in is None or backward.site.iteration_of(made_in.loop):
        return False
    return any(each.site.iteration_of(made_in.loop) for each in written_backwards(trace))
