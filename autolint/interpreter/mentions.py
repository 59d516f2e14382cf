"""The names that a piece of code mentions: the raw material of effect summaries."""

from __future__ import annotations

from collections.abc import Iterable

from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets
from autolint.syntax.walk import children

# Stand-ins for syntax, in a set of words.
AUGMENTS = "+="
STORES_ITEM = "[]="
STORES_ATTRIBUTE = ".="
LOOPS = "for:"
BREAKS = "break:"
_HAVE_SYNTAX_WORDS = frozenset({ir.Augment, ir.Assign, ir.For, ir.While, ir.Clause, ir.Jump})


def stored(name: str) -> str:
    """The word for a store to an attribute of this name."""
    return f".{name}="


class Mentions:
    """Remembers the words of the statements that it is asked about."""

    def __init__(self) -> None:
        self._words: dict[ir.Node, frozenset[str]] = {}

    def of(self, node: ir.Node) -> frozenset[str]:
        if (words := self._words.get(node)) is None:
            words = self._words[node] = self._gather(node)
        return words

    def of_block(self, block: Iterable[ir.Node]) -> frozenset[str]:
        return frozenset().union(*map(self.of, block))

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
