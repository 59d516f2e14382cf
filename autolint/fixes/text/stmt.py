"""Inserting, removing, moving and indenting statements, in the layout that the file has."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from autolint.fixes.text.expr import (
    IMPOSSIBLE,
    Change,
    end_of,
    negated,
    spelling,
    start_of,
    surround,
    text_of,
    unwrap,
)
from autolint.fixes.text.scope import (
    block_of,
    outward,
    run_around,
    run_from,
    targets_in,
)
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, called_name, following, preceding
from autolint.syntax.walk import walk

Insert = Callable[[ir.Stmt, str], list[Change]]

_REST_OF_LINE = re.compile(r"[ \t]*;?([ \t]*#.*|[ \t]*)$", re.MULTILINE)
_NEW_LINE = re.compile(r"\n(?=[ \t]*\S)")
_END_OF_PARAGRAPH = re.compile(r"\n[ \t]*(#|\n|\Z)|\Z")


def _line_start(node: ir.Node) -> int:
    return node.module.source.text.rfind("\n", 0, start_of(node)) + 1


def _line_end(node: ir.Node) -> int:
    text = node.module.source.text
    found = text.find("\n", end_of(node))
    return len(text) if found < 0 else found


def indent_of(node: ir.Node) -> str:
    line = node.module.source.text[_line_start(node) : start_of(node)]
    return line[: len(line) - len(line.lstrip())]


def indent_unit(statement: ir.Stmt) -> str:
    pairs = (
        (e, e.parent) for e in walk((statement, *statement.module.body)) if isinstance(e, ir.Stmt)
    )
    units = (indent_of(inner)[len(indent_of(outer)) :] for inner, outer in pairs if outer)
    return next(filter(None, units), "    ")


def nested(near: ir.Stmt, header: str, body: str) -> str:
    """The lines of a new compound statement, indented as the file has it."""
    return header + f"\n{body}".replace("\n", f"\n{indent_unit(near)}")


def _begins_line(statement: ir.Stmt) -> bool:
    text, start = statement.module.source.text, _line_start(statement)
    return not text[start : start_of(statement)].strip() and not text.endswith("\\\n", 0, start)


def _ends_line(statement: ir.Stmt) -> re.Match[str] | None:
    return _REST_OF_LINE.match(statement.module.source.text, end_of(statement))


def _has_its_lines(statement: ir.Stmt) -> bool:
    return _begins_line(statement) and _ends_line(statement) is not None


def _is_clause(statement: ir.Stmt) -> bool:
    """An `elif`, a `case`, or the second manager of a `with`: no statement can stand beside it."""
    if isinstance(statement, ir.With) and isinstance(statement.parent, ir.With):
        return start_of(statement.parent) == start_of(statement) or not _begins_line(statement)
    return isinstance(statement, ir.If) and not text_of(statement).startswith("if")


def _spans_lines(statements: Sequence[ir.Stmt]) -> bool:
    """Whether a string does, which a change of indentation would alter."""
    strings = (each for each in walk(statements) if isinstance(each, ir.Const | ir.Template))
    return any("\n" in text_of(each) for each in strings)


def _later_lines(statements: Sequence[ir.Stmt]) -> list[int]:
    """Where the lines after the first begin, but for blank ones."""
    start, end = start_of(statements[0]), end_of(statements[-1])
    return [each.end() for each in _NEW_LINE.finditer(statements[0].module.source.text, start, end)]


def insert_before(statement: ir.Stmt, lines: str) -> list[Change]:
    if _is_clause(statement) or (isinstance(statement, ir.Define) and statement.value.decorators):
        return IMPOSSIBLE
    start = start_of(statement)
    if _begins_line(statement):
        text = f"{lines}\n".replace("\n", f"\n{indent_of(statement)}")
        return [Change(statement, start, start, text)]
    is_simple = "\n" not in lines and "#" not in lines
    return [Change(statement, start, start, f"{lines}; ")] if is_simple else IMPOSSIBLE


def insert_after(statement: ir.Stmt, lines: str) -> list[Change]:
    if _is_clause(statement) or isinstance(statement, ir.Return | ir.Jump | ir.Raise):
        return IMPOSSIBLE
    if _has_its_lines(statement):
        text, end = _NEW_LINE.sub(f"\n{indent_of(statement)}", f"\n{lines}"), _line_end(statement)
        return [Change(statement, end, end, text)]
    is_simple = "\n" not in lines and ("#" not in lines or _ends_line(statement))
    return surround(statement, "", f"; {lines}") if is_simple else IMPOSSIBLE


def copy_of(statement: ir.Stmt) -> str:
    return text_of(statement).replace(f"\n{indent_of(statement)}", "\n")


def _above_its_comments(statement: ir.Stmt) -> int:
    source, start = statement.module.source, _line_start(statement)
    floor = max(begin for begin, _ in source.units if begin <= start)
    while (above := source.text.rfind("\n", 0, max(start - 1, 0)) + 1) > floor:
        if not source.text.startswith(f"{indent_of(statement)}#", above):
            break
        start = above
    return start


def _with_comments(statement: ir.Stmt, all_: Sequence[ir.Stmt]) -> tuple[int, int]:
    """The lines of a statement that has them to itself, with a comment that heads only `all_`."""
    last, text = run_from(statement, all_.__contains__)[-1], statement.module.source.text
    is_its_own = not following(last) or _END_OF_PARAGRAPH.match(text, _line_end(last))
    start = _above_its_comments(statement) if is_its_own else _line_start(statement)
    return start, _line_end(statement)


def guarded(lines: str, statement: ir.Stmt, anchor: ir.Stmt) -> str:
    """The lines, under a copy of each condition that holds the statement but not the anchor."""
    for inner, holder in pairwise(outward(statement)):
        if isinstance(holder, ir.If) and holder not in outward(anchor):
            test = text_of(holder.test) if inner in holder.then else negated(holder.test)
            lines = nested(holder, f"if {test}:", lines)
    return lines


def move(
    statements: Sequence[ir.Stmt], anchor: ir.Stmt, *, before: bool = False, always: bool = False
) -> list[Change]:
    """Each statement takes its comments along, and its conditions unless it is to run `always`."""
    if anchor in walk(statements) or _spans_lines(statements):
        return IMPOSSIBLE
    rows = ([*row] for _, row in groupby(statements, block_of))
    texts = (("\n".join(_lifted(each, row) for each in row), row[0]) for row in rows)
    lines = "\n".join(text if always else guarded(text, first, anchor) for text, first in texts)
    put = (insert_before if before else insert_after)(anchor, lines)
    if before and lines.startswith("#") and _begins_line(anchor) and put != IMPOSSIBLE:
        # Each paragraph stays under its own heading.
        at = _above_its_comments(anchor) + len(indent_of(anchor))
        put = [Change(anchor, at, at, each.text) for each in put]
    return [*remove(statements, with_comments=True), *put]


def _lifted(statement: ir.Stmt, row: Sequence[ir.Stmt]) -> str:
    module, is_whole = statement.module, _has_its_lines(statement)
    start, end = _with_comments(statement, row) if is_whole else module.offsets(statement)
    return f"\n{module.source.text[start:end]}".replace(f"\n{indent_of(statement)}", "\n")[1:]


def remove(statements: Sequence[ir.Stmt], *, with_comments: bool = False) -> list[Change]:
    """A compound statement that is left empty goes too, if its header has no effect."""
    return [change for each in statements for change in _removed(each, statements, with_comments)]


def _removed(statement: ir.Stmt, all_: Sequence[ir.Stmt], with_comments: bool) -> list[Change]:
    text, (start, end) = statement.module.source.text, statement.module.offsets(statement)
    block, holder = block_of(statement), statement.parent
    if all(each in all_ for each in block):
        if isinstance(holder, ir.If) and block is holder.otherwise:
            return [Change(statement, _line_end(holder.then[-1]), _line_end(block[-1]), "")]
        if isinstance(holder, ir.If | ir.With) and _only_guards(holder):
            return remove([holder], with_comments=with_comments)
        if statement is block[0]:
            return [Change(statement, start, end, "pass")]
    if not (rest := _ends_line(statement)):
        return [Change(statement, start, start_of(following(statement)[0]), "")]
    if not _begins_line(statement):
        return [Change(statement, end_of(preceding(statement)[0]), end, "")]
    if "#" in rest[1] and not with_comments:
        return [Change(statement, start, text.index("#", end), "")]
    start = _with_comments(statement, all_)[0] if with_comments else _line_start(statement)
    end = rest.end() + (isinstance(statement, ir.Define) and text.startswith("\n\n", rest.end()))
    if any(start == begin for begin, _ in statement.module.source.units):
        return [Change(statement, start, min(end + 1, len(text)), "")]
    # A whole paragraph takes one of its blank lines along.
    first = run_around(statement, all_.__contains__)[0]
    is_whole = text.startswith("\n\n", end) and text.endswith("\n\n", 0, _line_start(first))
    return [Change(statement, start - 1, end + (is_whole and type(statement) is not ir.Define), "")]


def _only_guards(holder: ir.If | ir.With) -> bool:
    if isinstance(holder, ir.With):
        return holder.target is None and not _is_clause(holder)
    calls = {called_name(e) for e in walk(holder.test) if isinstance(e, ir.Call | ir.Walrus)}
    return calls <= {"len"} and not (holder.otherwise or _is_clause(holder))


def remove_decorator(decorator: ir.Expr) -> list[Change]:
    """Its comment stays."""
    text, start = decorator.module.source.text, _line_start(decorator) + len(indent_of(decorator))
    rest = text[end_of(decorator) :]
    return [Change(decorator, start, len(text) - len(rest.lstrip()), "")]


def indent_under(statements: Sequence[ir.Stmt], header: str) -> list[Change]:
    """Make neighbouring statements the body of a new compound statement."""
    first, lines, unit = statements[0], _later_lines(statements), indent_unit(statements[0])
    if _spans_lines(statements) or _is_clause(first):
        return IMPOSSIBLE
    if not (_begins_line(first) and _ends_line(statements[-1])):
        return IMPOSSIBLE if lines else _unfolded(statements, header, unit)
    text, indent, start = first.module.source.text, indent_of(first), start_of(first)
    shifts = (at + len(indent) if text.startswith(indent, at) else at for at in lines)
    opening = Change(first, start, start, f"{header}\n{indent}{unit}")
    return [opening, *(Change(first, at, at, unit) for at in shifts)]


def _unfolded(statements: Sequence[ir.Stmt], header: str, unit: str) -> list[Change]:
    """Give each statement of a line with semicolons, or of a one-line suite, a line of its own."""
    first, changes = statements[0], []
    row = [each for each in block_of(first) if _line_start(each) == _line_start(first)]
    indent = indent_of(first) + ("" if _begins_line(row[0]) else unit)
    for each in row:
        start, opens = start_of(each), each is row[0] and _begins_line(each)
        gap = start if opens else len(each.module.source.text[:start].rstrip(" \t;"))
        new = ("" if opens else f"\n{indent}") + (f"{header}\n{indent}" if each is first else "")
        changes.append(Change(each, gap, start, new + (unit if each in statements else "")))
    return changes


def move_out(statement: ir.Stmt) -> list[Change]:
    """End the block before this statement; if that is its first, the header goes."""
    holder, moved = statement.parent, (statement, *following(statement))
    if not isinstance(holder, ir.Stmt) or _is_clause(holder) or any(blocks_of(holder)[1:]):
        return IMPOSSIBLE
    if _spans_lines(moved) or not _begins_line(statement):
        return IMPOSSIBLE
    text, outer, inner = statement.module.source.text, indent_of(holder), indent_of(statement)
    begin = _line_start(statement) + len(outer) if preceding(statement) else start_of(holder)
    lines = (at for at in _later_lines(moved) if text.startswith(inner, at))
    gaps = [(begin, start_of(statement)), *((at + len(outer), at + len(inner)) for at in lines)]
    return [Change(statement, start, end, "") for start, end in gaps]


def without(call: ir.Node, kept: ir.Node) -> list[Change]:
    """Undo what a call does to a value. Of `x = x.detach()` or `x.detach_()`, nothing is left."""
    statement = call.parent
    if isinstance(statement, ir.Assign | ir.Evaluate) and spelling(kept):
        if all(spelling(each) == spelling(kept) for each in targets_in(statement)):
            return remove([statement])
    return unwrap(call, kept)
