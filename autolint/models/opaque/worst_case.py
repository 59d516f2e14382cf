"""Opaque code may do its worst with what it is handed, and with nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from autolint.autograd.events import Grew, Optimizer, Step
from autolint.autograd.graph import LIKELY, MAYBE, Leaf
from autolint.autograd.havoc import Target
from autolint.autograd.modes import ModeSet
from autolint.interpreter.effects import Effect
from autolint.interpreter.mentions import STORES_ITEM
from autolint.interpreter.values.base import Args, Bound, Native, Unknown, Val
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import FORWARD
from autolint.models.nn.modules import is_module, leaves_of, tree
from autolint.models.nn.optimizers import listed_in, optimizer_of
from autolint.models.opaque.graph_inference import may_be_frozen
from autolint.models.opaque.names import Hint, hints
from autolint.models.state import tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import (
    CONTAINERS,
    TensorValue,
    contents,
    known_usage,
    tensors_in,
    tracked,
    usage,
)
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Slot = TypeVar("Slot")
_MAY_MATTER = (Instance, Unknown, TensorValue, Function, Bound)
_CLEARING = ("zero_", "fill_", "copy_", "mul_", STORES_ITEM)
_OF_LISTS = ("append", "extend")


def escape(vm: Machine, values: Args) -> None:
    """Opaque code keeps the values, though it need not have done anything to them yet."""
    tensors: list[TensorValue] = []
    steppable: list[Target] = []
    covered: set[Val] = set()  # the modules within one whose leaves have been listed
    for value in contents(values, objects=True):
        if (tensor := tracked(value)) is not None:
            tensors.append(tensor)
        if optimizer := optimizer_of(value):
            steppable.append(optimizer)
        elif isinstance(value, CONTAINERS) and not is_filled(vm, value):
            value.shrinks = True
        if is_module(value) and value not in covered:
            whole = tree(vm, value)
            covered.update(filter(is_module, whole.modules.values()))
            steppable += whole.leaves()
        elif value not in covered:
            steppable += leaves_of(vm, value)
    if not (tensors or steppable):
        return
    site, nodes = vm.site(), [each.node for each in tensors]
    tape(vm).havoc_graph(site, [node for node in nodes if not isinstance(node, Leaf)])
    steppable += [node for node in nodes if isinstance(node, Leaf)]
    tape(vm).havoc(site, Effect.STEP, [*steppable, *tensors], lasting=True)


def is_filled(vm: Machine, container: Val) -> bool:
    """Whether the loop that has filled it is over, so that emptying it now would come too late."""
    latest = next((e for e in reversed(tape(vm).events(Grew)) if e.container is container), None)
    filling = latest.site.iteration if latest else None
    # A loop with no step in it is one accumulation window, and keeps little.
    if filling is None or not any(e.site.iteration_of(filling.loop) for e in tape(vm).events(Step)):
        return False
    return vm.iteration is None or all(e.loop is not filling.loop for e in vm.iteration.outward())


def hand_over(vm: Machine, callee: Unknown, values: Args) -> tuple[Leaf, ...]:
    """Let the callee do its worst with the values. Returns the parameters among them."""
    everything = contents(values)
    everything += listed_in(everything)
    if not any(isinstance(value, _MAY_MATTER) for value in everything):
        return ()
    leaves = tuple(
        tensor.leaf for tensor in everything if isinstance(tensor, TensorValue) and tensor.leaf
    )
    parameters = tuple(leaf for leaf in leaves if leaf.tensor.is_parameter)
    escape(vm, values)
    if isinstance(vm.node.parent, ir.Evaluate) and tensors_in(values):
        vm.note_effect()
    if callee.skipped and only_reads_gradients(vm, callee.skipped):
        gradients.read_opaque(vm)
        return parameters
    tape(vm).havoc_gradients(vm.site(), leaves if may_clear(callee) else parameters)
    if _may_run_a_backward(vm, callee, everything):
        tape(vm).havoc(vm.site(), Effect.BACKWARD, [None])
    for value in everything:
        if optimizer := optimizer_of(value):
            tape(vm).havoc_gradients(vm.site(), optimizer.all_leaves)
        elif isinstance(value, Function | Bound):
            lend_callback(vm, value)
        elif isinstance(value, Instance) or (type(value) is Unknown and value.usage):
            _lend_object(vm, callee, value)
            if is_module(value):  # Its `forward` may run, and replace what it keeps.
                forget_graphs(value)
        if isinstance(value, Seq) and value.kind != "tuple" and Hint.RESETS in hints(callee.name):
            value.items, value.exact = [], False
    return parameters


def _may_run_a_backward(vm: Machine, callee: Unknown, given: Args) -> bool:
    if callee.key in _OF_LISTS:
        return False
    if isinstance(vm.node.parent, ir.Evaluate):
        return True  # It is called for its effects.
    is_a_pass = not hints(callee.name).isdisjoint((Hint.NETWORK, Hint.CRITERION))
    return not is_a_pass and any(map(_may_lead_to_a_loss, given))


def only_reads_gradients(vm: Machine, function: ir.Function) -> bool:
    """Whether its source shows a loop over gradients, such as a clipping, that clears none."""
    words, effects = vm.program.mentions.of(function), vm.program.effects
    may_do_more = effects.of(function) & (Effect.TRAIN | Effect.STEP | Effect.STORE | Effect.RESET)
    return "grad" in words and not may_do_more and words.isdisjoint(_CLEARING)


def _may_lead_to_a_loss(value: Val) -> bool:
    node = tensor.node if (tensor := tracked(value)) else None
    is_module_like = is_module(value) or is_opaque_module(value)
    return is_module_like or (node is not None and node.is_computed)


def lend_callback(vm: Machine, callback: Function | Bound) -> None:
    """It may be called, and so may the objects that it names, and all of them may store anew."""
    function = callback.function if isinstance(callback, Bound) else callback
    for each in callback.args if isinstance(callback, Bound) else ():
        forget_graphs(each)
    if isinstance(callback, Bound) and isinstance(function, Native):
        _lend_method(vm, callback)
    if not isinstance(function, Function):
        return
    if effects := vm.program.effects.of(function.node) & Effect.TRAIN:
        havoc_all_gradients(vm)
    if effects == Effect.CLEAR:  # It is a hook, which may be called at any time.
        tape(vm).havoc(vm.site(), Effect.CLEAR, tape(vm).leaves, lasting=True)
    for value in outer_values(vm, function):
        if isinstance(value, Instance):
            forget_graphs(value)
    forget_globals(function)


def _lend_method(vm: Machine, method: Bound) -> None:
    """It may be an optimizer's `zero_grad`, or a module's `train`."""
    words = vm.program.mentions.of(vm.node)
    for receiver in method.args[:1]:
        if "zero_grad" in words:
            optimizer = optimizer_of(receiver)
            leaves = optimizer.all_leaves if optimizer else leaves_of(vm, receiver)
            tape(vm).havoc(vm.site(), Effect.CLEAR, leaves, lasting=True)
        elif is_module(receiver) and "train" in words:
            tape(vm).emit(ModeSet(vm.site(), receiver, None))


def outer_values(vm: Machine, function: Function) -> Args:
    """The values of the variables around it that it names."""
    names = sorted(vm.program.mentions.of(function.node) - function.node.local_names)
    return [_variables_with(name, function).get(name) for name in names]


def forget_globals(function: Function) -> None:
    for name in sorted(function.node.global_names):
        forget_in(_variables_with(name, function), [name])


def _variables_with(name: str, function: Function) -> dict[str, Val]:
    scope = function.closure
    while scope is not None and name not in scope.variables:
        scope = scope.outer
    return scope.variables if scope else function.frame.namespace.variables


def havoc_all_gradients(vm: Machine) -> None:
    stand_ins = [each.stand_in for each in tape(vm).events(Optimizer)]
    lasting = [each for each in tape(vm).leaves if not tape(vm).is_passing(each)]
    tape(vm).havoc_gradients(vm.site(), [*lasting, *stand_ins])


def _lend_object(vm: Machine, callee: Unknown, value: Instance | Unknown) -> None:
    if Hint.FREEZES in hints(callee.name):
        for leaf in leaves_of(vm, value):
            leaf.exists = MAYBE
        if isinstance(value, Unknown) and usage(value).is_module:
            may_be_frozen(vm, value)
    if Hint.RESTORES in hints(callee.name):
        tape(vm).havoc(vm.site(), Effect.RESET, [None])
    if may_clear(callee):
        tape(vm).havoc_gradients(vm.site(), leaves_of(vm, value))
    if Hint.RESETS in hints(callee.name):
        forget_graphs(value)
    if isinstance(value, Instance) and not is_module(value):
        _lend_optimizers(vm, contents(value.attrs.values()))


def _lend_optimizers(vm: Machine, held: Args) -> None:
    """Any optimizer among the values may be cleared."""
    for optimizer in filter(None, map(optimizer_of, held)):
        tape(vm).havoc_gradients(vm.site(), optimizer.all_leaves)


def forget_graphs(owner: Val) -> None:
    """Opaque code may have replaced any tensor with a history that the object holds."""
    holders = contents([owner], depth=6, objects=True)
    for each in holders:
        if isinstance(each, Instance):
            forget_in(each.attrs, list(each.attrs))
        elif type(each) is Unknown:
            # A part that was only read, as a method is, holds no graph of its own.
            used = (slot for slot, part in each.parts.items() if not _is_only_read(each, part))
            forget_in(each.parts, list(used))
            parts = (part for part in each.parts.values() if type(part) is Unknown)
            holders += [part for part in parts if part.owner is each]


def _is_only_read(whole: Unknown, part: Val) -> bool:
    return type(part) is Unknown and part.owner is whole and part.usage is None


def forget_in(slots: dict[Slot, Val], names: list[Slot]) -> None:
    for name in names:
        if any(t.node is not None and t.node.parents for t in tensors_in([slots.get(name)])):
            slots[name] = Unknown(str(name))


def may_clear(callee: Unknown) -> bool:
    return hints(callee.name).issuperset((Hint.RESETS, Hint.OF_GRADIENTS))


def is_opaque_module(value: Val) -> bool:
    return bool((known := known_usage(value)) and known.is_module)


def affect_receiver(vm: Machine, callee: Unknown, values: Args) -> None:
    if Hint.RESTORES in hints(callee.name) and callee.owner is not None:
        tape(vm).havoc(vm.site(), Effect.RESET, [None])
    if Hint.STEPS in hints(callee.name) and callee.name != "step" and not values:
        gradients.read_opaque(vm)  # As the `ascent_step()` of a sharpness-aware minimiser does.
    if isinstance(callee.owner, Instance):
        _call_inherited(vm, callee, callee.owner)
        _may_store_a_graph(callee, callee.owner, values)
    elif type(callee.owner) is Unknown and Hint.RESETS in hints(callee.name):
        forget_graphs(callee.owner)
    if Hint.HOOK in hints(callee.name) and not callee.path:
        _run_hook(vm, callee.owner)
    if may_clear(callee) and (type(callee.owner) is Unknown or isinstance(callee.owner, Instance)):
        gradients.clear_opaque(vm)


def _run_hook(vm: Machine, trainer: Val) -> None:
    """A hook of an opaque trainer may clear the optimizers that the trainer has."""
    if type(trainer) is Unknown:
        _lend_optimizers(vm, [*trainer.parts.values()])
    elif isinstance(trainer, Instance):
        _lend_optimizers(vm, [*trainer.guessed.values()])


def _may_store_a_graph(method: Unknown, receiver: Instance, values: Args) -> None:
    """A method that was attached to a class, unseen, may compute the object's state anew."""
    cls = receiver.cls.node
    if cls is None or method.name in receiver.attrs:
        return
    gets_a_graph = any(each.requires_grad >= LIKELY for each in tensors_in(values))
    if gets_a_graph and f"setattr({cls.name}," in cls.module.source.text:
        for name, value in receiver.attrs.items():
            if isinstance(value, TensorValue) and not value.is_parameter:
                receiver.attrs[name] = Unknown(name)


def _call_inherited(vm: Machine, callee: Unknown, receiver: Instance) -> None:
    """A method that the object has from an opaque base class."""
    is_attribute = callee.name in receiver.attrs or receiver.cls.stores(vm, callee.name)
    if not is_attribute and callee.name != "__init__":
        _lend_object(vm, callee, receiver)
        if own := optimizer_of(receiver):
            tape(vm).havoc_gradients(vm.site(), own.all_leaves)
            tape(vm).havoc(vm.site(), Effect.STEP, [own])
        if is_module(receiver) and callee.name not in (FORWARD, "__call__"):
            _lend_optimizers(vm, contents(receiver.attrs.values()))
