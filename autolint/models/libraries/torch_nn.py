"""`torch.nn`: where its models are found, its parallel wrappers, `init` and `utils`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.graph import NO
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    argument,
    likely,
)
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn import clipping, containers, module_methods, parametrizations
from autolint.models.nn.layers import given_module, layer_class
from autolint.models.nn.modules import MODULE, Method, is_module, methods
from autolint.models.state import tape
from autolint.models.tensor import boundary, factories, ops
from autolint.models.tensor.grad_mode import Mode
from autolint.models.tensor.values import (
    as_tensor,
    tensors_in,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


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
        given_module(vm, args, kwargs), inputs.items if isinstance(inputs, Seq) else [inputs], {}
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


def _loss_base(name: str, *parameters: str) -> Class:
    """A private base of torch's criteria, from which projects derive their own."""

    def build(vm: Machine, criterion: Instance, args: Args, kwargs: Kwargs) -> None:
        given = {
            each: argument(args, kwargs, position, each, "mean" if each == "reduction" else None)
            for position, each in enumerate((*parameters, "size_average", "reduce", "reduction"))
        }
        is_legacy = any(likely(given[each]) is not None for each in ("size_average", "reduce"))
        criterion.attrs["reduction"] = Plain("reduction") if is_legacy else given["reduction"]
        for each in parameters:
            vm.call_method(criterion, "register_buffer", each, given[each])

    return Class.modelled(f"torch.nn.{name}", [MODULE], methods({"__init__": build}))


MODULE.attrs.update(module_methods.ATTRIBUTES)
_PARAMETER = Native(factories.parameter, "torch.nn.Parameter")

MODELS: dict[str, Model] = {
    "torch.nn.Module": MODULE,
    "torch.nn.modules.Module": MODULE,
    "torch.nn.modules.module.Module": MODULE,
    "torch.jit.ScriptModule": MODULE,
    "torch.nn.modules.loss._Loss": _loss_base("_Loss"),
    "torch.nn.modules.loss._WeightedLoss": _loss_base("_WeightedLoss", "weight"),
    **containers.CLASSES,
    "torch.nn.Parameter": _PARAMETER,
    "torch.nn.parameter.Parameter": _PARAMETER,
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
    "torch.distributed.tensor.parallel.parallelize_module": given_module,
    "torch.nn.utils.parameters_to_vector": _as_vector,
    "torch.nn.utils.vector_to_parameters": _from_vector,
    "torch.nn.parallel.data_parallel": _call_in_parallel,
    "torch.distributed.fsdp.fully_shard": given_module,
    **{f"torch.nn.utils.{name}": each for name, each in parametrizations.FUNCTIONS.items()},
}


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if owner == "torch.nn" or owner.startswith("torch.nn.modules"):
        return layer_class(name)
    if owner == "torch.nn.init" and not name.startswith(("calculate", "_calculate")):
        return _initialise
    clips = owner.startswith("torch.nn.utils") and name.startswith(("clip_grad_", "clip_grads_"))
    return clipping.clip_parameters if clips else MISSING
