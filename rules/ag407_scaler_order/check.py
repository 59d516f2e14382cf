from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from autolint.analysis.branches import data_conditions, data_exits, goes_with
from autolint.analysis.conditioning import (
    assumption_about,
    caller_intervenes,
    opaque_updates,
    scaler_calls,
    scaling_of,
)
from autolint.analysis.guesses import is_under_a_guess
from autolint.analysis.left_out import other_arm_may_call
from autolint.analysis.networks import name_of_receiver
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, name_of_optimizer
from autolint.autograd.conditioning import ScalerCall
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import CERTAIN
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.objects import Instance

from .errors import (
    NEVER_SCALED,
    NOTHING_TO_STEP,
    NOTHING_TO_UPDATE,
    STEPPED_TWICE,
    UNSCALED_LATE,
    UNSCALED_TWICE,
)

_PER_OPTIMIZER = ("unscale_", "step")
_ADAPTIVE = ("Adam", "AdamW", "Adamax", "NAdam", "RMSprop", "Adagrad")


def check(trace: Trace) -> Iterator[Report]:
    for scaler, calls in scaler_calls(trace).items():
        if scaler.managed or trace.unseen.may_yet(Effect.STEP, scaler.factor):
            continue
        # The first slip puts the scaler in a state that makes every later call look wrong.
        reports = [
            *_bare_steps(trace, calls),
            *_unscaled_losses(trace, calls),
            *(report for window in _windows(calls) for report in _out_of_order(trace, window)),
            *(report for window in _windows(calls) for report in _early_unscalings(trace, window)),
        ]
        if reports:
            first = min(reports, key=lambda each: each.is_moot)
            yield replace(first, assumption=assumption_about(scaler))


def _windows(calls: list[ScalerCall]) -> Iterator[list[ScalerCall]]:
    """The calls up to each `update()`, or up to where an unseen caller may make one."""
    window: list[ScalerCall] = []
    for call in calls:
        if window and (
            window[-1].method == "update" or caller_intervenes(window[-1].site, call.site)
        ):
            yield window
            window = []
        window.append(call)
    yield window


def _out_of_order(trace: Trace, window: list[ScalerCall]) -> Iterator[Report]:
    done = [each for each in window if each.method in _PER_OPTIMIZER]
    for index, call in enumerate(done):
        earlier = [each for each in done[:index] if each.given is call.given]
        if earlier and (earlier[-1].method == "step" or call.method == "unscale_"):
            if not _is_set_aside(trace, window):
                yield _repeated(earlier[-1], call, window)
    last = window[-1]
    if last.method != "update" or last.given is not None:
        return
    if done:
        yield from _skippable_update(trace, done[0], last)
        return
    first = window[0] if len(window) > 1 else _update_before(trace, last)
    if first and first.method in ("scale", "update") and not _opaque_between(trace, first, last):
        note = (
            "the loss is scaled here" if first.method == "scale" else "the scaler is updated here"
        )
        yield Report(
            last.site,
            f"{callee(last.site)} runs although the scaler has made no step since the last one",
            f"call it only right after `{name_of_receiver(last.site)}.step(...)`",
            label="has no step from which to judge the scale",
            story=[(first.site, f"{note}, but no step follows")],
            torch_error=NOTHING_TO_UPDATE,
            evidence=(last, first),
        )


def _update_before(trace: Trace, update: ScalerCall) -> ScalerCall | None:
    """Another `update()` of the same scaler in this iteration."""
    own = (each for each in trace.events(ScalerCall) if each.scaler is update.scaler)
    earlier = [each for each in own if each.site.clock < update.site.clock]
    return next((e for e in earlier[-1:] if e.site.iteration is update.site.iteration), None)


def _is_set_aside(trace: Trace, window: list[ScalerCall]) -> bool:
    """A path on which other code steps in the scaler's place seldom enables the scaler too."""
    if not assumption_about(window[0].scaler) or any(each.method == "step" for each in window):
        return False
    return Effect.STEP in trace.left_out_nearby(window[0].site)


def _repeated(first: ScalerCall, second: ScalerCall, window: list[ScalerCall]) -> Report:
    update = f"`{name_of_receiver(first.site)}.update()`"
    has_new_loss = any(
        each.method == "scale" and first.site.clock < each.site.clock < second.site.clock
        for each in window
    )
    if first.method == "unscale_":
        cause, error = second, UNSCALED_TWICE
        message = f"{callee(second.site)} runs twice for one optimizer with no {update} between"
        advice = f"unscale once, after the last backward of a step, and always follow with {update}"
    elif second.method == "unscale_" and not has_new_loss:
        cause, error = second, UNSCALED_LATE
        message = f"{callee(second.site)} runs after the step, which has already unscaled"
        advice = "unscale between the backward and the step"
    else:
        cause, error = first, STEPPED_TWICE if second.method == "step" else UNSCALED_LATE
        message = f"{callee(first.site)} is not followed by {update} before the next one"
        advice = f"call {update} after each step"
    other = second if cause is first else first
    note = "fails: no update has come since" if cause is first else "the earlier call"
    return Report(
        cause.site,
        message,
        advice,
        label="the scaler allows this once between two updates",
        failure=second.site,
        story=[(other.site, note)] if other.site.node is not cause.site.node else [],
        torch_error=error,
        evidence=(first, second),
    )


def _skippable_update(trace: Trace, first: ScalerCall, update: ScalerCall) -> Iterator[Report]:
    """The data decide whether `update()` runs, after a call that only it can undo."""
    iteration = first.site.iteration
    if iteration is None or iteration.loop.repeats or first.method != "unscale_":
        return
    around = data_conditions(trace, update.site, iteration.loop)
    for branch in (*around, *data_exits(trace, first.site, update.site)):
        is_apart = not goes_with(trace, first.site, branch)
        if is_apart and not other_arm_may_call(trace, branch, "update"):
            yield Report(
                first.site,
                f"{callee(first.site)} runs twice for one optimizer when {callee(update.site)} "
                "is skipped",
                f"call {callee(update.site)} in every iteration that has unscaled",
                label="the scaler allows this once between two updates",
                told=[(branch, "when this goes the other way"), (update.site, "this is skipped")],
                torch_error=UNSCALED_TWICE,
                evidence=(first, update),
            )


def _may_be_another_engine(trace: Trace, step: Step) -> bool:
    """Whether a guess leads to an opaque step in place of the scaler's, as for DeepSpeed."""
    is_opaque = step.optimizer is not None and step.optimizer.opaque
    is_guessed = is_opaque and is_under_a_guess(trace, step.site)
    return is_guessed and Effect.STEP in trace.left_out_nearby(step.site)


def _bare_steps(trace: Trace, calls: list[ScalerCall]) -> Iterator[Report]:
    methods = {each.method for each in calls}
    for step in trace.events(Step):
        backward = _latest_applied(step)
        scaling = scaling_of(backward, calls) if backward and step.optimizer else None
        if backward is None or scaling is None or step.implied:
            continue
        if "use_scale" in methods or ("get_scale" in methods and _is_read(backward)):
            continue  # It may divide the gradients by hand.
        if methods == {"scale"} and scaling.scaler.has_chosen_scale and _ignores_the_scale(step):
            continue  # A fixed scale only guards against underflow.
        if _may_be_another_engine(trace, step):
            continue
        between = (
            each
            for each in trace.events(ScalerCall)
            if backward.site.clock < each.site.clock < step.site.clock
        )
        done = {e.method for e in between if e.method in _PER_OPTIMIZER and _may_be_for(e, step)}
        if "step" not in done and not _opaque_between(trace, backward, step):
            scaler = name_of_receiver(scaling.site)
            optimizer = name_of_optimizer(step.optimizer, step.site)
            yield Report(
                step.site,
                f"`{optimizer}` steps on gradients that are still multiplied by the loss scale",
                f"call `{scaler}.step({optimizer})` instead, and then `{scaler}.update()`",
                label="takes a step thousands of times too long",
                story=[(scaling.site, "multiplies the loss, and so every gradient, by the scale")],
                evidence=(step, scaling, backward),
                is_moot=bool(done),
            )


def _ignores_the_scale(step: Step) -> bool:
    """Whether the optimizer divides each gradient by its running size, as Adam does."""
    optimizer = step.optimizer.value if step.optimizer else None
    return isinstance(optimizer, Instance) and any(e.name in _ADAPTIVE for e in optimizer.cls.mro)


def _is_read(backward: Backward) -> bool:
    return any(each.read or each.sure < CERTAIN for each in backward.contributions)


def _early_unscalings(trace: Trace, window: list[ScalerCall]) -> Iterator[Report]:
    """`unscale_` comes before the backward, so the step takes the new gradients for unscaled."""
    for call, following in pairwise(e for e in window if e.method in _PER_OPTIMIZER):
        if (call.method, following.method) != _PER_OPTIMIZER or call.given is not following.given:
            continue
        step = _step_of(trace, following)
        backward = _latest_applied(step) if step else None
        if backward and backward.site.clock > call.site.clock and scaling_of(backward, window):
            yield Report(
                call.site,
                f"{callee(call.site)} runs before the backward, whose gradients then stay scaled",
                "unscale between the last backward and the step",
                label="comes too early",
                failure=following.site,
                story=[(backward.site, "the scaled gradients are only computed here")],
                torch_error=_error_without_gradients(trace, call),
                evidence=(call, following),
            )


def _error_without_gradients(trace: Trace, unscaling: ScalerCall) -> str:
    now = unscaling.site.clock
    if trace.entry.function or any(each.site.clock < now for each in trace.events(Backward)):
        return ""
    scalings = (each for each in trace.events(ScalerCall) if each.method == "scale")
    return NOTHING_TO_STEP if any(each.site.clock < now for each in scalings) else NEVER_SCALED


def _step_of(trace: Trace, call: ScalerCall) -> Step | None:
    step = next((each for each in trace.events(Step) if each.site.clock > call.site.clock), None)
    return step if step and step.optimizer is call.optimizer else None


def _may_be_for(call: ScalerCall, step: Step) -> bool:
    """Not if both optimizers are known, and have no parameter in common."""
    one, other = call.optimizer, step.optimizer
    if one is other or one is None or other is None or not (one.complete and other.complete):
        return True
    return not set(one.leaves).isdisjoint(other.leaves)


def _unscaled_losses(trace: Trace, calls: list[ScalerCall]) -> Iterator[Report]:
    scalings = [each for each in trace.events(ScalerCall) if each.method in ("scale", "get_scale")]
    if calls[0].scaler.opaque and not scalings:
        return
    for call in (each for each in calls if each.method == "step"):
        if (step := _step_of(trace, call)) is None:
            continue
        backward = next((e for e in _meant_for(step) if _is_plain(trace, e, scalings, call)), None)
        if backward is None:
            continue
        scaler = name_of_receiver(call.site)
        is_first = not any(each.site.clock < call.site.clock for each in scalings)
        yield Report(
            backward.site,
            f"this loss is not scaled, though {callee(call.site)} unscales its gradients",
            f"call `{scaler}.scale(loss).backward()`",
            label="runs on the plain loss",
            failure=call.site,
            story=[(call.site, "expects the gradients of a scaled loss")],
            torch_error=NEVER_SCALED if is_first else "",
            evidence=(backward, call),
        )


def _meant_for(step: Step) -> Iterator[Backward]:
    """Its latest backward, and the earlier ones whose gradients serve nothing but this step."""
    latest = _latest_applied(step)
    for backward in dict.fromkeys(each.backward for each in step.applied):
        if backward is None or backward.implied:
            continue
        if backward is latest or all(
            each.sure == CERTAIN and each.applied_by == [step] and not each.read
            for each in backward.contributions
        ):
            yield backward


def _is_plain(
    trace: Trace, backward: Backward, scalings: list[ScalerCall], step: ScalerCall
) -> bool:
    """Whether no scaled value can have gone into this backward, seen or unseen."""
    if scalings and (backward.is_seeded or any(each.from_grads for each in backward.roots)):
        return False
    iteration = backward.site.iteration
    began = min((node.site.clock for node in backward.root_nodes), default=0)
    since = min(began, iteration.started) if iteration else 0
    recent = (each for each in scalings if since < each.site.clock < step.site.clock)
    return scaling_of(backward, scalings) is None and not any(
        each.node is None or trace.unseen.may_yet(Effect.BACKWARD, each.node) for each in recent
    )


def _latest_applied(step: Step) -> Backward | None:
    backwards = (each.backward for each in step.applied if each.backward)
    return max(backwards, key=lambda each: each.site.clock, default=None)


def _opaque_between(trace: Trace, first: ScalerCall | Backward, last: ScalerCall | Step) -> bool:
    return any(first.site.clock < e.site.clock < last.site.clock for e in opaque_updates(trace))
