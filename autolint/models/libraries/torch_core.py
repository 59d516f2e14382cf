"""`torch` itself: factories, grad mode, autograd, and the functions of the op table."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from autolint.autograd.assumptions import FUSED_ATTENTION
from autolint.autograd.graph import ASSUMED, CERTAIN, MAYBE, NO, Node
from autolint.interpreter.builtins import isinstance_, plain
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Items,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    defaulted,
    likely,
)
from autolint.interpreter.values.iterators import ahead
from autolint.interpreter.values.sequences import Seq
from autolint.models.opaque.calls import plain_result
from autolint.models.opaque.graph_inference import may_be_frozen
from autolint.models.state import state, tape
from autolint.models.tensor import boundary, factories, gradients, ops, optable, protocol
from autolint.models.tensor.grad_mode import ImmediateMode, InferenceMode, Mode, Nesting, Switch
from autolint.models.tensor.operand_copies import is_product_of_views
from autolint.models.tensor.values import (
    TensorValue,
    as_tensor,
    may_be_tensor,
    tensors_in,
    tracked,
    usage,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_SIZED = ("zeros", "ones", "empty", "full", "rand", "randn", "eye", "randperm")
_OTHER_FACTORIES = (
    "randint arange range linspace logspace tril_indices triu_indices hann_window hamming_window "
    "blackman_window bartlett_window kaiser_window fft.fftfreq fft.rfftfreq"
).split()
_LIKES = ("zeros", "ones", "empty", "full", "rand", "randn", "randint")
_FLOAT_CLASSES = ("Tensor", "FloatTensor", "DoubleTensor", "HalfTensor")
_INTEGER_CLASSES = ("LongTensor", "IntTensor", "ByteTensor", "BoolTensor")
_INPLACE_POSITIONS = {
    "leaky_relu": 2,
    "elu": 2,
    "celu": 2,
    "hardtanh": 3,
    "threshold": 3,
    "rrelu": 4,
}
_WITHOUT_GRADIENTS = ("torch.cuda.", "torch.backends.", "torch.random.", "torch.onnx.")


def _factory(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if "out" in kwargs:
        return ops.unmodelled(vm, f"torch.{name}", args, kwargs)
    size = () if name not in _SIZED else args[:1] if name == "full" else args
    tensor = factories.fresh(vm, name, kwargs, size=size)
    return factories.full(tensor, args, kwargs) if name == "full" else tensor


def _like(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor = factories.fresh(vm, name, kwargs, like=argument(args, kwargs, 0, "input"))
    return factories.full(tensor, args, kwargs) if name == "full" else tensor


def _typed(name: str, on_cpu: bool, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if name in _INTEGER_CLASSES:
        tensor = factories.from_data(vm, args[:1], {}, name)
        tensor.integral, tensor.dtype = True, None
    else:
        tensor = factories.keeping_graph(vm, args, kwargs, name)
    if not on_cpu and tensor.node is None:
        tensor.device = tensor.placed = "cuda"
    return tensor


def _asarray(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Unlike `as_tensor`, it can be told whether the result requires grad."""
    data = argument(args, kwargs, 0, "obj")
    tensor = factories.keeping_graph(vm, [data], kwargs, "as_tensor")
    if kwargs.keys().isdisjoint(("requires_grad", "copy", UNKNOWN_REST)):
        return tensor
    if tracked(data) is None:
        return gradients.apply_requires_grad(vm, tensor, kwargs)
    if kwargs.get("requires_grad") is False:
        return boundary.alias(vm, tensor, "detach")
    return ops.unmodelled(vm, "torch.asarray", args, kwargs)


def _from_numpy(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor = factories.from_data(vm, args, {}, "from_numpy")
    tensor.dtype, tensor.dense, tensor.scalar = None, False, False
    return tensor


def _mode(level: int, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """With an argument, it is a decorator without its parentheses."""
    return Mode(level).call(vm, args, {}) if args else Mode(level)


def _inference_mode(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    first = argument(args, kwargs, 0, "mode", True)
    if isinstance(first, Value) and first.binds:
        return InferenceMode(NO).call(vm, args, {})
    return InferenceMode(NO if vm.flag(first, prefer=True) else CERTAIN)


def _set_grad_enabled(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    enabled = vm.flag(argument(args, kwargs, 0, "mode"), prefer=True)
    return ImmediateMode(vm, CERTAIN if enabled else NO)


def _is_grad_enabled(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return Plain() if tape(vm).mode == MAYBE else bool(tape(vm).mode)


def _backward(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    gradients.tensor_backward(vm, argument(args, kwargs, 0, "tensors"), args[1:], kwargs)


def _distributed_backward(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """Its gradients gather in a context of their own, and not in `.grad`."""
    roots, retain = (
        argument(args, kwargs, 1, "roots"),
        argument(args, kwargs, 2, "retain_graph", None),
    )
    gradients.backward(vm, roots, retain=retain, accumulates=False)


def _no_gpu_by_default(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return state(vm).notes.setdefault(boundary.HAS_A_GPU, defaulted(False))


def _change_defaults(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    state(vm).standard_defaults = False


def _autocast(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return Nesting("autocast_depth") if kwargs.get("enabled") is not False else Switch()


def _same(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A wrapper that leaves autograd as it is; with no function, a decorator that does."""
    return args[0] if args else kwargs.get("model") or Native(_same)


def _is_tensor(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor_class = vm.domain.library(vm, "torch.Tensor")
    return isinstance_(vm, [argument(args, kwargs, 0, "obj"), tensor_class], {})


def _method(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    tensor = as_tensor(vm, argument(args, kwargs, 0, "input"))
    return protocol.call_method(vm, tensor, name, args[1:], kwargs) if tensor else Unknown()


def _functional(path: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A function of `torch.nn.functional`, with the options that change what it saves."""
    name, kwargs = path.rpartition(".")[2], dict(kwargs)
    if "dropout" in name:
        training = vm.flag(argument(args, kwargs, 2, "training", "alpha" not in name), prefer=True)
        if not training or likely(argument(args, kwargs, 1, "p", 0.5)) == 0:
            return argument(args, kwargs, 0, "input")
        inplace = vm.flag(argument(args, kwargs, 3, "inplace", False))
        return _as_layer(vm, "Dropout", name, argument(args, kwargs, 0, "input"), inplace)
    if name == "pad" and argument(args, kwargs, 2, "mode", "") in ("reflect", "replicate"):
        return _as_layer(vm, "ReflectionPad2d", name, argument(args, kwargs, 0, "input"))
    for each in args[:2] if name in ("cross_entropy", "nll_loss") else ():
        if may_be_tensor(each):
            usage(each).is_tensor = True
    if name == "scaled_dot_product_attention":
        return _attention(vm, path, args, kwargs)
    if optable.has(f"{path}_"):
        position = _INPLACE_POSITIONS.get(name, 1)
        path += "_" if vm.flag(argument(args, kwargs, position, "inplace", False)) else ""
        kwargs.pop("inplace", None)
        args = args[:position]
    return ops.call(vm, path, args, kwargs)


def _attention(vm: Machine, path: str, args: Args, kwargs: Kwargs) -> Val:
    """The fused kernels, which a batch of heads gets unless it has dropout, save their inputs."""
    result = ops.call(vm, path, args, kwargs)
    is_fused = argument(args, kwargs, 4, "dropout_p", 0) == 0
    is_checked = not (state(vm).unchecked_depth or state(vm).autocast_depth)
    if isinstance(result, TensorValue) and (node := result.node) and is_fused and is_checked:
        kernel = Node(node.site, FUSED_ATTENTION, [], min(node.exists, ASSUMED))
        for tensor in tensors_in(args[:3]):
            if not tensor.strided:
                node.save(tensor, kernel)
    return result


def _einsum(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A product whose axes can be merged without a copy is a `bmm` of views, which saves them."""
    equation = argument(args, kwargs, 0, "equation")
    operands = args[1].items if len(args) == 2 and isinstance(args[1], Seq) else args[1:]
    is_of_two = isinstance(equation, str) and len(operands) == 2
    if not (is_of_two and is_product_of_views(str(equation), operands)):
        return ops.call(vm, "torch.einsum", args, kwargs)
    result = ops.call(vm, "torch.bmm", operands, {})
    if isinstance(result, TensorValue):  # Its axes are then put in the order that was asked for.
        result.dense, result.strided = False, True
    return result


def _as_layer(vm: Machine, layer_name: str, name: str, value: Val, inplace: bool = False) -> Val:
    layer = optable.layer(layer_name)
    op = layer and (layer.inplace_op if inplace else layer.op)
    return ops.apply(vm, name + "_" * inplace, op, {"input": value}) if op else Unknown()


def _for_each(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`torch._foreach_add_(tensors, others)` and its kin: a method, for each tensor of a list."""
    tensors, exact = vm.collect(argument(args, kwargs, 0, "self"))
    others = [ahead(vm, arg) if isinstance(arg, Seq) else arg for arg in args[1:]]
    results = []
    for index, tensor in enumerate(tensors):
        row = [each.at(index, False) if isinstance(each, Items) else each for each in others]
        results.append(vm.call(vm.get_attr(tensor, name), row, kwargs))
    return Seq("list", results, exact, vm.clock)


def _table(path: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return ops.call(vm, path, args, kwargs)


_MODES: dict[str, Model] = {
    "no_grad": partial(_mode, NO),
    "inference_mode": _inference_mode,
    "enable_grad": partial(_mode, CERTAIN),
    "set_grad_enabled": _set_grad_enabled,
}

MODELS: dict[str, Model] = {
    **{f"torch.{name}": partial(_factory, name) for name in (*_SIZED, *_OTHER_FACTORIES)},
    **{f"torch.{name}_like": partial(_like, name) for name in _LIKES},
    **{
        f"{prefix}.{name}": partial(_typed, name, prefix == "torch")
        for name in (*_FLOAT_CLASSES, *_INTEGER_CLASSES)
        for prefix in ("torch", "torch.cuda")
    },
    "torch._C._set_grad_enabled": _set_grad_enabled,
    "torch.tensor": factories.from_data,
    "torch.as_tensor": partial(factories.keeping_graph, name="as_tensor"),
    "torch.asarray": _asarray,
    "torch.from_numpy": _from_numpy,
    **{f"torch.{name}": partial(_method, name) for name in ("detach", "nonzero", "unique")},
    "torch.autograd.Variable": factories.variable,
    "torch.autograd.variable.Variable": factories.variable,
    "torch.device": lambda vm, args, kwargs: boundary.Device(boundary.device_of([*args, 0][0])),
    "torch.einsum": _einsum,
    "torch.is_tensor": _is_tensor,
    "torch.is_grad_enabled": _is_grad_enabled,
    **{
        f"{prefix}.{name}": handler
        for prefix in ("torch", "torch.autograd", "torch.autograd.grad_mode")
        for name, handler in _MODES.items()
    },
    "torch.autograd.backward": _backward,
    "torch.distributed.autograd.backward": _distributed_backward,
    "torch.cuda.is_available": _no_gpu_by_default,
    "torch.autograd.grad": gradients.autograd_grad,
    **{f"torch.{prefix}autocast": _autocast for prefix in ("", "amp.", "cuda.amp.", "cpu.amp.")},
    **{
        f"torch.autograd.graph.{name}": lambda vm, args, kwargs: Nesting("unchecked_depth")
        for name in ("saved_tensors_hooks", "save_on_cpu", "allow_mutation_on_saved_tensors")
    },
    **{
        f"torch.set_default_{what}": _change_defaults for what in ("dtype", "device", "tensor_type")
    },
    **dict.fromkeys(("torch.compile", "torch.jit.script", "torch.jit.trace"), _same),
    # An exported module keeps the flags that it was saved with, and is often saved frozen.
    "torch.jit.load": lambda vm, args, kwargs: may_be_frozen(vm, Unknown()),
    **dict.fromkeys(
        ("torch.jit.is_scripting", "torch.jit.is_tracing", "torch.onnx.is_in_onnx_export"),
        lambda *_: False,
    ),
    **dict.fromkeys(("torch.manual_seed", "torch.Size", "torch.finfo"), plain_result),
    "torch.save": partial(boundary.use_as_weights, "saved"),
    **dict.fromkeys(
        ("torch.equal", "torch.allclose"), partial(boundary.use_as_weights, "compared")
    ),
    "torch.numel": plain,
}
ALIASES = {
    "torch.torch": "torch",
    "torch.functional.F": "torch.nn.functional",
    "torch.nn.functional.torch": "torch",
    **{f"torch.functional.{name}": f"torch.{name}" for name in ("Tensor", "einsum", "split")},
    **{
        f"torch.nn.modules.container.{name}": f"torch.nn.{name}"
        for name in ("ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential")
    },
    **{
        f"torch.utils.data.dataset.{name}": f"torch.utils.data.{name}"
        for name in ("Dataset", "TensorDataset")
    },
    "torch.distributed.fsdp.fully_sharded_data_parallel.FullyShardedDataParallel": (
        "torch.distributed.fsdp.FullyShardedDataParallel"
    ),
}


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if owner == "torch.Tensor" and protocol.has_method(name):
        return partial(_method, name)
    if path.startswith("torch._foreach_"):
        return partial(_for_each, name.removeprefix("_foreach_"))
    if path.startswith("torch.") and optable.has(path):
        return partial(_functional if owner == "torch.nn.functional" else _table, path)
    if owner == "torch" and name.endswith("_") and protocol.has_method(name):
        return partial(_method, name)
    is_plain = path.startswith(_WITHOUT_GRADIENTS) and name.islower() and "amp" not in path
    return plain if is_plain and owner != "torch.backends" else MISSING
