"""Effect summaries: what code may do, told from what it mentions and closed over its calls.

They steer the analysis to the code that matters, and say what unexecuted code might have done.
"""

from __future__ import annotations

import builtins
import enum
import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence, Set

from autolint.interpreter.mentions import AUGMENTS, LOOPS, STORES_ATTRIBUTE, STORES_ITEM, Mentions
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, called_name, functions_of, statements_of
from autolint.syntax.module import Module
from autolint.syntax.walk import walk


class Effect(enum.IntFlag):
    NONE = 0
    BACKWARD = enum.auto()
    STEP = enum.auto()
    CLEAR = enum.auto()
    # Reads or sets `.grad` or `requires_grad`, or makes an optimizer.
    GRADIENT = enum.auto()
    MUTATE = enum.auto()
    CONVERT = enum.auto()
    STORE = enum.auto()
    CUT = enum.auto()
    # Makes a value with which state could start afresh.
    RESET = enum.auto()
    SET_MODE = enum.auto()
    BUILD = enum.auto()
    LOOP = enum.auto()
    REPORT = enum.auto()
    # Applies an op whose gradient can go bad, or a loss that can be handed the wrong thing.
    FRAGILE = enum.auto()
    # Clips gradients, or scales them.
    RESCALE = enum.auto()
    # The part of GRADIENT that decides how weights train: all but a mere look at `requires_grad`.
    MANAGE = enum.auto()

    TRAIN = BACKWARD | CLEAR


_OF_PYTHON = {
    AUGMENTS: Effect.MUTATE,
    STORES_ITEM: Effect.MUTATE,
    STORES_ATTRIBUTE: Effect.STORE,
    LOOPS: Effect.LOOP,
    "append": Effect.STORE,
    "setattr": Effect.RESET,
    "print": Effect.REPORT,
}
_IN_PLACE_METHOD = re.compile(r"[a-z]\w*[a-z\d]_")
_LASTING = Effect.TRAIN | Effect.STEP | Effect.STORE | Effect.CUT | Effect.SET_MODE


def union(effects: Iterable[Effect]) -> Effect:
    return functools.reduce(operator.or_, set(effects), Effect.NONE)


def _trains(effect: Effect) -> bool:
    # Asked at every call, where the arithmetic of flags is ten times slower than that of ints.
    return bool(int.__and__(effect, Effect.TRAIN))


class Effects:
    """`of_libraries` says what it means to mention each name of a library's."""

    def __init__(self, mentions: Mentions, of_libraries: Mapping[str, Effect]) -> None:
        self.mentions = mentions
        self._table = {**_OF_PYTHON, **of_libraries}
        self._training = [word for word, effect in self._table.items() if _trains(effect)]
        self._own: dict[ir.Node, Effect] = {}
        self._summaries: dict[ir.Node, Effect] = {}
        self._functions: dict[Module, dict[str, list[ir.Function]]] = {}
        self._by_name: dict[Module, dict[str, Effect]] = defaultdict(dict)
        self._trains: dict[Module, bool] = {}
        # Gives a module's imported functions that train. Summaries read no other file themselves.
        self.find_trainers: Callable[[Module], frozenset[str]] = lambda module: frozenset()
        self._trainers: dict[Module, frozenset[str]] = {}

    def own(self, node: ir.Node) -> Effect:
        """What the code itself may do, leaving its callees aside."""
        if (found := self._own.get(node)) is None:
            found = self._own[node] = self.of_words(self.mentions.of(node))
        return found

    def of_words(self, words: frozenset[str]) -> Effect:
        found = union(self._table[word] for word in words & self._table.keys())
        in_place = (_IN_PLACE_METHOD.fullmatch(word) for word in words if word[-1:] == "_")
        return found | Effect.MUTATE if any(in_place) else found

    def of(self, node: ir.Node) -> Effect:
        """What the code may do, through its module's functions and the imported ones that train."""
        if (found := self._summaries.get(node)) is None:
            inherited = union(self.by_name(node.module, self.mentions.of(node)).values())
            inherited |= self._imported(node.module, self.mentions.of(node))
            found = self._summaries[node] = self.own(node) | inherited
        return found

    def words_with_callees(self, function: ir.Function) -> frozenset[str]:
        """What it mentions, and what the functions of its module that it names do."""
        words, defined = self.mentions.of(function), self._functions_in(function.module)
        return words | self.mentions.of_block(e for n in words & defined.keys() for e in defined[n])

    def _imported(self, module: Module, words: frozenset[str]) -> Effect:
        return Effect.NONE if words.isdisjoint(self._trainers_of(module)) else Effect.BACKWARD

    def _trainers_of(self, module: Module) -> frozenset[str]:
        if module not in self._trainers:
            self._trainers[module] = self.find_trainers(module)
        return self._trainers[module]

    def callees(self, node: ir.Node, effect: Effect) -> set[str]:
        """The functions of its module through which the code may have the effect."""
        known = self.by_name(node.module, self.mentions.of(node))
        return {name for name, its in known.items() if its & effect}

    def own_of(self, nodes: Iterable[ir.Node]) -> Effect:
        return union(map(self.own, nodes))

    def outside(self, block: ir.Block, executed: Container[ir.Stmt]) -> Effect:
        """What the statements of the block and its definitions may do that were not executed."""
        return union(
            self.outside(each.value.body, executed)
            if isinstance(each, ir.Define)
            else self.own(each)
            for each in statements_of(block)
            if isinstance(each, ir.Define) or not (each in executed or blocks_of(each))
        )

    def may_train(self, block: Sequence[ir.Node]) -> bool:
        """Most modules never mention training, and need no summaries to show it."""
        if not block:
            return False
        module = block[0].module
        if module not in self._trains:
            is_mentioned = any(word in module.source.text for word in self._training)
            self._trains[module] = is_mentioned or bool(self._trainers_of(module))
        return self._trains[module] and any(map(_trains, map(self.of, block)))

    def only_reports(self, branch: ir.Node | None) -> bool:
        """Whether it is an `if` that does nothing but log, save or draw."""
        arms = (*branch.then, *branch.otherwise) if isinstance(branch, ir.If) else None
        return arms is not None and all(map(self._reports, arms))

    def _reports(self, statement: ir.Stmt) -> bool:
        if not isinstance(statement, ir.Evaluate):
            return self.only_reports(statement)
        name = called_name(statement.value)
        defined = self.by_name(statement.module, {name})
        effect = defined.get(name) or self._table.get(name, Effect.NONE)
        if not effect & Effect.REPORT or effect & _LASTING:
            return False
        # What it prints may be a score, as in `print(evaluate(model))`.
        calls = (each for each in walk(statement) if isinstance(each, ir.Call) and each.args)
        named = {each.function.name for each in calls if isinstance(each.function, ir.Name)}
        named -= {name, *vars(builtins)}
        is_imported = named - self.by_name(statement.module, named).keys()
        return not is_imported and Effect.SET_MODE not in self.of(statement)

    def by_name(self, module: Module, names: Set[str]) -> dict[str, Effect]:
        """The effects of those that name functions of the module. A call may reach any of a name.

        Only what they lead to is read, since the other bodies may not have been parsed.
        """
        named, known = names & self._functions_in(module).keys(), self._by_name[module]
        if unknown := named - known.keys():
            self._summarise(module, unknown)
        return {name: known[name] for name in named}

    def _functions_in(self, module: Module) -> dict[str, list[ir.Function]]:
        if module not in self._functions:
            found = self._functions[module] = {}
            for function, _ in functions_of(module.body):
                if not function.name.startswith("__"):
                    found.setdefault(function.name, []).append(function)
        return self._functions[module]

    def _summarise(self, module: Module, names: Set[str]) -> None:
        functions, known = self._functions_in(module), self._by_name[module]
        callers: dict[str, set[str]] = defaultdict(set)
        waiting = [*names]
        while waiting:
            if (name := waiting.pop()) not in known:
                words = self.mentions.of_block(functions[name])
                known[name] = self.own_of(functions[name]) | self._imported(module, words)
                for callee in words & functions.keys():
                    callers[callee].add(name)
                    waiting.append(callee)
        waiting = [*callers]
        while waiting:
            callee = waiting.pop()
            for caller in callers[callee]:
                if known[callee] & ~known[caller]:
                    known[caller] |= known[callee]
                    waiting.append(caller)
