from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import name_of
from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Node
from autolint.interpreter.context import Loop

_LONG = 100


def check(trace: Trace) -> Iterator[Report]:
    for backward in trace.events(Backward):
        for node, sure in backward.reached.items():
            for parent in node.parents if sure >= LIKELY else ():
                loop = node.site.loop_since(parent.site)
                if loop is None or (loop.trips or 0) < _LONG or backward.site.iteration_of(loop):
                    continue
                if loop.periodic and not any(
                    _in_first_iteration(n, loop) for n in backward.reached
                ):
                    continue
                if backward.reached.get(parent, 0) < LIKELY or not parent.bindings:
                    continue
                if (node.op in ("add", "add_") and not node.saved) or (
                    node.holds_for == (node,) and not node.saved and not node.call
                ):
                    continue  # A running sum threads nothing, and a checkpoint saves nothing.
                name = name_of(parent)
                yield Report(
                    parent.bindings[-1].site,
                    f"one backward() goes back through {name} in all {loop.trips} iterations",
                    "either `.detach()` it every few iterations, or use `torch.utils.checkpoint`",
                    label="each iteration keeps its activations until the backward",
                    failure=backward.site,
                    story=[(backward.site, "time and memory grow with the number of iterations")],
                    sure=sure,
                    evidence=(loop, backward),
                )


def _in_first_iteration(node: Node, loop: Loop) -> bool:
    made_in = node.site.iteration_of(loop)
    return made_in is not None and made_in.index == 0
