"""Calls an entry point as its unseen callers would: with unknown arguments, and more than once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.hidden_weights import adds_loose_layers
from autolint.analysis.unseen_callers import UnseenCaller
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import ASSUMED, CERTAIN, MAYBE
from autolint.interpreter import loops
from autolint.interpreter.effects import Effect
from autolint.interpreter.machine import Machine
from autolint.interpreter.signals import Exited, OutOfSteps, Raised
from autolint.interpreter.values.base import UNKNOWN_REST, Kwargs, Native, Unknown, Val
from autolint.interpreter.values.functions import Frame, Function, Generator, Scope, unseen_argument
from autolint.interpreter.values.iterators import mapped
from autolint.interpreter.values.objects import Class, Descriptor, Instance, bind
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import FORWARD, is_forward
from autolint.models.harness import Subject
from autolint.models.libraries.module_harness import differentiate, with_annotated_layers
from autolint.models.nn.modules import MODULE, is_module, note_overlooked
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.opaque.arguments import is_named_a_loss
from autolint.models.registry import harnesses, has_harness
from autolint.models.state import state, tape
from autolint.models.tensor.values import contents, tensors_in
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier, is_periodic, statements_of
from autolint.syntax.walk import walk

_REPEATS = 3
_STEPS_OF_OPTIONAL_INIT = 300


def run(vm: Machine, entry: EntryPoint, mode_is_off: bool) -> None:
    """`mode_is_off` says that the file's body turns grad mode off for good."""
    function = entry.function
    if function is None:
        vm.main.running = True
        vm.execute(vm.program.main.body)
        return
    state(vm).sees_all_gradients, state(vm).mode_is_off = False, mode_is_off
    is_trained = entry.is_forward or vm.program.effects.may_train((function,))
    is_built_for_training = is_trained and not (mode_is_off or _turns_grad_mode_on(function))
    tape(vm).ambient_mode = CERTAIN if entry.is_constructor or is_built_for_training else MAYBE
    callee, receiver = _materialise(vm, entry, function)
    tape(vm).ambient_mode = CERTAIN if function.name == "__init__" else MAYBE
    if entry.is_inherited and all(each.exists < CERTAIN for each in tape(vm).leaves):
        return  # It builds no layers, and is as likely to be an augmentation.
    if entry.driver:
        driver = receiver.cls.find(entry.driver) if receiver else None
        if not (receiver and isinstance(driver, Function)):
            return
        callee, function = _method_of(receiver, driver), driver.node
    trains = vm.program.effects.may_train((function,))
    layers = with_annotated_layers(vm, function)
    if not mode_is_off and not _turns_grad_mode_on(function):
        has_callers = entry.has_callers or _overrides(receiver, function)
        assumed = ASSUMED if layers and not has_callers else MAYBE
        tape(vm).ambient_mode = max(tape(vm).ambient_mode, CERTAIN if trains else assumed)
        state(vm).making_shows_mode = not has_callers
    required = [p for p in function.parameters if p.default is None and "star" not in p.kind]
    arguments: Kwargs = {each.name: unseen_argument(each) for each in required}
    names = list(arguments)
    arguments |= layers
    arguments[UNKNOWN_REST] = Unknown()
    results: list[Val] = []
    hooks = vm.program.mentions.of(function) if entry.driver else frozenset()
    caller = UnseenCaller(vm, function, receiver, hooks)

    def once(given: Sequence[Val] = (), named: Kwargs | None = None) -> Val:
        # A finding needs a place in the checked file.
        vm.node = entry.owners[-1] if entry.is_inherited else function
        caller.intervene(arguments)
        supplied = zip((name for name in names if name != "self"), given, strict=False)
        result = vm.call(callee, [], arguments | dict(supplied) | (named or {}))
        results.append(_consumed(vm, result) if type(result) is Generator else result)
        return result

    call = Native(lambda vm, args, kwargs: once(args, kwargs))
    try:
        if receiver and _is_driven(vm, Subject(function, receiver, call, entry.predictions)):
            pass
        elif trains and receiver and (loop := _inherited_loop(vm, receiver, function)):
            caller.intervene({})
            with contextlib.suppress(Raised):
                results.append(vm.call(loop, [], {UNKNOWN_REST: Unknown()}))
            if function not in vm.called:
                _repeat_unless_it_loops(vm, function, once)
        elif trains:
            _repeat_unless_it_loops(vm, function, once)
        elif entry.is_library_code and not entry.is_forward:
            differentiate(vm, function, call, entry.predictions, entry.is_for_training, receiver)
        elif receiver and _is_a_plain_loss(receiver, function):
            differentiate(vm, function, call, entry.predictions, True, receiver)
        else:
            once()
            is_builder = adds_loose_layers(function, vm.program)
            if is_builder:
                once()  # A list of one layer is a way to hide it on purpose.
            if is_module(receiver) and (is_builder or function is entry.constructor):
                note_overlooked(vm, receiver)
    finally:
        caller.record_havoc()
    kept = tensors_in([*results, *arguments.values(), receiver], objects=True)
    tape(vm).havoc_graph(vm.site(), [tensor.node for tensor in kept])


def _consumed(vm: Machine, generator: Generator) -> Val:
    """The caller runs at each `yield`, and may step or clear an optimizer that it is given."""

    def take(item: Val, on_item: Callable[[Val], None]) -> None:
        if optimizers := [each for each in contents([item]) if optimizer_of(each)]:
            vm.call(Unknown(), optimizers, {})
        on_item(item)

    return Seq("list", *vm.collect(mapped(vm, generator, take)))


def _is_a_plain_loss(receiver: Instance, function: ir.Function) -> bool:
    """Whether it is the `forward` of a loss that derives from nothing."""
    cls = receiver.cls.node
    return is_forward(function) and is_named_a_loss(function) and bool(cls and not cls.bases)


def _overrides(receiver: Instance | None, function: ir.Function) -> bool:
    """Whether a base class of the project has the method too, so that the project calls it."""
    bases = receiver.cls.mro[1:] if receiver and function.name != "__init__" else ()
    return any(each.node and function.name in each.attrs for each in bases)


def _turns_grad_mode_on(function: ir.Function) -> bool:
    """If so, its callers have it off."""
    for each in statements_of(function.body):
        match each:
            case ir.Evaluate(value=ir.Call(args=(ir.Const(value=True),)) as call):
                if called_name(call) == "set_grad_enabled":
                    return True
    return False


def _is_driven(vm: Machine, subject: Subject) -> bool:
    """Let a library that knows the convention make the calls."""
    return any(subject.receiver.is_a(each.base) and each.drive(vm, subject) for each in harnesses())


def _inherited_loop(vm: Machine, receiver: Instance, step: ir.Function) -> Val:
    """The method of a base class in another file that calls this training step in a loop."""
    bases = (cls for cls in receiver.cls.mro if cls.node and cls.node.module is not step.module)
    words = vm.program.mentions.of
    for name, method in (each for cls in bases for each in cls.attrs.items()):
        if isinstance(method, Function) and step.name in words(method.node):
            around = (e for e in statements_of(method.node.body) if type(e) in (ir.For, ir.While))
            if receiver.cls.find(name) is method and any(step.name in words(e) for e in around):
                return receiver.get_attr(vm, name)
    return None


def _repeat_unless_it_loops(vm: Machine, function: ir.Function, once: Callable[[], Val]) -> None:
    """A function that takes one training step is surely called again."""

    def one_iteration() -> None:
        walked = [each.site for each in tape(vm).events(Backward) if each.accumulates]
        # A critic's loop is only a part of a step, if another backward comes after it.
        repeats = any(site.same_place(walked[-1]) for site in walked[:-1])
        loops_itself = repeats and not _only_accumulates(vm)
        is_second = vm.iteration is not None and vm.iteration.index == 1
        if is_second and loops_itself and not (_stepped_once(vm) or _has_a_turn_left(vm, function)):
            raise Exited
        once()

    with contextlib.suppress(Exited):
        loops.repeat(vm, function, _REPEATS, one_iteration)


def _only_accumulates(vm: Machine) -> bool:
    """Whether its last step comes after its loops, and in none of them."""
    steps = tape(vm).events(Step)
    return bool(steps) and (last := steps[-1].site.iteration) is not None and last.depth == 1


def _stepped_once(vm: Machine) -> bool:
    """As a shortened loop does under `i % k == 0 and i > 0`."""
    around = [each.site.iteration.loop for each in tape(vm).events(Step) if each.site.iteration]
    return len(around) == 1 and around[0].periodic and not around[0].repeats


def _has_a_turn_left(vm: Machine, function: ir.Function) -> bool:
    """Whether it has left out a backward that comes in every k-th call."""
    return any(
        isinstance(branch, ir.If)
        and Effect.BACKWARD in vm.program.effects.outside(branch.then, vm.visits)
        and is_periodic(branch.test)
        for branch in function.body
    )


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
        trains = has_harness(function) or vm.program.effects.may_train((function,))
        trains = trains or bool(entry.driver)
        networks = _annotated_networks(vm, entry.constructor) if trains else {}
        blocks = _classes_given(vm, entry) if entry.is_forward else {}
        _construct(vm, receiver, networks | blocks, entry.needs_self)
        if trains and not entry.is_forward and is_module(receiver):
            note_overlooked(vm, receiver)
        state(vm).built_in_sight = None if receiver.partial else receiver
        receiver.partial = not entry.is_forward or receiver.partial
    return _method_of(receiver, callee), receiver


def _annotated_networks(vm: Machine, constructor: ir.Function | None) -> Kwargs:
    """An argument of a trainer that is annotated as a network of the project is a new one."""
    networks: Kwargs = {}
    for parameter in constructor.parameters if constructor else ():
        if parameter.default is None and isinstance(parameter.annotation, ir.Name):
            cls = vm.look_up(parameter.annotation.name)
            if isinstance(cls, Class) and _is_a_whole_network(cls):
                vm.node = parameter
                with contextlib.suppress(Raised):
                    networks[parameter.name] = vm.call(cls, [], {UNKNOWN_REST: Unknown()})
    return networks


def _classes_given(vm: Machine, entry: EntryPoint) -> Kwargs:
    """The layer classes that the file first builds it with, as in `ResNet(BasicBlock, depths)`."""
    constructor, name = entry.constructor, identifier(entry.cls)
    if constructor is None:
        return {}
    users = filter(None, vm.program.users_of(vm.program.main, name))
    calls = (e for user in users for e in walk(user.body) if isinstance(e, ir.Call))
    if (call := next((each for each in calls if called_name(each) == name), None)) is None:
        return {}
    given = dict(zip((each.name for each in constructor.parameters[1:]), call.args, strict=False))
    given |= {each.name: each.value for each in call.keywords if each.name}
    names = {k: v.name for k, v in given.items() if isinstance(v, ir.Name)}
    classes = {key: vm.look_up(each) for key, each in names.items()}
    return {k: v for k, v in classes.items() if isinstance(v, Class) and MODULE in v.mro}


def _is_a_whole_network(cls: Class) -> bool:
    """A class whose `forward` gives nothing is a base, and stands for its subclasses."""
    forward = cls.attrs.get(FORWARD)
    if MODULE not in cls.mro or not isinstance(forward, Function) or "__init__" not in cls.attrs:
        return False
    return any(isinstance(e, ir.Return) and e.value for e in statements_of(forward.node.body))


def _construct(vm: Machine, receiver: Instance, given: Kwargs, at_any_cost: bool) -> None:
    """If `__init__` is given up, none of it counts: its rest might undo its start."""
    limit = vm.limit
    vm.limit = limit if at_any_cost else min(limit, vm.steps + _STEPS_OF_OPTIONAL_INIT)
    try:
        receiver.special(vm, "__init__", [], {**given, UNKNOWN_REST: Unknown()})
    except OutOfSteps:
        if at_any_cost:
            raise
        receiver.attrs.clear()
        receiver.payload = None
    finally:
        vm.limit = limit


def _method_of(receiver: Instance, found: Val) -> Native:
    return Native(lambda vm, args, kwargs: _call_method(vm, found, receiver, kwargs))


def _call_method(vm: Machine, found: Val, receiver: Instance, kwargs: dict[str, Val]) -> Val:
    kwargs = {name: value for name, value in kwargs.items() if name not in ("self", "cls")}
    method = bind(vm, found, receiver, receiver.cls)
    is_property = isinstance(found, Descriptor) and found.kind == "property"
    return method if is_property else vm.call(method, [], kwargs)
