"""Calls an entry as its unseen callers would: with unknown arguments, and more than once."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence

from autolint.analysis.entry_points import EntryPoint
from autolint.autograd.events import Backward
from autolint.autograd.graph import CERTAIN, MAYBE
from autolint.interpreter import loops
from autolint.interpreter.machine import Machine
from autolint.interpreter.mentions import STORES_ATTRIBUTE, STORES_ITEM, stored
from autolint.interpreter.signals import Exited, OutOfSteps
from autolint.interpreter.values.base import MISSING, UNKNOWN_REST, Native, Unknown, Val
from autolint.interpreter.values.functions import Frame, Generator, Scope
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance, bind
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import is_module, note_overlooked, tree
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.state import DRIVER, state, tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import TensorValue, contents, tensors_in
from autolint.syntax import ir

_REPEATS = 3
_STEPS_OF_OPTIONAL_INIT = 300
_RESETTING = re.compile(r"(?i)reset|detach|clear|zero|repackage|init_?(hid|state)|^pop$")


def run(vm: Machine, entry: EntryPoint, mode_is_off: bool) -> None:
    """`mode_is_off` says that the file's body turns grad mode off for good."""
    function = entry.function
    if function is None:
        vm.main.running = True
        vm.execute(vm.program.main.body)
        return
    state(vm).sees_all_gradients = False
    mentions = vm.program.mentions
    tape(vm).ambient_mode = CERTAIN if function.name == "__init__" else MAYBE
    callee, receiver = _materialise(vm, entry, function)
    backwards = not mentions.of(function).isdisjoint(mentions.leading_words(vm.program.main))
    # A class that trains itself shows what for: its `forward` may only sample.
    trained = entry.is_forward and "backward" not in mentions.of(entry.owners[-1])
    trained = trained and receiver is not None and _is_trainable(vm, receiver)
    if not mode_is_off:
        tape(vm).ambient_mode = CERTAIN if backwards or trained else tape(vm).ambient_mode
        state(vm).making_shows_mode = not entry.has_callers
    names = [p.name for p in function.parameters if p.default is None and "star" not in p.kind]
    arguments = {name: Unknown(name) for name in names}
    arguments[UNKNOWN_REST] = Unknown()
    results: list[Val] = []

    def once(_vm: Val = None, given: Sequence[Val] = (), _kwargs: Val = None) -> Val:
        if receiver is not None:
            _forget_what_others_change(vm, receiver, function)
        vm.node = function
        supplied = zip((name for name in names if name != "self"), given, strict=False)
        result = vm.call(callee, [], arguments | dict(supplied))
        results.append(vm.collect(result)[0] if isinstance(result, Generator) else result)
        return result

    if receiver is None or receiver.special(vm, DRIVER, [function.name, Native(once)]) is MISSING:
        if trained and receiver is not None and not backwards:
            _train(vm, function, receiver, once)
        elif backwards:
            _repeat_unless_it_loops(vm, function, once)
        else:
            once()
    for tensor in tensors_in([*results, *arguments.values(), receiver], objects=True):
        tape(vm).escape(tensor.node)


def _repeat_unless_it_loops(vm: Machine, function: ir.Function, once: Callable[[], Val]) -> None:
    """A function that takes one training step is surely called again."""

    def one_iteration() -> None:
        walked = [each.site for each in tape(vm).events(Backward) if each.accumulates]
        loops_itself = any(site.node is walked[0].node for site in walked[1:])
        if vm.iteration is None or vm.iteration.index != 1 or not loops_itself:
            once()
        else:
            raise Exited

    with contextlib.suppress(Exited):
        loops.repeat(vm, function, _REPEATS, one_iteration)


def _materialise(
    vm: Machine, entry: EntryPoint, function: ir.Function
) -> tuple[Val, Instance | None]:
    """Define the function, and make its `self` by running `__init__`."""
    definition = entry.cls or function
    around = entry.owners[:-1] if entry.cls else entry.owners
    scope = None
    for owner in around:
        scope = Scope(scope, owner) if isinstance(owner, ir.Function) else scope
    if not around:
        vm.look_up(definition.name)
    if definition not in vm.definitions:
        frame = Frame(vm.main, scope or Scope(None), vm.frame.activation)
        vm.run_in(frame, lambda: vm.execute((vm.program.main.statement(definition),)))
    callee = vm.decorated.get(function, Unknown())
    cls = vm.definitions[definition]
    if not isinstance(cls, Class):
        return callee, None
    vm.node = definition
    receiver = Instance(cls, vm)
    receiver.name = "self"
    if function.name != "__init__":
        _construct(vm, receiver, entry.needs_self)
        receiver.partial = not entry.is_forward or receiver.partial
    return Native(lambda vm, args, kwargs: _call_method(vm, callee, receiver, kwargs)), receiver


def _construct(vm: Machine, receiver: Instance, at_any_cost: bool) -> None:
    """If `__init__` is given up, none of it counts: its rest might undo its start."""
    limit = vm.limit
    vm.limit = limit if at_any_cost else min(limit, vm.steps + _STEPS_OF_OPTIONAL_INIT)
    try:
        receiver.special(vm, "__init__", [], {UNKNOWN_REST: Unknown()})
    except OutOfSteps:
        if at_any_cost:
            raise
        receiver.attrs.clear()
        receiver.payload = None
    finally:
        vm.limit = limit


def _call_method(vm: Machine, found: Val, receiver: Instance, kwargs: dict[str, Val]) -> Val:
    kwargs = {name: value for name, value in kwargs.items() if name not in ("self", "cls")}
    method = bind(vm, found, receiver, receiver.cls)
    return vm.call(method, [], kwargs) if getattr(found, "kind", "") != "property" else method


def _is_trainable(vm: Machine, module: Instance) -> bool:
    parameters = tree(vm, module).parameters.values() if is_module(module) else ()
    return any(tensor.requires_grad == CERTAIN for tensor in parameters)


def _train(vm: Machine, function: ir.Function, module: Instance, once: Callable[[], Val]) -> None:
    """Take a `forward` to be trained, its result going to a backward."""
    words = vm.program.mentions.of(function)
    keeps_state = STORES_ATTRIBUTE in words or any(
        isinstance(value, Seq | Map) or (isinstance(value, TensorValue) and not value.is_parameter)
        for name, value in module.attrs.items()
        if name in words
    )
    note_overlooked(vm, module)

    def one_iteration() -> None:
        state(vm).module_depth += 1
        try:
            result = once()
        finally:
            state(vm).module_depth -= 1
        vm.node = function
        outputs: list[Val] = [each for each in tensors_in([result]) if each.node is not None]
        gradients.backward(vm, Seq("tuple", outputs), implied=True)

    loops.repeat(vm, function, _REPEATS if keeps_state else 1, one_iteration)


def _forget_what_others_change(vm: Machine, receiver: Instance, entered: ir.Function) -> None:
    """Between two calls, the program may run any method that this rehearsal has not."""

    def may_intervene(function: ir.Function | None) -> bool:
        if function is None:
            return True
        if function is entered or function.name == "__init__":
            return False
        return function not in vm.called or bool(_RESETTING.search(function.name))

    for holder in contents([receiver], objects=True):
        if not isinstance(holder, Instance) or holder.cls.node is None:
            continue
        files = {vm.program.main, *(cls.node.module for cls in holder.cls.mro if cls.node)}
        for name, value in list(holder.attrs.items()):
            if isinstance(value, Instance) or getattr(value, "is_parameter", False):
                continue
            if optimizer_of(value):  # A new one would find the same gradients.
                continue
            users = (each for file in files for each in vm.program.users_of(file, name))
            if any(may_intervene(user) and _changes(vm, user, name, value) for user in users):
                vm.domain.escape(vm, [value] if isinstance(value, Seq | Map) else [])
                holder.attrs[name] = Unknown(name)


def _changes(vm: Machine, user: ir.Function | None, name: str, value: Val) -> bool:
    """Whether a function, or with None the file's body, may replace or alter the attribute."""
    words = vm.program.mentions.of(user) if user else vm.program.outline(vm.program.main).words
    if stored(name) in words:
        return True
    if not isinstance(value, Seq | Map | TensorValue):
        return False
    alters = not words.isdisjoint((STORES_ITEM, "append", "extend", "detach_", "clear"))
    return alters or bool(user and _RESETTING.search(user.name))
