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

    def may_have(
        self, effect: Effect, target: Target, since: float = 0, until: float = math.inf
    ) -> bool:
        """Whether the effect may have come, unseen, to the target between these two clocks."""
        return any(
            (each.lasting or each.site.clock >= since)
            and each.site.clock <= until
            and effect in each.effects
            for each in self._by_target.get(target, ())
        )

    def may_yet(self, effect: Effect, target: Target) -> bool:
        """Whether opaque code has kept the target, and could still have that effect on it."""
        return target in self._by_target and self.may_have(effect, target, since=math.inf)

    def keepers(self, effect: Effect, target: Target) -> list[Havoc]:
        """The calls on which `may_yet` rests."""
        return [e for e in self._by_target.get(target, ()) if e.lasting and effect in e.effects]
