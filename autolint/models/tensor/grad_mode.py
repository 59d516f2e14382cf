"""Grad mode, and other switches that work as blocks and as decorators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from autolint.autograd.graph import NO
from autolint.interpreter.values.base import Args, Kwargs, Native, Unknown, Val, Value
from autolint.interpreter.values.functions import Generator
from autolint.models.state import state, tape

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_INFERRING = "inference mode"


class Switch(Value):
    """A context manager that is also a decorator. On its own it changes nothing."""

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return Decorated(self, args[0]) if args else Unknown()

    def get_attr(self, vm: Machine, name: str) -> Val:
        method = {"__enter__": self.enter, "__exit__": self.exit}.get(name)
        return Native(lambda vm, args, kwargs: method(vm)) if method else Unknown(name)


class Decorated(Value):
    binds = True

    def __init__(self, switch: Switch, function: Val) -> None:
        self.switch = switch
        self.function = function

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        self.switch.enter(vm)
        try:
            result = vm.call(self.function, args, kwargs)
        finally:
            self.switch.exit(vm)
        # A generator would switch back and forth at each `yield`.
        return Unknown() if isinstance(result, Generator) else result


class Mode(Switch):
    """Sets how sure it is that grad mode is on."""

    def __init__(self, level: int) -> None:
        self.level = level
        self._outer: list[int | None] = []

    def enter(self, vm: Machine) -> Val:
        self._outer.append(tape(vm).chosen_mode)
        tape(vm).chosen_mode = NO if state(vm).notes.get(_INFERRING) else self.level
        return None

    def exit(self, vm: Machine) -> None:
        if self._outer:
            tape(vm).chosen_mode = self._outer.pop()


class InferenceMode(Mode):
    """While it is on, nothing but another `inference_mode` turns grad mode on."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._were_inferring: list[Val] = []

    def enter(self, vm: Machine) -> Val:
        self._were_inferring.append(state(vm).notes.get(_INFERRING))
        state(vm).notes[_INFERRING] = self.level == NO
        return super().enter(vm)

    def exit(self, vm: Machine) -> None:
        if self._were_inferring:
            state(vm).notes[_INFERRING] = self._were_inferring.pop()
        super().exit(vm)


class ImmediateMode(Mode):
    """`set_grad_enabled`, which takes effect when it is made, with or without a block."""

    def __init__(self, vm: Machine, level: int) -> None:
        super().__init__(level)
        super().enter(vm)
        self._pending = True

    def enter(self, vm: Machine) -> Val:
        if not self._pending:
            super().enter(vm)
        self._pending = False
        return None

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        self.exit(vm)
        self._pending = False
        return super().call(vm, args, kwargs)


class Nesting(Switch):
    """Counts up one of the depths in the models' state."""

    def __init__(self, counter: Literal["autocast_depth", "unchecked_depth"]) -> None:
        self._counter = counter

    def enter(self, vm: Machine) -> Val:
        vars(state(vm))[self._counter] += 1
        return None

    def exit(self, vm: Machine) -> None:
        vars(state(vm))[self._counter] -= 1
