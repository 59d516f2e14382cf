"""Scopes, the project's own functions, and generators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.context import Activation, Site
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Bound,
    Items,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.one_shot import Reading
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine
    from autolint.interpreter.modules import Namespace


class Scope:
    """Local variables. A scope with no `function` is a class body or a comprehension."""

    __slots__ = ("function", "is_class", "local_names", "outer", "variables")

    def __init__(self, outer: Scope | None, function: ir.Function | None = None) -> None:
        self.variables: dict[str, Val] = {}
        self.outer = outer
        self.function = function
        self.local_names = function.local_names if function else frozenset()
        self.is_class = False


class Frame:
    """The running state of a call. `scope` is None in a module's body."""

    __slots__ = ("activation", "namespace", "on_yield", "owner", "result", "scope")

    def __init__(self, namespace: Namespace, scope: Scope | None, activation: Activation) -> None:
        self.namespace = namespace
        self.scope = scope
        self.activation = activation
        self.result: Val = None
        self.owner: Val = None
        self.on_yield: Callable[[Val], None] | None = None

    def within(self, scope: Scope) -> Frame:
        inner = Frame(self.namespace, scope, self.activation)
        inner.owner, inner.on_yield = self.owner, self.on_yield
        return inner


class Function(Value):
    binds = True

    def __init__(self, node: ir.Function, frame: Frame) -> None:
        self.node = node
        self.frame = frame
        scope = frame.scope
        self.closure = scope.outer if scope and scope.is_class else scope
        self.owner: Val = frame.owner
        self.attrs: dict[str, Val] = {}
        self._defaults: dict[str, Val] = {}

    def default(self, vm: Machine, parameter: ir.Parameter) -> Val:
        if parameter.default is None:
            return unseen_argument(parameter)
        if parameter.name not in self._defaults:
            self._defaults[parameter.name] = vm.evaluate_in(self.frame, parameter.default)
        return self._defaults[parameter.name]

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "__get__":
            return Native(lambda vm, args, kwargs: Bound(self, args[:1]))
        return self.node.name if name == "__name__" else self.attrs.setdefault(name, Unknown(name))

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        self.attrs[name] = value

    def type_names(self) -> tuple[str, ...]:
        return ("Callable",)

    def is_code(self) -> bool:
        return True

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if self._refuses(args, kwargs):
            # The callee was guessed wrongly, as among the criteria of a registry.
            return vm.skip(self, args, kwargs, "is given more arguments than it takes")
        if self.node.is_generator:
            return Generator(vm, lambda on_item: vm.run(self, args, kwargs, on_item))
        return vm.run(self, args, kwargs)

    def _refuses(self, args: Args, kwargs: Kwargs) -> bool:
        parameters = self.node.parameters
        if len(args) > len(parameters) and UNKNOWN_REST not in kwargs:
            return all(each.kind != "star" for each in parameters)
        # A decorator may take a keyword for itself, and `**` may hold more than is in sight.
        if not kwargs or UNKNOWN_REST in kwargs or self.node.decorators:
            return False
        if any(each.kind == "double_star" for each in parameters):
            return False
        return not {each.name for each in parameters}.issuperset(kwargs)

    def bind(self, vm: Machine, args: Args, kwargs: Kwargs) -> Scope:
        """A call that lacks arguments, as under an opaque decorator, gets unknown ones."""
        scope = Scope(self.closure, self.node)
        variables, position = scope.variables, 0
        open_ended = UNKNOWN_REST in kwargs
        for parameter in self.node.parameters:
            name, kind = parameter.name, parameter.kind
            if kind == "positional" and position < len(args):
                value = args[position]
                position += 1
            elif kind == "star":
                # Whoever calls a function that takes nothing else gives it something.
                is_all = parameter is self.node.parameters[-1] and position == len(args) <= 1
                exact = not (open_ended and (kwargs[UNKNOWN_REST] == "*" or is_all))
                value, position = Seq("tuple", args[position:], exact, vm.clock), len(args)
            elif kind == "double_star":
                rest = {key: each for key, each in kwargs.items() if key not in variables}
                value = Map.of(rest, vm.clock)
            elif name in kwargs:
                value = kwargs[name]
            elif open_ended:
                value = vm.uncertain_default(self, parameter)
            else:
                value = self.default(vm, parameter)
            if type(value) is Unknown and not value.name:
                value.name = name
            variables[name] = value
        return scope


def unseen_argument(parameter: ir.Parameter) -> Unknown:
    annotation = parameter.annotation
    is_a_number = isinstance(annotation, ir.Name) and annotation.name in ("int", "float")
    return Plain(parameter.name) if is_a_number else Unknown(parameter.name)


class Generator(Value):
    """It runs when it is iterated, calling its consumer at each `yield`; and it runs once."""

    def __init__(
        self, vm: Machine, run: Callable[[Callable[[Val], None]], object], eager: bool = False
    ) -> None:
        self._run = run
        self.eager = eager
        self._started = False
        self._reading = Reading(vm)

    def iterate(self, vm: Machine) -> Items:
        began = self._reading.begin(vm, self)
        if self._started:
            return Items()
        return Items(drive=lambda on_item: self._drive(vm, began, on_item), eager=self.eager)

    def _drive(self, vm: Machine, began: Site, on_item: Callable[[Val], None]) -> None:
        given: Args = []

        def give(item: Val) -> None:
            given.append(item)
            on_item(item)

        self._started = True
        self._run(give)
        self._reading.finish(vm, began, given)

    def type_names(self) -> tuple[str, ...]:
        return ("Iterable",)
