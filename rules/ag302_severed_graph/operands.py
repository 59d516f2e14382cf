"""Draws and derivatives that enter a graph as constants, though torch could differentiate them."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.cuts import entries, passes_a_network
from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import Cut, Tensor

_DRAWS = ("sample", "normal")


def unscored_draws(trace: Trace, backward: Backward) -> Iterator[Cut]:
    """Each draw that a network turns into a part of the loss."""
    for cut, _, node in (each for how in _DRAWS for each in entries(trace, backward, how)):
        if is_unscored(trace, cut) and passes_a_network(backward, node):
            yield cut


def is_unscored(trace: Trace, cut: Cut) -> bool:
    """Whether it is a draw that could pass a gradient on, with no `log_prob` in its place."""
    if cut.how not in _DRAWS or cut.is_discrete:
        return False
    return not any(each.op == "log_prob" for each in trace.events(Applied))


def constant_derivatives(trace: Trace, backward: Backward) -> Iterator[tuple[Cut, Tensor]]:
    """Each derivative that is a summand in the loss itself, as in a differential equation."""
    for cut, gradient, node in entries(trace, backward, "autograd.grad"):
        if node.op in ("add", "sub") and not passes_a_network(backward, node):
            yield cut, gradient
