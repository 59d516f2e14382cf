"""detectron2: its store of numbers for the log, whose `step` only counts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Model, Plain, Val

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_PATHS = ("detectron2.utils.events.EventStorage", "detectron2.utils.events.get_event_storage")


class _Storage(Plain):
    def enter(self, vm: Machine) -> Val:
        return self


def resolve(path: str) -> Model:
    return (lambda vm, args, kwargs: _Storage()) if path in _PATHS else MISSING
