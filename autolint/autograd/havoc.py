"""What opaque code may have done, to which object, and when."""

from __future__ import annotations

import math
from collections.abc import Iterable

from autolint.autograd.events import Havoc, Optimizer
from autolint.autograd.graph import Node, Tensor
from autolint.interpreter.effects import Effect

# None stands for whatever the program has.
Target = Node | Tensor | Optimizer | None


class HavocLog:
    def __init__(self) -> None:
        self._by_target: dict[Target, list[Havoc]] = {}

    def add(self, havoc: Havoc, targets: Iterable[Target]) -> None:
        for target in targets:
            self._by_target.setdefault(target, []).append(havoc)

    def causes(
        self, effect: Effect, target: Target, since: float = 0, until: float = math.inf
    ) -> list[Havoc]:
        """What may have had the effect, unseen, on the target between these two clocks."""
        return [
            each
            for each in self._by_target.get(target, ())
            if (each.lasting or each.site.clock >= since) and each.site.clock <= until
            if effect in each.effects
        ]

    def may_have(
        self, effect: Effect, target: Target, since: float = 0, until: float = math.inf
    ) -> bool:
        return bool(self.causes(effect, target, since, until))

    def may_yet(self, effect: Effect, target: Target) -> bool:
        """Whether opaque code has kept the target, and could still have that effect on it."""
        havocs = self._by_target.get(target, ())
        return any(each.lasting and effect in each.effects for each in havocs)
