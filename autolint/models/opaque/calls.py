"""Calls of opaque code: what the result may be, and how it joins the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.events import ModuleCall
from autolint.autograd.graph import ASSUMED, LIKELY, MAYBE, Node, OpaqueCall, grads_behind
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Args, Bound, Kwargs, Plain, Unknown, Val, Value
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.models.conventions import EFFECTS, is_forward
from autolint.models.nn import modes
from autolint.models.nn.modules import is_module, tree
from autolint.models.opaque import records, worst_case
from autolint.models.opaque.graph_inference import (
    attach_parameter,
    home,
    is_a_plain_function,
)
from autolint.models.opaque.names import Hint, hints
from autolint.models.state import state, tape
from autolint.models.tensor.values import (
    Severed,
    TensorValue,
    as_tensor,
    contents,
    cut_from,
    cuts_of,
    known_usage,
    may_be_tensor,
    tensors_in,
    unknown_tensor,
    usage,
)
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# They compute with numpy, so what has left a graph stays out of it.
_OF_ARRAYS = ("scipy.", "skimage.", "cv2.", "sklearn.metrics.")
_ONLY_LOOKING = frozenset(
    "format state_dict save_pretrained watch unscale_ unwrap_model clip_grad_norm_ "
    "clip_grad_value_ log_metric log_metrics log_dict".split()
)


def is_pure(callee: Unknown) -> bool:
    """Whether it is a library's logging, saving or clipping, known by its exact name."""
    is_of_a_library = bool(callee.path) or callee.key == callee.name
    only_looks = callee.name in _ONLY_LOOKING or Effect.REPORT in EFFECTS.get(
        callee.name, Effect.NONE
    )
    return is_of_a_library and only_looks


def _only_initialises(vm: Machine, callee: Unknown, values: Args) -> bool:
    """Whether a constructor hands one weight to a library's function, as to `glorot`."""
    if not (callee.path and values and isinstance(vm.node.parent, ir.Evaluate)):
        return False
    first, *others = values
    if not (isinstance(first, TensorValue) and first.leaf) or tensors_in(others):
        return False
    callers = (each.activation.function for each in vm.site().stack())
    return any(each and each.name == "__init__" for each in callers)


def call(vm: Machine, callee: Unknown, args: Args, kwargs: Kwargs) -> Val:
    """The result may have a graph, which may lead to the arguments."""
    values = [*args, *kwargs.values()]
    if callee.path.startswith(_OF_ARRAYS):
        if cuts := cuts_of(each for each in values if type(each) is Severed):
            return Severed(cuts, is_array=True)
    known, result = usage(callee), Unknown()
    known.called = True
    if callee.skipped and is_module(callee.owner):
        # Its layers store their results anew.
        for each in filter(is_module, tree(vm, callee.owner).modules.values()):
            worst_case.forget_in(each.attrs, list(each.attrs))
    tape(vm).has_hooks |= callee.name.endswith("backward_hook")
    of_torch = callee.path.startswith("torch.") and not worst_case.may_clear(callee)
    # The callee may be made anew for each pass, as a rasterizer is for each camera.
    is_a_pass = (vm.node, callee.name) in state(vm).opaque_passes
    is_a_pass = is_a_pass or known.trainable or known.differentiable
    if is_a_pass or of_torch or _is_submodule(vm, callee):
        if known.trainable and args and (first := known_usage(args[0])):
            first.is_tensor = True
        for value in args:
            as_tensor(vm, value)
        for value in values:
            if isinstance(value, Function | Bound):
                worst_case.lend_callback(vm, value)
            elif is_module(value):
                worst_case.forget_graphs(value)
    elif is_pure(callee) or _only_initialises(vm, callee, values):
        vm.note_effect()
    else:
        usage(result).given = worst_case.hand_over(vm, callee, values)
        worst_case.affect_receiver(vm, callee, values)
        if isinstance(vm.node.parent, ir.Evaluate):
            records.may_alter(vm, [callee.owner, *values])
    inputs = tensors_in(each for each in values if not worst_case.is_opaque_module(each))
    tensor = usage(result).tensor = TensorValue(
        vm.site(), "call", scalar=None, cuts=cuts_of(inputs)
    )
    tensor.from_grads = grads_behind(inputs)
    if tape(vm).mode:
        options = tuple(each for each in values if type(each) in (str, int, bool))
        made = OpaqueCall(callee, [arg for arg in args if may_be_tensor(arg)], options)
        tensor.own_node = _record(vm, tensor, made, inputs)
        _unsave(tensor.own_node, [each for each in kwargs.values() if isinstance(each, Map)])
    elif known.trainable or known.parameter is not None or _is_submodule(vm, callee):
        weights = [known.parameter] if known.parameter and known.trainable else []
        tensor.cuts = cut_from(tensor.site, "no_grad", [*inputs, *weights])
    else:  # It may still hand back an argument, or a tensor that it has kept.
        tensor.own_node = Node(tensor.site, "input", [], MAYBE)
    modes.note_opaque_call(vm, callee, result)
    return result


def _is_submodule(vm: Machine, callee: Unknown) -> bool:
    """Whether a `forward` calls one of its own module's attributes, or a layer in one of them."""
    activation = vm.frame.activation
    if not (is_forward(activation.function) and is_module(activation.receiver)):
        return False
    own = activation.receiver.attrs.values()
    held = (each.payload for each in own if is_module(each) and isinstance(each.payload, Value))
    return callee in own or callee in contents(held, 1)


def _record(vm: Machine, result: TensorValue, made: OpaqueCall, inputs: list[TensorValue]) -> Node:
    callee = made.callee
    known, mode = usage(callee), tape(vm).mode
    parents = [node for each in inputs if (node := each.node)]
    if callee.skipped and _detaches_an_argument(vm, callee.skipped):
        parents = [*filter(None, [unknown_tensor(result.site, "alias", parents).node])]
    node = Node(result.site, callee.name or "call", parents, MAYBE)
    node.call = made
    node.flows, node.holds_for = MAYBE, (node,)
    tape(vm).nodes.append(node)
    fed = min(max((parent.exists for parent in parents), default=MAYBE), ASSUMED)
    if not (known.trainable or known.differentiable) and _is_submodule(vm, callee):
        node.exists, node.flows, node.holds_for = min(mode, fed, LIKELY), LIKELY, ()
        return node
    if fed == ASSUMED and Hint.CRITERION in hints(callee.name):
        node.exists, node.flows = min(mode, LIKELY), LIKELY
    if callee.path.startswith("torch."):  # Many of torch's functions save nothing.
        node.holds_for = ()
    for each in inputs if node.holds_for and _saves_its_inputs(vm, callee) else ():
        # Masks and indices are often reshaped or cast first, and a scalar is often only added to.
        if not (each.integral or each.scalar):
            node.save(each, node)
    if known.trainable or known.differentiable:
        if known.trainable and attach_parameter(vm, node, callee):
            fed = min(max(parent.exists for parent in node.parents), ASSUMED)
        node.exists, node.flows = min(mode, fed), ASSUMED
        result.scalar = None if known.trainable else True
    if known.trainable and node.exists >= LIKELY and not state(vm).module_depth:
        tape(vm).emit(ModuleCall(result.site, callee, [node], usage(home(callee)).training))
    return node


def _saves_its_inputs(vm: Machine, callee: Unknown) -> bool:
    """A network or a criterion mostly does, but any other imported function may well not."""
    if state(vm).autocast_depth and Hint.CRITERION in hints(callee.name):
        return False  # There it saves cast copies.
    return not is_a_plain_function(callee)


def _detaches_an_argument(vm: Machine, function: ir.Function) -> bool:
    if "detach" not in vm.program.mentions.of(function):
        return False
    calls = (each for each in walk(function.body) if isinstance(each, ir.Call))
    methods = (each.function for each in calls if called_name(each) == "detach")
    cut = {identifier(each.owner) for each in methods if isinstance(each, ir.Attribute)}
    return any(each.name in cut for each in function.parameters)


def _unsave(node: Node, dicts: Args) -> None:
    """Of a dict that is passed by name, such as a cache, the callee may use little or nothing."""
    if held := tensors_in(dicts):
        node.saved = tuple(each for each in node.saved if each.tensor not in held)


def plain_result(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A call that only looks at its arguments."""
    vm.note_effect()
    return Plain()
