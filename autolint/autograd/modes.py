"""Events about the training and evaluation modes of modules."""

from __future__ import annotations

from dataclasses import dataclass, field

from autolint.autograd.events import Event
from autolint.autograd.graph import NO, Leaf, Node
from autolint.interpreter.values.base import Val


@dataclass(eq=False)
class ModeSet(Event):
    """`train()` or `eval()`. `training` is None if the mode is not known, as after opaque code.

    `matters` is how sure it is that the module computes something else in eval mode, and `layer`
    names the class that shows it. A module `is_layer` if it is itself dropout or a norm.
    """

    module: Val
    training: bool | None
    leaves: list[Leaf] = field(default_factory=list)
    matters: int = NO
    layer: str = ""
    is_layer: bool = False


@dataclass(eq=False)
class EvalCall(Event):
    """A module is called in eval mode. `switches` are the `eval()` calls since it last trained."""

    module: Val
    switches: tuple[ModeSet, ...]
    outputs: list[Node]


@dataclass(eq=False)
class SkippedCall(Event):
    """In eval mode, a function cannot be followed. It is known not to call `train()`."""
