from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from autolint.analysis.conditioning import (
    backwards_into,
    caller_intervenes,
    clips,
    may_concern,
    opaque_updates,
)
from autolint.analysis.gradient_cycle import by_place
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, name_of_optimizer
from autolint.autograd.conditioning import Clip
from autolint.autograd.events import Backward, Clear, Event, Havoc, Optimizer, Step

_ADVICE = "clip after the backward and before the step"

# Each call at one place, with the events before it and after it.
Place = list[tuple[Clip, list[Event], list[Event]]]


def check(trace: Trace) -> Iterator[Report]:
    found = clips(trace)
    unseen = opaque_updates(trace) if found else []
    places = [[(clip, *_neighbours(trace, clip, unseen)) for clip in g] for g in by_place(found)]
    in_time = [place for place in places if any(_precedes_a_step(*each) for each in place)]
    # Beside a clip that does its work, a second one is idle but harmless.
    covered = {leaf for place in in_time for clip, _, _ in place for leaf in clip.leaves}
    for place in places:
        if place in in_time:
            continue
        is_spare = in_time and covered.issuperset(place[0][0].leaves)
        reports = chain(
            (_of_other_weights(trace, clip, in_time) for clip, _, _ in place),
            () if is_spare else (_misplaced(*each) for each in place),
        )
        if report := next(filter(None, reports), None):
            yield report


def _neighbours(trace: Trace, clip: Clip, unseen: list[Havoc]) -> tuple[list[Event], list[Event]]:
    """What happened to these gradients before the clip, latest first, and after it."""
    turns: list[Step | Clear] = [*trace.events(Step), *trace.events(Clear)]
    events: list[Event] = [*backwards_into(trace, clip), *unseen]
    events += [each for each in turns if may_concern(each, clip)]
    events.sort(key=lambda each: each.site.clock)
    now = clip.site
    before = [e for e in events if e.site.clock < now.clock and not caller_intervenes(e.site, now)]
    after = [e for e in events if e.site.clock > now.clock and not caller_intervenes(now, e.site)]
    return before[::-1], [each for each in after if not isinstance(each, Clear)]


def _precedes_a_step(clip: Clip, before: list[Event], after: list[Event]) -> bool:
    if after and isinstance(after[0], Havoc):
        # Opaque code may step, unless a step has already used these gradients.
        return not (before and isinstance(before[0], Step))
    return bool(after) and isinstance(after[0], Step)


def _misses_the_last_batch(clip: Clip, latest: Backward, after: list[Event]) -> bool:
    """Under accumulation it finds earlier batches' gradients, but not its own iteration's."""
    match after:
        case [Backward(site=own), Step(), *_]:
            return own.same_place(latest.site) and own.loop_since(clip.site) is None
    return False


def _misplaced(clip: Clip, before: list[Event], after: list[Event]) -> Report | None:
    latest = before[0] if before else None
    if isinstance(latest, Havoc):
        return None
    if isinstance(latest, Backward) and not _misses_the_last_batch(clip, latest, after):
        return None
    step = next((each for each in before if not isinstance(each, Clear)), None)
    if isinstance(step, Step) and step.applied and clip.site.loop_since(step.site) is None:
        backward = next((each for each in before if isinstance(each, Backward)), None)
        if backward is None or (clip.measures and latest is step):
            return None
        return Report(
            clip.site,
            f"{callee(clip.site)} runs after the step, which has applied the gradients unclipped",
            _ADVICE,
            label="comes too late",
            failure=step.site,
            story=[(step.site, "applies the gradients as they are")],
            evidence=(clip, backward, step),
        )
    backward = after[0] if after and isinstance(after[0], Backward) else None
    if backward is None:
        return None
    if clip.measures and isinstance(latest, Step):
        return None
    steps = [each for each in after if isinstance(each, Step)][:1]
    return Report(
        clip.site,
        f"{callee(clip.site)} runs before the backward, so the new gradients are never clipped",
        _ADVICE,
        label="has no new gradient to clip yet",
        failure=backward.site,
        story=[
            (backward.site, "the gradients are only computed here"),
            *((each.site, "applies them as they are") for each in steps),
        ],
        evidence=(clip, backward, *steps),
    )


def _of_other_weights(trace: Trace, clip: Clip, in_time: list[Place]) -> Report | None:
    """It stands between a backward and its step, none of whose gradients anything clips."""
    turns: list[Backward | Step] = [*trace.events(Backward), *trace.events(Step)]
    turns.sort(key=lambda each: each.site.clock)
    index = sum(each.site.clock < clip.site.clock for each in turns)
    match turns[max(index - 1, 0) : index + 1]:
        case [Backward() as backward, Step(optimizer=Optimizer() as optimizer) as step] if (
            clip.complete and not clip.measures and step.site.loop_since(backward.site) is None
        ):
            others = [each for place in in_time for each, _, _ in place]
            if not step.applied or any(may_concern(step, each) for each in (clip, *others)):
                return None
            name = name_of_optimizer(optimizer, step.site)
            return Report(
                clip.site,
                f"{callee(clip.site)} is given none of the parameters that `{name}` then updates",
                f"clip the parameters of `{name}`",
                label="clips no gradient that a step applies",
                failure=step.site,
                story=[(step.site, "applies its gradients as they are")],
                evidence=(clip, backward, step),
            )
    return None
