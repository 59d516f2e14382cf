"""The meaning of each kind of expression."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autolint.interpreter import loops, operators
from autolint.interpreter.modules import Deferred
from autolint.interpreter.signals import Flow
from autolint.interpreter.values import text
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Plain,
    Slice,
    Unknown,
    Val,
    Value,
    likely,
)
from autolint.interpreter.values.functions import Frame, Function, Generator, Scope
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir
from autolint.syntax.blocks import (
    called_name,
    function_around,
    identifier,
    statements_of,
)
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_USUAL_ANSWERS = {"isnan": False, "isinf": False, "isfinite": True}


def _attribute(vm: Machine, node: ir.Attribute) -> Val:
    owner = vm.evaluate(node.owner)
    vm.node = node
    if type(owner) is Instance and node.name in owner.attrs:  # Most are `self.something`.
        return owner.attrs[node.name]
    if node.name == "__class__" and not isinstance(owner, Instance | Unknown):
        return vm.call(vm.builtin("type"), [owner], {})
    if isinstance(owner, Value):
        return owner.get_attr(vm, node.name)
    return vm.get_attr(_set_elsewhere(vm, node.owner) if owner is None else owner, node.name)


def _set_elsewhere(vm: Machine, place: ir.Expr) -> Val:
    """An attribute that holds None, yet is used as an object, has been set by opaque code."""
    if isinstance(place, ir.Attribute) and isinstance(place.owner, ir.Name):
        holder = vm.evaluate(place.owner)
        if isinstance(holder, Instance) and holder.partial and place.name in holder.attrs:
            holder.attrs[place.name] = Unknown(place.name, holder)
            return holder.attrs[place.name]
    return None


def _subscript(vm: Machine, node: ir.Subscript) -> Val:
    owner, index = vm.evaluate(node.owner), vm.evaluate(node.index)
    vm.node = node
    return vm.get_item(owner, index)


def _slice(vm: Machine, node: ir.Slice) -> Val:
    return Slice(
        *(vm.evaluate(part) if part else None for part in (node.start, node.stop, node.step))
    )


def _spread(
    vm: Machine, nodes: tuple[ir.Expr, ...], starred: list[Seq] | None = None
) -> tuple[Args, bool]:
    """The values, and whether they are all. The sequences that are unpacked go to `starred`."""
    values, exact = [], True
    for node in nodes:
        if type(node) is ir.Starred:
            unpacked = vm.evaluate(node.value)
            if starred is not None and isinstance(unpacked, Seq):
                starred.append(unpacked)
            items, whole = vm.collect(unpacked)
            values += items
            exact &= whole
        else:
            values.append(vm.evaluate(node))
    return values, exact


def _call(vm: Machine, node: ir.Call) -> Val:
    function = vm.evaluate(node.function)
    args, exact = _spread(vm, node.args) if node.args else ([], True)
    kwargs: Kwargs = {} if exact else {UNKNOWN_REST: "*"}
    for keyword in node.keywords:
        value = vm.evaluate(keyword.value)
        if keyword.name is not None:
            kwargs[keyword.name] = value
            continue
        value = value.mapping(vm) if isinstance(value, Value) else value
        entries = value.entries.values() if isinstance(value, Map) else ()
        named = {key: each for key, each in entries if isinstance(key, str)}
        kwargs.update(named)
        if not (isinstance(value, Map) and value.exact and len(named) == len(entries)):
            kwargs.setdefault(UNKNOWN_REST, "**")
    vm.node = node
    if (described := vm.domain.described) and identifier(node.function) in described:
        result = vm.domain.call_described(vm, node, args, kwargs)
        if result is not MISSING:
            return result
    return vm.call(function, args, kwargs)


def _binary(vm: Machine, node: ir.Binary) -> Val:
    left, right = vm.evaluate(node.left), vm.evaluate(node.right)
    vm.node = node
    return operators.binary(vm, node.op, left, right)


def _unary(vm: Machine, node: ir.Unary) -> Val:
    value = vm.evaluate(node.value)
    vm.node = node
    if node.op == "not":
        known = value.truth(vm) if isinstance(value, Value) else bool(value)
        return operators.negate_if(True, value if known is None else known)
    if isinstance(value, Value):
        return value.unary(vm, node.op)
    if node.op == "invert" or not isinstance(value, int | float):
        return Plain()
    return -value if node.op == "neg" else value


def _logical(vm: Machine, node: ir.Logical) -> Val:
    goes_on = node.op == "and"
    for part in node.values[:-1]:
        value = vm.evaluate(part)
        if vm.decide(value, part, node, prefer=goes_on) != goes_on:
            return value
    return vm.evaluate(node.values[-1])


def holds(vm: Machine, test: ir.Expr, branch: ir.Node, prefer: bool) -> bool:
    """Whether a test passes, with unknown parts chosen so that the whole comes out as preferred."""
    if type(test) is ir.Unary and test.op == "not":
        return not holds(vm, test.value, branch, not prefer)
    if type(test) is ir.Logical:
        settles = test.op == "or"
        for part in test.values:
            if holds(vm, part, branch, prefer) == settles:
                return settles
        return not settles
    value = vm.evaluate(test)
    if type(value) is bool:
        return value
    usual = False if _is_the_exit_flag(vm, test, value) else usual_answer(test)
    return vm.decide(value, test, branch, prefer if usual is None else usual)


def _is_the_exit_flag(vm: Machine, flag: ir.Expr, value: Val) -> bool:
    """As `done = seen >= limit` does by `if done: break`, whichever test asks about it first."""
    loop = vm.iteration.loop.node if vm.iteration else None
    if not (type(flag) is ir.Name and isinstance(value, Plain) and isinstance(loop, ir.While)):
        return False
    for statement in loop.body:
        match statement:
            case ir.If(test=ir.Name(name=flag.name), then=[ir.Jump(kind="break")]):
                return True
    return False


def usual_answer(test: ir.Node) -> bool | None:
    """Numbers are finite but for accidents, and batches are of one size but for the last."""
    if isinstance(test, ir.Name):
        return _usual_value(test)
    if type(test) is ir.Binary:
        return False if test.op == "ne" and _refits_a_state(test) else None
    name = called_name(test)
    if name in ("any", "all", "item"):
        match test:
            case ir.Call(args=[inner]) | ir.Call(function=ir.Attribute(owner=inner), args=[]):
                return None if isinstance(inner, ir.Name) else usual_answer(inner)
    return _USUAL_ANSWERS.get(name)


def _refits_a_state(test: ir.Binary) -> bool:
    """As `if h.size(1) != batch: h = zeros(batch)` does, for the last batch alone."""
    match test.left, test.module.statement(test):
        case (
            ir.Call(function=ir.Attribute(name="size", owner=state))
            | ir.Subscript(owner=ir.Attribute(name="shape", owner=state)),
            ir.If(then=[ir.Assign(targets=[target], value=ir.Call() as made)], otherwise=()),
        ):
            name = identifier(state.owner if isinstance(state, ir.Subscript) else state)
            return name == identifier(target) != "" and name not in map(identifier, walk(made))
    return False


def _usual_value(flag: ir.Name) -> bool | None:
    """Of a variable that holds nothing but the results of such tests, and constants."""
    function = function_around(flag)
    if function is None or not _tests_for_nan(flag.module.source.text):
        return None
    stores = (each for each in statements_of(function.body) if isinstance(each, ir.Assign))
    values = (each.value for each in stores if identifier(each.targets[0]) == flag.name)
    computed = [each for each in values if not isinstance(each, ir.Const)]
    answers = {usual_answer(each) if isinstance(each, ir.Call) else None for each in computed}
    return answers.pop() if len(answers) == 1 else None


@functools.lru_cache(maxsize=32)
def _tests_for_nan(source: str) -> bool:
    return any(each in source for each in _USUAL_ANSWERS)


def _conditional(vm: Machine, node: ir.Conditional) -> Val:
    match node:
        case ir.Conditional(then=ir.Const(value=True), otherwise=ir.Const(value=False)):
            if type(node.test) is not ir.Logical and usual_answer(node.test) is None:
                return operators.as_bool(vm, vm.evaluate(node.test))
    gives_nothing = isinstance(node.then, ir.Const) and node.then.value in (None, 0)
    return vm.evaluate(
        node.then if holds(vm, node.test, node, not gives_nothing) else node.otherwise
    )


def _display(vm: Machine, node: ir.Display) -> Val:
    starred: list[Seq] = []
    result = Seq(node.kind, *_spread(vm, node.items, starred), vm.clock)
    result.copied = tuple(starred)
    return result


def _dict(vm: Machine, node: ir.DictDisplay) -> Val:
    result = Map(vm.clock)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            result.update(vm, [vm.evaluate(value)], {})
        else:
            result.set_item(vm, vm.evaluate(key), vm.evaluate(value))
    return result


def _comprehension(vm: Machine, node: ir.Comprehension) -> Val:
    frame = vm.frame.within(Scope(vm.frame.scope))
    first = vm.evaluate(node.clauses[0].iterable)

    def run(on_item: Callable[[Val], None]) -> None:
        vm.run_in(frame, lambda: _clause(vm, node, 0, first, on_item))

    vm.node = node
    generator = Generator(vm, run, eager=True)
    if node.kind == "generator":
        return generator
    items, exact = vm.collect(generator)
    if node.kind != "dict":
        return Seq(node.kind, items, exact, vm.clock)
    result = Map(vm.clock)
    result.update(vm, [Seq("list", items, exact)], {})
    return result


def _clause(
    vm: Machine, node: ir.Comprehension, depth: int, iterable: Val, on_item: Callable[[Val], None]
) -> Flow | None:
    current, inner = node.clauses[depth], depth + 1

    def body(item: Val) -> Flow | None:
        vm.assign(current.target, item, quietly=True)
        if not all(holds(vm, test, current, True) for test in current.tests):
            return None
        if inner < len(node.clauses):
            return _clause(vm, node, inner, vm.evaluate(node.clauses[inner].iterable), on_item)
        on_item(vm.evaluate(node.element))
        return None

    vm.node = current.iterable
    return loops.each(vm, node, vm.iterate(iterable), body)


def _template(vm: Machine, node: ir.Template) -> Val:
    parts = [vm.evaluate(part) for part in node.parts]
    result = text.joined(parts) if node.plain else Plain()
    if not isinstance(likely(result), str):
        vm.note_effect()
    return result


def _walrus(vm: Machine, node: ir.Walrus) -> Val:
    value = vm.evaluate(node.value)
    scope = vm.frame.scope
    while scope is not None and scope.function is None:
        scope = scope.outer
    frame = Frame(vm.frame.namespace, scope, vm.frame.activation)
    vm.run_in(frame, lambda: vm.assign(node.target, value))
    return value


def _yield(vm: Machine, node: ir.Yield) -> Val:
    value = vm.evaluate(node.value) if node.value else None
    on_yield = vm.frame.on_yield
    vm.note_effect()
    if on_yield is None:
        vm.domain.escape(vm, [value])
    elif node.delegates:
        loops.each(vm, node, vm.iterate(value), on_yield)
    else:
        on_yield(value)
    return Unknown()


def _unmodelled(vm: Machine, node: ir.Unmodelled) -> Val:
    vm.domain.escape(vm, [vm.evaluate(part) for part in node.parts])
    return Unknown()


def make_function(vm: Machine, node: ir.Function) -> Function:
    function = Function(node, vm.frame)
    variables = (vm.frame.scope or vm.frame.namespace).variables
    for parameter in node.parameters:
        # Outside loops a default can wait until it is needed, unless its variable may be rebound.
        held = variables.get(parameter.default.name) if type(parameter.default) is ir.Name else None
        if vm.iteration is not None or not (held is None or type(held) is Deferred):
            function.default(vm, parameter)
    return function


# `Machine.evaluate` handles names and constants itself.
EVALUATORS: dict[type, Callable[[Machine, Any], Val]] = {
    ir.Attribute: _attribute,
    ir.Subscript: _subscript,
    ir.Slice: _slice,
    ir.Starred: lambda vm, node: vm.evaluate(node.value),
    ir.Call: _call,
    ir.Binary: _binary,
    ir.Unary: _unary,
    ir.Logical: _logical,
    ir.Conditional: _conditional,
    ir.Display: _display,
    ir.DictDisplay: _dict,
    ir.Comprehension: _comprehension,
    ir.Template: _template,
    ir.Walrus: _walrus,
    ir.Yield: _yield,
    ir.Unmodelled: _unmodelled,
    ir.Function: make_function,
}
