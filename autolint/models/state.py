"""What the models remember during one execution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from autolint.autograd.graph import Leaf
from autolint.autograd.tape import Tape
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Items, Val
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine
    from autolint.models.nn.call_summaries import CallSummaries
    from autolint.models.tensor.values import TensorValue


class TensorProtocol(Protocol):
    def get_attr(self, vm: Machine, tensor: TensorValue, name: str) -> Val: ...
    def set_attr(self, vm: Machine, tensor: TensorValue, name: str, value: Val) -> None: ...
    def get_item(self, vm: Machine, tensor: TensorValue, index: Val) -> Val: ...
    def set_item(self, vm: Machine, tensor: TensorValue, index: Val, value: Val) -> None: ...
    def iterate(self, vm: Machine, tensor: TensorValue) -> Items: ...
    def augment(self, vm: Machine, tensor: TensorValue, op: str, other: Val) -> Val: ...
    def unary(self, vm: Machine, tensor: TensorValue, op: str) -> Val: ...
    def binary(
        self, vm: Machine, tensor: TensorValue, op: str, other: Val, reflected: bool
    ) -> Val: ...


class State:
    tensors: TensorProtocol

    def __init__(self) -> None:
        self.tape = Tape()
        # How many modules' `forward` methods are running.
        self.module_depth = 0
        self.autocast_depth = 0
        # Inside a checkpoint or saved-tensor hooks, torch does not check versions.
        self.unchecked_depth = 0
        # Whether the file's body turns grad mode off for good.
        self.mode_is_off = False
        # The methods that a framework is known not to run between two calls of the entry point.
        self.idle_methods: set[ir.Function] = set()
        # Whether making a trainable tensor shows that the entry runs with grad mode on.
        self.making_shows_mode = False
        # Whether a leaf with no gradient in sight surely has None for its `.grad`.
        self.sees_all_gradients = True
        # False once the program has changed the default device or dtype.
        self.standard_defaults = True
        # The modules whose `parameters()` were asked for, with the answers.
        self.listed: dict[Val, list[Leaf]] = {}
        # Where each list, dict or plain object was put in an attribute.
        self.stored_at: dict[Val, Site] = {}
        # Set where a repeated call of a module need not be executed again.
        self.call_summaries: CallSummaries | None = None
        # Scratch space for the models, under keys of their own.
        self.notes: dict[Any, Val] = {}


def state(vm: Machine) -> State:
    return vm.domain  # type: ignore[return-value]


def tape(vm: Machine) -> Tape:
    return vm.domain.tape  # type: ignore[attr-defined, no-any-return]
