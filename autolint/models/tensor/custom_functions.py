"""Custom `autograd.Function` classes: `apply`, and the calls that go round it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from autolint.autograd.function_events import FunctionApplied, FunctionBypassed, Slot
from autolint.autograd.graph import NO, Node
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Native,
    Unknown,
    Val,
    Value,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.conventions import FORWARD
from autolint.models.opaque.inference import wrap
from autolint.models.state import state, tape
from autolint.models.tensor.custom_backward import (
    DryRun,
    Marks,
    dry_run,
    method_node,
    new_context,
    slot_of,
)
from autolint.models.tensor.grad_mode import Decorated, Mode
from autolint.models.tensor.values import TensorValue, as_tensor, known_usage, tensors_in, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


class _Forward(Value):
    """A function's `forward`. Under `apply` grad mode is off, so with it on the call is direct."""

    binds = True

    def __init__(self, cls: Class, function: Val) -> None:
        self._cls = cls
        # One that is inherited skips the `backward` of the subclass.
        self._function: Val = function._function if isinstance(function, _Forward) else function

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if not tape(vm).mode or self._cls.find("backward") is MISSING:
            return vm.call(self._function, args, kwargs)
        bypass = _note_bypass(vm, self._cls, "forward", [*args, *kwargs.values()])
        result = vm.call(self._function, args, kwargs)
        bypass.results = [*tensors_in([result])]
        return result


def class_defined(cls: Class) -> None:
    if FUNCTION not in cls.mro or (forward := cls.find(FORWARD)) is MISSING:
        return
    if isinstance(forward, Descriptor):
        cls.attrs[FORWARD] = Descriptor(forward.kind, _Forward(cls, forward.function))
    else:
        cls.attrs[FORWARD] = _Forward(cls, forward)


def _note_bypass(
    vm: Machine, cls: Class, how: Literal["instance", "forward"], args: Args
) -> FunctionBypassed:
    site = vm.site()
    sure = min(tape(vm).mode, max((each.requires_grad for each in tensors_in(args)), default=NO))
    legacy = cls.find("__init__") is not MISSING or not isinstance(cls.find(FORWARD), Descriptor)
    definition = replace(site, node=cls.node or site.node)
    return tape(vm).emit(FunctionBypassed(site, how, definition, legacy, sure))


def _call_instance(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """torch raises. Going on as old releases did lets the rest of the program be checked."""
    if not (args and isinstance(instance := args[0], Instance)):
        return Unknown()
    _note_bypass(vm, instance.cls, "instance", args[1:])
    return apply(vm, instance.cls, args[1:], kwargs, instance=instance)


def _apply(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return apply(vm, args[0], args[1:], kwargs) if isinstance(args[0], Class) else Unknown()


def apply(
    vm: Machine,
    cls: Class,
    args: Args,
    kwargs: Kwargs,
    *,
    instance: Instance | None = None,
    implied: bool = False,
) -> Val:
    site, marks = vm.site(), Marks()
    context = new_context(vm, marks, Seq("tuple", args, not kwargs))
    context.attrs.update(instance.attrs if instance else {})
    given = [*args, *(value for name, value in kwargs.items() if name != UNKNOWN_REST)]
    parents = [n for arg in given if (tensor := as_tensor(vm, arg)) and (n := tensor.node)]
    separate = cls.find("setup_context") is not MISSING
    forward = Decorated(Mode(NO), cls.get_attr(vm, FORWARD))
    result = forward.call(vm, args if separate else [context, *args], kwargs)
    parameters = _parameters(cls, separate)
    if separate:  # In this style, `apply` fills in the defaults.
        args = [*args, *(kwargs.get(name, Unknown(name)) for name in parameters[len(args) :])]
        setup = Decorated(Mode(NO), cls.get_attr(vm, "setup_context"))
        setup.call(vm, [context, tuple_of(*args), result], {})
    if (node := tape(vm).record(site, cls.name, parents)) is None:
        return result
    results = result.items if isinstance(result, Seq) else [result]
    outputs = [_output(node, value, args, marks) for value in results]
    vm.node = site.node
    known = state(vm).notes.get(key := (cls, site.node, len(args)))
    if not isinstance(known, DryRun):
        known = state(vm).notes[key] = dry_run(vm, cls, context, marks, len(results))
    # torch checks and frees the saved tensors only when `backward` asks for them.
    for saved in tensors_in([marks.saved]) if known.reads_saved else ():
        node.holds_for = (node,)
        node.save(saved, node, is_output=any(saved is tracked(each) for each in results))
    if known.gradients is not None and instance is None and not kwargs:
        passed = (_slot_in_a_call(each, marks) for each in args)
        slots = _slots(args, len(parameters), context, marks) if implied else passed
        is_float = any(isinstance(each, TensorValue) and each.node is node for each in outputs)
        tape(vm).emit(
            FunctionApplied(
                site, cls.name, node, parameters, tuple(slots), known.gradients, is_float, implied
            )
        )
    return Seq("tuple", outputs, result.exact) if isinstance(result, Seq) else outputs[0]


def _parameters(cls: Class, without_context: bool) -> tuple[str, ...]:
    function = method_node(cls, FORWARD)
    names = [p.name for p in function.parameters if p.kind == "positional"] if function else []
    return tuple(names if without_context else names[1:])


def _slot_in_a_call(argument: Val, marks: Marks) -> Slot:
    """torch saves only tensors, so it was a wrong guess that made this one something else."""
    slot = slot_of(argument)
    is_saved = any(each is argument for each in marks.saved.items)
    return "unknown" if slot == "plain" and is_saved else slot


def _slots(args: Args, fixed: int, context: Instance, marks: Marks) -> list[Slot]:
    """Of a harness's arguments, those are options that `forward` stores while it saves the rest."""
    saves_starred = len(args) > fixed and args[fixed] in marks.saved.items
    return [
        "plain"
        if saves_starred
        and each in context.attrs.values()
        and each not in marks.saved.items
        and not ((known := known_usage(each)) and known.is_tensor)
        else "unknown"
        for each in args
    ]


def _output(node: Node, value: Val, args: Args, marks: Marks) -> Val:
    inner = tracked(value)
    if inner is None and type(value) is not Unknown:
        return value
    if inner is not None and (inner.integral or inner in marks.plain):
        return value
    if inner is not None and inner in marks.dirty and inner.storage.leaf is None:
        (inner.base or inner).own_node = node
        (inner.base or inner).cuts = ()
        return value
    tensor = TensorValue(node.site, node.op, own_node=node, scalar=inner.scalar if inner else None)
    if inner is not None and not any(inner.storage is each.storage for each in tensors_in(args)):
        tensor.storage = inner.storage
    return wrap(tensor) if type(value) is Unknown else tensor


FUNCTION = Class(
    "torch.autograd.Function",
    [],
    {
        "apply": Descriptor("classmethod", Native(_apply)),
        "__call__": Native(_call_instance),
    },
)
