"""Open files, of which only the path matters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import Native, Plain, Val

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


class File(Plain):
    """An open file, or its whole text."""

    def __init__(self, location: Val) -> None:
        super().__init__()
        self.location = location

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "read":
            return Native(lambda vm, args, kwargs: File(self.location))
        return super().get_attr(vm, name)

    def enter(self, vm: Machine) -> Val:
        return self
