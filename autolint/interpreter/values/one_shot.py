"""Iterators, which give their items once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Args, Items, Val
from autolint.interpreter.values.sequences import Seq

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


class Reading:
    """How far an iterator has been read. Only a reader that surely took every item spends it."""

    def __init__(self, vm: Machine) -> None:
        self._made = vm.site()
        self._spent: tuple[Site, Args] | None = None

    def begin(self, vm: Machine, iterator: Val) -> Site:
        if self._spent is not None:
            vm.domain.reread(vm, iterator, self._made, *self._spent)
        return vm.site()

    def finish(self, vm: Machine, began: Site, items: Args) -> None:
        if self._spent is None and not vm.peeking:
            self._spent = began, items


class OneShot(Seq):
    """An iterator whose items are known. A second reader gets them too: one bug, one finding."""

    def __init__(self, vm: Machine, items: Args, exact: bool = True) -> None:
        super().__init__("list", items, exact, vm.clock)
        self._reading = Reading(vm)

    def type_names(self) -> tuple[str, ...]:
        return "types.GeneratorType", "Generator", "Iterator", "Iterable"

    def iterate(self, vm: Machine) -> Items:
        began, items = self._reading.begin(vm, self), super().iterate(vm)
        items.done = lambda: self._reading.finish(vm, began, self.items)
        return items
