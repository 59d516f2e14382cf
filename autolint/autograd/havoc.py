"""What opaque code may have done, to which object, and when."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from autolint.autograd.events import Havoc, Optimizer
from autolint.autograd.graph import Node, Tensor
from autolint.interpreter.effects import Effect

# None stands for whatever the program has.
Target = Node | Tensor | Optimizer | None


class HavocLog:
    def __init__(self) -> None:
        self._by_target: dict[Target, list[Havoc]] = {}
        # The few of them that last, which are asked for at each step and clearing.
        self._lasting: dict[Target, list[Havoc]] = {}

    def add(self, havoc: Havoc, targets: Iterable[Target]) -> None:
        for target in targets:
            self._by_target.setdefault(target, []).append(havoc)
            if havoc.lasting:
                self._lasting.setdefault(target, []).append(havoc)

    def causes(
        self, effect: Effect, target: Target, since: float = 0, until: float = math.inf
    ) -> Iterator[Havoc]:
        """What may have had the effect, unseen, on the target between these two clocks."""
        return (
            each
            for each in self._by_target.get(target, ())
            if (each.lasting or each.site.clock >= since) and each.site.clock <= until
            if effect in each.effects
        )

    def may_have(
        self, effect: Effect, target: Target, since: float = 0, until: float = math.inf
    ) -> bool:
        return any(self.causes(effect, target, since, until))

    def keepers(self, effect: Effect, target: Target) -> Iterator[Havoc]:
        """The opaque calls that have kept the target, and could still have that effect on it."""
        return (each for each in self._lasting.get(target, ()) if effect in each.effects)

    def may_yet(self, effect: Effect, target: Target) -> bool:
        return target in self._lasting and any(self.keepers(effect, target))
