"""What the models remember during one execution."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import TYPE_CHECKING, Protocol

from autolint.autograd.graph import Leaf, Tensor
from autolint.autograd.modes import ModeSet
from autolint.autograd.tape import Tape
from autolint.autograd.weights import FlagStored, SpentRead
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Args, Items, Unknown, Val
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine
    from autolint.models.nn.call_summaries import CallSummaries
    from autolint.models.tensor.values import TensorValue

# torch's flag, its near misses, and the flag of Keras.
_FREEZING_FLAG = re.compile(r"re?qu\w{2,5}_?grad(s|ients?)?_?|trainable")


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
        # The entry's `self`, if it is partial only because other methods may have run.
        self.built_in_sight: Val = None
        # The opaque calls that a loss has come through, each with the name of its callee.
        self.opaque_passes: set[tuple[ir.Node, str]] = set()
        # Whether making a trainable tensor shows that the entry runs with grad mode on.
        self.making_shows_mode = False
        # Whether a leaf with no gradient in sight surely has None for its `.grad`.
        self.sees_all_gradients = True
        # False once the program has changed the default device or dtype.
        self.standard_defaults = True
        # The modules whose `parameters()` were asked for, with the answers.
        self.listed: dict[Val, list[Leaf]] = {}
        # The parameters of each module whose parameters or parts have been asked for.
        self.enumerated: set[Leaf] = set()
        # The `eval()` calls that hold for each module, and the `train()` or `eval()` now running.
        self.in_eval: dict[Val, tuple[ModeSet, ...]] = {}
        self.switching: ModeSet | None = None
        self.within_eval_call = False
        # Where each list, dict or plain object was put in an attribute.
        self.stored_at: dict[Val, Site] = {}
        # Set where a repeated call of a module need not be executed again.
        self.call_summaries: CallSummaries | None = None
        # The documents in Hydra's `ConfigStore`, by group and name.
        self.config_store: dict[tuple[str, str], object] = {}
        # Scratch space for the models, under keys of their own.
        self.notes: dict[Hashable, Val] = {}

    def reread(self, vm: Machine, iterator: Val, made: Site, spent_at: Site, items: Args) -> None:
        """An iterator is read again, after it has given these items and run out."""
        values = (
            each.items[-1] if isinstance(each, Seq) and each.items else each for each in items
        )
        if parameters := [e for e in values if isinstance(e, Tensor) and e.is_parameter]:
            are_frozen = all(each.node is None for each in parameters)
            self.tape.emit(SpentRead(vm.site(), iterator, made, spent_at, are_frozen))

    def attribute_stored(self, vm: Machine, owner: Val, name: str, value: Val) -> None:
        if isinstance(value, bool | Unknown) and _FREEZING_FLAG.fullmatch(name):
            self.tape.emit(FlagStored(vm.site(), owner, name, value))


# Nearly every step calls these, and a function written in Python takes three times as long.
state: Callable[[Machine], State] = attrgetter("domain")
tape: Callable[[Machine], Tape] = attrgetter("domain.tape")
