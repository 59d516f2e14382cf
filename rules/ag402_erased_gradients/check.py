from __future__ import annotations

import math
from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.branches import may_run_without, share_a_branch
from autolint.analysis.gradient_cycle import (
    by_place,
    is_for_an_input,
    owners,
    sure_leaves,
    written_backwards,
)
from autolint.analysis.guesses import (
    has_a_switch_of_its_own,
    is_after_an_accident,
    is_picked_by_unknown_items,
)
from autolint.analysis.left_out import has_a_twin_left_out
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.windows import end_of_window, is_in_each_turn
from autolint.analysis.wording import callee
from autolint.autograd.events import Backward, Clear, Step
from autolint.autograd.graph import CERTAIN, LIKELY
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    steps = trace.events(Step)
    reports = (*_emptied_steps(steps), *_erased_backwards(trace, steps), *_erased_windows(trace))
    for report in reports:
        if _is_selective(trace, report.fact(Clear)) or _skips_an_update(trace, report):
            continue
        if not _is_asked_for(trace, report):
            yield report


def _is_asked_for(trace: Trace, report: Report) -> bool:
    """Whether a setting says if this loss is to count beside another."""
    has_another = _feeding(report.fact(Step)) or trace.left_out(report.cause) & Effect.BACKWARD
    return bool(has_another) and has_a_switch_of_its_own(trace, report.cause)


def _skips_an_update(trace: Trace, report: Report) -> bool:
    """Whether a branch, as for too large a norm, takes an empty step in place of the real one."""
    clear, backward, step = report.fact(Clear), report.fact(Backward), report.fact(Step)
    if is_after_an_accident(trace, clear.site) and not is_after_an_accident(trace, backward.site):
        return True
    if (turn := backward.site.iteration) and clear.site.iteration_of(turn.loop) is turn:
        if all(may_run_without(trace, e.site, clear.site, turn.loop) for e in (backward, step)):
            return True  # Only a test of this batch, such as one for a spike, leads to it.
    is_apart = share_a_branch((clear.site, step.site), backward.site)
    if is_picked_by_unknown_items(trace, step.site):  # As for a batch with no labels.
        is_apart |= share_a_branch((step.site,), backward.site)
    return is_apart and has_a_twin_left_out(trace, step.site)


def _is_selective(trace: Trace, clear: Clear) -> bool:
    """Whether a test picks the parameters, as to hold one layer of an opaque model fixed."""
    return clear.optimizer is None and is_picked_by_unknown_items(trace, clear.site)


def _emptied_steps(steps: list[Step]) -> Iterator[Report]:
    for step in steps:
        clear = step.emptied_by
        wanted = set(step.optimizer.leaves) | {step.optimizer.stand_in} if step.optimizer else set()
        for lost in clear.erased if clear else ():
            if (
                clear
                and lost.leaf in wanted
                and lost.backward
                and not (lost.applied_by or lost.havoc)
                and lost.sure >= LIKELY
            ):
                if not _ever_fed(step, steps) and not _applied_before(lost.backward, clear):
                    yield _report(clear, lost.backward, step, lost.sure)
                break


def _erased_backwards(trace: Trace, steps: list[Step]) -> Iterator[Report]:
    for backwards in by_place(written_backwards(trace)):
        erased = [(each, clear) for each in backwards if (clear := _eraser(trace, each))]
        # What a warm-up iteration or a remainder loses is lost on purpose.
        later = [pair for pair in erased if _iteration_index(pair[0]) > 0]
        is_every_time = len(erased) > 1 and (
            len(erased) == len(backwards) or _is_of_two(*erased[0])
        )
        if not (later or is_every_time):
            continue
        backward, clear = (later or erased)[0]
        if _is_a_closure_called_for_its_loss(trace, backward) or _is_rare(trace, clear, backward):
            continue
        if _may_be_for_another(trace, backward, clear):
            continue
        meant_for = _step_meant_for(backward, clear, steps)
        if meant_for and meant_for.site.clock < clear.site.clock:
            continue  # That step got nothing from it: the loss is cut, or the optimizer is wrong.
        optimizers = owners(trace, sure_leaves(backward))
        following = (each for each in steps if each.site.clock > clear.site.clock)
        own = [clear.optimizer] if clear.optimizer in optimizers else optimizers
        step = next((each for each in following if each.optimizer in own), None)
        if step is not None and _share_a_loop(backward, step) and _share_a_loop(backward, clear):
            excuses = (_starts_afresh, _is_aside, _only_allocates)
            if not any(excuse(backward, clear, step) for excuse in excuses):
                sure = max(each.sure for each in backward.contributions)
                yield _report(clear, backward, step, sure)


def _step_meant_for(backward: Backward, clear: Clear, steps: list[Step]) -> Step | None:
    """The next one. Where the weights are seen, one with a later loss of its own is passed over."""
    since, is_seen = backward.site.clock, clear.optimizer and clear.optimizer.complete
    for step in (each for each in steps if each.site.clock > since):
        if not is_seen or all(each.clock <= since for each in _feeding(step)):
            return step
    return None


def _may_be_for_another(trace: Trace, backward: Backward, clear: Clear) -> bool:
    """With two optimizers whose weights are not seen, a loss may be for the one that is spared."""
    since, steps = backward.site.clock, trace.events(Step)
    until = next((e.site.clock for e in trace.events(Backward) if e.site.clock > since), math.inf)
    stepping = (each.optimizer for each in steps if _share_a_loop(backward, each))
    unseen = {each for each in stepping if each and not each.complete}
    if clear.optimizer not in unseen or len(unseen) < 2:
        return False
    cleared = {each.optimizer for each in trace.events(Clear) if since < each.site.clock < until}
    is_stepped = any(since < each.site.clock < until for each in steps)
    return is_stepped or bool(unseen - cleared - {clear.optimizer})


def _erased_windows(trace: Trace) -> Iterator[Report]:
    """Each turn clears and goes back, but only every few turns take a step."""
    for step, *later in by_place(trace.events(Step)):
        if not later or not (window := end_of_window(trace, step.site)):
            continue
        given = [each for each in step.applied if each.sure >= LIKELY]
        backwards = [each.backward for each in given if each.backward]
        if not (backwards and all(is_in_each_turn(each.site, window) for each in backwards)):
            continue  # The step has a loss of its own.
        clears = (each for each in trace.events(Clear) if each.optimizer is step.optimizer)
        clear = next((each for each in clears if is_in_each_turn(each.site, window)), None)
        if clear and step.optimizer:
            yield _report(clear, backwards[0], step, max(each.sure for each in given))


def _is_rare(trace: Trace, clear: Clear, backward: Backward) -> bool:
    """Whether it comes only in some iterations, and it is not known in which."""
    return may_run_without(trace, backward.site, clear.site, clear.site.loop_since(backward.site))


def _feeding(step: Step) -> set[Site]:
    return {each.backward.site for each in step.applied if each.backward}


def _starts_afresh(erased: Backward, clear: Clear, step: Step) -> bool:
    """Whether one branch has a whole update of its own, in place of the one that was begun."""
    own = _feeding(step)
    if own and any(each.node is step.site.node for each in clear.site.stack()):
        return True  # The step's closure computes them again.
    return bool(own) and share_a_branch((clear.site, *own, step.site), erased.site)


def _only_allocates(erased: Backward, clear: Clear, step: Step) -> bool:
    """Whether it is cleared at once, ahead of a training loop, so that each `.grad` exists."""
    current = step.site.iteration
    if current is None or erased.site.iteration is not clear.site.iteration:
        return False
    loop = current.loop
    return loop.started > clear.site.clock and any(e.iteration_of(loop) for e in _feeding(step))


def _is_aside(erased: Backward, clear: Clear, step: Step) -> bool:
    """Whether a helper clears up after its own backward, and the step is fed from elsewhere."""
    helper = erased.site.activation
    if clear.site.activation is not helper or clear.site.iteration is not erased.site.iteration:
        return False
    feeding = [frame for each in _feeding(step) for frame in each.stack()]
    return bool(feeding) and all(each.activation is not helper for each in feeding)


def _is_a_closure_called_for_its_loss(trace: Trace, backward: Backward) -> bool:
    """Whether a step runs this very statement too, and applies what it computes then."""
    same = (each for each in written_backwards(trace) if each.site.node is backward.site.node)
    return any(
        step.site.node is caller.node
        for each in same
        for contribution in each.contributions
        for step in contribution.applied_by
        for caller in each.site.stack()
    )


def _ever_fed(step: Step, steps: list[Step]) -> bool:
    """Before its first step, an opaque optimizer's own `zero_grad` leaves gradients unknown."""
    first, *later = (
        e for e in steps if e.site.same_place(step.site) and e.optimizer is step.optimizer
    )
    is_known = any(each.backward or each.sure >= LIKELY for each in first.applied)
    return is_known or any(each.applied for each in later)


def _applied_before(backward: Backward, clear: Clear) -> bool:
    """If so, what is cleared is only what another network's loss left behind."""
    steps = (step for each in backward.contributions for step in each.applied_by)
    return any(step.site.clock < clear.site.clock for step in steps)


def _eraser(trace: Trace, backward: Backward) -> Clear | None:
    sure = [each for each in backward.contributions if each.sure >= LIKELY]
    # An opaque optimizer's `zero_grad` may clear the model's weights too, but does not use them.
    clearing = {each.erased_by.site.node for each in sure if each.erased_by}
    sure = [e for e in sure if e.read or not (e.havoc and e.havoc.site.node in clearing)]
    # A backward pass that keeps its graph is a side computation, whose results a hook may gather.
    if not sure or backward.retains or any(each.used for each in sure):
        return None
    if is_for_an_input(backward):
        return None
    clears = [each.erased_by for each in sure if each.erased_by]
    # What is left on weights that no optimizer has is lost too.
    kept = [each.leaf for each in sure if not each.erased_by]
    is_lost = all(each.tensor.is_parameter and each.exists == CERTAIN for each in kept)
    if not (clears and is_lost) or owners(trace, kept):
        return None
    seen = [each.erased_by for each in sure if each.erased_by and not each.leaf.stand_in]
    clears = seen or clears
    # What it leaves in another network, such as a critic, is cleared sooner, and rightly so.
    last = max(clears, key=lambda each: each.site.clock)
    return next(each for each in clears if each.site.iteration is last.site.iteration)


def _is_of_two(backward: Backward, clear: Clear) -> bool:
    """Whether the second of just two micro-batches erases the first."""
    loop = clear.site.loop_since(backward.site)
    if loop is None or backward.site.iteration is not backward.site.iteration_of(loop):
        return False
    return not loop.shortened and loop.iterations == 2


def _iteration_index(backward: Backward) -> int:
    return backward.site.iteration.index if backward.site.iteration else 0


def _share_a_loop(backward: Backward, other: Step | Clear) -> bool:
    current = backward.site.iteration
    if current is None or other.site.iteration_of(current.loop):
        return True
    outer = current.loop.outer
    within = [*other.site.iterations(), None]
    # A wrapper steps its optimizers in a loop of its own, which trains nothing more.
    is_direct = within[0] is outer or (
        within[1:2] == [outer] and places.is_in_helper(other.site, backward.site)
    )
    return isinstance(other, Step) and is_direct


def _report(clear: Clear, backward: Backward, step: Step, sure: int) -> Report:
    call = places.outside_wrappers(clear.site, "zero_grad")
    return Report(
        call,
        f"{callee(call)} erases gradients before any step has applied them",
        "clear them either after the step, or before the first backward that it should see",
        label="throws them away",
        failure=step.site,
        story=[
            *([] if call is clear.site else [(clear.site, "the wrapper passes the call on")]),
            (backward.site, "the gradients are computed here"),
            (step.site, "this step never sees them"),
        ],
        assumption="" if sure == CERTAIN else "this is an ordinary optimizer of this loss",
        evidence=(clear, backward, step),
    )
