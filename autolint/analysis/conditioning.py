"""Questions about clipping and loss scaling that several rules ask."""

from __future__ import annotations

from autolint.analysis.trace import Trace
from autolint.autograd.conditioning import Clip, Scaler, ScalerCall
from autolint.autograd.events import Applied, Backward, Clear, Havoc, Step
from autolint.autograd.graph import Leaf, Tensor
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Val, Value

# A limit that no gradient is meant to reach: the call only measures.
_NO_LIMIT = 1e6
_CLAMPING = ("clamp_", "clip_")


def clips(trace: Trace) -> list[Clip]:
    """The calls that limit gradients, and the writes to a `.grad` that do it by hand."""
    found = [each for each in trace.events(Clip) if (each.limit or 0) < _NO_LIMIT]
    for applied in trace.events(Applied):
        if applied.op in _CLAMPING or applied.op == "mul_":
            target, factor, *_ = *applied.arguments.values(), None, None
            if isinstance(target, Tensor) and (leaf := target.grad_of):
                if applied.op in _CLAMPING or _is_of_the_norm(factor, leaf):
                    found.append(Clip.by_hand(applied.site, leaf))
    return found


def _is_of_the_norm(factor: Val, leaf: Leaf) -> bool:
    """The gradient of an input is rescaled for an attack, and not for a step."""
    is_norm = isinstance(factor, Tensor) and leaf in factor.from_grads and bool(factor.scalar)
    return is_norm and leaf.tensor.is_parameter


def backwards_into(trace: Trace, clip: Clip) -> list[Backward]:
    """Those that may give a gradient to what is clipped."""
    leaves = set(clip.leaves)
    return [
        each
        for each in trace.events(Backward)
        if each.accumulates
        and (not clip.complete or any(given.leaf in leaves for given in each.contributions))
    ]


def may_concern(event: Step | Clear, clip: Clip) -> bool:
    optimizer = event.optimizer
    if not clip.complete or (optimizer and not optimizer.complete):
        return True
    if isinstance(event, Clear):
        return not set(clip.leaves).isdisjoint(event.leaves)
    stepped = optimizer.leaves if optimizer else [each.leaf for each in event.applied]
    return not set(clip.leaves).isdisjoint(stepped)


def opaque_updates(trace: Trace) -> list[Havoc]:
    """Where opaque code had gradients in its hands, other than to clear or to step as is seen."""
    seen: list[Clear | Step] = [*trace.events(Clear), *trace.events(Step)]
    explained = {each.site.node for each in seen}
    return [
        each
        for each in trace.events(Havoc)
        if Effect.STEP in each.effects and not each.lasting and each.site.node not in explained
    ]


def caller_intervenes(earlier: Site, later: Site) -> bool:
    """Whether the entry point returned in between, to a caller who is not seen."""
    loop = later.loop_since(earlier)
    return loop is not None and loop.repeats


def scaler_calls(trace: Trace) -> dict[Scaler, list[ScalerCall]]:
    """Of each scaler that may be enabled in this execution."""
    found: dict[Scaler, list[ScalerCall]] = {}
    for call in trace.events(ScalerCall):
        found.setdefault(call.scaler, []).append(call)
    return {scaler: calls for scaler, calls in found.items() if _may_be_enabled(trace, scaler)}


def _may_be_enabled(trace: Trace, scaler: Scaler) -> bool:
    if isinstance(scaler.enabled, Value):
        return trace.path_condition.answer_to(scaler.enabled) is not False
    return bool(scaler.enabled)


def scaling_of(backward: Backward, calls: list[ScalerCall]) -> ScalerCall | None:
    return next((each for each in calls if each.node and each.node in backward.reached), None)


def assumption_about(scaler: Scaler) -> str:
    if scaler.opaque:
        return "this is a `GradScaler`, and it is enabled"
    return "the scaler is enabled" if isinstance(scaler.enabled, Value) else ""
