from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import by_place, in_real_loop
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee
from autolint.autograd.events import Backward, ModuleCall
from autolint.autograd.graph import ASSUMED, ancestors
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    backwards = trace.events(Backward)
    reported = set()
    for calls in by_place(trace.events(ModuleCall)) if trace.complete else ():
        first = calls[0]
        if first.site.iteration is None or not in_real_loop(first.site):
            continue
        loop = first.site.iteration.loop
        outputs = [node for call in calls for node in call.outputs]
        if not outputs or any(node.exists < ASSUMED for node in outputs) or loop.node in reported:
            continue
        if any(call.training for call in calls) or any(
            each.site.iteration_of(loop) for each in backwards
        ):
            continue
        if any(trace.unseen.may_yet(Effect.BACKWARD, node) for node in outputs) or any(
            node.walked_by for node in ancestors(outputs) if node.parents
        ):
            continue
        reported.add(loop.node)
        yield Report(
            first.site,
            f"{callee(first.site)} builds a graph in an evaluation loop, and nothing uses it",
            "run the loop under `with torch.no_grad():`",
            label="saves its activations for a backward that never comes",
            sure=min(node.exists for node in outputs),
            evidence=(first,),
        )
