"""A call that is given up midway, whose unseen rest may undo what it has switched."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.autograd.graph import MAYBE
from autolint.autograd.weights import Frozen, Thawed
from autolint.models.state import tape

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def prepare_to_give_up(vm: Machine) -> Callable[[], None]:
    mode, since = tape(vm).chosen_mode, vm.clock

    def give_up() -> None:
        tape(vm).chosen_mode = mode
        switches: list[Frozen | Thawed] = [*tape(vm).events(Frozen), *tape(vm).events(Thawed)]
        for leaf in dict.fromkeys(each.leaf for each in switches if each.site.clock > since):
            tape(vm).make_leaf(leaf.tensor, vm.site()).exists = MAYBE

    return give_up
