"""What the interpreter asks of the libraries that the program uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Args, Kwargs, Unknown, Val
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine
    from autolint.interpreter.values.functions import Function


class Domain(Protocol):
    # The names under which the user's settings describe a function instead of its body.
    described: frozenset[str]

    def library(self, vm: Machine, path: str) -> Val:
        """The value of a dotted name outside the project."""

    def models(self, package: str) -> bool:
        """Whether a package is taken from its model even if its source is in reach."""

    def undefined(self, vm: Machine, name: str) -> Val:
        """The value of a name that the program never defines."""

    def call_described(self, vm: Machine, call: ir.Call, args: Args, kwargs: Kwargs) -> Val:
        """The result of a call of a name in `described`, or MISSING to make the call as usual."""

    def call_unknown(self, vm: Machine, callee: Unknown, args: Args, kwargs: Kwargs) -> Val: ...

    def combine_unknown(self, vm: Machine, op: str, operands: Args) -> Val: ...

    def augment_unknown(self, vm: Machine, target: Unknown, op: str, other: Val) -> Val: ...

    def attribute_of_unknown(self, vm: Machine, owner: Unknown, name: str) -> Val:
        """MISSING, unless the attribute has a meaning of its own."""

    def item_of_unknown(self, vm: Machine, owner: Unknown, index: Val) -> Val:
        """MISSING, unless the item has a meaning of its own."""

    def lasting_item(self, owner: Unknown) -> Val:
        """What stands for its items in every loop; MISSING if each loop may get new ones."""

    def store_in_unknown(self, vm: Machine, owner: Unknown, name: str, value: Val) -> bool:
        """Whether the domain took over this store to an attribute."""

    def write_to_unknown(self, vm: Machine, owner: Unknown, index: Val, value: Val) -> bool:
        """Whether the domain took over this store to an item."""

    def names_a_library_class(self, key: Unknown) -> bool:
        """Whether a setting that holds a name is for something that projects seldom define."""

    def is_surely_something(self, value: Unknown) -> bool:
        """Whether its uses have shown that it is not None."""

    def is_surely_no_instance(self, value: Unknown, cls: Val) -> bool:
        """Whether its origin shows that it is no instance of the class."""

    def enter_unknown(self, vm: Machine, manager: Unknown) -> Val: ...

    def exit_unknown(self, vm: Machine, manager: Unknown) -> None: ...

    def define_class(self, vm: Machine, node: ir.Class, bases: Args) -> Args:
        """The bases to give a class; one that is opaque may imply one that is modelled."""

    def class_defined(self, vm: Machine, cls: Val) -> None: ...

    def decorate_unknown(self, vm: Machine, decorator: Val, function: Val) -> Val: ...

    def convert(self, vm: Machine, value: Val, how: str) -> Val:
        """`float(value)`, `int(value)` or `round(value)`, for a value that is not a constant."""

    def escape(self, vm: Machine, values: Args) -> None:
        """The values go where the execution cannot follow."""

    def prepare_to_give_up(self, vm: Machine) -> Callable[[], None]:
        """A call with a budget begins. The result is called if it is not run to its end."""

    def assume_effects(self, vm: Machine, function: Function, given: Args) -> None:
        """The function was called with these values, and was not run to its end."""

    def forget(self, vm: Machine, owner: Val) -> None:
        """Some attribute of the object has been replaced, and it is not known which."""

    def assigned(self, vm: Machine, target: ir.Expr, value: Val, previous: Val) -> None: ...

    def attribute_stored(self, vm: Machine, owner: Val, name: str, value: Val) -> None: ...

    def reread(self, vm: Machine, iterator: Val, made: Site, spent_at: Site, items: Args) -> None:
        """An iterator is read again, after it has given these items and run out."""

    def collected(self, vm: Machine, container: Val, value: Val) -> None:
        """A container has grown by the value."""

    def discarded(self, vm: Machine, statement: ir.Evaluate, value: Val, since: int) -> None:
        """The value of a statement that began when the clock stood at `since` is dropped."""
