"""Whether the unseen caller of a training step may clear an optimizer between two calls."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.autograd.events import Clear, Optimizer, Step
from autolint.interpreter.effects import Effect
from autolint.interpreter.machine import Machine
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Instance
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.state import tape
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of, identifier, simple_statements

# So many other steps that clear for themselves show the custom of a file.
_FOR_A_CUSTOM = 2


class UnseenClearing:
    def __init__(self, vm: Machine, step: ir.Function, receiver: Instance | None) -> None:
        self._vm = vm
        self._step = step
        self._receiver = receiver
        self._classes = receiver.cls.mro if receiver else []

    def may_clear(self, optimizer: Optimizer) -> bool:
        value = optimizer.value
        if isinstance(value, Unknown) and self._belongs_to_the_caller(optimizer, value):
            return True
        # Otherwise it would go through one of the methods or functions that are in sight.
        idle = (each for each in self._on_offer() if each not in self._vm.visits)
        return any(not self._is_of_another(each, optimizer) for each in filter(self._clears, idle))

    def _clears(self, statement: ir.Stmt) -> bool:
        match statement:
            case ir.Assign(targets=[ir.Attribute(name="grad")], value=ir.Const(value=None)):
                return True
            case ir.Evaluate(value=ir.Call(function=ir.Attribute(name="zero_"))):
                return "grad" in self._vm.program.mentions.of(statement)
        return Effect.CLEAR in self._vm.program.effects.own(statement)

    def _belongs_to_the_caller(self, optimizer: Optimizer, value: Unknown) -> bool:
        if self._clears_another(optimizer):
            return False
        if self._classes and self._classes[0].unknown_bases:
            return True
        is_argument = any(each.name == value.name for each in self._step.parameters)
        is_lent = isinstance(value.owner, Unknown | Instance) and value.owner.name != "self"
        is_kept = self._receiver is not None and value in self._receiver.attrs.values()
        if (is_argument or (is_lent and not is_kept)) and not self._neighbours_clear():
            return True
        # One that no method stores comes from a subclass or an owner, who may clear it too.
        is_attribute = bool(self._classes) and value.owner is self._receiver
        return is_attribute and not self._classes[0].stores(self._vm, value.name)

    def _clears_another(self, optimizer: Optimizer) -> bool:
        """A step that clears one of its optimizers leaves none of them to its caller."""
        log = tape(self._vm)
        cleared = {each.optimizer for each in log.events(Clear)}
        stepped = {each.optimizer for each in log.events(Step)}
        return bool(cleared & stepped - {optimizer, None})

    def _neighbours_clear(self) -> bool:
        """If the file's other steps clear for themselves, no caller does it for this one."""
        own, words = self._vm.program.effects.own, self._vm.program.mentions.of
        functions = [each for each, _ in functions_of(self._step.module.body)]
        whole = [
            e for e in functions if Effect.TRAIN | Effect.STEP in own(e) and e is not self._step
        ]
        return len(whole) >= _FOR_A_CUSTOM and all(self._step.name not in words(e) for e in whole)

    def _on_offer(self) -> Iterator[ir.Stmt]:
        """The statements of its class that are not overridden; with no class, those of its file."""
        blocks = [cls.node.body for cls in self._classes if cls.node] or [self._step.module.body]
        for block in blocks:
            yield from simple_statements(block)
            for function, owners in functions_of(block):
                if owners or not self._is_overridden(function):
                    yield from simple_statements(function.body)

    def _is_overridden(self, method: ir.Function) -> bool:
        found = self._classes[0].find(method.name) if self._classes else None
        if not isinstance(found, Function) or found.node is method:
            return False
        return "super" not in self._vm.program.mentions.of(found.node)

    def _is_of_another(self, clear: ir.Stmt, optimizer: Optimizer) -> bool:
        """Whether it is `other.zero_grad()`, on an optimizer of other weights."""
        name = _receiver_of(clear, "zero_grad")
        if self._receiver and (other := optimizer_of(self._receiver.attrs.get(name))):
            return other is not optimizer and set(other.leaves).isdisjoint(optimizer.leaves)
        steps = (each for each in tape(self._vm).events(Step) if each.optimizer is optimizer)
        own_names = {_receiver_of(each.site.statement, "step") for each in steps}
        if not name or not own_names.isdisjoint((name, "")):
            return False
        return any(_receiver_of(each, "step") == name for each in self._on_offer())


def _receiver_of(statement: ir.Stmt, method: str) -> str:
    """The `name` in `name.method()` or `owner.name.method()`; empty for any other statement."""
    match statement:
        case ir.Evaluate(value=ir.Call(function=ir.Attribute(owner=owner, name=called))):
            return identifier(owner) if called == method else ""
    return ""
