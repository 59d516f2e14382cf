"""Which modules are in eval mode, since which `eval()`, and whether that changes anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from autolint.autograd.graph import ASSUMED, CERTAIN, NO
from autolint.autograd.modes import EvalCall, ModeSet, SkippedCall
from autolint.autograd.weights import WeightsUsed
from autolint.interpreter.values.base import Unknown, Val, likely
from autolint.interpreter.values.objects import Instance
from autolint.models.state import state, tape
from autolint.models.tensor.values import contents, known_usage, tensors_in, usage
from autolint.syntax import ir
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# The methods with which a traced module, or one of transformers, writes itself out.
_SAVING = ("save", "save_pretrained")


def switch(vm: Machine, module: Val, mode: Val) -> None:
    """Put one module, without its parts, in the mode that the running `train()` asks for."""
    context = state(vm)
    if isinstance(module, Instance):
        module.attrs["training"] = mode
    elif isinstance(module, Unknown):
        usage(module).training = mode is not False
        module.parts["training"] = mode
    if mode is False and context.switching is not None:
        earlier = context.in_eval.get(module, ())
        context.in_eval[module] = tuple(dict.fromkeys((*earlier, context.switching)))
    elif isinstance(module, Unknown):
        # It may be another name for any module that is opaque, or a wrapper of one.
        for each in [each for each in context.in_eval if isinstance(each, Unknown)]:
            del context.in_eval[each]
    else:
        context.in_eval.pop(module, None)


def is_layer(module: Val) -> bool:
    classes = module.cls.mro if isinstance(module, Instance) else ()
    return any("Dropout" in cls.name or "Norm" in cls.name for cls in classes if cls.node is None)


def weigh(vm: Machine, event: ModeSet, parts: Iterable[Val]) -> None:
    """Find the part that shows best that eval mode changes what the module computes."""
    for part in parts:
        if (matters := _matters(vm, part)) > event.matters:
            event.matters = matters
            event.layer = part.cls.name if isinstance(part, Instance) and matters == CERTAIN else ""
            if matters == CERTAIN:
                return


def _matters(vm: Machine, part: Val) -> int:
    if not isinstance(part, Instance):
        known = known_usage(part)
        return ASSUMED if known and known.is_module else NO
    options = part.attrs
    for cls in part.cls.mro:
        if cls.node is not None:
            if "training" in vm.program.mentions.of(cls.node) and _reads_its_mode(cls.node):
                return CERTAIN
        elif "Dropout" in cls.name:
            return CERTAIN if likely(options.get("p")) != 0 else NO
        elif "Norm" in cls.name:
            tracks = options.get("track_running_stats", "BatchNorm" in cls.name)
            return CERTAIN if likely(tracks) else NO
        elif cls.name == "RReLU" or (cls is part.cls and likely(options.get("dropout", 0)) != 0):
            # A recurrent network drops only between its layers.
            return CERTAIN if likely(options.get("num_layers")) != 1 else NO
    return ASSUMED if any(usage(base).has_modes for base in part.cls.unknown_bases) else NO


def _reads_its_mode(cls: ir.Class) -> bool:
    """As opposed to passing `training=True`, as Monte Carlo dropout does."""
    return any(type(each) is ir.Attribute and each.name == "training" for each in walk(cls.body))


def switches_of(vm: Machine, module: Val) -> tuple[ModeSet, ...]:
    """The `eval()` calls that hold for a call of the module, unless an outer call has them."""
    context = state(vm)
    if not context.in_eval or context.within_eval_call:
        return ()
    if isinstance(module, Instance) and module.attrs.get("training") is not False:
        return ()
    return next(filter(None, map(context.in_eval.get, _opaque_owners(module))), ())


def _opaque_owners(value: Val) -> Iterator[Val]:
    yield value
    while isinstance(value, Unknown) and isinstance(value := value.owner, Unknown):
        yield value


def note_call(vm: Machine, module: Val, switches: tuple[ModeSet, ...], result: Val) -> None:
    results = () if tape(vm).mode == NO else tensors_in([result])
    outputs = [node for tensor in results if (node := tensor.node)]
    tape(vm).emit(EvalCall(vm.site(), module, switches, outputs))


def note_opaque_call(vm: Machine, callee: Unknown, result: Val) -> None:
    """It may be a call of a module in eval mode, or code that puts one back in training mode."""
    if not state(vm).in_eval:
        return
    owner = callee.owner
    if callee.keeps_modes and _was_given_up_in_eval_mode(vm, callee):
        tape(vm).emit(ModeSet(vm.site(), owner, None))
    elif callee.keeps_modes:
        tape(vm).emit(SkippedCall(vm.site()))
    elif callee.name in _SAVING and owner in state(vm).in_eval:
        tape(vm).emit(WeightsUsed(vm.site(), [], "saved"))
    elif _may_switch(vm, callee):
        if isinstance(owner, Unknown):
            switch(vm, owner, Unknown("training"))
        tape(vm).emit(ModeSet(vm.site(), owner, None))
    if switches := switches_of(vm, callee):
        note_call(vm, callee, switches, result)


def _was_given_up_in_eval_mode(vm: Machine, callee: Unknown) -> bool:
    """Whether a helper of the call had made an `eval()`, which its unseen rest may undo."""
    distinct = set(state(vm).in_eval.values())  # The layers of a network share their switches.
    sites = (each.site for switches in distinct for each in switches)
    of_helpers = (site for site in sites if site.activation.function is not callee.skipped)
    return any(each.node is vm.node for site in of_helpers for each in site.stack())


def _may_switch(vm: Machine, callee: Unknown) -> bool:
    if callee.name == "train" or (callee.skipped and not callee.keeps_modes):
        return True
    return _is_a_command(vm, callee) or _is_method_of_a_holder(vm, callee)


def _is_a_command(vm: Machine, callee: Unknown) -> bool:
    """Whether it is a method of an opaque module or its owner, which gets and gives no data."""
    call, owner = vm.node, callee.owner
    if not (isinstance(call, ir.Call) and isinstance(call.parent, ir.Evaluate)):
        return False
    if not isinstance(owner, Unknown) or owner.path:
        return False
    takes_no_data = all(isinstance(each, ir.Const) for each in call.args) or callee.name == "apply"
    return takes_no_data and any(owner in _opaque_owners(each) for each in state(vm).in_eval)


def _is_method_of_a_holder(vm: Machine, callee: Unknown) -> bool:
    """Whether it is an inherited or skipped method of an object that has a module in eval mode."""
    owner = callee.owner
    if not isinstance(owner, Instance) or callee in owner.attrs.values():
        return False
    if callee in state(vm).in_eval or usage(callee).trainable:
        return False
    held = (*contents([owner], depth=1, objects=True), *owner.guessed.values())
    return any(each in state(vm).in_eval for each in held)
