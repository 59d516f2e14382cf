"""Where libcst's nodes are in the text.

libcst's own provider is slow, and counts in the code that it would print, which is not always
the code that it read. Here the tree gives only its tokens, which are then found in the text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState

Range = tuple[int, int]

_BLANK = " \t\f\n\\"
_GAP = re.compile(r"(?:#[^\n]*|[ \t\f\n\\]+)*")
# Their blanks count. Older libcst has no t-strings.
_TEMPLATE_TEXT = {cst.FormattedStringText, getattr(cst, "TemplatedStringText", None)}
_NO_CONTEXT = nullcontext()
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
        if value := value.strip(_BLANK):
            self.tokens.append(value)

    def pop_trailing_newline(self) -> None:
        pass

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        start = self._starts.pop()
        if type(node) is cst.Comment:
            del self.tokens[start:]
        elif type(node) in _TEMPLATE_TEXT:
            self.tokens[start:] = [node.value]  # type: ignore[attr-defined]
        if start < len(self.tokens):
            self.ranges[id(node)] = (start, len(self.tokens))

    def record_syntactic_position(self, node: cst.CSTNode, **_: Any) -> Any:
        return _NO_CONTEXT


class Positions:
    """Offsets for the nodes of some trees, each given with the range of text that it came from."""

    def __init__(self, text: str, trees: Sequence[tuple[cst.Module, Range]]) -> None:
        recorder = _TokenRecorder()
        self._text = text
        self._tokens = recorder.tokens
        self._ranges = recorder.ranges
        self._offsets: list[int] = []
        for tree, (start, end) in trees:
            for statement in tree.body:
                statement._codegen(recorder)
            self._align(text, start, end)

    def of(self, node: Any) -> Range:
        """A node without its own parentheses, comma, semicolon or decorators.

        A pair of nodes stands for all from the first to the second.
        """
        if isinstance(node, tuple):
            return self._text_range(self._ranges[id(node[0])][0], self._bare(node[1])[1])
        start, end = self._bare(node)
        parentheses = 0
        if isinstance(node, cst.BaseExpression) and node.lpar:
            parentheses = len(node.lpar) - isinstance(node, _KEEP_PARENTHESES)
        if decorators := getattr(node, "decorators", None):
            start = self._ranges[id(decorators[-1])][1]
        if isinstance(node, cst.CompFor) and node.inner_for_in:
            end = self._ranges[id(node.inner_for_in)][0]
        start, end = self._text_range(start + parentheses, end - parentheses)
        if isinstance(node, cst.AnnAssign):  # libcst was not shown the parentheses of `(a): int`
            before = self._text[self._text.rfind("\n", 0, start) + 1 : start]
            start -= len(before[len(before.rstrip("( \t")) :].lstrip())
        return start, end

    def header_end(self, node: Any) -> int | None:
        """The offset just past the colon of a compound statement."""
        body = getattr(node, "body", None)
        if not isinstance(body, cst.BaseSuite):
            return None
        return self._offsets[self._ranges[id(body)][0] - 1] + 1

    def _bare(self, node: cst.CSTNode) -> Range:
        start, end = self._ranges[id(node)]
        closer = getattr(node, "comma", None) or getattr(node, "semicolon", None)
        return start, end - isinstance(closer, cst.CSTNode)

    def _text_range(self, start: int, end: int) -> Range:
        return self._offsets[start], self._offsets[end - 1] + len(self._tokens[end - 1])

    def _align(self, text: str, position: int, end: int) -> None:
        offsets = self._offsets
        for token in self._tokens[len(offsets) :]:
            if not text.startswith(token, position):
                gap = _GAP.match(text, position, end)
                position = gap.end() if gap else position
                # A t-string may have been shown to libcst as an f-string.
                respelled = token[-1] in "\"'" and text.startswith(_as_t_strings(token), position)
                found = position if respelled else text.find(token, position, end)
                if found < 0:
                    offsets.append(position)
                    continue
                position = found
            offsets.append(position)
            position += len(token)


def _as_t_strings(opening: str) -> tuple[str, str]:
    return opening.replace("f", "t", 1), opening.replace("f", "T", 1)
