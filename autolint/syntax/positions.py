"""Where libcst's nodes are in the text.

libcst's own provider is slow, and counts in the code that it would print, which is not always
the code that it read. Here the tree gives only its tokens, which are then found in the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst
from libcst._nodes.internal import CodegenState

from autolint.syntax import ir
from autolint.syntax.outline import BLANK

Range = tuple[int, int]

_GAP = re.compile(r"(?:#[^\n]*|[ \t\f\n\\]+)*")
_TEMPLATE_TEXT = (cst.FormattedStringText, cst.TemplatedStringText)  # Their blanks count.
_LISTED = (cst.Arg, cst.Param, cst.Element, cst.StarredElement, cst.SubscriptElement)
_HAS_HEADER = (ir.Stmt, ir.Handler, ir.Function, ir.Class)
_COMPOUND = (
    cst.If,
    cst.For,
    cst.While,
    cst.With,
    cst.Try,
    cst.TryStar,
    cst.ExceptHandler,
    cst.ExceptStarHandler,
    cst.MatchCase,
    cst.FunctionDef,
    cst.ClassDef,
)
_KEEP_PARENTHESES = (cst.Tuple, cst.GeneratorExp)


class _TokenRecorder(CodegenState):
    """Keeps the tokens that mean something, and the range of them that each node produced."""

    def __init__(self) -> None:
        super().__init__(default_indent="", default_newline="")
        self.ranges: dict[int, Range] = {}
        self._starts: list[int] = []

    def add_indent_tokens(self) -> None:
        pass

    def add_token(self, value: str) -> None:
        if value := value.strip(BLANK):
            self.tokens.append(value)

    def pop_trailing_newline(self) -> None:
        pass

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        start = self._starts.pop()
        if type(node) is cst.Comment:
            del self.tokens[start:]
        elif isinstance(node, _TEMPLATE_TEXT):
            self.tokens[start:] = [node.value]
        if start < len(self.tokens):
            self.ranges[id(node)] = (start, len(self.tokens))


class Position(NamedTuple):
    """`header_end` is just past the colon of a compound statement, and the end of all else."""

    start: int
    end: int
    header_end: int


class Positions:
    """For the nodes lowered from the tree of a text that starts at offset `shift` of its file."""

    def __init__(self, text: str, tree: cst.Module, shift: int) -> None:
        recorder = _TokenRecorder()
        for statement in tree.body:
            statement._codegen(recorder)
        self._text = text
        self._shift = shift
        self._tokens = recorder.tokens
        self._ranges = recorder.ranges
        self._offsets = list(_aligned(self._tokens, text))

    def of(self, node: ir.Node) -> Position:
        """Without the node's own parentheses, comma, semicolon or decorators."""
        origin = node.cst
        assert origin is not None, "a linked node has let go of its origin"
        if isinstance(origin, tuple):
            start, end = self._text_range(self._ranges[id(origin[0])][0], self._bare(origin[1])[1])
        else:
            start, end = self._range(origin)
        header_end = end
        if isinstance(origin, _COMPOUND) and isinstance(node, _HAS_HEADER):
            header_end = self._offsets[self._ranges[id(origin.body)][0] - 1] + 1
        return Position(start + self._shift, end + self._shift, header_end + self._shift)

    def _range(self, node: cst.CSTNode) -> Range:
        start, end = self._bare(node)
        parentheses = 0
        if isinstance(node, cst.BaseExpression) and node.lpar:
            parentheses = len(node.lpar) - isinstance(node, _KEEP_PARENTHESES)
        if isinstance(node, cst.FunctionDef | cst.ClassDef) and node.decorators:
            start = self._ranges[id(node.decorators[-1])][1]
        if isinstance(node, cst.CompFor) and node.inner_for_in:
            end = self._ranges[id(node.inner_for_in)][0]
        start, end = self._text_range(start + parentheses, end - parentheses)
        if isinstance(node, cst.AnnAssign):  # libcst was not shown the parentheses of `(a): int`
            before = self._text[self._text.rfind("\n", 0, start) + 1 : start]
            start -= len(before[len(before.rstrip("( \t")) :].lstrip())
        return start, end

    def _bare(self, node: cst.CSTNode) -> Range:
        start, end = self._ranges[id(node)]
        if isinstance(node, cst.BaseSmallStatement):
            end -= isinstance(node.semicolon, cst.Semicolon)
        elif isinstance(node, _LISTED):
            end -= isinstance(node.comma, cst.Comma)
        return start, end

    def _text_range(self, start: int, end: int) -> Range:
        return self._offsets[start], self._offsets[end - 1] + len(self._tokens[end - 1])


def _aligned(tokens: Sequence[str], text: str) -> Iterator[int]:
    """The offset of each token."""
    position = 0
    for token in tokens:
        if not text.startswith(token, position):
            gap = _GAP.match(text, position)
            position = gap.end() if gap else position
            # A t-string may have been shown to libcst as an f-string.
            respelled = token[-1] in "\"'" and text.startswith(_as_t_strings(token), position)
            found = position if respelled else text.find(token, position)
            if found < 0:
                yield position
                continue
            position = found
        yield position
        position += len(token)


def _as_t_strings(opening: str) -> tuple[str, str]:
    return opening.replace("f", "t", 1), opening.replace("f", "T", 1)
