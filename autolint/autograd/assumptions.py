"""What is taken for granted about unseen callers, and about the kernels that torch picks."""

from __future__ import annotations

from dataclasses import dataclass, field

from autolint.autograd.events import Event
from autolint.autograd.graph import Leaf, Tensor

# The ops of the nodes that stand for a kernel, on whose account a tensor is saved.
FUSED_ATTENTION = "attention runs a fused kernel, which saves its inputs"
FUSED_RECURRENCE = "the recurrent layer runs a fused kernel that saves its output, as cuDNN's does"


@dataclass(eq=False)
class Differentiated(Event):
    """A loss or a layer is called as in training, and its result goes to a backward.

    `predictions` are the arguments that are taken to require grad, by name, each with the leaf
    that stands for the network that made it. The assumption `holds` once the execution has borne
    it out; if it does not, only what is certain can be reported.
    """

    predictions: dict[str, Leaf] = field(default_factory=dict)
    holds: bool = False
    # Whether they may as well be data: it is no loss, and either is a network of several layers,
    # or has all its callers in the repository.
    may_get_data: bool = False
    # Whether it is a loss with further arguments that are not named as labels.
    has_other_predictions: bool = False
    # What a `forward`, or a function that is named as a loss, has returned, graph or no graph.
    results: list[Tensor] = field(default_factory=list)
