"""Which arm of an `if` an execution takes, where nothing is known of the test."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from autolint.interpreter.effects import Effects
from autolint.syntax import ir
from autolint.syntax.blocks import ending, identifier, leaves_the_loop, statements_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def prefers_first_arm(vm: Machine, branch: ir.If) -> bool:
    """The one that trains, and otherwise one that lets the program and its loops go on."""
    effects = vm.program.effects
    if not effects.may_train((branch,)) and (ends := _ends_a_loop(vm, branch.then)) is not None:
        return not ends
    # The later arms of an `elif` chain get their turn in a replay.
    chained = len(branch.otherwise) == 1 and isinstance(branch.otherwise[0], ir.If)
    then = _appeal(branch.then, effects)
    otherwise = 0 if chained and then else _appeal(branch.otherwise, effects)
    return then >= otherwise or _is_the_last_result(branch)


def _appeal(block: ir.Block, effects: Effects) -> int:
    """How much an execution wants to run this arm."""
    last = ending(block)
    if last and aborts(last):
        return -2
    if effects.may_train(block):
        return 1
    return -1 if isinstance(last, ir.Return | ir.Jump) else 0


def aborts(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Raise() | ir.Assert(test=ir.Const(value=False | 0)):
            return True
        case ir.Evaluate(value=ir.Call(function=function)):
            return identifier(function) in ("exit", "quit")
    return False


def _is_the_last_result(branch: ir.If) -> bool:
    """Whether it returns a value, where the function would otherwise end and give None."""
    last = ending(branch.then)
    if branch.otherwise or not (isinstance(last, ir.Return) and last.value):
        return False
    while isinstance(branch.parent, ir.If) and branch.parent.otherwise == (branch,):
        branch = branch.parent
    return isinstance(branch.parent, ir.Function) and branch.parent.body[-1] is branch


def _ends_a_loop(vm: Machine, arm: ir.Block) -> bool | None:
    """Whether it sets a flag, or returns an answer, on which a running loop is left.

    False if its answer lets that loop go on, and None if no loop asks.
    """
    caller = vm.frame.activation.caller
    for statement in arm:
        match statement:
            case ir.Assign(targets=[flag], value=ir.Const(value=bool(value))) if _name_of(flag):
                if any(_name_of(e) == _name_of(flag) and on is value for e, on in _exits(vm)):
                    return True
            case ir.Return(value=ir.Const(value=bool(value))) if caller:
                return next((on is value for each, on in _exits(vm) if each is caller.node), None)
    return None


def _exits(vm: Machine) -> Iterator[tuple[ir.Expr, bool]]:
    """What the running loops test, each with the truth value that leads out of them."""
    running = [each.loop.node for each in vm.iteration.outward()] if vm.iteration else []
    if caller := vm.frame.activation.caller:
        running.append(caller.statement)  # A `while` asks before it is in any iteration.
    for loop in running:
        if isinstance(loop, ir.While):
            yield from _parts(loop.test, False)
        for each in statements_of(loop.body) if isinstance(loop, ir.For | ir.While) else ():
            if isinstance(each, ir.If) and leaves_the_loop(each.then):
                yield from _parts(each.test, True)


def _parts(test: ir.Expr, value: bool) -> Iterator[tuple[ir.Expr, bool]]:
    match test:
        case ir.Unary(op="not", value=inner):
            yield from _parts(inner, not value)
        case ir.Logical(values=parts):
            yield from (each for part in parts for each in _parts(part, value))
        case ir.Binary(op="eq" | "is", left=inner, right=ir.Const(value=bool(wanted))):
            yield from _parts(inner, value is wanted)
        case _:
            yield test, value


def _name_of(flag: ir.Expr) -> str:
    match flag:
        case ir.Subscript(index=ir.Const(value=str(key))):
            return key
    return identifier(flag)
