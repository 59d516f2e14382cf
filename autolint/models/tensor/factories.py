"""The ways to make a tensor that has no history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Kwargs,
    Unknown,
    Val,
    argument,
)
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import state
from autolint.models.tensor import boundary, gradients, layout
from autolint.models.tensor.values import (
    Severed,
    TensorValue,
    as_tensor,
    contents,
    cuts_of,
    may_be_tensor,
    number_in,
    tensors_in,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_INTEGRAL = frozenset({"randint", "randperm", "tril_indices", "triu_indices"})
_FILLED = {"zeros": 0.0, "ones": 1.0}


def fresh(
    vm: Machine, name: str, kwargs: Kwargs, like: Val = None, size: Sequence[Val] = ()
) -> TensorValue:
    """`size` is the arguments that give its shape."""
    tensor = TensorValue(vm.site(), name)
    tensor.filled = _FILLED.get(name.removeprefix("new_").removesuffix("_like"))
    model = like if isinstance(like, TensorValue) else None
    dtype = boundary.dtype_of(kwargs.get("dtype"))
    standard = like is None and state(vm).standard_defaults and UNKNOWN_REST not in kwargs
    if "dtype" not in kwargs:
        tensor.integral = name in _INTEGRAL or bool(model and model.integral)
        floats = standard and not tensor.integral and name not in ("arange", "full", "tensor")
        tensor.dtype = "float32" if floats else None
    else:
        tensor.integral = dtype == "integer"
        tensor.dtype = None if tensor.integral else dtype
    tensor.device = boundary.device_of(kwargs.get("device", "cpu" if standard else None))
    tensor.placed = kwargs.get("device", Unknown() if like or UNKNOWN_REST in kwargs else None)
    tensor.dense = like is None or bool(model and model.dense)
    lengths, is_whole = _lengths(size, kwargs)
    if lengths and isinstance(lengths[0], int):
        tensor.length(vm).hint = lengths[0]
    if model and not name.startswith("new"):
        tensor.rank = layout.rank_of(model)
    elif is_whole:
        tensor.rank = len(lengths)
    return gradients.apply_requires_grad(vm, tensor, kwargs)


def _lengths(size: Sequence[Val], kwargs: Kwargs) -> tuple[Sequence[Val], bool]:
    """The lengths of the axes that are in sight, and whether there are no others."""
    match size:
        case [Seq() as shape]:
            return shape.items, shape.exact
    return size, len(size) > 1 and UNKNOWN_REST not in kwargs


def integers(vm: Machine, name: str) -> TensorValue:
    tensor = TensorValue(vm.site(), name)
    tensor.integral = True
    return tensor


def full(tensor: TensorValue, args: Args, kwargs: Kwargs) -> TensorValue:
    """Completes `full`, `full_like` or `new_full`."""
    value = argument(args, kwargs, 1, "fill_value")
    tensor.filled = number_in(value)
    tensor.cuts = value.cuts if isinstance(value, Severed) else ()
    return tensor


def from_data(vm: Machine, args: Args, kwargs: Kwargs, name: str = "tensor") -> TensorValue:
    """`torch.tensor(data)`: a copy, without any graph that the data had."""
    data = argument(args, kwargs, 0, "data", None)
    parts = contents([data])
    copied = Severed(boundary.cut_to_numbers(vm, "torch.tensor", tensors_in(parts)))
    tensor = fresh(vm, name, kwargs)
    tensor.cuts = cuts_of([*parts, copied])
    if any(map(_may_be_computed, parts)):
        tensor.may_copy_a_result = True
    numbers = data.items if isinstance(data, Seq) else [data]
    if "dtype" not in kwargs and name == "tensor" and numbers:
        tensor.integral = all(isinstance(each, int) for each in numbers)
        if any(isinstance(each, float) for each in numbers) and state(vm).standard_defaults:
            tensor.dtype = "float32"
    if (isinstance(data, Severed) and not data.is_array) or isinstance(data, int | float):
        tensor.scalar = name == "tensor"
    elif not isinstance(data, Seq):
        tensor.scalar = data.scalar if isinstance(data, TensorValue) else None
    if len(numbers) == 1 and (name == "tensor" or isinstance(data, Seq)):
        tensor.filled = number_in(numbers[0])
    return tensor


def _may_be_computed(part: Val) -> bool:
    """Unlike a number that is written out, or a setting."""
    if isinstance(part, Seq):
        return not part.exact and not part.items
    is_unknown = may_be_tensor(part) and number_in(part) is None
    return is_unknown or isinstance(part, Severed | TensorValue)


def keeping_graph(vm: Machine, args: Args, kwargs: Kwargs, name: str) -> TensorValue:
    """`as_tensor(data)` or `Tensor(data)`, which keep the graph of a tensor but not of a list."""
    data = args[0] if len(args) == 1 else kwargs.get("data")
    if type(data) is Unknown and (name == "as_tensor" or data.usage is not None):
        data = as_tensor(vm, data)
    if isinstance(data, TensorValue):
        return boundary.move(vm, data, boundary.dtype_of(kwargs.get("dtype")), None, False)
    tensor = from_data(vm, [data], kwargs, name)
    tensor.dtype = tensor.dtype if name in ("Tensor", "FloatTensor") else None
    return tensor


def parameter(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor = _rewrapped(vm, argument(args, kwargs, 0, "data", None), "Parameter")
    tensor.is_parameter = True
    if vm.flag(argument(args, kwargs, 1, "requires_grad", True), prefer=True):
        gradients.make_leaf(vm, tensor)
    return tensor


def variable(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor = _rewrapped(vm, argument(args, kwargs, 0, "data", None), "Variable")
    return gradients.apply_requires_grad(vm, tensor, kwargs)


def _rewrapped(vm: Machine, data: Val, how: str) -> TensorValue:
    source = as_tensor(vm, data)
    if source is None:
        return TensorValue(vm.site(), how)
    tensor = boundary.alias(vm, source, how)
    if how == "Parameter":
        tensor.untracked, tensor.from_grads = False, frozenset()
        if source.leaf is not None and source.site.statement is tensor.site.statement:
            tensor.cuts = source.cuts  # Its `requires_grad=True` is needless, and cuts nothing.
        if source.storage.leaf is not None:  # Two leaves on one storage are beyond the model.
            tensor.storage = type(source.storage)()
    return tensor
