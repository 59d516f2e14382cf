"""A tensor's attributes, methods and operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.autograd.events import NonLeafUse
from autolint.autograd.graph import ASSUMED, CERTAIN, Leaf
from autolint.autograd.weights import WeightsUsed
from autolint.interpreter.mentions import stored
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    UNSUPPORTED,
    Args,
    Condition,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    integer,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.state import state, tape
from autolint.models.tensor import boundary, factories, gradients, indexing, layout, ops, optable
from autolint.models.tensor.values import Severed, TensorValue, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Method = Callable[["Machine", TensorValue, Args, Kwargs], Val]

_OPERATORS = {
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "invert": "bitwise_not",
    "pos": "positive",
}
_REFLECTED = {
    **{op: f"__r{op}__" for op in ("sub", "truediv", "pow", "matmul", "floordiv", "mod")},
    **{"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"},
}
_COMMUTING = ("add", "mul", "and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge")
_GRAD = ("grad", "_grad")
_TRANSPOSES, _BATCHED_TRANSPOSES = ("T", "H"), ("mT", "mH")
_FACTS = frozenset({"shape", "ndim", "dtype", "device", "is_cuda", "is_sparse", "layout"})
_QUERIES = [
    "size",
    "dim",
    "ndimension",
    "numel",
    "nelement",
    "stride",
    "data_ptr",
    "element_size",
    "get_device",
    "is_contiguous",
    "is_floating_point",
    "is_complex",
]


def _fact(vm: Machine, name: str) -> Val:
    """A size read at one place is taken to be the same each time, as caches keyed by it expect."""
    fact = integer(name) if name in ("shape", "size") else Plain(name)
    return state(vm).notes.setdefault((name, vm.node), fact)


def _query(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    layout.note_rank(tensor, vm.node)
    return _fact(vm, "size")


def _compare(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    return boundary.use_as_weights("compared", vm, [tensor, *args], kwargs)


def _numpy(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    if vm.flag(kwargs.get("force", False), prefer=True):
        tensor = boundary.alias(vm, tensor, "detach")
    return boundary.to_numpy(vm, [tensor], "Tensor.numpy")


def _requires_grad_(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    gradients.set_requires_grad(vm, tensor, argument(args, kwargs, 0, "requires_grad", True))
    return tensor


def _retain_grad(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> None:
    tensor.retains_grad = True


def _register_hook(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    tape(vm).has_hooks = True
    hook = argument(args, kwargs, 0, "hook")
    if isinstance(hook, Function) and stored("grad") in vm.program.mentions.of(hook.node):
        tensor.retains_grad = True  # As programs did before there was `retain_grad`.
    return Plain()


def _cast(dtype: str | None, device: str | None) -> Method:
    return lambda vm, tensor, args, kwargs: boundary.move(vm, tensor, dtype, device, True)


def _cuda(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    return boundary.place(vm, tensor, boundary.move(vm, tensor, None, "cuda", True), "cuda")


def _indices(name: str, *flags: str) -> Method:
    """An op whose flags decide how many results it has."""

    def method(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
        asked = [kwargs.get(flag, False) for flag in flags]
        if args or UNKNOWN_REST in kwargs or not all(isinstance(each, bool) for each in asked):
            return ops.unmodelled(vm, f"Tensor.{name}", [tensor, *args], kwargs)
        first = ops.call(vm, f"Tensor.{name}", [tensor], {})
        if not any(asked):
            return first
        more = ops.Pieces(lambda: factories.integers(vm, name))
        return more if name == "nonzero" else tuple_of(first, *(more.make() for e in asked if e))

    return method


def _type(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    if args or kwargs:
        return boundary.move_as_asked(vm, tensor, args, kwargs)
    return "torch.LongTensor" if tensor.integral else Plain()


def _type_as(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    other = tracked(argument(args, kwargs, 0, "other"))
    return boundary.move(vm, tensor, "integer" if other and other.integral else None, None, False)


def _new(name: str) -> Method:
    def method(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
        size = () if name == "new" else args  # That one may be given data.
        return factories.fresh(vm, name, kwargs, tensor, size)

    return method


def _item(vm: Machine, tensor: TensorValue, args: Args, kwargs: Kwargs) -> Val:
    flag = tensor.as_flag
    return boundary.number(vm, tensor, "item") if flag is None else int(flag)


METHODS: dict[str, Method] = {
    "backward": gradients.tensor_backward,
    "detach": lambda vm, tensor, args, kwargs: boundary.alias(vm, tensor, "detach"),
    "detach_": lambda vm, tensor, args, kwargs: boundary.detach_in_place(vm, tensor),
    "numpy": _numpy,
    "item": _item,
    "tolist": lambda vm, tensor, args, kwargs: boundary.number(vm, tensor, "tolist"),
    "requires_grad_": _requires_grad_,
    "retain_grad": _retain_grad,
    "register_hook": _register_hook,
    "register_post_accumulate_grad_hook": _register_hook,
    "nonzero": _indices("nonzero", "as_tuple"),
    "unique": _indices("unique", "return_inverse", "return_counts"),
    "to": boundary.move_as_asked,
    "type": _type,
    "type_as": _type_as,
    "cpu": _cast(None, "cpu"),
    "cuda": _cuda,
    "pin_memory": _cast(None, None),
    # The table has it for a dense tensor, but it is called on a sparse one, which it copies.
    "to_dense": lambda vm, tensor, args, kwargs: ops.call(vm, "Tensor.clone", [tensor], {}),
    "share_memory_": _cast(None, None),
    "new_tensor": lambda vm, tensor, args, kwargs: factories.from_data(vm, args, kwargs),
    **{
        name: _cast(boundary.FLOATS[name], None) for name in ("float", "double", "half", "bfloat16")
    },
    **{name: _cast("integer", None) for name in ("long", "int", "short", "byte", "char", "bool")},
    **{name: _new(name) for name in ("new", "new_zeros", "new_ones", "new_empty")},
    "new_full": lambda vm, tensor, args, kwargs: factories.full(
        factories.fresh(vm, "new_full", kwargs, tensor, args[:1]), args, kwargs
    ),
    **dict.fromkeys(_QUERIES, _query),
    **dict.fromkeys(("equal", "allclose"), _compare),
}


def has_method(name: str) -> bool:
    return name in METHODS or optable.has(f"Tensor.{name}")


def call_method(vm: Machine, tensor: TensorValue, name: str, args: Args, kwargs: Kwargs) -> Val:
    if name in METHODS:
        return METHODS[name](vm, tensor, args, kwargs)
    return ops.call(vm, f"Tensor.{name}", [tensor, *args], kwargs)


def get_attr(vm: Machine, tensor: TensorValue, name: str) -> Val:
    if name == "data":
        return boundary.alias(vm, tensor, "data")
    if name in _GRAD:
        return gradients.read_grad(vm, tensor)
    if name == "dtype" and tensor.integral:
        return vm.domain.library(vm, "torch.int64")
    if name == "shape":
        layout.note_rank(tensor, vm.node)
    if name in _FACTS:
        return _fact(vm, name)
    if name in _TRANSPOSES:
        return ops.call(vm, "Tensor.t", [tensor], {})
    if name in _BATCHED_TRANSPOSES:
        return ops.call(vm, "Tensor.transpose", [tensor, 0, 1], {})
    if name in ("real", "imag"):
        return ops.call(vm, f"torch.{name}", [tensor], {})
    if name in ("requires_grad", "is_leaf", "grad_fn"):
        return _graph_fact(tensor, name)
    if tensor.extras and name in tensor.extras:
        return tensor.extras[name]
    if tensor.leaf and not has_method(name):
        gradients.read_grad(vm, tensor)  # A backward hook may have left it, as `grad_sample`.
    return Native(lambda vm, args, kwargs: call_method(vm, tensor, name, args, kwargs))


def _graph_fact(tensor: TensorValue, name: str) -> Val:
    node = tensor.node
    if node is not None and node.exists < ASSUMED:
        return Unknown(name) if name == "grad_fn" else Condition(tensor, (name,))
    has_history = node is not None and not isinstance(node, Leaf)
    if name == "grad_fn":
        return Plain() if has_history else None
    return not has_history if name == "is_leaf" else node is not None


def _is_older_than_its_leaf(view: TensorValue) -> bool:
    """A view that was taken before its base required grad has no history, and is a leaf too."""
    return isinstance(view.base_node, Leaf) and view.site.clock < view.base_node.site.clock


def set_attr(vm: Machine, tensor: TensorValue, name: str, value: Val) -> None:
    if name == "requires_grad":
        node = tensor.node
        if node is not None and node.exists == CERTAIN and node.parents and not tensor.twin:
            if not _is_older_than_its_leaf(tensor):
                tape(vm).emit(NonLeafUse(vm.site(), tensor, node, "flag set", CERTAIN))
        elif node is not None and node.exists < CERTAIN and node.parents and value is True:
            # Torch allows this only where there is no history.
            tensor.own_node = tensor.base = None
        gradients.set_requires_grad(vm, tensor, value)
    elif name in _GRAD:
        gradients.write_grad(vm, tensor, value)
    elif name == "_grad_fn":  # It can only be set to None.
        boundary.detach_in_place(vm, tensor)
    elif name == "data":
        source = tracked(value)
        tensor.dtype = tensor.device = None
        if tensor.grad_of is not None:
            owner = tracked(tensor.grad_of.tensor)
            if owner and (source is None or source.grad_of is not tensor.grad_of):
                gradients.write_grad(vm, owner, value)
        elif source is None or source.storage is not tensor.storage or _was_swapped_out(source):
            sources = [source] if source else []
            ops.note_new_data(vm, tensor, sources)
            tape(vm).write(vm.site(), boundary.alias(vm, tensor, "data"), "data", sources)
        elif tensor.leaf is not None:
            tape(vm).emit(WeightsUsed(vm.site(), [source], "loaded", frozenset([tensor.leaf])))
    else:
        tensor.keep(name, value)


def _was_swapped_out(alias: TensorValue) -> bool:
    """Whether the tensor has had other `.data` since, and has left the old memory to the alias."""
    return any(e.op == "data" and e.site.clock > alias.site.clock for e in alias.storage.writes)


def binary(vm: Machine, tensor: TensorValue, op: str, other: Val, reflected: bool) -> Val:
    if isinstance(other, Instance | Seq | str):
        return UNSUPPORTED
    if other is None and op in ("eq", "ne"):
        return op == "ne"
    other = Unknown() if other is None else other  # The program works, so it is something else.
    if isinstance(other, Severed) and other.is_array and other.is_whole and not reflected:
        if op in ("add", "sub", "mul", "truediv", "matmul"):
            boundary.to_numpy(vm, [tensor], "numpy.ndarray")
    name = _OPERATORS.get(op, op)
    if reflected and not isinstance(other, TensorValue):
        if type(other) is Unknown and (left := ops.operand_tensors(vm, other)):
            return ops.call(
                vm, f"Tensor.{name}", [other if op in _COMMUTING else left[0], tensor], {}
            )
        if op not in _COMMUTING and op not in _REFLECTED:
            return ops.unmodelled(vm, f"Tensor.__r{op}__", [tensor, other], {})
        name = _REFLECTED.get(op, name)
    return ops.call(vm, f"Tensor.{name}", [tensor, other], {})


def augment(vm: Machine, tensor: TensorValue, op: str, other: Val) -> Val:
    if op == "matmul":
        return Value.augment(tensor, vm, op, other)
    return ops.call(vm, f"Tensor.{_OPERATORS.get(op, op)}_", [tensor, other], {})


def unary(vm: Machine, tensor: TensorValue, op: str) -> Val:
    return ops.call(vm, f"Tensor.{_OPERATORS.get(op, op)}", [tensor], {})


get_item = indexing.get_item
set_item = indexing.set_item
iterate = indexing.rows
