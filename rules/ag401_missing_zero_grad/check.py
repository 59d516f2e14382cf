from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import by_place, in_real_loop, precedes_the_loops
from autolint.analysis.left_out import clears_none_of_its_items
from autolint.analysis.places import is_in_test
from autolint.analysis.rule import Report
from autolint.analysis.timing import is_only_timed
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_optimizer, quoted, written
from autolint.autograd.events import Clear, Contribution, Step, Uncalled
from autolint.autograd.graph import CERTAIN
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect

_RESTORING = ("load_state_dict", "vector_to_parameters", "copy_", "data")


def check(trace: Trace) -> Iterator[Report]:
    seen = set()
    for step in trace.events(Step):
        if not step.repeated or step.implied:
            continue
        old = max(step.repeated, key=lambda each: each.sure)
        owner = step.optimizer.site.node if step.optimizer else step.site.node
        if (
            old.backward is None
            or (owner, step.site.node) in seen
            or precedes_the_loops(old.backward.site, step.site)  # It disturbs only one step.
            or trace.unseen.may_yet(Effect.CLEAR, old.leaf)
            or _was_undone(trace, step, old)
            or _may_be_cleared_under_another_name(trace, step, old)
            or _has_no_weights_on_this_path(trace, step)
            or is_only_timed(trace, step.site, old.leaf)
            or (is_in_test(step.site) and not in_real_loop(step.site))
        ):
            continue
        target, since = step.optimizer or old.leaf, old.applied_by[0].site.clock
        unseen = list(trace.unseen.causes(Effect.CLEAR, target, since, step.site.clock))
        if any(each.site.activation.function or not trace.entry.function for each in unseen):
            continue
        if not unseen:
            seen.add((owner, step.site.node))
        name = name_of_optimizer(step.optimizer, step.site)
        story = [(old.backward.site, "adds to the gradients that are already there")]
        uncalled = [each for each in trace.events(Uncalled) if each.method == "zero_grad"]
        story += [
            (each.site, "this names the method, but does not call it") for each in uncalled[:1]
        ]
        story += [
            (site, "this clears them, but not between these two steps")
            for site in _too_rare(trace, old)
        ]
        if step.optimizer is None:
            updated = quoted(written(step.site.node))
            message = f"{updated} is updated with gradients that are never cleared"
            advice = "set each `.grad` to None after the update"
            assumption = "this loss gives it a gradient"
        else:
            message = f"`{name}` steps again on gradients that were not cleared"
            advice = f"call `{name}.zero_grad()` once for each step"
            assumption = f"`{name}` is an ordinary optimizer of this loss"
        yield Report(
            step.site,
            message,
            advice,
            label="each step applies the gradients of all the earlier ones too",
            failure=old.backward.site,
            story=story,
            assumption="" if old.sure == CERTAIN else assumption,
            evidence=(step, old),
            lacks=Effect.CLEAR,
            # Only the unseen caller may have cleared them.
            is_moot=bool(unseen) or clears_none_of_its_items(trace),
        )


def acquit(trace: Trace) -> Iterator[Site]:
    """The program brings the optimizer that a step takes for granted, and clears it each time."""
    for steps in by_place(trace.events(Step)):
        is_seen = all(each.optimizer and not each.optimizer.opaque for each in steps)
        if is_seen and len(steps) > 1 and all(e.applied and not e.repeated for e in steps):
            clock = steps[0].site.clock
            clears = (each for each in trace.events(Clear) if each.site.clock > clock)
            if any(each.optimizer is steps[0].optimizer for each in clears):
                # A wrapper's `step` looks like an optimizer's to code that cannot see inside it.
                yield from steps[0].site.stack()


def _was_undone(trace: Trace, step: Step, old: Contribution) -> bool:
    """Whether the earlier step was a look ahead, after which the weights were put back."""
    earlier = old.applied_by[0].site
    if earlier.node is step.site.node and step.optimizer:
        return False
    since, until = earlier.clock, step.site.clock
    writes = (each for each in old.leaf.tensor.storage.writes if each.op in _RESTORING)
    if any(since < each.site.clock < until and not each.is_step for each in writes):
        return True
    return earlier.node is not step.site.node and trace.unseen.may_have(
        Effect.RESET, None, since, until
    )


def _may_be_cleared_under_another_name(trace: Trace, step: Step, old: Contribution) -> bool:
    """An optimizer that is cleared and never steps may be this one, or its wrapper."""
    if (own := step.optimizer) is None:
        return False
    since, until = old.applied_by[0].site.clock, step.site.clock
    return any(
        (own.opaque or other.opaque)
        and not any(isinstance(each, Step) for each in turns)
        and any(since < each.site.clock < until for each in turns)
        for other, turns in trace.steps_and_clearings.items()
        if other is not None
    )


def _has_no_weights_on_this_path(trace: Trace, step: Step) -> bool:
    """Torch refuses an empty optimizer. The options that give it weights may also clear them."""
    is_empty = step.optimizer is not None and step.optimizer.is_empty
    return is_empty and Effect.CLEAR in trace.left_out_nearby(step.site)


def _too_rare(trace: Trace, old: Contribution) -> list[Site]:
    return [each.site for each in trace.events(Clear) if old.leaf in each.leaves][:1]
