"""Errors that a backward pass can have only if the model of it falls short."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward, BackwardError
from autolint.autograd.graph import ASSUMED, LIKELY, Node, Saved, Tensor


def unknown_saves(trace: Trace, backward: Backward) -> Iterator[BackwardError]:
    """Each write to an input or the result of an op that is known to save something."""
    arguments = {each.node: each.arguments.values() for each in trace.events(Applied)}
    for node, sure in backward.reached.items():
        if sure < LIKELY or not node.holds_for:
            continue
        given = (each for each in arguments.get(node, ()) if isinstance(each, Tensor))
        inputs = [*given, *(each for parent in node.parents for each in _results(parent))]
        for tensor in dict.fromkeys((*inputs, *_results(node))):
            writes = tensor.storage.writes
            version = sum(each.site.clock <= node.site.clock for each in writes)
            later = (each for each in writes[version:] if each.site.clock < backward.site.clock)
            if write := next((each for each in later if not each.hidden), None):
                saved = Saved(tensor, tensor.storage, version, node, tensor not in inputs)
                yield BackwardError(node, LIKELY, saved=saved, write=write)


def unsure_paths(backward: Backward) -> Iterator[BackwardError]:
    """The freed nodes that it may reach, as `autograd.grad` may for an unknown input."""
    for node in backward.reached:
        earlier = (each for each in node.walked_by if each.site.clock < backward.site.clock)
        freeing = next((each for each in earlier if not each.retains), None)
        if freeing and min(freeing.reached.get(node, 0), node.holds()) >= ASSUMED:
            yield BackwardError(node, LIKELY, freed_by=freeing)


def _results(node: Node) -> Iterator[Tensor]:
    return (each.whole for each in node.bindings if isinstance(each.whole, Tensor))
