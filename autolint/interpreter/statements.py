"""The meaning of each kind of statement."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autolint.interpreter import loops, operators
from autolint.interpreter.definitions import define
from autolint.interpreter.expressions import holds
from autolint.interpreter.modules import Deferred
from autolint.interpreter.options import Option, choices_of
from autolint.interpreter.outline import bound_name
from autolint.interpreter.preferences import aborts, prefers_first_arm
from autolint.interpreter.selection import setting
from autolint.interpreter.settings import loosen
from autolint.interpreter.signals import Flow, Raised
from autolint.interpreter.values import counts
from autolint.interpreter.values.base import MISSING, UNSUPPORTED, Unknown, Val, Value
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, flat_targets, identifier
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_NAMED = (Unknown, Instance)
_TOLD_OF_A_STORE = (*_NAMED, Seq)


class GeneratorManager(Value):
    """What a `contextlib.contextmanager` function returns."""

    def __init__(self, generator: Val) -> None:
        self.generator = generator


def assign(vm: Machine, target: ir.Expr, value: Val, computed: bool, quietly: bool) -> None:
    """`computed` says that arithmetic gave the value, which may therefore be a counter's next."""
    if type(target) is ir.Name:
        variables = vm.variables_for(target.name)
        previous = variables.get(target.name)
        vm.node = target
        if computed or isinstance(value, _TOLD_OF_A_STORE):
            value = _as_stored(vm, target.name, value, previous, computed)
        variables[target.name] = value
        if not quietly and isinstance(value, Value):
            vm.domain.assigned(vm, target, value, previous)
    elif type(target) is ir.Display:
        _unpack(vm, target, value, computed, quietly)
    else:
        place = _Place(vm, target)
        place.store(vm, value, place.peek(), computed, quietly)


def _as_stored(vm: Machine, name: str, value: Val, previous: Val, computed: bool) -> Val:
    if computed and vm.shortened_since(0):
        value = counts.moved_on(previous, value)
        if isinstance(value, Seq) and isinstance(previous, Seq):
            value.exact &= len(value.items) <= len(previous.items)
    if isinstance(value, _NAMED) and not value.name:
        value.name = name
    elif isinstance(value, Seq) and value.copied:
        value.take_the_place_of(vm, previous)
    return value


class _Place:
    """A target whose owner and index have been evaluated."""

    __slots__ = ("index", "owner", "target")

    def __init__(self, vm: Machine, target: ir.Expr) -> None:
        self.target = target
        self.owner = self.index = None
        if type(target) is ir.Attribute:
            self.owner = vm.evaluate(target.owner)
        elif type(target) is ir.Subscript:
            self.owner, self.index = vm.evaluate(target.owner), vm.evaluate(target.index)

    def peek(self) -> Val:
        """The present value, if it can be seen without running anything."""
        target, owner = self.target, self.owner
        if isinstance(target, ir.Attribute):
            if isinstance(owner, Instance):
                held = owner.payload.find(target.name) if isinstance(owner.payload, Map) else None
                return owner.attrs.get(target.name, held)
            return owner.parts.get(target.name) if isinstance(owner, Unknown) else None
        stored, index = owner.payload if isinstance(owner, Instance) else owner, self.index
        if isinstance(stored, Seq) and stored.exact and type(index) is int:
            return stored.items[index] if -len(stored.items) <= index < len(stored.items) else None
        return stored.find(index) if isinstance(stored, Map) else None

    def load(self, vm: Machine) -> Val:
        vm.node = target = self.target
        if isinstance(target, ir.Attribute):
            return vm.get_attr(self.owner, target.name)
        if isinstance(target, ir.Subscript):
            return vm.get_item(self.owner, self.index)
        return vm.evaluate(target)

    def store(self, vm: Machine, value: Val, previous: Val, computed: bool, quietly: bool) -> None:
        target, owner = self.target, self.owner
        name = identifier(target)
        vm.node = target
        value = _as_stored(vm, name, value, previous, computed)
        if type(target) is ir.Name:
            vm.variables_for(name)[name] = value
        elif isinstance(owner, Value) and name:
            vm.domain.attribute_stored(vm, owner, name, value)
            owner.set_attr(vm, name, value)
        elif isinstance(owner, Value):
            owner.set_item(vm, self.index, value)
        if not quietly and isinstance(value, Value):
            vm.node = target
            vm.domain.assigned(vm, target, value, None if previous is MISSING else previous)


def _unpack(vm: Machine, target: ir.Display, value: Val, computed: bool, quietly: bool) -> None:
    targets = target.items
    kinds = [*map(type, targets)]
    if ir.Starred not in kinds:
        values = vm.unpack(value, len(targets))
    else:
        items, exact = vm.collect(value)
        star = kinds.index(ir.Starred)
        after = len(targets) - star - 1
        if exact and len(items) >= len(targets) - 1:
            rest = Seq("list", items[star : len(items) - after], born=vm.clock)
            values = [*items[:star], rest, *items[len(items) - after :]]
        else:
            values = [*vm.unpack(value, star, whole=False), *(Unknown() for _ in range(after + 1))]
    for item, each in zip(targets, values, strict=True):
        assign(vm, item.value if isinstance(item, ir.Starred) else item, each, computed, quietly)


def _assign(vm: Machine, node: ir.Assign) -> None:
    if node.value is None:
        return
    value = vm.evaluate(node.value)
    if node in vm.path_condition.overrides:  # A replay has set this switch.
        name = identifier(node.targets[0])
        if isinstance(value, bool | str):
            value = setting(vm, Option(node, name, choices_of(value)), value, name)
        loosen(vm, value, node, name)
    if type(node.value) is ir.Display:
        computed = ir.Binary in map(type, node.value.items)
    elif type(node.value) is ir.Call and called_name(node.value) in ("min", "max"):
        computed = ir.Binary in map(type, node.value.args)  # A counter that stops at a bound.
    else:
        computed = type(node.value) is ir.Binary
    for target in node.targets:
        assign(vm, target, value, computed, quietly=False)


def _augment(vm: Machine, node: ir.Augment) -> None:
    place = _Place(vm, node.target)
    current, other = place.load(vm), vm.evaluate(node.value)
    vm.node = node
    result = current.augment(vm, node.op, other) if isinstance(current, Value) else UNSUPPORTED
    if result is UNSUPPORTED:
        result = operators.binary(vm, node.op, current, other)
        if node.op == "add" and vm.shortened_since(0):
            result = counts.advanced(current, other, result)
    place.store(vm, result, current, computed=True, quietly=False)


def _evaluate(vm: Machine, node: ir.Evaluate) -> None:
    before = vm.clock
    value = vm.evaluate(node.value)
    if isinstance(value, Value):
        vm.node = node.value
        vm.domain.discarded(vm, node, value, before)


def _delete(vm: Machine, node: ir.Delete) -> None:
    for target in flat_targets(node.targets):
        place = _Place(vm, target)
        if isinstance(target, ir.Name):
            vm.variables_for(target.name).pop(target.name, None)
        elif isinstance(target, ir.Attribute) and isinstance(place.owner, Instance):
            place.owner.delete_attr(vm, target.name)
        elif isinstance(target, ir.Attribute) and isinstance(place.owner, Value):
            place.owner.set_attr(vm, target.name, None)
        elif isinstance(place.owner, Value):
            place.owner.delete_item(vm, place.index)


def _import(vm: Machine, node: ir.Import) -> None:
    if node.member == "*":
        vm.frame.namespace.stars.append(node)
    else:
        name = bound_name(node)
        vm.variables_for(name)[name] = Deferred(node)


def _if(vm: Machine, node: ir.If) -> Flow | None:
    preferences = vm.program.preferences
    if (prefer := preferences.get(node)) is None:
        prefer = preferences[node] = prefers_first_arm(vm, node)
    return vm.execute(node.then if holds(vm, node.test, node, prefer) else node.otherwise)


def _after_loop(vm: Machine, node: ir.For | ir.While, flow: Flow | None) -> Flow | None:
    if flow is None:
        return vm.execute(node.otherwise)
    return flow if flow is Flow.RETURN else None


def _for(vm: Machine, node: ir.For) -> Flow | None:
    def body(item: Val) -> Flow | None:
        assign(vm, node.target, item, computed=False, quietly=True)
        return vm.execute(node.body)

    iterable = vm.evaluate(node.iterable)
    vm.node = node.iterable
    return _after_loop(vm, node, loops.each(vm, node, vm.iterate(iterable), body))


def _with(vm: Machine, node: ir.With) -> Flow | None:
    manager = vm.evaluate(node.manager)
    flows: list[Flow | None] = []

    def body(entered: Val) -> None:
        if node.target is not None:
            vm.assign(node.target, entered)
        flows.append(vm.execute(node.body))

    vm.node = node.manager
    if isinstance(manager, GeneratorManager):
        if drive := vm.iterate(manager.generator).drive:
            loops.driven(vm, drive, lambda entered: None if flows else body(entered))
        if not flows:
            body(Unknown())
    elif isinstance(manager, Value):
        entered = manager.enter(vm)
        try:
            body(entered)
        finally:
            vm.node = node.manager
            manager.exit(vm)
    else:
        body(Unknown())
    return flows[0]


def _try(vm: Machine, node: ir.Try) -> Flow | None:
    try:
        flow = vm.execute(node.body)
    except Raised as raised:
        if not node.handlers:
            vm.execute(node.final)
            raise
        handler = _handler_of(raised.statement, node.handlers)
        if handler.name:
            vm.variables_for(handler.name)[handler.name] = Unknown()
        flow = vm.execute(handler.body)
    else:
        flow = flow or vm.execute(node.otherwise)
    return vm.execute(node.final) or flow


def _handler_of(raising: ir.Stmt, handlers: tuple[ir.Handler, ...]) -> ir.Handler:
    """The one that names the exception. Failing that, the last is the most general."""
    error = raising.exception if isinstance(raising, ir.Raise) else None
    name = called_name(error) or identifier(error)
    naming = (e for e in handlers if e.exception and name in map(identifier, walk(e.exception)))
    return next(naming, handlers[-1])


def _return(vm: Machine, node: ir.Return) -> Flow:
    vm.frame.result = vm.evaluate(node.value) if node.value else None
    return Flow.RETURN


def _raise(vm: Machine, node: ir.Stmt) -> None:
    raise Raised(node)


def _assert(vm: Machine, node: ir.Assert) -> None:
    if aborts(node):
        raise Raised(node)
    if not holds(vm, node.test, node, prefer=True):
        vm.failed_assertions.add(node)


EXECUTORS: dict[type, Callable[[Machine, Any], Flow | None]] = {
    ir.Define: define,
    ir.Evaluate: _evaluate,
    ir.Assign: _assign,
    ir.Augment: _augment,
    ir.Delete: _delete,
    ir.Import: _import,
    ir.If: _if,
    ir.For: _for,
    ir.While: lambda vm, node: _after_loop(vm, node, loops.run_while(vm, node)),
    ir.With: _with,
    ir.Try: _try,
    ir.Return: _return,
    ir.Raise: _raise,
    ir.Assert: _assert,
    ir.Jump: lambda vm, node: Flow.BREAK if node.kind == "break" else Flow.CONTINUE,
}
