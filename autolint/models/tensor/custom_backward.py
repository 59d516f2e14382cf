"""The `ctx` of a custom function, and a dry run of its `backward`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from autolint.autograd.function_events import Gradients, Slot
from autolint.autograd.graph import ASSUMED, NO
from autolint.autograd.tape import Tape
from autolint.interpreter.signals import Raised
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Condition,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    likely,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import state
from autolint.models.tensor.values import TensorValue, may_be_tensor, tensors_in, tracked
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of, statements_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


@dataclass
class Marks:
    """What `forward` has told its `ctx`."""

    saved: Seq = field(default_factory=lambda: Seq("tuple", []))
    plain: list[TensorValue] = field(default_factory=list)
    dirty: list[TensorValue] = field(default_factory=list)
    saved_were_read: bool = False


def _marks(args: Args) -> Marks:
    payload = args[0].payload if args and isinstance(args[0], Instance) else None
    return payload if isinstance(payload, Marks) else Marks()


def _save_for_backward(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    _marks(args).saved = Seq("tuple", args[1:], UNKNOWN_REST not in kwargs)


def _saved_tensors(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    _marks(args).saved_were_read = True
    return _marks(args).saved


_CONTEXT = Class.modelled(
    "torch.autograd.function.FunctionCtx",
    [],
    {
        "save_for_backward": _save_for_backward,
        "mark_non_differentiable": lambda vm, args, _: _marks(args).plain.extend(tensors_in(args)),
        "mark_dirty": lambda vm, args, _: _marks(args).dirty.extend(tensors_in(args)),
        "set_materialize_grads": lambda *_: None,
    },
)
_CONTEXT.attrs.update(
    dict.fromkeys(
        ("saved_tensors", "saved_variables"), Descriptor("property", Native(_saved_tensors))
    )
)


def new_context(vm: Machine, marks: Marks, arguments: Seq) -> Instance:
    context = Instance(_CONTEXT, vm)
    context.payload = marks
    context.attrs["needs_input_grad"] = arguments.like(vm, [*map(_needs_grad, arguments.items)])
    return context


def _needs_grad(value: Val) -> Val:
    if (tensor := tracked(value)) is None:
        return Plain() if may_be_tensor(value) else False
    return tensor.node is not None and (tensor.requires_grad >= ASSUMED or Plain())


def slot_of(value: Val) -> Slot:
    if isinstance(value, TensorValue):
        return "tensor"
    if value is None:
        return "none"
    default = likely(value)
    is_plain = (
        _is_number(value)
        or isinstance(value, Seq)
        or not (default is None or isinstance(default, Value))
    )
    return "plain" if is_plain else "unknown"


def _is_number(value: Val) -> bool:
    """A comparison of opaque values is plain too, but may be a mask."""
    return isinstance(value, Plain) and not isinstance(value, Condition)


def method_node(cls: Class, name: str) -> ir.Function | None:
    bodies = (each.node.body for each in cls.mro if each.node is not None)
    methods = (function for body in bodies for function, owners in functions_of(body) if not owners)
    return next((each for each in methods if each.name == name), None)


@dataclass(eq=False)
class DryRun(Value):
    """`gradients` is None if their number is not known."""

    reads_saved: bool = True
    gradients: Gradients | None = None


def dry_run(vm: Machine, cls: Class, context: Instance, marks: Marks, outputs: int) -> DryRun:
    """Run `backward` on stand-ins and on a tape of its own, so that it leaves nothing behind."""
    function = method_node(cls, "backward")
    if function is None:
        return DryRun()
    copied = Marks(marks.saved.like(vm, [_stand_in(vm, each) for each in marks.saved.items]))
    double = Instance(_CONTEXT, vm)
    double.payload = copied
    double.attrs.update({name: _stand_in(vm, value) for name, value in context.attrs.items()})
    named = [each for each in function.parameters if each.kind == "positional"]
    count = max(outputs, sum(each.default is None for each in named) - 1)
    given = [TensorValue(vm.site(), "grad_output", scalar=None) for _ in range(count)]
    returns = [each for each in statements_of(function.body) if isinstance(each, ir.Return)]
    visits = [vm.visits.get(each, 0) for each in returns]
    real, state(vm).tape = state(vm).tape, Tape()
    state(vm).tape.chosen_mode = NO
    try:
        result = vm.call(cls.get_attr(vm, "backward"), [double, *given], {})
    except Raised:
        return DryRun()
    finally:
        state(vm).tape = real
    ran = [each for each, old in zip(returns, visits, strict=True) if vm.visits.get(each, 0) > old]
    if ran:
        return DryRun(copied.saved_were_read, _gradients(vm, ran[-1], result))
    computes = any(isinstance(each, ir.Assign) for each in statements_of(function.body))
    if returns or result is not None or not computes:
        return DryRun()
    site = replace(vm.site(), node=function)
    return DryRun(copied.saved_were_read, Gradients(site, ("none",), has_return=False))


def _stand_in(vm: Machine, value: Val, depth: int = 2) -> Val:
    if isinstance(value, TensorValue):
        return TensorValue(vm.site(), "saved", scalar=None)
    if isinstance(value, Seq) and depth:
        return value.like(vm, [_stand_in(vm, item, depth - 1) for item in value.items])
    is_inert = isinstance(value, Plain | Class) or not isinstance(value, Value)
    is_untouched = type(value) is Unknown and value.usage is None
    return value if is_inert or is_untouched else Unknown()


def _gradients(vm: Machine, statement: ir.Return, result: Val) -> Gradients | None:
    site = replace(vm.site(), node=statement)
    if result is None or isinstance(result, TensorValue):
        return Gradients(site, (slot_of(result),))
    if not isinstance(result, Seq):
        return None
    if result.kind != "tuple":  # torch takes a list for one gradient.
        return Gradients(site, ("unknown",))
    slots = tuple(map(slot_of, result.items))
    if result.exact:
        return Gradients(site, slots)
    items = statement.value.items if isinstance(statement.value, ir.Display) else ()
    starred = [index for index, each in enumerate(items) if isinstance(each, ir.Starred)]
    return Gradients(site, slots[: starred[0]], open=True) if starred == [len(items) - 1] else None
