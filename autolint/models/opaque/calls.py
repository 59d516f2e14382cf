"""Calls of code that is out of sight. Unknown is silent, but narrow."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from autolint.autograd.events import ModuleCall, Optimizer
from autolint.autograd.graph import ASSUMED, LIKELY, MAYBE, Leaf, Node
from autolint.interpreter.values.base import Args, Bound, Kwargs, Plain, Unknown, Val
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import is_module, leaves_of, tree
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.opaque import names
from autolint.models.opaque.graph_inference import OpaqueCall, attach_parameter, home
from autolint.models.state import state, tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import (
    CONTAINERS,
    TensorValue,
    as_tensor,
    contents,
    cuts_of,
    may_be_tensor,
    tensors_in,
    tracked,
    usage,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_MAY_MATTER = (Instance, Unknown, TensorValue, Function, Bound)


def escape(vm: Machine, values: Args, depth: int = 3) -> None:
    """The values are now in unknown hands, though nothing need have been done to them yet."""
    covered: set[Val] = set()  # the modules within one whose leaves have been exposed
    for value in contents(values, depth, objects=True):
        if (tensor := tracked(value)) is not None:
            node, tensor.escaped = tensor.node, True
            if isinstance(node, Leaf):
                node.exposed = True
            elif node is not None:
                tape(vm).escape(node)
        if optimizer := optimizer_of(value):
            optimizer.exposed = True
        elif isinstance(value, CONTAINERS):
            value.shrinks = True
        if depth > 3 or value in covered:
            continue
        if is_module(value):
            whole = tree(vm, value)
            covered.update(filter(is_module, whole.modules.values()))
            leaves = whole.leaves()
        else:
            leaves = leaves_of(vm, value)
        for leaf in leaves:
            leaf.exposed = True


def _hand_over(vm: Machine, callee: Unknown, values: Args) -> tuple[Leaf, ...]:
    """Let the callee do its worst with the values. Returns the parameters among them."""
    everything = contents(values)
    if not any(isinstance(value, _MAY_MATTER) for value in everything):
        return ()
    leaves = tuple(
        tensor.leaf for tensor in everything if isinstance(tensor, TensorValue) and tensor.leaf
    )
    parameters = tuple(leaf for leaf in leaves if getattr(leaf.tensor, "is_parameter", False))
    escape(vm, values)
    tape(vm).lose(parameters)
    for value in everything:
        if optimizer := optimizer_of(value):
            tape(vm).lose([*optimizer.leaves, optimizer.stand_in])
        elif isinstance(value, Function | Bound):
            _lend_callback(vm, value)
        elif isinstance(value, Instance) or (type(value) is Unknown and value.usage):
            _lend_object(vm, callee, value)
        if isinstance(value, Seq) and value.kind != "tuple" and names.RESETS.search(callee.name):
            value.items, value.exact = [], False
    return parameters


def _lend_callback(vm: Machine, callback: Function | Bound) -> None:
    function = callback.function if isinstance(callback, Bound) else callback
    mentions = vm.program.mentions.of(function.node) if isinstance(function, Function) else ()
    if "backward" in mentions or "zero_grad" in mentions:
        lose_all_gradients(vm)
    if any(word in mentions for word in ("detach", "detach_")) and isinstance(callback, Bound):
        forget_graphs(callback.args[0] if callback.args else None)


def lose_all_gradients(vm: Machine) -> None:
    tape(vm).lose([*tape(vm).leaves, *(each.stand_in for each in tape(vm).events(Optimizer))])


def _lend_object(vm: Machine, callee: Unknown, value: Instance | Unknown) -> None:
    if names.FREEZES.search(callee.name):
        for leaf in leaves_of(vm, value):
            leaf.exists = MAYBE
        if isinstance(value, Unknown):
            usage(value).trainable = False
    if names.RESETS.search(callee.name):
        tape(vm).lose(leaves_of(vm, value) if "grad" in callee.name.lower() else ())
        forget_graphs(value)
    if isinstance(value, Instance) and not is_module(value):
        for optimizer in filter(None, map(optimizer_of, contents(value.attrs.values()))):
            tape(vm).lose([*optimizer.leaves, optimizer.stand_in])


def forget_graphs(owner: Val) -> None:
    """Unknown code may have replaced any tensor with a history that the object holds."""
    for each in contents([owner], depth=6, objects=True):
        slots = each.attrs if isinstance(each, Instance) else {}
        slots = each.parts if type(each) is Unknown else slots  # type: ignore[assignment]
        for name, value in list(slots.items()):
            if any(t.node is not None and t.node.parents for t in tensors_in([value])):
                slots[name] = Unknown(str(name))


def call(vm: Machine, callee: Unknown, args: Args, kwargs: Kwargs) -> Val:
    """The result may have a graph, which may lead to the arguments."""
    values = [*args, *kwargs.values()]
    known, result = usage(callee), Unknown()
    known.called = True
    tape(vm).has_hooks |= callee.name.endswith("backward_hook")
    of_torch = callee.path.startswith("torch.")
    if known.trainable or known.differentiable or of_torch or _is_submodule(vm, callee):
        if known.trainable and args and may_be_tensor(args[0]) and args[0].usage is not None:
            args[0].usage.is_tensor = True
        for value in args:
            as_tensor(vm, value)
    elif names.is_pure(callee):
        vm.note_effect()
    else:
        usage(result).given = _hand_over(vm, callee, values)
        _affect_receiver(vm, callee)
    inputs = tensors_in(values)
    tensor = usage(result).tensor = TensorValue(
        vm.site(), "call", scalar=None, cuts=cuts_of(inputs)
    )
    tensor.from_grads = frozenset().union(*(each.from_grads for each in inputs))
    if tape(vm).mode:
        tensor.own_node = _record(vm, tensor, callee, args, inputs)
    else:  # It may still hand back an argument, or a tensor that it has kept.
        tensor.own_node = Node(tensor.site, "input", [], MAYBE)
    return result


def _is_submodule(vm: Machine, callee: Unknown) -> bool:
    """Whether a `forward` calls one of its own module's attributes."""
    activation = vm.frame.activation
    if activation.function is None or activation.function.name != "forward":
        return False
    return is_module(activation.receiver) and callee in activation.receiver.attrs.values()


def _record(
    vm: Machine, result: TensorValue, callee: Unknown, args: Args, inputs: list[TensorValue]
) -> Node:
    known, mode = usage(callee), tape(vm).mode
    parents = [node for each in inputs if (node := each.node)]
    node = Node(result.site, callee.name or "call", parents, MAYBE)
    node.call = OpaqueCall(callee, [usage(arg) for arg in args if may_be_tensor(arg)])
    node.flows, node.holds_for = MAYBE, (node,)
    tape(vm).nodes.append(node)
    fed = min(max((parent.exists for parent in parents), default=MAYBE), ASSUMED)
    if not (known.trainable or known.differentiable) and _is_submodule(vm, callee):
        node.exists, node.flows, node.holds_for = min(mode, fed, LIKELY), LIKELY, ()
        return node
    if callee.path.startswith("torch."):  # Many of torch's functions save nothing.
        node.holds_for = ()
    for each in inputs if node.holds_for else ():
        node.save(each, node)
    if known.trainable or known.differentiable:
        own = known.trainable and attach_parameter(vm, node, callee)
        node.exists, node.flows = min(mode, ASSUMED if own else fed), ASSUMED
        result.scalar = None if known.trainable else True
    if known.trainable and node.exists >= LIKELY and not state(vm).module_depth:
        tape(vm).emit(ModuleCall(result.site, callee, [node], usage(home(callee)).training))
    return node


def _affect_receiver(vm: Machine, callee: Unknown) -> None:
    if isinstance(callee.owner, Instance):
        _call_inherited(vm, callee, callee.owner)
    elif type(callee.owner) is Unknown and names.RESETS.search(callee.name):
        forget_graphs(callee.owner)
        if "grad" in callee.name.lower():
            gradients.clear_opaque(vm)


def _call_inherited(vm: Machine, callee: Unknown, receiver: Instance) -> None:
    """A method that the object has from a base class out of sight."""
    if callee.name not in receiver.attrs and callee.name != "__init__":
        _lend_object(vm, callee, receiver)
        if is_module(receiver) and not re.match("forward|get_|__", callee.name):
            for optimizer in filter(None, map(optimizer_of, contents(receiver.attrs.values()))):
                tape(vm).lose([*optimizer.leaves, optimizer.stand_in])


def plain_result(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A call that only looks at its arguments."""
    vm.note_effect()
    return Plain()
