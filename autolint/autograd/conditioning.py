"""Events between a backward and its step: loss scaling and clipping."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from autolint.autograd.events import Event, Optimizer
from autolint.autograd.graph import Leaf, Node, Tensor
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Val

ScalerMethod = Literal["scale", "unscale_", "step", "update", "get_scale", "use_scale"]


@dataclass(eq=False)
class Scaler:
    """A `GradScaler`. `enabled` is the option as it was given, and `factor` its loss scale.

    A framework makes the calls of one that is `managed`. An `opaque` one is known only by use.
    """

    enabled: Val
    factor: Tensor
    opaque: bool = False
    managed: bool = False
    has_chosen_scale: bool = False


@dataclass(eq=False)
class ScalerCall(Event):
    """`given` is the optimizer as the program has it, and `node` that of the scaled loss.

    "use_scale" is no method: the program multiplies or divides by what `get_scale` gave it.
    """

    scaler: Scaler
    method: ScalerMethod
    given: Val = None
    optimizer: Optimizer | None = None
    node: Node | None = None


@dataclass(eq=False)
class Clip(Event):
    """Gradients are clipped: those of `leaves`, and if it is not `complete`, of opaque ones.

    `limit` is None if it is not a constant. It `measures` if the program takes the norm.
    """

    leaves: list[Leaf]
    complete: bool
    limit: float | None = None
    measures: bool = False

    @classmethod
    def by_hand(cls, site: Site, leaf: Leaf) -> Clip:
        """Of one leaf, which may stand for all of an opaque module's."""
        return cls(site, [leaf], leaf.tensor.op != "parameters")
