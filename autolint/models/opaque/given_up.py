"""A call that is given up: its source says what it may have done to the objects that it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.autograd.graph import CERTAIN, LIKELY, MAYBE, NO, Leaf
from autolint.autograd.weights import Frozen, Thawed
from autolint.interpreter.mentions import STORES_ITEM, stored
from autolint.interpreter.values.base import Args, Unknown, Val
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import is_module, leaves_of, tree
from autolint.models.opaque import worst_case
from autolint.models.state import tape
from autolint.models.tensor.values import CONTAINERS, contents, tensors_in
from autolint.syntax import ir
from autolint.syntax.blocks import called_name

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_EMPTYING = ("clear", "pop", "popleft", STORES_ITEM)
_REPLACING = (stored("inplace"), "setattr", "add_module", "_modules")
_FREEZING = ("requires_grad_", stored("requires_grad"))


def prepare(vm: Machine) -> Callable[[], None]:
    """Its unseen rest may undo what its start has switched."""
    mode, since = tape(vm).chosen_mode, vm.clock

    def take_back() -> None:
        tape(vm).chosen_mode = mode
        switches: list[Frozen | Thawed] = [*tape(vm).events(Frozen), *tape(vm).events(Thawed)]
        for leaf in dict.fromkeys(each.leaf for each in switches if each.site.clock > since):
            _may_require_grad(vm, leaf)

    return take_back


def assume_effects(vm: Machine, function: Function, given: Args) -> None:
    node = function.node
    words = vm.program.effects.words_with_callees(node)
    named = [*given, *worst_case.outer_values(vm, function)]
    for value in contents(named, objects=True):
        _forget_what_is_stored(value, words)
        if isinstance(value, CONTAINERS) and not words.isdisjoint(_EMPTYING):
            value.shrinks |= not worst_case.is_filled(vm, value)
    for module in filter(is_module, given):
        _change_weights(vm, module, function, words)
        if not words.isdisjoint(_REPLACING):
            _forget_in_place_flags(vm, module)
    if "detach_" in words:
        for tensor in tensors_in(given):
            if tensor.base is None and tensor.own_node and tensor.own_node.parents:
                tensor.own_node = None
    worst_case.forget_globals(function)
    if (is_on := _last_grad_mode(node)) is not None:
        tape(vm).chosen_mode = CERTAIN if is_on else NO


def _forget_what_is_stored(value: Val, words: frozenset[str]) -> None:
    if isinstance(value, Instance):
        for name, held in value.attrs.items():
            if stored(name) in words and _is_state(held):
                value.attrs[name] = Unknown(name)
    elif isinstance(value, Map) and STORES_ITEM in words:
        for slot, (key, held) in value.entries.items():
            if _is_state(held):
                value.entries[slot] = (key, Unknown())
    elif isinstance(value, Seq) and value.kind != "tuple" and STORES_ITEM in words:
        value.items = [Unknown() if _is_state(each) else each for each in value.items]


def _is_state(value: Val) -> bool:
    """A tensor with a history, or one that shares its memory with a weight."""
    return any(
        each.node.parents if each.node else each.storage.leaf and not each.is_parameter
        for each in tensors_in([value])
    )


def _change_weights(
    vm: Machine, module: Instance, function: Function, words: frozenset[str]
) -> None:
    if "grad" in words and not worst_case.only_reads_gradients(vm, function.node):
        tape(vm).havoc_gradients(vm.site(), leaves_of(vm, module))
    if not words.isdisjoint(_FREEZING):
        for leaf in tree(vm, module).leaves():
            if leaf.tensor.node is None:
                _may_require_grad(vm, leaf)
            leaf.exists = min(leaf.exists, LIKELY)


def _forget_in_place_flags(vm: Machine, module: Instance) -> None:
    for layer in filter(is_module, tree(vm, module).modules.values()):
        if layer.attrs.get("inplace") is True:
            layer.attrs["inplace"] = Unknown("inplace")


def _may_require_grad(vm: Machine, leaf: Leaf) -> None:
    tape(vm).make_leaf(leaf.tensor, vm.site()).exists = MAYBE


def _last_grad_mode(function: ir.Function) -> bool | None:
    for statement in reversed(function.body):
        match statement:
            case ir.Evaluate(value=ir.Call(args=[ir.Const(value=bool(is_on))]) as call):
                if called_name(call) == "set_grad_enabled":
                    return is_on
    return None
