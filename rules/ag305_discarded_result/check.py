from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.places import forward_calls, is_deleted_next
from autolint.analysis.rule import Report
from autolint.analysis.timing import is_measured
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Discarded
from autolint.autograd.graph import LIKELY

# Nobody expects these to work in place. Alone on a line, they are left from a look in a console.
_LOOKS = frozenset("max min argmax argmin any all unique".split())
# They also update the running statistics that they are given.
_NORMS = ("batch_norm", "instance_norm")
# They raise on a matrix that is not fit, and so serve as a check.
_CHECKS = ("cholesky", "inv", "inverse")


def check(trace: Trace) -> Iterator[Report]:
    for event in trace.events(Discarded):
        call, source = event.site.node, event.source
        # What a `forward` computes is part of the network, even from opaque results.
        has_graph = event.node is not None and (
            event.node.exists >= LIKELY or (event.node.is_computed and forward_calls(event.site))
        )
        if not (has_graph or source.grad_of or source.storage.leaf) or event.op == "to":
            continue
        if event.op in _LOOKS or (event.op == "add" and source.op == "input"):
            continue  # An argument with `add` may be a set, a queue or a meter.
        if is_deleted_next(event.site):
            continue  # The graph goes with the variable.
        if event.op in (*_NORMS, *_CHECKS) or is_measured(trace, event.site):
            continue
        yield Report(
            event.site,
            f"the result of {quoted(call)} is dropped, so the statement does nothing",
            "either assign the result, or use the method's in-place form, if it has one",
            label=f"`{event.op}` returns a new tensor, and leaves this one as it is",
            evidence=(event,),
        )
