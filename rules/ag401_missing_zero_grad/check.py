from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import unvisited
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of_optimizer, quoted, written
from autolint.autograd.events import Clear, Contribution, Step, Uncalled
from autolint.autograd.graph import CERTAIN
from autolint.interpreter.context import Site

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
            or _caller_may_clear(trace, step, old)
            or _was_undone(trace, step, old)
        ):
            continue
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
        )


def _was_undone(trace: Trace, step: Step, old: Contribution) -> bool:
    """Whether the earlier step was a look ahead, after which the weights were put back."""
    run = old.applied_by[0].site
    if run.node is step.site.node:
        return False
    sites = [each.site for each in old.leaf.tensor.storage.writes if each.op in _RESTORING]
    sites += [node.site for node in trace.tape.nodes if node.call and node.call.restores_weights]
    return any(run.clock < site.clock < step.site.clock for site in sites)


def _caller_may_clear(trace: Trace, step: Step, old: Contribution) -> bool:
    """Two steps in separate calls of an entry count only if nobody else could clear between."""
    loop = step.site.loop_since(old.applied_by[0].site)
    function = trace.entry.function
    if loop is None or function is None or loop.node is not function:
        return False
    optimizer = step.optimizer
    if optimizer is None:
        return old.sure < CERTAIN or unvisited(trace, function.module.body, "zero_grad", "grad")
    holder = getattr(optimizer.value, "owner", None)
    parameters = {each.name for each in function.parameters}
    if optimizer.opaque and (
        optimizer.value.name in parameters or getattr(holder, "name", "self") != "self"
    ):
        return True
    receiver = next(
        reversed([each.activation for each in step.site.stack() if each.activation.function]), None
    )
    classes = getattr(getattr(receiver and receiver.receiver, "cls", None), "mro", [])
    if optimizer.opaque and classes and classes[0].unknown_bases:
        return True
    blocks = [cls.node.body for cls in classes if cls.node] or [function.module.body]
    return any(unvisited(trace, block, "zero_grad") for block in blocks)


def _too_rare(trace: Trace, old: Contribution) -> list[Site]:
    return [each.site for each in trace.events(Clear) if old.leaf in each.leaves][:1]
