from __future__ import annotations

import math
from collections.abc import Iterator

from autolint.analysis.gradient_cycle import by_place
from autolint.analysis.guesses import is_for_a_guessed_tensor
from autolint.analysis.networks import (
    is_handed_to_a_trainer,
    is_read_by_program,
    name_of_receiver,
    opaque_step_on,
    optimised,
    parent_of,
    step_on,
    weights_of,
)
from autolint.analysis.places import is_attribute
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Optimizer, Step
from autolint.autograd.graph import ASSUMED, CERTAIN, LIKELY, Leaf, Tensor
from autolint.autograd.weights import FlagStored
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown

_FLAG = "requires_grad"


def check(trace: Trace) -> Iterator[Report]:
    for place in by_place(trace.events(FlagStored)):
        reports = (_idle(trace, event) for event in place)
        if (report := next(filter(None, reports), None)) and not is_read_by_program(place[0]):
            yield report


def acquit(trace: Trace) -> Iterator[Site]:
    """The program trains, and gives these weights to no optimizer."""
    events, steps = trace.events(FlagStored), trace.events(Step)
    if events and steps and all(each.leaves for each in trace.events(Optimizer)):
        owned = optimised(trace)
        yield from (e.site for e in events if (meant := _meant(e)) and owned.isdisjoint(meant))


def _idle(trace: Trace, event: FlagStored) -> Report | None:
    if isinstance(event.owner, Unknown) and is_for_a_guessed_tensor(trace, event.site):
        return None  # If it is a module, it does not get here.
    leaves = set(_meant(event))
    since = event.site.clock
    stores = (each for each in trace.events(FlagStored) if each.owner is event.owner)
    until = next(
        (e.site.clock for e in stores if e.value is True and e.site.clock > since), math.inf
    )
    later = (each for each in trace.events(Backward) if since < each.site.clock < until)
    # The layers of an opaque network are lost from sight once they are put in another.
    is_child = event.value is False and parent_of(event.owner) is not None
    for backward in later if leaves or is_child else ():
        fed = {c.leaf for c in backward.contributions if c.leaf in leaves and c.sure >= LIKELY}
        if step := step_on(backward, fed):
            return _report(event, step, "")
        is_library = backward.implied and not trace.events(Optimizer)
        is_called = any(each.call and each.call.callee is event.owner for each in backward.reached)
        is_used = fed or is_called or is_child
        if (step := opaque_step_on(trace, backward, fed)) or (is_library and is_used):
            return _report(event, step, "the optimizer has these weights")
    if until == math.inf and not trace.events(Optimizer) and not _is_frozen_anyway(leaves):
        if is_handed_to_a_trainer(trace, leaves, since):
            return _report(event, None, "the trainer's optimizer has these weights")
    return None


def _is_frozen_anyway(leaves: set[Leaf]) -> bool:
    return all(leaf.tensor.requires_grad < LIKELY for leaf in leaves)


def _meant(event: FlagStored) -> list[Leaf]:
    """The weights that the assignment is meant to freeze, if it does not."""
    owner = event.owner
    if event.value is True:
        return []
    is_own, is_off = owner is event.site.activation.receiver, event.value is False
    if (is_own or not is_off) if event.name == "trainable" else (is_own and not is_off):
        return []  # It only keeps an option.
    if not isinstance(owner, Tensor):
        return weights_of(owner if (parent := parent_of(owner)) is None else parent)
    if event.name != _FLAG:
        return [owner.leaf] if owner.leaf else []
    is_alias = owner.op == "state_dict" or (owner.op == "data" and is_attribute(owner.site))
    is_kept = owner.op == "data" and owner.site.statement is not event.site.statement
    return [owner.storage.leaf] if is_alias and not is_kept and owner.storage.leaf else []


def _report(event: FlagStored, step: Step | None, assumption: str) -> Report:
    name = name_of_receiver(event.site)
    if not isinstance(event.owner, Tensor):
        message = f"`{name}` is a module, so setting its `{event.name}` freezes nothing"
        advice = f"call `{name}.requires_grad_(False)`, which sets the flag of each parameter"
    elif event.name == _FLAG:
        message = f"`{name}` is a detached alias of a parameter, so its flag freezes nothing"
        advice = "set the flag on the parameter itself, as `parameters()` gives it"
    else:
        message = f"assigning `{event.name}` freezes nothing: the flag is `{_FLAG}`"
        advice = f"set `{name}.{_FLAG}`"
    return Report(
        event.site,
        message,
        advice,
        label="only stores an attribute that torch never reads",
        failure=step.site if step else None,
        story=[(step.site, "updates those weights all the same")] if step else [],
        sure=ASSUMED if assumption else CERTAIN,
        assumption=assumption,
        evidence=(event,),
    )
