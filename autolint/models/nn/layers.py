"""The layers of `torch.nn` that the op table describes."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from autolint.autograd.assumptions import Differentiated
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Native,
    Unknown,
    Val,
    argument,
    defaulted,
    likely,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.libraries.reshaping import as_packed, is_packed
from autolint.models.nn import sequence_layers
from autolint.models.nn.modules import MODULE, Method, methods, opaque_call
from autolint.models.nn.sequence_layers import RECURRENT
from autolint.models.state import tape
from autolint.models.tensor import boundary, gradients, ops, optable
from autolint.models.tensor.optable import Layer, Operand
from autolint.models.tensor.values import (
    TensorValue,
    may_be_tensor,
    usage,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_SIZE = re.compile(r"^num_|_(features|channels|size|dim|shape|model)$")
_UNKNOWN_OPTION = "unknown option"
_REACHED = Operand(flows=True, holds=False, saves=())


def _new_parameter(vm: Machine) -> TensorValue:
    tensor = TensorValue(vm.site(), "Parameter")
    tensor.is_parameter = tensor.dense = True
    return gradients.make_leaf(vm, tensor)


def _build(layer: Layer, vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    options: Kwargs = dict(layer.plain_defaults)
    if UNKNOWN_REST in kwargs:
        options = {key: defaulted(value) for key, value in options.items()}
    options.update(zip(layer.arguments, args, strict=False))
    if kwargs:
        options.update(kwargs)
        options.pop(UNKNOWN_REST, None)
        if layer.arguments and kwargs.keys() - layer.options - {UNKNOWN_REST}:
            module.noted(_UNKNOWN_OPTION)
    module.attrs.update(options)
    for key, value in options.items() if layer.weights else ():
        if may_be_tensor(value) and key not in layer.plain_defaults and _SIZE.search(key):
            usage(value).is_size = True
    affine = options.get("affine", options.get("elementwise_affine", MISSING))
    names = layer.weights if affine is MISSING else ("weight", "bias")
    for name in names:
        absent = likely(affine) is False or (
            "bias" in name and likely(options.get("bias")) is False
        )
        module.attrs.pop(name, None)  # The option `bias` would put it before the weight.
        module.attrs[name] = None if absent else _new_parameter(vm)
    for name in layer.buffers:
        module.attrs[name] = TensorValue(vm.site(), "buffer")
    module.partial = bool(layer.weights) and "weight" not in layer.weights and _is_deep(options)


def _is_deep(options: Kwargs) -> bool:
    return bool(options.get("num_layers", 1) != 1 or options.get("bidirectional", False))


def _forward(
    name: str, layer: Layer, vm: Machine, module: Instance, args: Args, kwargs: Kwargs
) -> Val:
    attrs, op = module.attrs, layer.op
    is_known = len(args) <= len(op.parameters)
    if kwargs:
        is_known &= {*op.parameters, UNKNOWN_REST} >= kwargs.keys()
    if (not is_known and name != "Identity") or _UNKNOWN_OPTION in module.notes:
        return opaque_call(vm, name, module, args, kwargs)
    if name == "Identity" or ("Dropout" in name and not _drops(vm, module)):
        return argument(args, kwargs, 0, "input")
    if layer.inplace_op is not None and vm.flag(attrs.get("inplace", False)):
        op = layer.inplace_op
    for value in args[: 2 if "Loss" in name else 1]:
        if may_be_tensor(value) and name not in RECURRENT:
            usage(value).is_tensor = True
    if not layer.weights and attrs.get("affine") and "weight" not in op.operands:
        op = op._replace(operands={**op.operands, "weight": _REACHED, "bias": _REACHED})
    given = ops.bind(op, args, kwargs)
    for key in op.operands:
        if key not in given and (key in attrs or isinstance(module.cls.find(key), Descriptor)):
            given[key] = module.get_attr(vm, key)
    if "reduction" in attrs:
        given["reduction"] = attrs["reduction"]
    given["self"] = module
    renorms = "max_norm" in attrs and isinstance(likely(attrs["max_norm"]), int | float)
    if renorms and isinstance(table := given.get("weight"), TensorValue):
        # The rows that are looked up are rescaled in place first.
        tape(vm).write(vm.site(), boundary.alias(vm, table, "detach"), "embedding_renorm_")
    result = ops.apply(vm, name, op, given)
    if op.inplace and isinstance(result, TensorValue) and result.storage.writes:
        result.storage.writes[-1].layer = module.built
    if attrs.get("return_indices"):
        return tuple_of(result, Unknown())
    if name in RECURRENT and isinstance(result, Seq) and is_packed(given.get("input")):
        output = result.items[0]
        result.items[0] = as_packed(output) if isinstance(output, TensorValue) else output
    elif name in sequence_layers.FIRST_WEIGHTS:
        sequence_layers.save(vm, name, module, given.get(op.parameters[0]), result)
    if name == "LSTM" and isinstance(result, Seq) and len(result.items) == 3:
        return tuple_of(result.items[0], tuple_of(*result.items[1:]))
    return result


def _drops(vm: Machine, module: Instance) -> bool:
    training = vm.flag(module.get_attr(vm, "training"), prefer=True)
    # In a layer that no program builds, a default of zero is only one choice of its user.
    rate = module.attrs.get("p")
    return training and (rate if tape(vm).events(Differentiated) else likely(rate)) != 0


@functools.cache
def layer_class(name: str) -> Val:
    layer = optable.layer(name)
    if layer is None:
        return MISSING
    table: dict[str, Method] = {
        "__init__": functools.partial(_build, layer),
        "forward": functools.partial(_forward, name, layer),
        "reset_parameters": lambda vm, module, args, kwargs: None,
    }
    cls = Class.modelled(f"torch.nn.{name}", [MODULE], methods(table))
    cls.attrs["from_pretrained"] = Descriptor("classmethod", Native(_from_pretrained))
    cls.attrs["convert_sync_batchnorm"] = Descriptor("staticmethod", Native(given_module))
    return cls


def _from_pretrained(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    module = vm.call(args[0], [], {})
    if vm.flag(argument(args, kwargs, 2, "freeze", True)):
        vm.call_method(module, "requires_grad_", False)
    return module


def given_module(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return argument(args, kwargs, 0, "module")
