"""The names that a piece of code mentions: a cheap look ahead, used to steer and never to judge."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from autolint.syntax import ir
from autolint.syntax.module import Module
from autolint.syntax.walk import children

# Stand-ins for syntax, in a set of words.
AUGMENTS = "+="
STORES_ITEM = "[]="
STORES_ATTRIBUTE = ".="
LOOPS = "for:"
BREAKS = "break:"
_REPORTING = re.compile(
    r"info|debug|warning|write|flush|add_(scalar|image|histogram)s?|(print|log|save|plot)(_\w+)?"
    r"|sample_images?"
)
_HAVE_SYNTAX_WORDS = frozenset({ir.Augment, ir.Assign, ir.For, ir.While, ir.Clause, ir.Jump})


def stored(name: str) -> str:
    """The word for a store to an attribute of this name."""
    return f".{name}="


class Mentions:
    """Remembers the words of the statements that it is asked about."""

    def __init__(self, key_words: frozenset[str]) -> None:
        self._key_words = key_words
        self._words: dict[ir.Node, frozenset[str]] = {}
        self._leading: dict[Module, frozenset[str]] = {}

    def of(self, node: ir.Node) -> frozenset[str]:
        if (words := self._words.get(node)) is None:
            words = self._words[node] = self._gather(node)
        return words

    def of_block(self, block: Iterable[ir.Node]) -> frozenset[str]:
        return frozenset().union(*map(self.of, block))

    def leads_to_key(self, block: Sequence[ir.Node]) -> bool:
        """Whether the block mentions a key word, or a function of its module that leads to one."""
        leading = self.leading_words(block[0].module) if block else frozenset()
        return any(not leading.isdisjoint(self.of(each)) for each in block if leading)

    def leading_words(self, module: Module) -> frozenset[str]:
        if module not in self._leading:
            leading = {word for word in self._key_words if word in module.source.text}
            callers = defaultdict(list)
            for function, _ in functions_of(module.body) if leading else ():
                for word in self.of(function) if not function.name.startswith("__") else ():
                    callers[word].append(function.name)
            waiting = list(leading)
            while waiting:
                found = set(callers[waiting.pop()]) - leading
                leading |= found
                waiting += found
            self._leading[module] = frozenset(leading)
        return self._leading[module]

    def _gather(self, root: ir.Node) -> frozenset[str]:
        words: set[str] = set()
        pending = [root]
        for node in pending:
            if type(node) is ir.Name:
                words.add(node.name)
                continue
            if type(node) is ir.Const:
                continue
            if type(node) is ir.Attribute:
                words.add(node.name)
                pending.append(node.owner)
                continue
            if type(node) is ir.Keyword:
                words.add(node.name or "")
            elif type(node) is ir.Function and node is not root:
                words |= self.of(node)
                continue
            elif type(node) in _HAVE_SYNTAX_WORDS:
                words.update(_syntax_words(node))
            pending += children(node)
        return frozenset(words)


def _syntax_words(node: ir.Node) -> Iterable[str]:
    if isinstance(node, ir.Augment):
        yield AUGMENTS
        targets: Iterable[ir.Expr] = (node.target,)
    elif isinstance(node, ir.Assign):
        targets = node.targets
    else:
        if isinstance(node, ir.For | ir.While | ir.Clause):
            yield LOOPS
        elif isinstance(node, ir.Jump) and node.kind == "break":
            yield BREAKS
        return
    for target in flat_targets(targets):
        if isinstance(target, ir.Subscript):
            yield STORES_ITEM
        elif isinstance(target, ir.Attribute):
            yield STORES_ATTRIBUTE
            yield stored(target.name)


def flat_targets(targets: Iterable[ir.Expr]) -> Iterable[ir.Expr]:
    for target in targets:
        if isinstance(target, ir.Display):
            yield from flat_targets(target.items)
        elif isinstance(target, ir.Starred):
            yield target.value
        else:
            yield target


def only_reports(branch: ir.Node | None) -> bool:
    """Whether it is an `if` that does nothing but log, save or draw."""
    return isinstance(branch, ir.If) and all(map(_reports, (*branch.then, *branch.otherwise)))


def _reports(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Evaluate(value=ir.Call(function=ir.Name(name=name) | ir.Attribute(name=name))):
            return _REPORTING.fullmatch(name) is not None
    return only_reports(statement)


def blocks_of(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    """The blocks of a compound statement other than a definition."""
    if isinstance(statement, ir.If):
        return statement.then, statement.otherwise
    if isinstance(statement, ir.For | ir.While):
        return statement.body, statement.otherwise
    if isinstance(statement, ir.With):
        return (statement.body,)
    if isinstance(statement, ir.Try):
        handlers = (handler.body for handler in statement.handlers)
        return statement.body, *handlers, statement.otherwise, statement.final
    return ()


def ending(block: ir.Block) -> ir.Stmt | None:
    """The statement with which a block ends, though it stand in a `with` or a `try`."""
    last = block[-1] if block else None
    if isinstance(last, ir.Try):
        return ending(last.otherwise or last.body)
    return ending(last.body) if isinstance(last, ir.With) else last


def statements_of(block: ir.Block) -> Iterable[ir.Stmt]:
    """Every statement of one scope, in source order."""
    stack = list(reversed(block))
    while stack:
        statement = stack.pop()
        yield statement
        for inner in reversed(blocks_of(statement)):
            stack.extend(reversed(inner))


def functions_of(
    block: ir.Block, owners: tuple[ir.Function | ir.Class, ...] = ()
) -> Iterable[tuple[ir.Function, tuple[ir.Function | ir.Class, ...]]]:
    """Every `def`, with the definitions around it, outermost first."""
    for statement in statements_of(block):
        if isinstance(statement, ir.Define):
            definition = statement.value
            if isinstance(definition, ir.Function):
                yield definition, owners
            yield from functions_of(definition.body, (*owners, definition))
