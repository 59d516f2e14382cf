"""Constants such as `PRETRAIN = False`. They settle their tests, and so leave no decision."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

from autolint.analysis.trace import Trace
from autolint.interpreter.effects import Effect
from autolint.interpreter.modules import Program
from autolint.interpreter.options import Constant, Option
from autolint.interpreter.outline import switch_name
from autolint.syntax import ir
from autolint.syntax.blocks import identifier
from autolint.syntax.walk import walk

_Values = tuple[Option, list[Constant]]


class Switches:
    """Gives each switch that the trace has set, with the other values that are worth a replay."""

    def __init__(self, program: Program, trace: Trace, matters: Callable[[ir.Node], bool]) -> None:
        self._program = program
        self._trace = trace
        self._matters = matters

    def __iter__(self) -> Iterator[_Values]:
        program, visits = self._program, self._trace.visits
        declared = {option.node for option in self._trace.path_condition.values}
        declared |= self._trace.overrides.keys()
        for statement in visits:
            if type(statement) is ir.Assign and type(statement.value) is ir.DictDisplay:
                yield from self._entries(statement, statement.value)
            if type(statement) is not ir.Assign or type(statement.value) is not ir.Const:
                continue
            if switch_name(statement) and statement in program.outline(statement.module).switches:
                option, present = Option(statement, switch_name(statement)), statement.value.value
                if statement not in declared and statement.annotation not in declared:
                    values = self._values_of_switch(option.spelling, present)
                    yield option, [each for each in values if each != present]

    def _entries(self, statement: ir.Assign, table: ir.DictDisplay) -> Iterator[_Values]:
        """The truth values in a dict of settings at the top of the script."""
        is_global = statement.parent is None and statement.module is self._program.main
        if not is_global or statement in self._trace.overrides:
            return
        for key, value in zip(table.keys, table.values, strict=True):
            match key, value:
                case ir.Const(value=str(name)), ir.Const(value=bool(present)):
                    if any(map(self._matters, self._branches_by_key.get(name, ()))):
                        option = Option(statement, f"{identifier(statement.targets[0])}.{name}")
                        yield option, [not present]

    @cached_property
    def _branches_by_key(self) -> dict[str, list[ir.Node]]:
        found: dict[str, list[ir.Node]] = {}
        for statement in self._trace.visits:
            is_simple = isinstance(statement, ir.Assign | ir.Return | ir.Evaluate)
            for branch in walk(statement) if is_simple else (statement,):
                for node in walk(branch.test) if isinstance(branch, ir.If | ir.Conditional) else ():
                    if isinstance(node, ir.Subscript):
                        found.setdefault(_name_in(node), []).append(branch)
        return found

    def _values_of_switch(self, name: str, present: object) -> Iterator[Constant]:
        for user in self._users.get(name, ()):
            if isinstance(user, ir.If):
                if self._matters(user):
                    yield from (
                        (False, True) if isinstance(present, bool) else texts_compared(user, name)
                    )
            elif isinstance(present, bool) and self._passes_on(user, name):
                yield not present

    @cached_property
    def _users(self) -> dict[str, list[ir.Stmt]]:
        """The tests and simple statements that the trace ran, by the names that they mention."""
        found: dict[str, list[ir.Stmt]] = {}
        for each in self._trace.visits:
            if isinstance(each, ir.If | ir.Assign | ir.Return | ir.Evaluate):
                for word in self._program.mentions.of(each.test if type(each) is ir.If else each):
                    found.setdefault(word, []).append(each)
        return found

    def _passes_on(self, statement: ir.Stmt, name: str) -> bool:
        """Whether the switch is an argument, or is stored, or decides something that matters."""
        for node in walk(statement):
            if identifier(node) == name and isinstance(node, ir.Name | ir.Attribute):
                if isinstance(node.parent, ir.Keyword) and node.parent.name == "inplace":
                    continue  # Where it would do harm, that is why it is off.
                user = node.parent.parent if isinstance(node.parent, ir.Keyword) else node.parent
                if isinstance(user, ir.Call):
                    return not self._program.effects.own(user) & Effect.REPORT
                if isinstance(user, ir.Assign):
                    return user.value is node
                return isinstance(user, ir.Conditional) and self._matters(user)
        return False


def compared_name(test: ir.Node) -> str:
    sides = (test.left, test.right) if isinstance(test, ir.Binary) else ()
    return next(filter(None, map(_name_in, sides)), "")


def _name_in(side: ir.Expr) -> str:
    """Of `args.arch`, and of `args.arch.lower()`."""
    if isinstance(side, ir.Call) and isinstance(side.function, ir.Attribute) and not side.args:
        side = side.function.owner
    key = side.index if isinstance(side, ir.Subscript) else None
    return str(key.value) if isinstance(key, ir.Const) else identifier(side)


def texts_compared(branch: ir.Node, name: str) -> tuple[Constant, ...]:
    """The texts against which a branch, and the rest of its `elif` chain, test that name."""
    tests = [branch.test] if isinstance(branch, ir.If | ir.Conditional) else []
    while isinstance(branch, ir.If) and len(branch.otherwise) == 1:
        if isinstance(branch := branch.otherwise[0], ir.If):
            tests.append(branch.test)
    binaries = (node for node in walk(tests) if isinstance(node, ir.Binary))
    comparisons = (each for each in binaries if name and compared_name(each) == name)
    sides = [side for each in comparisons for side in (each.left, each.right)]
    sides += [item for side in sides if isinstance(side, ir.Display) for item in side.items]
    constants = (side.value for side in sides if isinstance(side, ir.Const))
    return tuple(dict.fromkeys(each for each in constants if isinstance(each, str)))
