"""`def` and `class` statements, their decorators, and classes that are records."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.expressions import make_function
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Native,
    Unknown,
    Val,
    Value,
    defaulted,
)
from autolint.interpreter.values.dict_classes import DICT
from autolint.interpreter.values.functions import Function, Scope
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir
from autolint.syntax.blocks import identifier

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_DICTS = ("builtins.dict", "collections.OrderedDict")


class Factory(Value):
    """A dataclass field's `default_factory`."""

    def __init__(self, make: Val) -> None:
        self.make = make


def define(vm: Machine, statement: ir.Define) -> None:
    node = statement.value
    made = make_function(vm, node) if isinstance(node, ir.Function) else _class(vm, node)
    vm.owners.append(made)
    vm.definitions[node] = made
    value: Val = made
    for expression in reversed(node.decorators):
        decorator, decorated = _decorate(vm, expression, value)
        if isinstance(decorated, Unknown) or not isinstance(decorated, Value):
            decorated = vm.domain.decorate_unknown(vm, decorator, value)
        value = decorated
    if isinstance(node, ir.Function):
        vm.decorated[node] = value
    vm.variables_for(node.name)[node.name] = value


def _decorate(vm: Machine, expression: ir.Expr, value: Val) -> tuple[Val, Val]:
    """The decorator and its result. One that takes long builds documentation or a registry."""
    outer, vm.decorating = vm.decorating, True
    try:
        decorator = vm.evaluate(expression)
        vm.node = expression
        known = not isinstance(decorator, Unknown)
        return decorator, vm.call(decorator, [value], {}) if known else decorator
    finally:
        vm.decorating = outer


def _class(vm: Machine, node: ir.Class) -> Class:
    bases = vm.domain.define_class(vm, node, [_base(vm.evaluate(base)) for base in node.bases])
    scope = Scope(vm.frame.scope)
    scope.is_class = True
    cls = Class(node.name, bases, scope.variables, node)
    frame = vm.frame.within(scope)
    frame.owner = cls
    vm.run_in(frame, lambda: vm.execute(node.body))
    for name, value in list(cls.attrs.items()):
        if isinstance(value, Instance):
            value.special(vm, "__set_name__", [cls, name])
    vm.domain.class_defined(vm, cls)
    keywords = {each.name: vm.evaluate(each.value) for each in node.keywords if each.name}
    vm.node = node
    _announce(vm, cls, keywords)
    return cls


def _base(value: Val) -> Val:
    return DICT if isinstance(value, Native) and value.path in _DICTS else value


def _announce(vm: Machine, cls: Class, keywords: Kwargs) -> None:
    """Tell its bases of it, and its metaclass, either of which may keep a registry."""
    inherited = (each.metaclass for each in cls.mro if each.metaclass)
    metaclass = keywords.pop("metaclass", next(inherited, None))
    hook = cls.find("__init_subclass__", after=cls)
    outer, vm.decorating = vm.decorating, True
    try:
        if hook is not MISSING:
            vm.call(hook.function if isinstance(hook, Descriptor) else hook, [cls], keywords)
        if isinstance(metaclass, Class):
            cls.metaclass = metaclass
            if isinstance(initialise := metaclass.find("__init__"), Function):
                given: Args = [
                    cls,
                    cls.name,
                    Seq("tuple", [*cls.mro[1:2]], False),
                    Map.of(cls.attrs),
                ]
                vm.call(initialise, given, keywords)
    finally:
        vm.decorating = outer


def annotated_fields(cls: Class) -> dict[str, ir.Assign]:
    """The annotated names in the bodies of a class and its bases."""
    statements = [each for base in reversed(cls.mro) if base.node for each in base.node.body]
    return {
        identifier(statement.targets[0]): statement
        for statement in statements
        if isinstance(statement, ir.Assign) and statement.annotation is not None
    }


def _field_values(vm: Machine, cls: Class, names: list[str], args: Args, kwargs: Kwargs) -> Args:
    values = args[: len(names)]
    for name in names[len(values) :]:
        default = cls.find(name)
        if name in kwargs:
            values.append(kwargs[name])
        elif isinstance(default, Factory) and UNKNOWN_REST not in kwargs:
            values.append(vm.call(default.make, [], {}))
        elif default is MISSING or isinstance(default, Factory | Function | Descriptor):
            values.append(Unknown(name))
        else:
            values.append(defaulted(default, name) if UNKNOWN_REST in kwargs else default)
    return values


def make_dataclass(cls: Class) -> Class:
    def initialise(vm: Machine, args: Args, kwargs: Kwargs) -> None:
        if args and isinstance(instance := args[0], Instance):
            names = list(annotated_fields(cls))
            values = _field_values(vm, cls, names, args[1:], kwargs)
            instance.attrs.update(zip(names, values, strict=True))
            instance.special(vm, "__post_init__", [])

    if cls.node is not None:
        cls.attrs.setdefault("__init__", Native(initialise))
        cls.is_dataclass = True
    return cls


def named_tuple(path: str, names: list[str] | None = None) -> Class:
    """A class whose instances are tuples with fields; without names, a subclass declares them."""

    def make(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if not isinstance(cls := args[0], Class):
            return Unknown()
        fields = list(annotated_fields(cls)) if names is None else names
        result = Seq("tuple", _field_values(vm, cls, fields, args[1:], kwargs), born=vm.clock)
        result.fields = tuple(fields)
        return result

    return Class.modelled(path, [], {"__new__": make})
