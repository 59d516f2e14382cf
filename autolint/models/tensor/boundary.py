"""Where values leave the graph: `detach`, Python numbers, numpy, and moves between devices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from autolint.autograd.assumptions import Differentiated
from autolint.autograd.events import ConvertedWithoutGrad, NumpyConversion
from autolint.autograd.graph import ASSUMED, LIKELY, MAYBE, NO, Cut, Leaf, Node, ancestors
from autolint.autograd.weights import WeightsUsed
from autolint.interpreter.values.base import (
    Args,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    likely,
)
from autolint.interpreter.values.sequences import Seq
from autolint.models.opaque.names import Hint, head_word, hints
from autolint.models.state import state, tape
from autolint.models.tensor.values import (
    Severed,
    TensorValue,
    contents,
    cut_from,
    cuts_of,
    tensors_in,
    tracked,
    unknown_tensor,
)
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

FLOATS = {
    **{name: name for name in ("float16", "float32", "float64", "bfloat16")},
    **{"float": "float32", "double": "float64", "half": "float16"},
}
# The key, in the notes, of the answer to `torch.cuda.is_available()`.
HAS_A_GPU = "has a GPU"
_COPYING = ("copy", "memory_format")
INTEGERS = frozenset("long int short byte char bool uint8 int8 int16 int32 int64".split())


class Device(Value):
    def __init__(self, kind: str | None) -> None:
        self.kind = kind

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        return Unknown()


def alias(vm: Machine, tensor: TensorValue, how: str) -> TensorValue:
    """The same data without its graph, as `detach()` and `.data` give."""
    site = vm.site()
    result = TensorValue(site, how, tensor.storage, cuts=cut_from(site, how, [tensor]))
    result.untracked = tensor.untracked or how == "data"
    result.grad_of, result.from_grads = tensor.grad_of, tensor.from_grads
    result.integral, result.scalar, result.dense = tensor.integral, tensor.scalar, tensor.dense
    result.dtype, result.device, result.source = tensor.dtype, tensor.device, tensor
    result.strided = tensor.strided
    return result


def detach_in_place(vm: Machine, tensor: TensorValue) -> TensorValue:
    if tensor.requires_grad == MAYBE and tensor.op != "call":
        # It is not known which tensor this is, so it may be any that has a history.
        for each in tape(vm).nodes:
            each.exists = MAYBE
    site, node = vm.site(), tensor.node
    tensor.cuts = cut_from(site, "detach", [tensor])
    if node is not None and node.exists == MAYBE:  # Whatever graph it had, it has none now.
        tensor.cuts += (Cut(site, "detach", node),)
    tensor.own_node = tensor.base = None
    tensor.view, tensor.terms = "", ()
    if (twin := tensor.twin) is not None and twin.node is not None and twin.leaf is None:
        twin.own_node = unknown_tensor(tensor.site, "alias", [twin.node]).node
    return tensor


def number(vm: Machine, tensor: TensorValue, how: str) -> Severed:
    vm.note_effect()
    return Severed(cut_to_numbers(vm, how, [tensor]))


def cut_to_numbers(vm: Machine, how: str, tensors: list[TensorValue]) -> tuple[Cut, ...]:
    """The cuts behind the bare numbers of these tensors, as `item` or `torch.tensor` reads them."""
    site = vm.site()
    if all(each.requires_grad < LIKELY for each in tensors):
        if sources := [n for e in tensors if e.node for n in _presumed(vm, e, e.node)]:
            return (Cut(site, how, Node(site, how, sources, ASSUMED), of_scalar=True),)
    return cut_from(site, how, tensors)


def _presumed(vm: Machine, tensor: TensorValue, node: Node) -> list[Node]:
    """The graph that a number is taken to have lost, though it is not known to have had one."""
    if node.call:
        # Whether or not the opaque call passes a gradient on, its number passes none.
        if sources := [each for each in node.parents if each.exists >= LIKELY]:
            return sources
        if Hint.LOSS in hints(head_word(node.call.callee.name)):
            return [node]
    elif tensor.made_by and tensor.made_by.is_a_criterion:
        if any(each.call or isinstance(each, Leaf) for each in ancestors([node])):
            return [node]
    # Nobody adds a term to a loss that is computed from nothing but data.
    harnesses = tape(vm).events(Differentiated) if node.parents and tensor.scalar else ()
    return [node] if any(each.has_other_predictions for each in harnesses) else []


def use_as_weights(
    how: Literal["saved", "compared"], vm: Machine, args: Args, kwargs: Kwargs
) -> Val:
    """`torch.save` or `torch.equal`, which read the present values and keep nothing."""
    vm.note_effect()
    tape(vm).emit(WeightsUsed(vm.site(), list(tensors_in([*args, *kwargs.values()])), how))
    return Plain()


def to_numpy(vm: Machine, values: Args, by: str) -> Severed:
    """Convert tensors, alone or in lists, as numpy does."""
    site, mode = vm.site(), tape(vm).mode
    vm.note_effect()
    if mode == NO:
        tape(vm).emit(ConvertedWithoutGrad(site))
    everything = []
    reported = False
    for value in values:
        inner = list(contents([value])) if isinstance(value, Seq) else [value]
        everything += inner
        for tensor in filter(None, map(tracked, inner)):
            if not reported and (sure := min(mode, tensor.requires_grad)) >= ASSUMED:
                within = value if isinstance(value, Seq) else None
                tape(vm).emit(NumpyConversion(site, tensor, by, sure, within, tensor.node))
                reported = True
    tensors = list(filter(None, map(tracked, everything)))
    cuts = cuts_of([*everything, Severed(cut_from(site, "numpy", tensors))])
    return Severed(cuts, is_array=True)


def dtype_of(value: Val) -> str | None:
    """The name of a float dtype, "integer" for any other, or None if this is no known dtype."""
    if (like := tracked(value)) is not None:
        return "integer" if like.integral else None
    path = value.path if isinstance(value, Unknown | Native) else value
    if not isinstance(path, str):
        return None
    name = path.rpartition(".")[2].lower().removesuffix("tensor")
    if name in INTEGERS and path.startswith(("torch.", "builtins.")):
        return "integer"
    return FLOATS.get(name) if path.startswith("torch.") else None


def device_of(value: Val) -> str | None:
    kind = value.kind if isinstance(value, Device) else value
    return kind.partition(":")[0] if isinstance(kind, str) else None


def move(
    vm: Machine, tensor: TensorValue, dtype: str | None, device: str | None, sure: bool
) -> TensorValue:
    """`to` and its kin. With `sure`, the dtype and the device are all that is asked for."""
    site, parent = vm.site(), tensor.node
    if dtype == "integer":
        result = TensorValue(site, "cast", scalar=tensor.scalar)
        result.integral = True
        result.cuts, result.source = cut_from(site, "an integer cast", [tensor]), tensor
        return result
    pairs = [(new, old) for new, old in ((dtype, tensor.dtype), (device, tensor.device)) if new]
    differs = any(old and new != old for new, old in pairs) or bool(dtype and tensor.integral)
    same = sure and all(new == old for new, old in pairs)
    if same or (not differs and (isinstance(parent, Leaf) or tensor.grad_of)):
        tensor.may_be_copy |= not (same or tensor.is_parameter or (sure and device is None))
        return tensor
    result = TensorValue(site, "to", cuts=tensor.cuts)
    result.from_grads = tensor.from_grads
    if differs or not tape(vm).mode:
        result.own_node = tape(vm).record(site, "to", [parent] if parent else [])
    else:
        result.own_node = parent
    result.twin = None if differs else tensor
    result.integral = tensor.integral and sure and dtype is None
    result.scalar, result.terms, result.dense = tensor.scalar, tensor.terms, tensor.dense
    result.dtype = dtype or (tensor.dtype if sure else None)
    result.device = device or (tensor.device if sure else None)
    result.source, result.strided = tensor, tensor.strided
    return result


def move_as_asked(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    """`tensor.to(...)` or `tensor.type(...)`."""
    asked = [*args, *(kwargs[key] for key in ("dtype", "device") if key in kwargs)]
    asked = [value for value in asked if not isinstance(likely(value), bool)]
    dtype = next(filter(None, map(dtype_of, asked)), None)
    device = next(filter(None, map(device_of, asked)), None)
    sure = len(asked) == bool(dtype) + bool(device) and kwargs.keys().isdisjoint(_COPYING)
    if kwargs.get("copy") is True:
        tensor = _copied(vm, tensor)
    if tensor.op == "to" and device == tensor.device == "cpu" and _leaves_the_cpu(vm, tensor):
        device, sure = None, False
    result = move(vm, tensor, dtype, device, sure)
    if "memory_format" in kwargs and result is not tensor:
        result.dense, result.strided = False, True
    places = [each for each in asked if not (dtype_of(each) or _may_be_dtype(each))]
    return place(vm, tensor, result, places[0]) if places else result


def _leaves_the_cpu(vm: Machine, tensor: TensorValue) -> bool:
    """What `.cpu()` has parked is copied on its way back, on the machine that the code is for."""
    return tensor.placed is None and _may_be_a_gpu(vm, "cpu")


def _copied(vm: Machine, tensor: TensorValue) -> TensorValue:
    site, parent = vm.site(), tensor.node
    result = TensorValue(
        site, "to", own_node=tape(vm).record(site, "to", [parent] if parent else [])
    )
    result.source, result.from_grads = tensor, tensor.from_grads
    return result


def _may_be_dtype(value: Val) -> bool:
    return tracked(value) is not None or (isinstance(value, Unknown) and "type" in value.name)


def place(vm: Machine, tensor: TensorValue, result: TensorValue, device: Val) -> TensorValue:
    """Note a move to a device. A leaf stays itself here, but on a GPU would give a copy."""
    is_recorded = result is tensor and tensor.node is not None and tape(vm).mode
    if is_recorded and tensor.leaf and _may_move(vm, tensor, device):
        tensor.moved = Node(vm.site(), "to", [tensor.leaf], ASSUMED)
    result.placed = device
    return result


def _may_be_a_gpu(vm: Machine, device: Val) -> bool:
    """It may stand for the CPU only because this execution takes no GPU to be there."""
    if device_of(device) != "cpu":
        return True
    arguments = vm.node.args if isinstance(vm.node, ir.Call) else ()
    is_spelled_out = device == "cpu" and any(isinstance(each, ir.Const) for each in arguments)
    return HAS_A_GPU in state(vm).notes and not is_spelled_out


def _may_move(vm: Machine, tensor: TensorValue, device: Val) -> bool:
    if not _may_be_a_gpu(vm, device):
        return False
    while tensor.placed is None and tensor.source is not None:
        tensor = tensor.source
    is_plain = tensor.node is None or tensor.device == "cpu"
    is_from_a_factory = is_plain and tensor.op not in ("input", "call", "part", "buffer")
    return tensor.placed is None and is_from_a_factory and state(vm).standard_defaults
