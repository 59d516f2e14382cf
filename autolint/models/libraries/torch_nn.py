"""`torch.nn`: layers from the op table, containers, wrappers, and `init`."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from autolint.autograd.assumptions import Differentiated
from autolint.autograd.graph import NO
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Slice,
    Unknown,
    Val,
    argument,
    defaulted,
    likely,
    positional,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.libraries.reshaping import as_packed, is_packed
from autolint.models.nn import clipping, parametrizations
from autolint.models.nn.modules import MODULE, Method, is_module, methods
from autolint.models.state import tape
from autolint.models.tensor import boundary, factories, gradients, ops, optable
from autolint.models.tensor.grad_mode import Mode
from autolint.models.tensor.optable import Layer, Operand
from autolint.models.tensor.values import (
    TensorValue,
    as_tensor,
    may_be_tensor,
    tensors_in,
    usage,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_RECURRENT = ("LSTM", "GRU", "RNN")
_REACHED = Operand(flows=True, holds=False, saves=())


def _new_parameter(vm: Machine) -> TensorValue:
    tensor = TensorValue(vm.site(), "Parameter")
    tensor.is_parameter = tensor.dense = True
    return gradients.make_leaf(vm, tensor)


def _build(layer: Layer, vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    unsure = UNKNOWN_REST in kwargs
    options: Kwargs = {
        key: defaulted(value) if unsure else value
        for key, value in layer.defaults.items()
        if isinstance(value, str | int | float | None)
    }
    options |= {**dict(zip(layer.arguments, args, strict=False)), **kwargs}
    options.pop(UNKNOWN_REST, None)
    module.attrs.update(options)
    affine = options.get("affine", options.get("elementwise_affine", MISSING))
    names = layer.weights if affine is MISSING else ("weight", "bias")
    for name in names:
        absent = likely(affine) is False or (
            "bias" in name and likely(options.get("bias")) is False
        )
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
    if name == "Identity" or ("Dropout" in name and not _drops(vm, module)):
        return argument(args, kwargs, 0, "input")
    if layer.inplace_op is not None and vm.flag(attrs.get("inplace", False)):
        op = layer.inplace_op
    for value in args[: 2 if "Loss" in name else 1]:
        if may_be_tensor(value) and name not in _RECURRENT:
            usage(value).is_tensor = True
    if not layer.weights and attrs.get("affine") and "weight" not in op.operands:
        op = replace(op, operands={**op.operands, "weight": _REACHED, "bias": _REACHED})
    given = ops.bind(op, args, kwargs)
    for key in op.operands:
        if key not in given and (key in attrs or isinstance(module.cls.find(key), Descriptor)):
            given[key] = module.get_attr(vm, key)
    if "reduction" in attrs:
        given["reduction"] = attrs["reduction"]
    given["self"] = module
    if isinstance(likely(attrs.get("max_norm")), int | float) and isinstance(
        table := given.get("weight"), TensorValue
    ):
        # The rows that are looked up are rescaled in place first.
        tape(vm).write(vm.site(), boundary.alias(vm, table, "detach"), "embedding_renorm_")
    result = ops.apply(vm, name, op, given)
    if op.inplace and isinstance(result, TensorValue) and result.storage.writes:
        result.storage.writes[-1].layer = module.site
    if attrs.get("return_indices"):
        return tuple_of(result, Unknown())
    if name in _RECURRENT and isinstance(result, Seq) and is_packed(given.get("input")):
        output = result.items[0]
        result.items[0] = as_packed(output) if isinstance(output, TensorValue) else output
    if name == "LSTM" and isinstance(result, Seq) and len(result.items) == 3:
        return tuple_of(result.items[0], tuple_of(*result.items[1:]))
    return result


def _drops(vm: Machine, module: Instance) -> bool:
    training = vm.flag(module.get_attr(vm, "training"), prefer=True)
    # In a layer that no program builds, a default of zero is only one choice of its user.
    rate = module.attrs.get("p")
    return training and (rate if tape(vm).events(Differentiated) else likely(rate)) != 0


@functools.cache
def _layer_class(name: str) -> Val:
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
    cls.attrs["convert_sync_batchnorm"] = Descriptor("staticmethod", Native(_given_module))
    return cls


def _from_pretrained(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    module = vm.call(args[0], [], {})
    if vm.flag(argument(args, kwargs, 2, "freeze", True)):
        vm.call_method(module, "requires_grad_", False)
    return module


# Containers keep what they hold in their payload: a list, or a dict.


def _held(vm: Machine, module: Instance, kind: type = Seq) -> Seq | Map:
    if not isinstance(module.payload, Seq | Map):
        module.payload = Seq("list", [], born=vm.clock) if kind is Seq else Map(vm.clock)
    return module.payload


def _make_parameters(vm: Machine, module: Instance) -> None:
    """A container of parameters wraps the plain tensors that it is given, and leaves them plain."""
    if not any(cls.name in ("ParameterList", "ParameterDict") for cls in module.cls.mro):
        return

    def wrapped(value: Val) -> Val:
        is_plain = isinstance(value, TensorValue) and not value.is_parameter
        return factories.parameter(vm, [value], {}) if is_plain else value

    held = _held(vm, module)
    if isinstance(held, Seq):
        held.items = list(map(wrapped, held.items))
    else:
        held.entries = {slot: (key, wrapped(value)) for slot, (key, value) in held.entries.items()}


def _forwarded(name: str, kind: type) -> Method:
    def method(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        result = vm.call(_held(vm, module, kind).get_attr(vm, name), args, kwargs)
        _make_parameters(vm, module)
        return module if name in ("append", "extend") else result

    return method


def _get_item(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    (index,) = positional(args, 1)
    result = _held(vm, module).get_item(vm, index)
    if isinstance(index, Slice):
        part = Instance(SEQUENTIAL if module.is_a(SEQUENTIAL) else module.cls, vm)
        part.payload = result
        return part
    return module.attrs.get(index, result) if isinstance(index, str) else result


def _get_named(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    """A dict's entries are attributes too."""
    (name,) = positional(args, 1)
    held = _held(vm, module, Map)
    if not isinstance(name, str) or not isinstance(held, Map):
        return Unknown()
    found = held.find(name)
    return module.guessed.setdefault(name, Unknown(name, module)) if found is MISSING else found


def _container(path: str, kind: type, names: tuple[str, ...], extra: dict[str, Method]) -> Class:
    def fill(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
        given = [*args, *kwargs.values(), None][0]
        held = _held(vm, module, kind)
        if given is not None:
            vm.call_method(held, "extend" if kind is Seq else "update", given)
        _make_parameters(vm, module)

    def set_item(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
        _held(vm, module, kind).set_item(vm, *positional(args, 2))
        _make_parameters(vm, module)

    table: dict[str, Method] = {
        "__init__": fill,
        "__getitem__": _get_item,
        "__setitem__": set_item,
        "__iter__": lambda vm, module, args, kwargs: _held(vm, module, kind),
        "__len__": lambda vm, module, args, kwargs: _held(vm, module, kind).length(vm),
        "__contains__": lambda vm, module, args, kwargs: _held(vm, module, kind).contains(
            vm, *positional(args, 1)
        ),
        **{name: _forwarded(name, kind) for name in names},
        **(
            {"__iadd__": _forwarded("extend", Seq), "add_module": _add_named} if kind is Seq else {}
        ),
        **extra,
    }
    return Class.modelled(path, [MODULE], methods(table))


def _fill_sequential(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    exact = UNKNOWN_REST not in kwargs
    if len(args) == 1 and isinstance(args[0], Map):
        exact, named = args[0].exact, args[0].entries.values()
        module.guessed.update({key: layer for key, layer in named if isinstance(key, str)})
        args = args[0].values()
    module.payload = Seq("list", list(args), exact, vm.clock)


def _add_named(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    name, layer = argument(args, kwargs, 0, "name"), argument(args, kwargs, 1, "module")
    vm.call_method(_held(vm, module), "append", layer)
    if isinstance(name, str):
        module.guessed[name] = layer


def _run_sequential(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    value, node, held = argument(args, kwargs, 0, "input"), vm.node, _held(vm, module)
    layers = [
        *(held.items if isinstance(held, Seq) else ()),
        *filter(is_module, module.attrs.values()),
    ]
    for layer in layers or ([] if held.exact else [module.guessed.setdefault("0", Unknown())]):
        vm.spend()
        vm.node = node
        value = vm.call(Unknown() if layer is module else layer, [value], {})
    return value


def _wrap(vm: Machine, wrapper: Instance, args: Args, kwargs: Kwargs) -> None:
    wrapper.attrs["module"] = argument(args, kwargs, 0, "module")


def _parallel(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A data-parallel wrapper: a module around a known module, and an opaque one itself."""
    inner = argument(args[1:], kwargs, 0, "module")
    if not is_module(inner) or not (args and isinstance(args[0], Class)):
        return inner
    wrapper = Instance(args[0], vm)
    _wrap(vm, wrapper, [inner], {})
    return wrapper


def _parallel_class(path: str) -> Class:
    table: dict[str, Method] = {
        "__init__": _wrap,
        "forward": lambda vm, wrapper, args, kwargs: vm.call(
            wrapper.get_attr(vm, "module"), args, kwargs
        ),
        "no_sync": lambda vm, wrapper, args, kwargs: Plain(),
    }
    return Class.modelled(path, [MODULE], {**methods(table), "__new__": _parallel})


def _call_in_parallel(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    inputs = argument(args, kwargs, 1, "inputs")
    return vm.call(
        _given_module(vm, args, kwargs), inputs.items if isinstance(inputs, Seq) else [inputs], {}
    )


def _initialise(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor = as_tensor(vm, argument(args, kwargs, 0, "tensor"))
    if tensor is not None:
        mode = Mode(NO)
        mode.enter(vm)
        ops.write(vm, vm.site(), tensor, "nn.init", None, [])
        mode.exit(vm)
    return tensor or Unknown()


def _as_vector(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    parameters = vm.collect(argument(args, kwargs, 0, "parameters"))
    return ops.call(vm, "torch.cat", [Seq("list", *parameters)], {})


def _from_vector(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """It assigns each parameter's `.data`, so no version changes."""
    for tensor in tensors_in(vm.collect(argument(args, kwargs, 1, "parameters"))[0]):
        tape(vm).write(vm.site(), boundary.alias(vm, tensor, "data"), "vector_to_parameters")


def _given_module(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return argument(args, kwargs, 0, "module")


_LIST_METHODS = ("append", "extend", "insert", "pop")
_DICT_METHODS = ("keys", "values", "items", "update", "get", "pop", "clear")
SEQUENTIAL = _container(
    "torch.nn.Sequential",
    Seq,
    _LIST_METHODS,
    {"__init__": _fill_sequential, "forward": _run_sequential},
)
_PARAMETER = Native(factories.parameter, "torch.nn.Parameter")

MODELS: dict[str, Model] = {
    "torch.nn.Module": MODULE,
    "torch.nn.modules.Module": MODULE,
    "torch.nn.modules.module.Module": MODULE,
    "torch.jit.ScriptModule": MODULE,
    "torch.nn.Sequential": SEQUENTIAL,
    "torch.nn.Parameter": _PARAMETER,
    "torch.nn.parameter.Parameter": _PARAMETER,
    **{
        f"torch.nn.{name}List": _container(f"torch.nn.{name}List", Seq, _LIST_METHODS, {})
        for name in ("Module", "Parameter")
    },
    **{
        f"torch.nn.{name}Dict": _container(
            f"torch.nn.{name}Dict", Map, _DICT_METHODS, {"__getattr__": _get_named}
        )
        for name in ("Module", "Parameter")
    },
    **{
        path: _parallel_class(path)
        for path in (
            "torch.nn.DataParallel",
            "torch.nn.parallel.DataParallel",
            "torch.nn.parallel.DistributedDataParallel",
            "torch.nn.parallel.distributed.DistributedDataParallel",
            "torch.distributed.fsdp.FullyShardedDataParallel",
            "apex.parallel.DistributedDataParallel",
        )
    },
    "torch.distributed.tensor.parallel.parallelize_module": _given_module,
    "torch.nn.utils.parameters_to_vector": _as_vector,
    "torch.nn.utils.vector_to_parameters": _from_vector,
    "torch.nn.parallel.data_parallel": _call_in_parallel,
    "torch.distributed.fsdp.fully_shard": _given_module,
    **{f"torch.nn.utils.{name}": each for name, each in parametrizations.FUNCTIONS.items()},
}


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if owner == "torch.nn" or owner.startswith("torch.nn.modules"):
        return _layer_class(name)
    if owner == "torch.nn.init" and not name.startswith(("calculate", "_calculate")):
        return _initialise
    clips = owner.startswith("torch.nn.utils") and name.startswith(("clip_grad_", "clip_grads_"))
    return clipping.clip_parameters if clips else MISSING
