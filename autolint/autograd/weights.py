"""Events about which weights are listed, frozen or remembered."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from autolint.autograd.events import Event
from autolint.autograd.graph import Leaf, Tensor
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Val


@dataclass(eq=False)
class SpentRead(Event):
    """An iterator of parameters is read after an earlier reader has taken all of its items."""

    iterator: Val
    made: Site
    spent_at: Site
    are_frozen: bool


@dataclass(eq=False)
class Frozen(Event):
    leaf: Leaf


@dataclass(eq=False)
class Thawed(Event):
    """A leaf that was frozen requires grad again."""

    leaf: Leaf


@dataclass(eq=False)
class FlagStored(Event):
    """An attribute that is spelled like a way to freeze is given a truth value."""

    owner: Val
    name: str
    value: Val


@dataclass(eq=False)
class Moved(Event):
    """A module goes to another device or dtype, which may part its weights from their aliases."""

    leaves: list[Leaf]


@dataclass(eq=False)
class StateTaken(Event):
    """A module's weights are taken: as the `aliases` of `state_dict()`, or by a deep copy."""

    aliases: list[Tensor]


@dataclass(eq=False)
class WeightsUsed(Event):
    """Tensors are taken for the weights that they hold. `into` are the leaves that they replace."""

    tensors: list[Tensor]
    how: Literal["loaded", "saved", "compared", "listed"]
    into: frozenset[Leaf] = frozenset()
