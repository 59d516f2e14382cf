"""Refuses, before parsing, code that would crash libcst or keep it busy for minutes."""

from __future__ import annotations

import re
from dataclasses import dataclass

MAX_CHARACTERS = 2_000_000
MAX_TOKENS = 400_000
MAX_NESTING = 100
MAX_CHAIN = 2_000
MAX_BRANCHES = 3_000

_TOKEN = re.compile(r"\w+|\S")
_STRUCTURE = re.compile(r"[()\[\]{}]|(?<!\\)\n")
_ROUND_AND_TIGHT = str.maketrans("[{]}", "(())", " ")
_DEEP_INDENT = re.compile(rf"\n[ \t\f]{{{MAX_NESTING},}}\S")
_LINE_START = re.compile(r"([ \t\f]*)(?:(elif|case)\b|(?=\S))")
_LINK = re.compile(
    r"""\b\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?|[()\[\]{},;]|\*\*|//|<<|>>|[-+*/%@&|^~."]"""
    r"|(?<![^\W\d])(?:and|or|not|if|for|lambda|await|yield)\b"
)
_WITH = re.compile(r"\s*(?:async\s+)?with\b")
_TOO_NESTED = f"the nesting is over the limit of {MAX_NESTING} levels"
_TOO_LONG = f"the expression is a chain longer than the limit of {MAX_CHAIN:,} operations"
_TOO_BRANCHED = f"the chain of `elif` or `case` arms is over the limit of {MAX_BRANCHES:,}"


@dataclass(slots=True)
class _Group:
    """The inside of one bracket. An item's depth is its operators plus its deepest operand."""

    operators: int = 0
    operand: int = 0
    suffixes: int = 0
    inner: int = 0
    deepest: int = 0
    has_lambda: bool = False

    @property
    def depth(self) -> int:
        return max(self.deepest, self.operators + max(self.operand, self.suffixes + self.inner))

    def add_operator(self) -> None:
        self.operators += 1
        self.operand = max(self.operand, self.suffixes + self.inner)
        self.suffixes = self.inner = 0


def exceeded(code: str) -> tuple[int, str] | None:
    """The offset at which a limit is passed, and the reason to give. Takes `code_only` text."""
    code += "\n\n"
    if len(code) > MAX_TOKENS and sum(1 for _ in _TOKEN.finditer(code)) > MAX_TOKENS:
        return 0, f"the code is over the size limit of {MAX_TOKENS:,} tokens"
    if _is_far_from_the_limits(code):
        return None
    blocks: list[tuple[int, int]] = []
    depth = start = 0
    for match in _STRUCTURE.finditer(code):
        mark = match[0]
        if mark in "([{":
            depth += 1
            if depth > MAX_NESTING:
                return match.start(), _TOO_NESTED
        elif mark != "\n":
            depth -= depth > 0
        elif depth == 0:
            if problem := _check_line(code, start, match.start(), blocks):
                return problem
            start = match.end()
    return _check_line(code, start, len(code), blocks)


def _is_far_from_the_limits(code: str) -> bool:
    """A rough test that nearly all real code passes, at a fraction of the exact one's cost."""
    if code.count("elif") + code.count("case") > MAX_BRANCHES or _DEEP_INDENT.search(code):
        return False
    depth = length = 0
    for line in filter(None, code.translate(_ROUND_AND_TIGHT).split("\n")):
        depth += line.count("(")
        if depth > MAX_NESTING:
            return False
        depth -= line.count(")")
        length += len(line)
        if depth < 0 or length > MAX_CHAIN:
            return False
        if not depth and not line.endswith("\\"):
            length = 0
    return True


def _check_line(
    code: str, start: int, end: int, blocks: list[tuple[int, int]]
) -> tuple[int, str] | None:
    """`blocks` holds each open block's indent, and how many arms lead to its current line."""
    line = _LINE_START.match(code, start, end)
    if line is None:
        return None
    first = line.end(1)
    indent = first - start
    while blocks and blocks[-1][0] > indent:
        blocks.pop()
    arms = blocks.pop()[1] if blocks and blocks[-1][0] == indent else 0
    outer_arms = blocks[-1][1] if blocks else 0
    if line[2]:
        arms = max(arms, outer_arms) + 1
    elif not code.startswith("else", first):
        arms = outer_arms
    blocks.append((indent, arms))
    if len(blocks) > MAX_NESTING:
        return first, _TOO_NESTED
    if arms > MAX_BRANCHES:
        return first, _TOO_BRANCHED
    if end - first > MAX_CHAIN and _chain_length(code, first, end) > MAX_CHAIN:
        return first, _TOO_LONG
    return None


def _chain_length(code: str, start: int, end: int) -> int:
    """An upper bound on the depth of the statement's tree."""
    commas_nest = _WITH.match(code, start, end) is not None
    groups = [_Group()]

    def close() -> None:
        depth = groups.pop().depth
        groups[-1].inner = max(groups[-1].inner, depth)

    for token in _LINK.findall(code, start, end):
        group = groups[-1]
        if token in ")]}":
            if len(groups) > 1:
                close()
        elif token in ",;":
            if commas_nest and len(groups) <= 2:
                group.add_operator()
            elif not group.has_lambda:  # a comma may be one between its parameters
                groups[-1] = _Group(deepest=group.depth)
        elif token in '([{."':
            group.suffixes += 1
            if token in "([{":
                groups.append(_Group())
        elif not token[0].isdigit():
            group.add_operator()
            group.has_lambda |= token == "lambda"
    while len(groups) > 1:
        close()
    return groups[0].depth
