"""What happens to custom `autograd.Function` classes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from autolint.autograd.events import Event
from autolint.autograd.graph import Node, Tensor
from autolint.interpreter.context import Site

# What is sure of an argument of `apply`, or of a value that `backward` returns.
Slot = Literal["tensor", "none", "plain", "unknown"]


@dataclass(eq=False)
class FunctionBypassed(Event):
    """A function is called without `apply`: as an `instance`, or through its `forward`.

    `definition` is the class statement, and `sure` how surely an argument requires grad. A
    `legacy` class has a constructor, or a `forward` that is not static.
    """

    how: Literal["instance", "forward"]
    definition: Site
    legacy: bool
    sure: int
    # What a `forward` returns, which may be an argument itself.
    results: list[Tensor] = field(default_factory=list)


class Gradients(NamedTuple):
    """What a `backward` returns, at a `return` statement or, if it has none, at its `def`.

    If it is `open`, starred gradients of unknown number follow the `slots`.
    """

    site: Site
    slots: tuple[Slot, ...]
    open: bool = False
    has_return: bool = True


@dataclass(eq=False)
class FunctionApplied(Event):
    """An `apply` that has recorded a node, and what the class's `backward` would return for it.

    `parameters` names the fixed parameters of `forward`; `arguments` may go on into its `*args`.
    A call that is `implied` comes from a harness.
    """

    name: str
    node: Node
    parameters: tuple[str, ...]
    arguments: tuple[Slot, ...]
    gradients: Gradients
    # Whether `forward` is seen to return a floating-point tensor.
    has_float_result: bool
    implied: bool = False
