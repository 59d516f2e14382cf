"""Custom functions and operators, and activation checkpointing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.graph import CERTAIN, NO
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import FORWARD
from autolint.models.harness import Harness, Subject
from autolint.models.state import state, tape
from autolint.models.tensor import boundary, custom_functions, ops
from autolint.models.tensor.custom_backward import method_node
from autolint.models.tensor.custom_functions import FUNCTION
from autolint.models.tensor.grad_mode import Decorated, Mode, Nesting
from autolint.models.tensor.values import TensorValue, may_be_tensor, tensors_in, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_CHECKPOINT_OPTIONS = frozenset(
    "use_reentrant preserve_rng_state context_fn determinism_check debug early_stop".split()
)


def _drive(vm: Machine, subject: Subject) -> bool:
    """Apply a function that nobody is seen to call, with the fewest arguments that it takes."""
    cls = subject.receiver.cls
    forward = method_node(cls, FORWARD)
    if subject.function.name != "backward":
        return False
    if forward is None:
        return True
    required = [each for each in forward.parameters if each.default is None]
    args: Args = [Unknown(each.name) for each in required if each.kind == "positional"]
    args = args[cls.find("setup_context") is MISSING :]
    args += [Unknown(each.name) for each in required if each.kind == "star"]
    vm.node, tape(vm).ambient_mode = forward, CERTAIN
    custom_functions.apply(vm, cls, args, {}, implied=True)
    return True


class _CustomOp(Value):
    """Its body runs with grad mode off. Whether a gradient passes depends on what is registered."""

    def __init__(self, function: Val) -> None:
        self._body = Decorated(Mode(NO), function)

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        node = vm.node
        self._body.call(vm, args, kwargs)
        vm.node = node
        return ops.unmodelled(vm, "torch.library.custom_op", args, kwargs)

    def get_attr(self, vm: Machine, name: str) -> Val:
        return Plain(name)


def _custom_op(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if len(args) > 1:
        return _CustomOp(args[1])
    return Native(lambda vm, args, kwargs: _CustomOp(argument(args, kwargs, 0, "fn")))


def _checkpoint(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    node, passed = vm.node, {k: v for k, v in kwargs.items() if k not in _CHECKPOINT_OPTIONS}
    function = Decorated(Nesting("unchecked_depth"), argument(args, kwargs, 0, "function"))
    started = vm.tick()
    result = function.call(vm, args[1:], passed)
    made = (each.node for each in tensors_in([result]) if not state(vm).unchecked_depth)
    for last in (each for each in made if each and each.parents and each.site.clock > started):
        for tensor in filter(None, map(tracked, args[1:])):  # It runs again from these.
            last.save(tensor, last)
    # The reentrant kind is a custom function, which sees only its direct arguments.
    is_reentrant = likely(kwargs.get("use_reentrant")) in (True, None) and not passed
    if not is_reentrant or any(map(_may_require_grad, args[1:])):
        return result
    vm.node = node
    if isinstance(result, Seq):
        return result.like(vm, [_cut(vm, each) for each in result.items])
    return _cut(vm, result)


def _may_require_grad(value: Val) -> bool:
    return value.node is not None if isinstance(value, TensorValue) else may_be_tensor(value)


def _cut(vm: Machine, value: Val) -> Val:
    tensor = tracked(value)
    if tensor is None or tensor.node is None:
        return value
    return boundary.alias(vm, tensor, "checkpoint") if tensor is value else Unknown()


def _checkpoint_sequential(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """The last segment runs plainly."""
    functions, exact = vm.collect(argument(args, kwargs, 0, "functions"))
    segments = likely(argument(args, kwargs, 1, "segments"))
    value, node = argument(args, kwargs, 2, "input"), vm.node
    if not (exact and isinstance(segments, int) and segments > 0) or UNKNOWN_REST in kwargs:
        return _checkpoint(vm, [_chain(functions), value], {"use_reentrant": False})
    options = {"use_reentrant": argument(args, kwargs, 3, "use_reentrant", None)}
    size = len(functions) // segments
    for index in range(segments - 1 if size else 0):
        vm.node = node
        value = _checkpoint(vm, [_chain(functions[index * size :][:size]), value], options)
    vm.node = node
    return _chain(functions[(segments - 1) * size :]).call(vm, [value], {})


def _chain(functions: Args) -> Native:
    def run(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        value, node = args[0], vm.node
        for function in functions:
            vm.node = node
            value = vm.call(function, [value], {})
        return value

    return Native(run)


MODELS: dict[str, Model] = {
    "torch.autograd.Function": FUNCTION,
    "torch.autograd.function.Function": FUNCTION,
    "torch.autograd.function.InplaceFunction": FUNCTION,
    "torch.library.custom_op": _custom_op,
    "torch.utils.checkpoint.checkpoint": _checkpoint,
    "torch.utils.checkpoint.checkpoint_sequential": _checkpoint_sequential,
    "torch.autograd.set_detect_anomaly": lambda vm, args, kwargs: Plain(),
}
HARNESSES = [Harness(FUNCTION, _drive, always=frozenset({"backward"}))]
