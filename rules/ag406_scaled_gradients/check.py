from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.conditioning import (
    assumption_about,
    backwards_into,
    caller_intervenes,
    clips,
    may_concern,
    opaque_updates,
    scaler_calls,
    scaling_of,
)
from autolint.analysis.gradient_cycle import by_place
from autolint.analysis.networks import name_of_receiver
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, name_of_optimizer
from autolint.autograd.conditioning import Clip, ScalerCall
from autolint.autograd.events import Backward, Clear, Event, Step
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    for calls in scaler_calls(trace).values():
        for place in by_place(clips(trace)):
            reports = (_scaled(trace, clip, calls) for clip in place)
            if report := next(filter(None, reports), None):
                yield report


def _scaled(trace: Trace, clip: Clip, calls: list[ScalerCall]) -> Report | None:
    now = clip.site.clock
    earlier = [each for each in backwards_into(trace, clip) if each.site.clock < now]
    backward = earlier[-1] if earlier else None
    scaling = scaling_of(backward, calls) if backward else None
    if backward is None or scaling is None or caller_intervenes(backward.site, clip.site):
        return None
    if any(backward.site.clock < each.site.clock < now for each in _endings(trace, clip)):
        return None
    if _limit_may_be_scaled(clip, backward, calls) or _may_be_unscaled(trace, scaling, clip):
        return None
    later = (each for each in trace.events(Step) if each.site.clock > now)
    steps = [each for each in later if may_concern(each, clip)][:1]
    if scaling.scaler.managed:
        advice = "clip with the framework's own method, which unscales the gradients first"
    else:
        optimizer = name_of_optimizer(steps[0].optimizer, steps[0].site) if steps else "optimizer"
        advice = f"call `{name_of_receiver(scaling.site)}.unscale_({optimizer})` before clipping"
    return Report(
        clip.site,
        f"{callee(clip.site)} clips gradients that are still multiplied by the loss scale",
        advice,
        label="the limit is in effect thousands of times too low",
        story=[(scaling.site, "multiplies the loss, and so every gradient, by the scale")],
        assumption=assumption_about(scaling.scaler),
        evidence=(clip, scaling, backward, *steps),
    )


def _endings(trace: Trace, clip: Clip) -> Iterator[Event]:
    """Whatever may unscale the clipped gradients, or be done with them."""
    for call in trace.events(ScalerCall):
        known = call.optimizer
        is_foreign = clip.complete and known and known.complete
        if call.method in ("unscale_", "step"):
            if not (is_foreign and known and set(known.leaves).isdisjoint(clip.leaves)):
                yield call
    turns: list[Step | Clear] = [*trace.events(Step), *trace.events(Clear)]
    yield from (each for each in turns if may_concern(each, clip))
    yield from opaque_updates(trace)


def _may_be_unscaled(trace: Trace, scaling: ScalerCall, clip: Clip) -> bool:
    """Whether opaque code has the scaler, and any opaque code runs before the clip."""
    since, until = scaling.site.clock, clip.site.clock
    return trace.unseen.may_have(Effect.STEP, scaling.scaler.factor, since, until) and any(
        since < node.site.clock < until for node in trace.tape.nodes if node.call
    )


def _limit_may_be_scaled(clip: Clip, backward: Backward, calls: list[ScalerCall]) -> bool:
    """A program that takes the scale may raise its limit by it, or divide the gradients."""
    earlier = [each for each in calls if each.site.clock < clip.site.clock]
    if clip.limit is None and any(each.method == "use_scale" for each in earlier):
        return True
    asks = [each.site.clock for each in earlier if each.method == "get_scale"]
    is_read = clip.complete and any(each.read for each in backward.contributions)
    return bool(asks) and (is_read or asks[-1] > backward.site.clock)
